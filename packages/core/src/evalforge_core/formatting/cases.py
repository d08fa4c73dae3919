"""Selects and formats a report's cases."""

from collections import Counter

from evalforge_core.formatting.checks import scores
from evalforge_core.models.report import CaseResult, Report
from evalforge_core.storage.migrations import derive_cases


def cases_of(report: Report) -> list[CaseResult]:
    """Return every case in `report`, worst first."""
    return report.cases if report.summary else derive_cases(report, scores)


def status_counts(report: Report) -> dict[str, int]:
    """Return the number of cases with each status, including those that `report` omits."""
    counts = {**Counter(case.status for case in cases_of(report)), **report.case_counts}
    return {status: count for status, count in counts.items() if count}


def listed_cases(report: Report) -> tuple[list[CaseResult], int]:
    """Return the cases to list under the main reason, and their total before truncation."""
    shown = set[str](report.summary.shown if report.summary else [] if report.passed else ["worse"])
    total = sum(count for status, count in status_counts(report).items() if status in shown)
    return [case for case in cases_of(report) if case.status in shown], total


def case_name(case: CaseResult) -> str:
    scope = ", ".join(filter(None, [case.suite, case.variant]))
    return f"{case.label} [{scope}]" if scope else case.label


def place(case: CaseResult) -> str:
    """Return the location of `case`, such as "results.json, row 12"."""
    return ", ".join(filter(None, [case.file, None if case.row is None else f"row {case.row}"]))


def detail_lines(case: CaseResult) -> list[tuple[str, str]]:
    """Return a title and unescaped text for each non-empty field of `case.details`."""
    after, before = case.details, case.baseline_details
    if not after:
        return []
    is_same = before and after.actual is not None and after.actual == before.actual
    # A failed call or a new reference also changes the score of an identical answer.
    is_judge_change = is_same and before and not after.error and after.expected == before.expected
    answer = "Same answer, only the judge moved" if is_judge_change else "Same answer"
    lines = [
        ("Input", None if after.input and after.input in case.label else after.input),
        ("Expected", after.expected),
        ("Was", _mark_empty(before.actual) if before and not is_same else None),
        (answer if is_same else "Answer", _mark_empty(after.actual)),
        ("Failed", "\n".join(after.failed_assertions)),
        ("Judge", "\n".join(after.reasons)),
        ("Error", after.error),
    ]
    return [(title, text) for title, text in lines if text]


def _mark_empty(answer: str | None) -> str | None:
    return answer if answer is None or answer.strip() else "(empty)"
