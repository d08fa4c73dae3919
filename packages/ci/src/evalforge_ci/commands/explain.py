"""`evalforge explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from evalforge_ci import console
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import PASSED
from evalforge_core import CaseDetails, CaseRun, ConvertOptions, Explanation, explain_case
from evalforge_core.flags import Flag
from evalforge_core.reporting import aligned
from evalforge_core.text import number

_MAX_LISTED_SCORES = 6


@add_conversion_options
def run_command(
    run: Annotated[Path, typer.Argument(help="The evaluator's export.")],
    case: Annotated[str, typer.Argument(help='A label or a part of one, an id, or "row N".')],
    *,
    baseline: Annotated[
        Path | None,
        typer.Option(
            Flag.BASELINE, Flag.BASELINE_SHORT, metavar="FILE", help="An older export, to compare."
        ),
    ] = None,
    options: ConvertOptions,
) -> int:
    """Show why one case failed.

    It prints the input, the answer, failed assertions and the judge's reasons.

    \b
    Examples:
      evalforge explain results.json "Can I return a sale item?"
      evalforge explain results.csv "row 15" -b old-results.csv
    """
    for index, explanation in enumerate(explain_case(run, case, baseline, options=options)):
        console.print_lines([""] * bool(index) + list(_format_explanation(explanation, baseline)))
    return PASSED


def _format_explanation(explanation: Explanation, baseline_path: Path | None) -> Iterator[str]:
    candidate, baseline = explanation.candidate, explanation.baseline
    rows = [["variant", explanation.variant]] if explanation.variant else []
    for key, value in explanation.slices.items():
        rows.append([key, value if isinstance(value, str) else ", ".join(value or ())])
    rows.append(["now" if baseline_path else "from", _format_location(candidate)])
    if baseline_path:
        location = _format_location(baseline) if baseline else f"not in {baseline_path}"
        rows.append(["before", location])
    yield from _format_section(explanation.label, aligned(rows))[1:]
    rows = []
    for name in {**candidate.scores, **(baseline.scores if baseline else {})}:
        previous = [_format_scores(baseline.scores.get(name, ())), "->"] if baseline else []
        rows.append([name, *previous, _format_scores(candidate.scores.get(name, ()))])
    yield from _format_section("Scores", aligned(rows))
    if candidate.details is not None:
        baseline_details = baseline.details if baseline else None
        for title, lines in _list_details(candidate.details, baseline_details):
            yield from _format_section(title, lines)
    elif candidate.row is None:
        yield from ["", "This file holds scores only. For the text, give the evaluator's export."]
    else:
        yield from ["", "No text is available: the adapter gives none, or the file is a pipe."]


def _format_location(run: CaseRun) -> str:
    location = run.file if run.row is None else f"{run.file}, row {run.row}"
    is_repeated = bool(run.details and run.repeats > 1)
    return location + f" (the worst of {run.repeats} repeats)" * is_repeated


def _format_scores(cells: Sequence[float | None]) -> str:
    if len(cells) <= _MAX_LISTED_SCORES:
        return ", ".join("missing" if cell is None else number(cell) for cell in cells) or "none"
    scores = [cell for cell in cells if cell is not None]
    parts = [f"mean {number(fmean(scores))} of {len(scores):,}"] if scores else []
    missing_count = len(cells) - len(scores)
    return ", ".join(parts + [f"{missing_count:,} missing"] * bool(missing_count))


def _list_details(
    candidate: CaseDetails, baseline: CaseDetails | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each section's title and lines."""
    yield "Input", _split_lines(candidate.input)
    yield "Expected", _split_lines(candidate.expected)
    if baseline is None or not (candidate.actual or baseline.actual):
        yield "Answer", _split_lines(candidate.actual)
    elif baseline.actual == candidate.actual:
        yield "Answer, identical in both runs", _split_lines(candidate.actual)
    else:
        yield "Answer before", _split_lines(baseline.actual) or ["(none)"]
        yield "Answer now", _split_lines(candidate.actual) or ["(none)"]
    yield "Failed assertions", _format_bullets(candidate.failed_assertions)
    if baseline and baseline.reasons != candidate.reasons:
        yield "Judge's reasons before", _format_bullets(baseline.reasons)
    yield "Judge's reasons", _format_bullets(candidate.reasons)
    if baseline and baseline.error != candidate.error:
        yield "Error before", _split_lines(baseline.error)
    yield "Error", _split_lines(candidate.error)


def _format_section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *(f"  {line}".rstrip() for line in lines)] if lines else []


def _split_lines(text: str | None) -> list[str]:
    return (text or "").strip("\n").expandtabs(4).splitlines()


def _format_bullets(texts: Sequence[str]) -> list[str]:
    items = map(_split_lines, texts)
    return [("  " if index else "- ") + line for item in items for index, line in enumerate(item)]
