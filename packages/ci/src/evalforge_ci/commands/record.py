"""`evalforge record`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console
from evalforge_ci.commands import parameters
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import PASSED
from evalforge_core import ConvertOptions, record_run, record_suites
from evalforge_core.flags import Flag


@add_conversion_options
def run_command(
    run: Annotated[
        Path | None,
        typer.Argument(help="An export or an artifact. Default: the suites of evalforge.yaml."),
    ] = None,
    *,
    history: parameters.HistoryDirectory = None,
    time: Annotated[
        datetime | None,
        typer.Option(metavar="ISO-8601", parser=datetime.fromisoformat, help="Default: now."),
    ] = None,
    suite: parameters.SuiteNames = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            Flag.BASELINE, Flag.BASELINE_SHORT, metavar="FILE", help="Read the run as this does."
        ),
    ] = None,
    options: ConvertOptions,
) -> int:
    """Add a run's scores to a history, with git's revision and the time.

    \b
    Examples:
      evalforge record results.json
      evalforge record old.json --source-revision 9bcc11c --time 2026-03-01T12:00Z
    """
    keywords: dict[str, Any] = {
        "history": history,
        "time": time,
        "options": options,
    }
    if run and not suite:
        paths = [record_run(run, baseline=baseline, **keywords)]
    else:
        parameters.reject_files_with_suites(baseline, None)
        paths = record_suites(suite or (), run=run, **keywords)
    console.print_lines(f"Recorded {path}" for path in paths)
    return PASSED
