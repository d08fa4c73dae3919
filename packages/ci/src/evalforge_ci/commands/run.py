"""`evalforge run`."""

from typing import Annotated

import typer

from evalforge_ci import console
from evalforge_ci.commands import parameters
from evalforge_ci.commands.gate_options import GateOptions, add_gate_options
from evalforge_core import InputError, Runner, gate_suites, run_gate
from evalforge_core.flags import Flag


@add_gate_options
def run_command(
    evaluator: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[EVALUATOR [-- ARGS]]",
            help="promptfoo, pytest, deepeval, inspect, lm-eval or a plugin's, and its arguments. "
            "Default: the suites of evalforge.yaml.",
        ),
    ] = None,
    *,
    against: Annotated[
        str | None,
        typer.Option(
            Flag.AGAINST,
            metavar="REF",
            help="Run suspects on this ref's merge base too. Without a baseline, it serves as one.",
        ),
    ] = None,
    command: parameters.Command = None,
    results: parameters.Results = None,
    setup: parameters.Setup = None,
    gate: GateOptions,
) -> int:
    """Evaluate, recheck what is suspect, and blame the change only for what it did.

    \b
    Examples:
      evalforge run promptfoo --against origin/main
      evalforge run pytest --against origin/main -- tests/evals
      evalforge run --command "python evaluate.py" --results results.csv --against origin/main
    """
    arguments = gate.prepare(results)
    arguments |= {"against": against, "on_progress": console.print_progress}
    if evaluator or command or results:
        if gate.suite:
            raise InputError(
                f"{Flag.SUITE} takes its command from evalforge.yaml", fix="give one or the other"
            )
        name, *evaluator_arguments = evaluator or [""]
        runner = Runner(command, results, name or None, evaluator_arguments, setup)
        return gate.finish(run_gate(runner, gate.baseline, gate.policy, **arguments))
    parameters.reject_files_with_suites(gate.baseline, gate.policy)
    return gate.finish(gate_suites(gate.suite or (), evaluate=True, setup=setup, **arguments))
