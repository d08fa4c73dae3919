"""`evalforge bisect`."""

from typing import Annotated

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import parameters
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import BLOCKED, PASSED
from evalforge_ci.reporters.history import terminal
from evalforge_ci.reporters.json import render_model
from evalforge_core import ConvertOptions, Rechecks, Runner, bisect_case
from evalforge_core.flags import Flag


@add_conversion_options
def run_command(
    case: Annotated[str, typer.Argument(help="A label, a part of one or an id.")],
    evaluator: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EVALUATOR [-- ARGS]]", help="Default: the suite's `run` command."),
    ] = None,
    *,
    good: Annotated[str, typer.Option(Flag.GOOD, metavar="REF", help="Where the case passed.")],
    bad: Annotated[str, typer.Option(metavar="REF", help="Where it fails.")] = "HEAD",
    command: parameters.Command = None,
    results: parameters.Results = None,
    setup: parameters.Setup = None,
    suite: parameters.SuiteName = None,
    recheck_timeout: parameters.RecheckTimeout = Rechecks.seconds,
    json: parameters.JsonFile = None,
    options: ConvertOptions,
) -> int:
    """Find the commit that broke a case, allowing for noise: exit 0 if found, 1 if not.

    \b
    Examples:
      evalforge bisect "Can I return a sale item?" --good v1.4
      evalforge bisect "Can I return a sale item?" promptfoo --good v1.4
    """
    output_files.prepare_reports([("json", json)] if json else [], [results])
    name, *arguments = evaluator or [""]
    result = bisect_case(
        case,
        good,
        bad,
        runner=Runner(command, results, name or None, arguments)
        if name or command or results
        else None,
        suite=suite,
        setup=setup,
        timeout_seconds=recheck_timeout,
        options=options,
        on_progress=console.print_progress,
    )
    output_files.write_reports([(json, render_model(result))] if json else [])
    console.print_lines(terminal.render_bisection(result))
    return PASSED if result.outcome == "found" else BLOCKED
