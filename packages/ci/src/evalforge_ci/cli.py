"""Command registration, dispatch and usage errors."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console
from evalforge_ci.exit_codes import INVALID
from evalforge_ci.file_signatures import BUILT_IN_REPORTS, remove_reports
from evalforge_core import InputError
lazy from evalforge_core import __version__

COMMANDS = (
    "run",
    "gate",
    "accept",
    "explain",
    "record",
    "history",
    "cases",
    "bisect",
    "compare",
    "convert",
    "init",
    "verify",
    "plugins",
    "schema",
)
"""Each is a module of `evalforge_ci.commands` that defines `run_command`."""


def run_cli(arguments: Sequence[str]) -> int:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_handle_global_options)
    requested = arguments[0] if arguments and arguments[0] in COMMANDS else None
    # Building a command is slow, so only the requested one is registered.
    for name in [requested] if requested else COMMANDS:
        app.command(name)(importlib.import_module(f"evalforge_ci.commands.{name}").run_command)
    try:
        exit_code = app(list(arguments) or ["--help"], "evalforge", standalone_mode=False) or 0
    except Exception as error:
        if requested:
            remove_reports(_parse_report_paths(app, requested, arguments[1:]))
        # Click's exceptions have no import path that is stable across typer's versions.
        if not hasattr(error, "format_message"):
            raise
        command = " ".join(filter(None, ["evalforge", requested, "--help"]))
        raise InputError(error.format_message(), fix=f"see `{command}`") from None
    return exit_code if arguments else INVALID


def _parse_report_paths(app: typer.Typer, name: str, arguments: Sequence[str]) -> list[Path]:
    """Return the values of the report options in `arguments`, even if other options are invalid."""
    group: Any = typer.main.get_command(app)
    command = group.commands[name]
    context = command.make_context(name, [], resilient_parsing=True, ignore_unknown_options=True)
    values, _, _ = command.make_parser(context).parse_args(list(arguments))
    by_flag = {flag: values.get(option.name) for option in command.params for flag in option.opts}
    paths = [by_flag.get(f"--{report}") for report in BUILT_IN_REPORTS]
    paths += [pair.partition("=")[2] for pair in by_flag.get("--report") or ()]
    return [Path(path) for path in paths if path and isinstance(path, str)]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        console.print_text(f"evalforge {__version__}\n")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The release gate for LLM applications: did this change make the system worse?

    Exit codes: 0 passed, 1 blocked, 2 invalid input, 3 a bug.

    \b
    Examples:
      evalforge run promptfoo --against origin/main
      evalforge init run-1.json run-2.json run-3.json
      evalforge gate new-run.json
    """
