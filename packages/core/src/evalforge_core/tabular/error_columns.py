"""Finds the failed and skipped rows from a table's error and status columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from evalforge_core.exports.export import Export
from evalforge_core.exports.result import MetricSpec
from evalforge_core.exports.score_array import MISSING, ScoreArray, filter_scores
from evalforge_core.models import metric_names as names
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.tabular.cells import NULL_WORDS, NUMERIC_KINDS, parse_cell
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.layout import resolve_column_option
from evalforge_core.tabular.vocabulary import JUDGE_WORDS, column_use
from evalforge_core.text import loose, to_text

_TASK_WORDS = names.build_word_set(
    "api llm model run task request generation execution runtime agent system http provider app"
    " has is had"
)
_ERROR_WORDS = names.build_word_set(
    "error errors err exception traceback message msg type text info"
)
_STATUS_NAMES = (("status",), ("state",), ("status", "code"))
_NO_ERROR = (
    NULL_WORDS | names.build_word_set("false no n ok 0 [] {} success") | {"no error", "no errors"}
)
_COMPLETED = names.build_word_set("ok completed complete done finished succeeded")
_PASSED = names.build_word_set("pass passed correct")
_SKIPPED = re.compile(r"\W*(skip|pending|cancel|not[ _]run)")
_CRASHED = re.compile(r"(?<!no[ _])(error|exception|time(d[ _])?out|crash|abort|rate[ _]limit)")
_INFRASTRUCTURE_ERROR = re.compile(
    r"[a-zA-Z]Error|(?i:^error$|exception|time(d[ _])?out|crash|rate[ _]?limit|\bapi|http|network"
    r"|connection|server|runtime|provider|quota|\b(429|5\d\d)\b)"
)
_ASSERTION = re.compile(r"assert|expected\b", re.IGNORECASE)
_OUTAGE_CODE = re.compile(r"429|5\d\d")


def is_status_column(name: str) -> bool:
    words = tuple(word for word in names.split_words(name) if word not in _TASK_WORDS)
    return words in _STATUS_NAMES or loose(name) in ("http", "http_code")


def parse_error_text(cell: Any) -> str | None:
    text = "" if cell is None else to_text(cell)
    return None if text.lower() in _NO_ERROR else text


class ErrorCollector:
    def __init__(self, export: Export, mapping: TableMapping | None) -> None:
        self._export = export
        self._mapped = set(map(loose, mapping.error if mapping else ()))
        self._ignored = set(map(loose, mapping.ignore if mapping else ()))
        self._usual_statuses = set(mapping.statuses if mapping else ())
        self._explicit = [loose(name) for name in (export.option("error") or "").split(",")]
        self._errors: dict[str, list[int]] = {}
        self._wrong_answer_rows: set[int] = set()
        self._task_error_rows: set[int] = set()
        self._numeric_columns: set[str] = set()
        self._statuses: dict[str, dict[str, list[int]]] = {}

    def add_batch(self, batch: Batch, start: int) -> None:
        for name, cells in batch.columns.items():
            is_inferred = not (self._export.option("error") or loose(name) in self._ignored)
            if is_inferred or loose(name) in self._explicit:
                if is_status_column(name):
                    rows = self._statuses.setdefault(name, defaultdict(list))
                    for row, cell in enumerate(cells, start):
                        rows[to_text(cell or "")[:64].lower()].append(row)
                elif column_use(name) == "error" or loose(name) in (*self._explicit, *self._mapped):
                    self._add_errors(name, cells, start)

    def list_columns(self, present: Collection[str]) -> list[str]:
        """Return the columns among `present` that report whether the task ran."""
        # A JSON file may have no error column until a row fails.
        is_json = self._export.source.is_json
        explicit = not is_json and resolve_column_option(self._export, "error", present)
        errors = [name for name in self._errors if self._is_task_error_column(name)]
        return explicit or [*errors, *self._statuses]

    def list_usual_statuses(self) -> list[str]:
        """Return the statuses that show a row ran, in this file or in the mapping."""
        words = self._usual_statuses.union(*self._statuses.values())
        return sorted(words & (_COMPLETED | _PASSED))

    def find_crashed_rows(self, *, is_attack_suite: bool) -> set[int] | None:
        """Return the rows whose task failed, or None without an error or status column."""
        errors = [rows for name, rows in self._errors.items() if self._is_task_error_column(name)]
        for statuses in self._statuses.values():
            crashes = _filter_crash_statuses({*statuses, *self._usual_statuses}, is_attack_suite)
            errors += [statuses[word] for word in crashes]
        return set().union(*errors) if errors or self._statuses else None

    def find_not_run_rows(self, crashed: set[int]) -> set[int]:
        """Return the skipped rows, and those in `crashed` whose error is not a wrong answer."""
        wrong_answers, skipped = self._wrong_answer_rows - self._task_error_rows, set[int]()
        for statuses in self._statuses.values():
            for status in _filter_crash_statuses({*statuses, *self._usual_statuses}, False):
                wrong_answers.difference_update(statuses[status])
            skipped.update(*(rows for status, rows in statuses.items() if _SKIPPED.match(status)))
        return (crashed - wrong_answers) | skipped

    def find_unjudged_rows(self, metric: str) -> set[int]:
        """Return the rows where a column such as `tone_error` reports that `metric` failed."""
        rows: set[int] = set()
        for name, failed in self._errors.items():
            subject = set(names.split_words(name)) - _ERROR_WORDS
            applies_to_metric = subject <= JUDGE_WORDS or subject <= set(names.split_words(metric))
            if applies_to_metric and metric != name and self._has_messages(name):
                rows.update(() if self._is_task_error_column(name) else failed)
        return rows

    def is_score_candidate(self, name: str) -> bool:
        """Return False if `name` is a status column without verdicts."""
        words = self._statuses.get(name)
        if words is None or not _PASSED.isdisjoint(words):
            return True
        kinds = {parse_cell(word).kind for word in words}
        return _COMPLETED.isdisjoint(words) and kinds.isdisjoint(("text", "number"))

    def _add_errors(self, name: str, cells: Sequence[Any], start: int) -> None:
        rows = self._errors.setdefault(name, [])
        # `error_type` may also categorize wrong answers, whose scores are valid.
        is_category = (
            names.split_words(name)[-1:] == ("type",) and loose(name) not in self._explicit
        )
        for row, cell in enumerate(cells, start) if any(cells) else ():
            if (text := parse_error_text(cell)) and not _ASSERTION.match(text):
                rows.append(row)
                is_wrong_answer = is_category and not _INFRASTRUCTURE_ERROR.search(text)
                (self._wrong_answer_rows if is_wrong_answer else self._task_error_rows).add(row)
                if parse_cell(text).kind in NUMERIC_KINDS:
                    self._numeric_columns.add(name)

    def _has_messages(self, name: str) -> bool:
        """Exclude numeric columns (deviations) and `errors` (the mistakes in an answer)."""
        return name not in self._numeric_columns and names.split_words(name)[-1:] != ("errors",)

    def _is_task_error_column(self, name: str) -> bool:
        is_general = set(names.split_words(name)) <= _ERROR_WORDS | _TASK_WORDS
        is_named = loose(name) in (*self._explicit, *self._mapped)
        return is_named or (is_general and self._has_messages(name))


def clear_placeholder_scores(
    cells: ScoreArray, spec: MetricSpec, not_run: set[int], unjudged: set[int]
) -> None:
    """Set the `not_run` and `unjudged` rows of `cells` to MISSING, except failed verdicts."""
    if not (not_run or unjudged) or (spec.role != "score" and spec.unit != "time"):
        return
    is_verdict = spec.direction == "higher" and set(filter_scores(cells)) <= {0, 1}
    for row in not_run:
        if not (is_verdict and cells[row] == 0):
            cells[row] = MISSING
    for row in unjudged if spec.role == "score" else ():
        cells[row] = MISSING


def _filter_crash_statuses(words: Collection[str], is_attack_suite: bool) -> list[str]:
    """Return the crash statuses in `words`. Next to `passed`, `failed` is a verdict instead."""
    has_completions = not _COMPLETED.isdisjoint(words)
    has_verdicts = not _PASSED.isdisjoint(words)
    failures = {"failed", "failure", "fail"} if has_completions else {"failed", "failure"}
    if has_verdicts or (is_attack_suite and not has_completions):
        failures = set()
    return [w for w in words if w in failures or _CRASHED.search(w) or _OUTAGE_CODE.fullmatch(w)]
