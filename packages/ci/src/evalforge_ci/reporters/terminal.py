"""The plain text report: a summary of bounded length, or the verbose form with all evidence."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from evalforge_core import CaseResult, CheckResult, Report, Reporter, Summary, hookimpl
from evalforge_core import reporting as view

WIDTH = 100
# One less than 8 and 30, because the command may add a line of conversion notes.
_MAX_PASSED_LINES, _MAX_BLOCKED_LINES = 7, 29
_MAX_SENTENCES, _MAX_CASES, _MAX_STEPS = 10, 10, 3
_MAX_VERBOSE_ROWS, _MAX_EXPLANATIONS = 200, 40
_MAX_SENTENCE_LENGTH, _MAX_LABEL_LENGTH, _MAX_LOCATION_LENGTH = 700, 60, 50
_MAX_DETAIL_LENGTH, _MAX_VERBOSE_DETAIL_LENGTH = 200, 2000
_MAX_ALIGNED_PURPOSE_LENGTH = 16
_STYLES = {
    "PASSED": "1;32",
    "BLOCKED": "1;31",
    "PASS": "32",
    "WARN": "33",
    "Warning": "33",
    "FAIL": "31",
    "ERROR": "35",
}
_OUTCOME = re.compile(rf"^({'|'.join(_STYLES)})\b", re.MULTILINE)


def render(report: Report, *, colour: bool = False, verbose: bool = False) -> str:
    lines = _format_verbose(report) if verbose else _format_summary(report)
    text = "".join(f"{view.plain(line)}\n" for line in lines)
    if colour:
        return _OUTCOME.sub(lambda match: f"\x1b[{_STYLES[match[0]]}m{match[0]}\x1b[0m", text)
    return text


def _format_summary(report: Report) -> list[str]:
    """Return the verdict, the cases and the next steps, within the verdict's line limit."""
    summary = view.summary_of(report)
    cases, total = view.listed_cases(report)
    steps = _format_steps(summary)[: _MAX_STEPS - report.passed]
    gap = [""] if cases and not report.passed else []
    free_lines = (_MAX_PASSED_LINES if report.passed else _MAX_BLOCKED_LINES) - 1 - len(steps)
    remarks = [" ".join(map(view.plain_sentence, summary.remarks))] if summary.remarks else []
    alerts = _format_alerts(summary)
    max_alerts = min(free_lines - min(total, 2), _MAX_SENTENCES) - len(remarks)
    if len(alerts) > max_alerts:
        last = view.shorten(alerts[max_alerts - 1], _MAX_SENTENCE_LENGTH - 50)
        alerts[max_alerts - 1 :] = [f"{last} {_format_verbose_hint(len(alerts) - max_alerts)}"]
    case_lines = _fit_cases(cases, total, free_lines - len(alerts) - len(remarks) - 2 * len(gap))
    header = [view.shorten(line, _MAX_SENTENCE_LENGTH) for line in (view.headline(report), *alerts)]
    footer = [view.shorten(line, _MAX_SENTENCE_LENGTH) for line in remarks] + steps
    return [*header, *gap, *case_lines, *(footer and gap), *footer]


def _fit_cases(cases: list[CaseResult], total: int, free_lines: int) -> list[str]:
    """Return a row for each case that fits in `free_lines`, with details for the worst ones."""
    details = [_format_details(case, _MAX_DETAIL_LENGTH) for case in cases[:_MAX_CASES]]
    reserved = len(details[0]) if details and len(details[0]) + 2 <= free_lines else 0
    if total > len(details) or total + sum(map(len, details)) > free_lines:
        free_lines -= 1  # For the truncation notice.
    rows = _format_case_rows(cases[: min(_MAX_CASES, free_lines - reserved)])
    free_lines -= len(rows)
    lines, is_complete = [], True
    for row, case_details in zip(rows, details, strict=False):
        is_complete = is_complete and len(case_details) <= free_lines
        lines += [row, *case_details] if is_complete else [row]
        free_lines -= len(case_details)
    if total > len(rows):
        return [*lines, f"  {_format_verbose_hint(total - len(rows))}"]
    return lines if is_complete else [*lines, "  --verbose has the details of every case."]


def _format_verbose_hint(count: int) -> str:
    return f"... and {count:,} more (--verbose)"


def _format_verbose(report: Report) -> list[str]:
    summary = view.summary_of(report)
    checks = view.gravest_first(report.checks)
    sections = [
        [view.headline(report), *_format_alerts(summary)],
        *_format_cases_by_status(report),
        [view.plain_sentence(note) for note in (*summary.remarks, *view.fine_print(report))],
        [f"Checks: {view.tally(checks)} ({report.policy_name})", *_format_check_table(checks)],
        *_explain_checks(checks),
        _format_unchecked(report),
        ["Evidence", *indent_lines(view.aligned(list(view.identities(report).items())))],
        _format_steps(summary),
    ]
    return [line for section in sections if section for line in ("", *section)][1:]


