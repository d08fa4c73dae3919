"""Convert DeepEval's test cases to results."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from evalforge_core.kit import NOT_APPLICABLE, Cell, Export, Result
from evalforge_deepeval.metrics import GRADER_FAILED, PASSED, Verdict, build_specs, hash_scoring
from evalforge_deepeval.schema import NULL, Case, MetricData, ResultCase, RunCase

_UNWEIGHTED: dict[str, float] = {}
_TEXT_PARAMETERS = re.compile(r"(test\w*)\[.*[ \\].*", re.DOTALL)
_MEDIA_ID = re.compile(r"(\[DEEPEVAL:(?:IMAGE|PDF)):[0-9a-f]{32}\]")


class Accumulator:
    """State across cases, which `read_halves` merges between processes."""

    def __init__(self) -> None:
        self.titles: set[str] = set()
        self.judges: set[str | None] = set()
        self.verdicts: set[Verdict] = set()
        self.legacy_scoring: dict[Hashable, Hashable] = {}

    def update(self, later: Accumulator) -> None:
        self.titles |= later.titles
        self.judges |= later.judges
        self.verdicts |= later.verdicts
        self.legacy_scoring |= later.legacy_scoring


class RunReader:
    def __init__(self, export: Export) -> None:
        self._export = export
        self.accumulator = Accumulator()

    def convert_results(self, rows: Iterable[ResultCase], start: int) -> Iterator[Result]:
        for index, case, spans in _group_spans(rows, start):
            entries, passed = case.metrics_data or [], case.success
            if case.classifications:
                entries, passed = _add_classifier_metrics(case)
            result = self._convert_case(case, entries, spans, passed, case.index, index)
            # An app that raised leaves no output and no metric, which DeepEval counts as a success.
            result.errored = result.unscored and not case.turns and case.actual_output == NULL
            if case.multimodal or case.turns:
                _normalize_media_case(result, case.name)
            yield result

    def convert_run(self, cases: Iterable[RunCase], start: int) -> Iterator[Result]:
        for index, case in enumerate(cases, start):
            entries, trace = case.metrics_data or [], case.trace
            if trace:
                entries += trace.list_metrics()
            expectations = [case.expectations_data.to_metric()] if case.expectations_data else []
            result = self._convert_case(
                case, entries, expectations, case.success, case.order, index
            )
            result.errored = trace is not None and trace.status == "ERRORED"
            result.fields = {"tags": case.tags, **result.fields}
            result.reference = (case.expected_tools, case.scenario, case.expected_outcome)
            result.cost_usd = case.token_cost
            result.latency_ms = case.completion_time and case.completion_time * 1000
            if case.images_mapping or case.turns:
                _normalize_media_case(result, case.name)
            yield result

    def register_metrics(self) -> None:
        export, state = self._export, self.accumulator
        export.metrics |= build_specs(state.titles, state.verdicts, export.options)
        export.models["judge"] |= {name.partition(" (audio: ")[0] for name in state.judges if name}
        export.former_scoring = state.legacy_scoring

    def _convert_case(
        self,
        case: Case,
        case_entries: list[MetricData],
        extra_entries: list[MetricData],
        passed: bool | None,
        dataset_index: int | None,
        row_index: int,
    ) -> Result:
        """Convert `case`. The file stores `extra_entries` outside the case's metric list."""
        entries, state = case_entries + extra_entries, self.accumulator
        scores: dict[str, Cell] = {}
        grader_failed = False
        for entry in entries:
            name, score, threshold = entry.name, entry.score, entry.threshold
            scores[name] = score
            if not name.endswith("[Classifier]"):  # Its model field includes the expected label.
                state.judges.add(entry.evaluation_model or entry.evaluationModel)
            if score is None:
                grader_failed = True
            elif threshold is not None and score != threshold:
                state.verdicts.add((name, score > threshold, entry.success))
            elif threshold == 1:
                state.verdicts.add((name, None, entry.success))
        state.titles.update(scores)
        weights = _pool_duplicates(entries, scores) if len(scores) < len(entries) else _UNWEIGHTED
        scores[GRADER_FAILED] = grader_failed
        # With every metric skipped, DeepEval counts the case as a success.
        scores[PASSED] = None if not entries else NOT_APPLICABLE if passed is None else passed
        scoring, legacy_scoring = hash_scoring(entries, len(case_entries))
        if legacy_scoring:
            state.legacy_scoring |= legacy_scoring
        label, row = case.name, None if dataset_index is None else dataset_index + 1
        # pytest puts text parameters, which are inputs or outputs, in a test's name.
        if label and label[-1] == "]" and (match := _TEXT_PARAMETERS.fullmatch(label)):
            label = match[1] if row is None else f"{match[1]} (row {row})"
        metadata: dict[str, Any] = case.metadata or case.additional_metadata or {}
        return Result(
            case=_build_case_key(case),
            scores=scores,
            scoring=scoring,
            weights=weights,
            label=label,
            recheck_id=case.name,
            index=row_index,
            row=row,
            fields={"name": case.name, "input": case.input, "metadata": metadata, **metadata},
            unscored=not entries,
        )


