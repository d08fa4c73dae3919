"""Assigns a role to each column of `result_df`, using the feedback in `assessments`."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evalforge_core.kit import (
    Columns,
    MetricSpec,
    Parts,
    Vocabulary,
    canonical,
    loose,
    members,
    metric_spec,
    read_score,
)

type Assessment = dict[str, Any]

# The built-in scorers for which `yes` is a pass, and whose names do not show it.
_HIGHER_IS_BETTER = {
    *("guidelines", "expectations_guidelines", "conversational_guidelines", "equivalence"),
    *("retrieval_sufficiency", "context_sufficiency", "pii_detection", "response_length"),
    *("summarization", "knowledge_retention", "last_turn_knowledge_retention"),
    *("tool_call_efficiency", "conversational_tool_call_efficiency"),
}
_FRUSTRATION = "user_frustration"
_FRUSTRATION_SCORES = {"none": 0.0, "resolved": 0.5, "unresolved": 1.0}
_SOURCE_RUN_KEY = "mlflow.assessment.sourceRunId"
_OWN_COLUMN = re.compile(
    r".*/(value|rationale|error_message)|trace(_id|_metadata)?|client_request_id|state|request"
    r"|request_time|execution_duration|response|tags|spans|assessments|index|unnamed:.*|"
)


class Classifier:
    """Classifies the batches of one export, in order.

    `words` is the user's option of that name. With `uses_former_expectations`, every column named
    `expected_*` identifies the case, as in baselines that earlier releases stored.
    """

    def __init__(self, words: str | None = None, *, uses_former_expectations: bool = False) -> None:
        self.vocabulary = Vocabulary(parts=self.classify_columns, metric=self._get_metric_spec)
        self.feedback_counts: dict[str, dict[int, int]] = defaultdict(dict)
        """For each metric, the number of scores in each row that has several."""
        self.has_reclassified_columns = False
        self.unreadable_row_count = 0
        self._scores_frustration = "resolved" not in (words or "").lower()
        self._uses_former_expectations = uses_former_expectations
        self._is_feedback: dict[str, bool] = {}
        self._row_count = 0

    def classify_columns(self, columns: Columns) -> Parts:
        normalized = {loose(name): cells for name, cells in columns.items()}
        values = _select_by_suffix(columns, "/value")
        row_count = len(next(iter(columns.values()), ()))
        rows = list(map(self._group_assessments, normalized.get("assessments", [None] * row_count)))
        scores: dict[str, Sequence[Any]] = {}
        expected, scoring = {}, {}
        for name, cells in values.items():
            groups = [row.get(loose(name), []) for row in rows]
            pairs = zip(groups, cells, strict=True)
            sample = next((group for group, cell in pairs if cell not in (None, "")), None) or [{}]
            scoring[f"{name}/mean"] = [_get_judge(sample[-1])] * len(cells)
            if self._is_expectation(name, groups, sample[-1]):
                expected[name] = cells
            else:
                scores[f"{name}/mean"] = self._average_feedback(name, cells, groups)
        self._row_count += row_count
        scores |= {
            name: cells
            for name, cells in columns.items()
            if not _OWN_COLUMN.fullmatch(loose(name)) and metric_spec(name).role == "score"
        }
        if durations := normalized.get("execution_duration"):
            scores["latency_ms"] = durations
        requests = list(map(canonical, normalized.get("request", ())))
        tags = members(list(map(canonical, normalized.get("tags", ()))))
        failures = _select_by_suffix(columns, "/error_message")
        rationales, states = _select_by_suffix(columns, "/rationale"), normalized.get("state")
        user_tags = {key: cells for key, cells in tags.items() if not key.startswith("mlflow.")}
        return Parts(
            input={"request": requests} if requests else {},
            expected=expected,
            actual={"response": normalized["response"]} if "response" in normalized else {},
            scores=scores,
            reasons=rationales | {f"{name} failed": cells for name, cells in failures.items()},
            scoring=scoring,
            fields=members(requests) | user_tags,
            error=None if states is None else _extract_errors(states, normalized.get("spans")),
        )

    def _get_metric_spec(self, name: str) -> MetricSpec | None:
        scorer = name.removesuffix("/mean")
        if scorer == _FRUSTRATION and self._scores_frustration:
            return MetricSpec(direction="lower")
        return MetricSpec(direction="higher") if scorer in _HIGHER_IS_BETTER else None

    def _group_assessments(self, cell: Any) -> dict[str, list[Assessment]]:
        assessments = _parse_objects(cell)
        self.unreadable_row_count += not assessments and cell not in ([], "[]")
        groups = defaultdict(list)
        for assessment in assessments:
            groups[loose(str(assessment.get("assessment_name")))].append(assessment)
        return groups

    def _is_expectation(
        self, name: str, groups: list[list[Assessment]], sample: Assessment
    ) -> bool:
        """Decide by the assessments in `groups`; only without any, by `name`."""
        by_name = loose(name).startswith("expected_")
        was_expectation = by_name or bool(sample.get("expectation"))
        if self._uses_former_expectations:
            return was_expectation
        if any(groups):
            has_feedback = any(not item.get("expectation") for group in groups for item in group)
            self._is_feedback[name] = self._is_feedback.get(name, False) or has_feedback
        is_feedback = self._is_feedback.get(name, not by_name)
        self.has_reclassified_columns |= is_feedback and was_expectation
        return not is_feedback

    def _average_feedback(
        self, name: str, cells: Sequence[Any], groups: list[list[Assessment]]
    ) -> list[Any]:
        """Return each row's mean feedback. Each of `cells` holds only the row's last value."""
        labels = _FRUSTRATION_SCORES if self._scores_frustration and name == _FRUSTRATION else {}
        means = []
        for index, (cell, group) in enumerate(zip(cells, groups, strict=True), self._row_count):
            if len(group) == 1 and group[0].get("expectation"):  # The scorer gave no feedback.
                cell = None
            feedback = _list_feedback_values(group) if len(group) > 1 else [cell]
            feedback = [labels.get(v.lower(), v) if isinstance(v, str) else v for v in feedback]
            if len(feedback) == 1:
                means.append(feedback[0])
                continue
            scores = [read_score(str(value)) for value in feedback]
            numbers = [s for s in scores if isinstance(s, float) and abs(s) < 1e100]
            if text := next((score for score in scores if isinstance(score, str)), None):
                means.append(text)  # Core reports it, or reads it by the option `words`.
            elif numbers:
                means.append(math.fsum(numbers) / len(numbers))
                self.feedback_counts[f"{name}/mean"][index] = len(numbers)
            else:
                means.append(None)
        return means


def _list_feedback_values(assessments: list[Assessment]) -> list[Any]:
    """Return the values of the latest evaluation. A stored trace keeps those of earlier ones."""
    feedback = [
        item
        for item in assessments
        if not item.get("expectation") and item.get("valid") not in (False, "false")
    ]
    if attributed := list(filter(_get_source_run, feedback)):
        latest = max(reversed(attributed), key=lambda item: str(item.get("create_time", "")))
        feedback = [item for item in attributed if _get_source_run(item) == _get_source_run(latest)]
    return [_get_member(item, "feedback", "value") for item in feedback]


def _get_member(assessment: Assessment, group: str, key: str) -> Any:
    value = assessment.get(group)
    return value.get(key) if isinstance(value, dict) else None


def _get_source_run(assessment: Assessment) -> Any:
    return _get_member(assessment, "metadata", _SOURCE_RUN_KEY)


def _get_judge(assessment: Assessment) -> Any:
    is_model = _get_member(assessment, "source", "source_type") == "LLM_JUDGE"
    return canonical(_get_member(assessment, "source", "source_id")) if is_model else None


def _select_by_suffix(columns: Columns, suffix: str) -> dict[str, Sequence[Any]]:
    names = (name for name in columns if name.strip().lower().endswith(suffix))
    return {name.strip()[: -len(suffix)]: columns[name] for name in names}


def _extract_errors(states: Sequence[Any], spans: Sequence[Any] | None) -> list[str | None]:
    return [
        _find_error_message(spans and spans[row]) if str(state).upper().endswith("ERROR") else None
        for row, state in enumerate(states)
    ]


def _find_error_message(spans: Any) -> str:
    messages = (_get_member(span, "status", "message") for span in _parse_objects(spans))
    return str(next(filter(None, messages), "The prediction failed."))


def _parse_objects(cell: Any) -> list[dict[str, Any]]:
    """Return the dicts in the list `cell`, which a CSV file stores as its Python repr."""
    is_decoded = isinstance(cell, list) and all(isinstance(item, dict) for item in cell)
    items = cell if is_decoded else canonical(cell)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
