"""Formats the changes that `init` and `accept` make to a baseline."""

from collections.abc import Iterator

from evalforge_core.alignment.call_outcomes import get_score_columns
from evalforge_core.flags import Flag
from evalforge_core.formatting.cases import case_name
from evalforge_core.formatting.columns import aligned
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.baseline import get_row_history
from evalforge_core.models.cases import NOT_APPLICABLE
from evalforge_core.report.messages import STATUS_LABELS, format_pair
from evalforge_core.text import counted, number, plain_sentence, quote, quote_all
lazy from evalforge_core.baseline.accept import Acceptance
lazy from evalforge_core.baseline.validation import CaseDiff

_VERBS = {
    "gone": "removed",
    "suspect": "broken",
    "better": "fixed",
    "flaky": "reset",
    "unchanged": "reset",
    "missing": "reset",
}


def format_case_diff(diff: CaseDiff) -> Iterator[str]:
    yield f"{counted(diff.common_count, 'case')} kept."
    for verb, labels in ("added", diff.added), ("edited", diff.edited), ("removed", diff.removed):
        if labels:
            yield f"{counted(len(labels), 'case')} {verb}: {quote_all(labels, 5)}."


def format_metric_changes(
    old: Artifact, new: Artifact, names: list[str] | None = None
) -> list[str]:
    """Describe each changed aggregate among `names`, which defaults to the scores."""
    scores = [*get_score_columns(old), *get_score_columns(new)] or [*old.metrics, *new.metrics]
    lines = []
    for name in dict.fromkeys(scores if names is None else names):
        before, after = (run.metrics.get(name) for run in (old, new))
        if before and after and before.value != after.value:
            is_rate = _is_rate(old, name) and _is_rate(new, name)
            old_text, new_text = format_pair(before.value, after.value, as_percent=is_rate)
            lines.append(f"  {quote(name)} goes from {old_text} to {new_text}.")
        elif after and not before:
            lines.append(f"  {quote(name)} is new, at {number(after.value)}.")
        elif before and not after:
            lines.append(f"  {quote(name)} is gone.")
    return lines and ["In the baseline:", *map(plain_sentence, lines)]


def _is_rate(run: Artifact, name: str) -> bool:
    column, rows = run.get_column(name), range(len(run.cases.id) if run.cases else 0)
    if not (column and column.values and column.role == "score"):
        return False
    return all(
        cell in (0, 1, None, NOT_APPLICABLE) for n in rows for cell in get_row_history(column, n)
    )


def format_acceptance(acceptance: Acceptance, old: Artifact) -> Iterator[str]:
    new = acceptance.baseline
    rows = []
    for case in acceptance.cases:
        history = case.story.removeprefix(STATUS_LABELS.get(case.status, "")).removeprefix(": ")
        verb = _VERBS.get(case.status, case.status)
        rows.append((verb, case_name(case), plain_sentence(f" {history}")[1:]))
    yield from (f"  {line}" for line in aligned(rows))
    before, after = (run.cases.variants if run.cases else [] for run in (old, new))
    if before != after and after:
        yield f"The variants are now {quote_all(after)}."
    if acceptance.is_afresh and old.cases:
        yield "Its cases cannot be followed from the old baseline, so their history starts again."
    names = [*get_score_columns(old), *get_score_columns(new), *acceptance.metrics]
    yield from format_metric_changes(
        old, new, [name for name in names if name not in COUNT_METRICS]
    )


def format_skipped_cases(acceptance: Acceptance, *, is_rechecked: bool) -> Iterator[str]:
    """Describe the changed cases that `acceptance` did not record."""
    if labels := dict.fromkeys(case.label for case in acceptance.doubtful):
        alternative = "" if is_rechecked else f" or {Flag.RECHECK_WITH} COMMAND"
        yield (
            f"Left out, as noise can explain the move: {quote_all(labels, 5)}. "
            f"If it is real, add {Flag.CASE} LABEL{alternative}."
        )
    if acceptance.unscored:
        unscored = quote_all(acceptance.unscored, 5)
        yield f"Left out, with no score in this run: {unscored}. Run it again."
