"""Markdown for a job summary or a pull request comment. User text is always in code spans."""

from collections.abc import Iterable, Iterator, Sequence

from evalforge_core import CaseResult, CheckResult, Report, Reporter, hookimpl
from evalforge_core import reporting as view
from evalforge_core.reporting import markdown_code as code
from evalforge_core.reporting import markdown_sentence as sentence

MAX_BYTES = 60_000
"""Under GitHub's limit of 65,536 characters for a comment."""

_OUTCOME_LABELS = {"pass": "✅ pass", "warn": "⚠️ warn", "fail": "❌ fail", "error": "⛔ error"}
# These limits apply outside the collapsed sections.
_MAX_CASES, _MAX_DETAILS, _MAX_SENTENCES = 10, 3, 5
_MAX_DETAIL_LENGTH, _MAX_COMMAND_LENGTH = 600, 2000


def render(report: Report) -> str:
    """Render `report` with the largest `limit` on list items that fits in `MAX_BYTES`."""
    for limit in (60, 30, 15, 6, 2, 1, 0):
        blocks = [*_format_summary(report, limit), *_format_collapsed_sections(report, limit)]
        text = join_blocks(blocks) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _format_summary(report: Report, limit: int) -> Iterator[str]:
    summary = view.summary_of(report)
    cases, total = view.listed_cases(report)
    max_sentences = min(limit, _MAX_SENTENCES)
    icon = "⚠️" if report.accepted else "✅" if report.passed else "❌"
    yield f"## {icon} EvalForge: {view.verdict(report)}"
    yield sentence(summary.reason)
    findings = [f"Also: {sentence(text)}" for text in summary.findings]
    yield _format_list(findings, max_sentences, "reason")
    yield from (f"> **Warning:** {sentence(text)}" for text in summary.warnings[:max_sentences])
    yield format_omitted(len(summary.warnings) - max_sentences, "warning")
    yield _format_cases(cases[: min(limit, _MAX_CASES)], total)
    yield from _format_details(cases)[: min(limit, _MAX_DETAILS)]
    yield " ".join(map(sentence, summary.remarks[:limit]))
    yield format_omitted(len(summary.remarks) - limit, "note")
    yield "\n".join(
        f"- **{sentence(step.purpose)}:** {code(step.command, _MAX_COMMAND_LENGTH)}"
        for step in summary.next_steps[: max(limit, 1)]
    )


def _format_collapsed_sections(report: Report, limit: int) -> Iterator[str]:
    listed, total = view.listed_cases(report)
    if remaining := listed[min(limit, _MAX_CASES) :]:
        remaining_total = total - len(listed) + len(remaining)
        yield format_collapsed("More cases", _format_cases(remaining[:limit], remaining_total))
    yield format_collapsed("More details", *_format_details(listed)[_MAX_DETAILS:limit])
    checks = view.gravest_first(report.checks)
    explanations = [_explain_check(check) for check in checks if check.outcome != "pass"]
    yield format_collapsed(
        f"Checks ({view.tally(checks)})",
        f"Policy: {code(report.policy_name)}",
        _format_list(list(map(sentence, view.fine_print(report))), limit, "note"),
        _format_checks(checks, limit),
        _format_list(explanations, limit, "result"),
    )
    rows = [[code(name), *values] for name, *values in view.unchecked(report)]
    table = format_table(["Metric", "Baseline", "Candidate"], rows[:limit])
    yield format_collapsed("Not checked", table, format_omitted(len(rows) - limit, "metric"))
    rows = [[code(name), code(value, 500)] for name, value in view.identities(report).items()]
    yield format_collapsed("Evidence", format_table(["Identity", "Value"], rows))


def _format_cases(cases: list[CaseResult], total: int) -> str:
    rows = []
    for case in cases:
        location = view.place(case)
        description = sentence(case.story or case.status)
        rows.append([code(view.case_name(case)), description, location and code(location)])
    table = format_table(["Case", "What happened", "Where"], rows)
    return join_blocks([table, format_omitted(total - len(cases), "case")])


def _format_details(cases: list[CaseResult]) -> list[str]:
    return [
        f"Why {code(view.case_name(case))}:\n\n"
        + "\n".join(f"- {title}: {code(text, _MAX_DETAIL_LENGTH)}" for title, text in lines)
        for case in cases
        if (lines := view.detail_lines(case))
    ]


def _format_checks(checks: list[CheckResult], limit: int) -> str:
    header = ["Result", "Check", *map(str.capitalize, view.Figures._fields)]
    rows = [
        [
            "NOISE" if check.within_noise else _OUTCOME_LABELS[check.outcome],
            code(check.title),
            *map(sentence, view.figures(check)),
        ]
        for check in checks[:limit]
    ]
    return join_blocks([format_table(header, rows), format_omitted(len(checks) - limit, "result")])


def _explain_check(check: CheckResult) -> str:
    metric = "" if check.id.startswith(check.metric) else f" on {code(check.metric)}"
    lines = [f"**{check.outcome.upper()}** {code(check.title)}{metric}: {sentence(check.message)}"]
    lines += [code(check.description, 500)] if check.description.strip() else []
    if worst := [f"{code(case.label)} {view.scores(case)}" for case in check.worst_cases]:
        lines.append(f"Worst cases: {', '.join(worst)}")
    return "\n  - ".join(lines)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    columns = view.used_columns(rows)
    return "\n".join(
        "| " + " | ".join(row[n].replace("|", "\\|") for n in columns) + " |"
        for row in ([header, ["---"] * len(header), *rows] if rows else ())
    )


def _format_list(items: list[str], limit: int, noun: str) -> str:
    lines = "\n".join(f"- {item}" for item in items[:limit])
    return join_blocks([lines, format_omitted(len(items) - limit, noun)])


def format_collapsed(title: str, *parts: str) -> str:
    body = join_blocks(parts)
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def format_omitted(count: int, noun: str) -> str:
    return f"…and {view.counted(count, f'more {noun}')}." if count > 0 else ""


def join_blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("markdown", "GitHub-flavoured Markdown", render)]