def _build_case_key(case: Case) -> Any:
    if case.turns:  # An EvaluationResult lacks a conversation's other fields.
        return {"turns": [turn.content for turn in case.turns if turn.role == "user"]}
    if case.input is None:
        return None
    return case.input, case.expected_output or None, case.context or None


def _normalize_media_case(result: Result, name: str | None) -> None:
    """Strip the random ids of images and PDFs from `result.case`, and identify it by `name`."""
    if (case_key := _strip_media_ids(result.case)) != result.case:
        result.case, result.own_id, result.former = case_key, name, (result.case, None)


def _strip_media_ids(value: Any) -> Any:
    if isinstance(value, str):
        return _MEDIA_ID.sub(r"\1]", value)
    if isinstance(value, list | tuple):
        return type(value)(map(_strip_media_ids, value))
    if isinstance(value, dict):
        return {key: _strip_media_ids(item) for key, item in value.items()}
    return value


def _group_spans(
    rows: Iterable[ResultCase], start: int
) -> Iterator[tuple[int, ResultCase, list[MetricData]]]:
    """Yield each case with its index, counted from `start`, and the metrics of its spans."""
    group: tuple[int, ResultCase, list[MetricData]] | None = None
    for index, row in enumerate(rows, start):
        if group and row.multimodal is None and row.is_span_of(group[1]):
            group[2].extend(row.metrics_data or ())
            continue
        if group:
            yield group
        group = index, row, []
    if group:
        yield group


def _add_classifier_metrics(case: ResultCase) -> tuple[list[MetricData], bool | None]:
    """Return the metrics of `case` plus one per classifier, and its verdict without classifiers.

    Classifiers affect `case.success`, but not DeepEval's totals.
    """
    entries = case.metrics_data or []
    passed = all(entry.success is not False or entry.flaky for entry in entries)
    classifiers = [
        MetricData(
            name=f"{classifier.name} [Classifier]",
            score=classifier.success,
            evaluation_model=f"{classifier.evaluation_model} {classifier.expected_label}",
            flaky=True,
        )
        for classifier in case.classifications or ()
        if classifier.expected_label is not None
    ]
    return entries + classifiers, passed if entries else case.success


def _pool_duplicates(entries: list[MetricData], scores: dict[str, Cell]) -> dict[str, float]:
    """Average same-name `entries` into `scores`, as DeepEval does, and return their counts."""
    weights: dict[str, float] = {}
    for name in scores:
        values = [entry.score for entry in entries if entry.name == name]
        terms = [score / len(values) for score in values if score is not None]
        scores[name] = math.fsum(terms) if len(terms) == len(values) else None
        weights[name] = len(values)
    return weights
