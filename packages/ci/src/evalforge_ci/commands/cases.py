"""`evalforge cases`."""

from pathlib import Path
from typing import Annotated

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import parameters
from evalforge_ci.exit_codes import PASSED
from evalforge_ci.reporters.history import terminal
from evalforge_ci.reporters.json import render_model
from evalforge_core import assess_cases
from evalforge_core.flags import Flag


def run_command(
    *,
    baseline: Annotated[
        Path | None,
        typer.Option(
            Flag.BASELINE,
            Flag.BASELINE_SHORT,
            metavar="FILE",
            help="A baseline or a directory of runs. Default: evalforge-baseline.json.",
        ),
    ] = None,
    history: parameters.HistoryDirectory = None,
    suite: parameters.SuiteName = None,
    json: parameters.JsonFile = None,
) -> int:
    """List the cases that are flaky, always fail, lack history, or cost most.

    \b
    Examples:
      evalforge cases
      evalforge cases --history evalforge-history
    """
    output_files.prepare_reports([("json", json)] if json else [], [baseline])
    health = assess_cases(baseline, history=history, suite=suite)
    output_files.write_reports([(json, render_model(health))] if json else [])
    console.print_lines(terminal.render_health(health))
    return PASSED
