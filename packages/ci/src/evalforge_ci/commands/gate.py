"""`evalforge gate`."""

from pathlib import Path
from typing import Annotated

import typer

from evalforge_ci.commands import parameters
from evalforge_ci.commands.gate_options import GateOptions, add_gate_options
from evalforge_core import gate_files
lazy from evalforge_core import gate_suites


@add_gate_options
def run_command(
    candidate: Annotated[
        Path | None,
        typer.Argument(
            help="An export, an artifact or a flat summary. Default: the suites of evalforge.yaml."
        ),
    ] = None,
    *,
    gate: GateOptions,
) -> int:
    """Decide whether a run may be released: exit 0 if so, 1 if not.

    \b
    Examples:
      evalforge gate new.json --baseline old.json
      evalforge gate new.json --recheck-with ./rerun.sh --html report.html
      evalforge gate --suite support
    """
    arguments = gate.prepare(candidate)
    if candidate and not gate.suite:
        return gate.finish(gate_files(candidate, gate.baseline, gate.policy, **arguments))
    parameters.reject_files_with_suites(gate.baseline, gate.policy)
    return gate.finish(gate_suites(gate.suite or (), run=candidate, **arguments))
