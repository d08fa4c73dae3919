"""Extraction of each document's prompt, target and response as case details."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from evalforge_core.kit import CaseDetails
from evalforge_lm_eval.reader import is_unanswered
from evalforge_lm_eval.run import SampleSet
from evalforge_lm_eval.schema import FullSample


def read_details(sample_sets: list[SampleSet], indexes: Collection[int]) -> dict[int, CaseDetails]:
    document_indexes: dict[tuple[str, int], int] = {}
    rows = defaultdict(list)
    for samples in sample_sets:
        for row in samples.iter_rows(FullSample):
            key = samples.task.name, row.doc_id
            if (index := document_indexes.setdefault(key, len(document_indexes))) in indexes:
                rows[index].append(row)
    return {index: _build_details(document_rows) for index, document_rows in rows.items()}


def _build_details(samples: list[FullSample]) -> CaseDetails:
    """Build the details of one document from `samples`, its row for each filter."""
    first = samples[0]
    requests = first.arguments
    if isinstance(requests, dict):
        requests = [list(request.values()) for request in requests.values()]
    prompt = str(requests[0][0]) if requests and requests[0] else None
    target = None if first.target is None else str(first.target)
    responses = first.resps[0] if first.resps else None
    # Either generated text, or a log-likelihood with its is-greedy flag.
    answer = responses[0] if isinstance(responses, list) and responses else None
    reasons: list[str] = []
    if isinstance(answer, list):
        answer = None
        with suppress(ValueError, TypeError, LookupError):
            answer, target, reasons = _describe_choices(requests, first)
    elif answer is not None:
        reasons = [
            f"The filter {sample.filter} extracted: {sample.filtered_resps[0]}"
            for sample in sorted(samples, key=lambda sample: sample.filter or "")
            if sample.filter and sample.filtered_resps[:1] not in ([], [answer])
        ]
    return CaseDetails(
        input=prompt,
        expected=target,
        actual=None if answer is None else str(answer),
        reasons=reasons,
        error="The model gave no text." if is_unanswered(first) else None,
    )


def _describe_choices(
    requests: list[list[Any]], sample: FullSample
) -> tuple[str | None, str, list[str]]:
    """Return the most likely choice, the target, and each choice's log-likelihood as text."""
    # Some tasks vary the context and keep the continuation.
    choice_index = 0 if len({str(request[0]) for request in requests}) > 1 else 1
    choices = [str(request[choice_index]).strip() for request in requests]
    likelihoods = [float(response[0][0]) for response in sample.resps]
    target = str(sample.target).strip()
    if len(choices) > 1 and target in map(str, range(len(choices))):
        target_choice = choices[int(target)]
        target = (
            f"{target} (as a position: {target_choice})" if target in choices else target_choice
        )
    reasons = [f"Log-likelihood {n:.3g}: {c}" for n, c in zip(likelihoods, choices, strict=True)]
    preferred = choices[likelihoods.index(max(likelihoods))] if len(choices) > 1 else None
    return preferred, target, reasons
