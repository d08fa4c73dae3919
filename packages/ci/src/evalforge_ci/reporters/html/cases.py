"""The cases section. It is complete without the script, which sorts, filters and paginates."""

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from evalforge_ci.reporters.html.slices import Slices
from evalforge_core import CaseHistory, CaseResult, Report
from evalforge_core import reporting as view

_MAX_FULL_ROWS = 2000
"""After this many rows, only broken cases are listed, without their history."""

_MAX_MARKERS = 10
_BAR_HEIGHTS = 8
_MIN_SIMILARITY = 0.3
_CONTEXT_CHARACTERS = 100
_EXCERPT_CHARACTERS = 500
_MIN_QUESTION_CHARACTERS = 12

Segments = list[tuple[str, bool]]
"""The segments of an answer, each with whether the other answer lacks it."""


class Row(NamedTuple):
    case: CaseResult
    scopes: list[int]
    is_full: bool
    markers: list[list[str]]
    """The CSS class of each score's marker, for the baseline, the control and the candidate."""
    question: str
    """The case's input, unless its label already shows it."""
    diff: tuple[Segments, Segments] | None


class CaseList(NamedTuple):
    rows: list[Row]
    totals: dict[str, int]
    listed: Counter[str]


def build_case_list(report: Report, slices: Slices) -> CaseList:
    lower_is_better = {metric.name for metric in report.metrics if metric.direction == "lower"}
    rows = []
    for index, case in enumerate(view.cases_of(report)):
        is_full = index < _MAX_FULL_ROWS
        if is_full or case.status == "broken":
            history = case.history if is_full else []
            markers = _build_markers(history[0], lower_is_better) if history else []
            scopes = slices.find_scope_ids(case)
            rows.append(
                Row(case, scopes, is_full, markers, _get_question(case), _diff_answers(case))
            )
    return CaseList(rows, view.status_counts(report), Counter(row.case.status for row in rows))


def _get_question(case: CaseResult) -> str:
    text = (case.details and case.details.input) or ""
    values = [line.partition(": ")[2] or line for line in text.splitlines()]
    is_shown = text in case.label or any(
        len(value) >= _MIN_QUESTION_CHARACTERS and value[:_CONTEXT_CHARACTERS] in case.label
        for value in values
    )
    return "" if is_shown else text


def _build_markers(history: CaseHistory, lower_is_better: set[str]) -> list[list[str]]:
    sides = [history.baseline, history.control, [*history.candidate, *history.rechecks]]
    scores = {score for side in sides for score in side if score is not None}
    # Halved, so that the range of extreme scores cannot overflow.
    low, high = min([0, *scores]) / 2, max([1, *scores]) / 2

    def classify_score(score: float | None) -> str:
        if score is None:
            return "none"
        if scores <= {0, 1}:
            return "bad" if bool(score) == (history.metric in lower_is_better) else "good"
        return f"bar h{round((score / 2 - low) / (high - low) * _BAR_HEIGHTS)}"

    return [list(map(classify_score, side[-_MAX_MARKERS:])) for side in sides if side]


def _diff_answers(case: CaseResult) -> tuple[Segments, Segments] | None:
    """Return the segments of both answers. Long ones are cut around their first difference."""
    baseline = case.baseline_details and case.baseline_details.actual
    candidate = case.details and case.details.actual
    if not baseline or not candidate or baseline == candidate:
        return None
    start, length = 0, max(len(baseline), len(candidate))
    if length > _EXCERPT_CHARACTERS:
        pairs = enumerate(zip_longest(baseline, candidate))
        start = max(next(index for index, (a, b) in pairs if a != b) - _CONTEXT_CHARACTERS, 0)
    end = start + _EXCERPT_CHARACTERS
    old, new = (re.findall(r"\w+\s*|\W\s*", answer[start:end]) for answer in (baseline, candidate))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    opcodes = matcher.get_opcodes()
    if matcher.ratio() < _MIN_SIMILARITY:  # Coincidental matches would only distract.
        opcodes = [("replace", 0, len(old), 0, len(new))]
    elif end < length and any(tag != "equal" for tag, *_ in opcodes[:-1]):
        # The excerpts end at different words, which is not a difference between the answers.
        opcodes = opcodes if opcodes[-1][0] == "equal" else opcodes[:-1]
    return (
        _add_ellipses(
            [("".join(old[i:j]), tag != "equal") for tag, i, j, _, _ in opcodes], baseline, start
        ),
        _add_ellipses(
            [("".join(new[i:j]), tag != "equal") for tag, _, _, i, j in opcodes], candidate, start
        ),
    )


def _add_ellipses(segments: Segments, answer: str, start: int) -> Segments:
    end = start + sum(len(text) for text, _ in segments)
    segments = [("…" * bool(start), False), *segments, ("…" * (end < len(answer)), False)]
    return [segment for segment in segments if segment[0]]