def _format_cases_by_status(report: Report) -> Iterator[list[str]]:
    cases, totals = view.cases_of(report), view.status_counts(report)
    for status in dict.fromkeys(case.status for case in cases if case.status != "unchanged"):
        listed = [case for case in cases if case.status == status][:_MAX_VERBOSE_ROWS]
        section = [f"{status.capitalize()} cases ({totals[status]:,})"]
        for case, row in zip(listed, _format_case_rows(listed), strict=True):
            section += [row, *_format_details(case, _MAX_VERBOSE_DETAIL_LENGTH)]
        yield [*section, *_format_omitted(totals[status] - len(listed))]


def _format_check_table(checks: list[CheckResult]) -> Iterator[str]:
    header = ["Result", "Check", *map(str.capitalize, view.Figures._fields)]
    rows = [
        [view.outcome_label(check), truncate_middle(check.title, 70), *view.figures(check)]
        for check in checks[:_MAX_VERBOSE_ROWS]
    ]
    columns = view.used_columns(rows)
    yield from view.aligned([[row[index] for index in columns] for row in (header, *rows)])
    yield from _format_omitted(len(checks) - _MAX_VERBOSE_ROWS)
    if header.index("Detects") in columns:
        yield "Detects is the smallest regression that the suite is likely to catch."


def _explain_checks(checks: list[CheckResult]) -> Iterator[list[str]]:
    """Yield a section for each check that needs attention, merging identical explanations."""
    groups: dict[tuple[str, str, str], list[CheckResult]] = {}
    for check in checks:
        if check.outcome != "pass" or check.counts.keys() & {"missing", "removed", "rescored"}:
            title = check.title if check.worst_cases or check.description else ""
            groups.setdefault((check.outcome, check.message, title), []).append(check)
    for first, *others in list(groups.values())[:_MAX_EXPLANATIONS]:
        titles = view.shorten(", ".join(check.title for check in (first, *others)), 300)
        metric = "" if others or first.id.startswith(first.metric) else f" ({first.metric})"
        lines = [*_wrap_text(first.description), *_wrap_text(first.message)]
        lines += [f"- {case.label} ({view.scores(case)})" for case in first.worst_cases]
        yield [f"{view.outcome_label(first)} {titles}{metric}", *indent_lines(lines)]
    yield _format_omitted(len(groups) - _MAX_EXPLANATIONS)


def _format_unchecked(report: Report) -> list[str]:
    rows = [(name, old, old and "->", new or "-") for name, old, new in view.unchecked(report)]
    table = indent_lines(view.aligned(rows[:_MAX_VERBOSE_ROWS]))
    return ["Not checked", *table, *_format_omitted(len(rows) - _MAX_VERBOSE_ROWS)] if rows else []


def _format_omitted(count: int) -> list[str]:
    return [f"  ... and {count:,} more; --html and --json list more of them."] if count > 0 else []


def _format_alerts(summary: Summary) -> list[str]:
    sentences = [f"Also: {finding}" for finding in summary.findings]
    sentences += [f"Warning: {warning}" for warning in summary.warnings]
    return list(map(view.plain_sentence, sentences))


def _format_case_rows(cases: Sequence[CaseResult]) -> list[str]:
    rows = [
        [
            truncate_middle(view.case_name(case), _MAX_LABEL_LENGTH),
            view.plain_sentence(f" {case.story or case.status}")[1:],
            truncate_middle(view.place(case), _MAX_LOCATION_LENGTH),
        ]
        for case in cases
    ]
    return indent_lines(view.aligned(rows))


def _format_details(case: CaseResult, max_length: int) -> list[str]:
    details = view.detail_lines(case)
    return [f"      {title + ':':<9} {view.shorten(text, max_length)}" for title, text in details]


def _format_steps(summary: Summary) -> list[str]:
    lengths = (len(step.purpose) for step in summary.next_steps)
    width = max((n for n in lengths if n <= _MAX_ALIGNED_PURPOSE_LENGTH), default=0) + 1
    return [f"{step.purpose + ':':<{width}}  {step.command}" for step in summary.next_steps]


def _wrap_text(text: str) -> list[str]:
    line = view.plain(text)
    return textwrap.wrap(line, WIDTH - 2, break_long_words=False, break_on_hyphens=False)


def truncate_middle(text: str, max_length: int) -> str:
    """Keep both ends of `text`, because names often differ only in a variant, slice or row."""
    half = (max_length - 3) // 2
    return text if len(text) <= max_length else f"{text[:half]}...{text[-half:]}"


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    render_verbose = partial(render, verbose=True)  # A report file must include the evidence.
    return [Reporter("terminal", "plain text, as `gate --verbose` prints it", render_verbose)]
