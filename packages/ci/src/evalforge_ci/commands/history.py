"""`evalforge history`."""

from pathlib import Path
from typing import Annotated

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import parameters
from evalforge_ci.exit_codes import PASSED
from evalforge_ci.reporters.history import terminal
from evalforge_core import load_history
lazy from evalforge_ci.reporters.history.html import render as render_html
lazy from evalforge_ci.reporters.json import render_model


def run_command(
    case: Annotated[
        str | None, typer.Argument(help="A label, a part of one or an id. Default: the suite.")
    ] = None,
    *,
    history: parameters.HistoryDirectory = None,
    suite: parameters.SuiteName = None,
    json: parameters.JsonFile = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a page with the trends and a grid of cases."),
    ] = None,
) -> int:
    """Show scores, cost and latency over time, and where they changed.

    \b
    Examples:
      evalforge history --html history.html
      evalforge history "Can I return a sale item?"
    """
    requested = [(name, path) for name, path in (("json", json), ("html", html)) if path]
    output_files.prepare_reports(requested, [])
    result = load_history(history, case, suite=suite, grid=bool(html))
    output_files.write_reports(
        (path, render_model(result, "grid") if name == "json" else render_html(result))
        for name, path in requested
    )
    console.print_lines(terminal.render_history(result))
    return PASSED
