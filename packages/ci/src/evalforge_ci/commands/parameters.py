"""The parameters that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from evalforge_core import InputError
from evalforge_core.flags import Flag

Baselines = Annotated[
    list[Path] | None,
    typer.Option(
        Flag.BASELINE,
        Flag.BASELINE_SHORT,
        metavar="FILE",
        help="A baseline, a run or a directory of runs. Repeatable. "
        "Default: evalforge-baseline.json or, with -p, none.",
    ),
]
PolicyPath = Annotated[
    Path | None,
    typer.Option(
        Flag.POLICY,
        Flag.POLICY_SHORT,
        metavar="FILE",
        help="JSON or YAML. Default: evalforge-policy.yaml or, with -b, the built-in policy.",
    ),
]
TrustedRef = Annotated[
    str | None,
    typer.Option(
        Flag.TRUSTED_REF, metavar="REF", help="Read the policy and baseline from this git ref."
    ),
]
RecheckFiles = Annotated[
    list[Path] | None,
    typer.Option(Flag.RECHECK, metavar="FILE", help="A rerun of some cases. Repeatable."),
]
ControlFiles = Annotated[
    list[Path] | None,
    typer.Option(
        Flag.CONTROL, metavar="FILE", help="A fresh run of the base revision. Repeatable."
    ),
]
Command = Annotated[
    str | None,
    typer.Option(
        Flag.COMMAND,
        metavar="COMMAND",
        help="A shell command that evaluates the cases in $EVALFORGE_PATTERN, or all.",
    ),
]
Results = Annotated[
    Path | None,
    typer.Option(
        Flag.RESULTS,
        metavar="FILE",
        help="Where the command writes its export. $EVALFORGE_OUTPUT has the same suffix.",
    ),
]
RecheckCommand = Annotated[
    str | None,
    typer.Option(
        Flag.RECHECK_WITH,
        metavar="COMMAND",
        help="A shell command that reruns the cases in $EVALFORGE_CASES or $EVALFORGE_PATTERN, "
        "and writes an export to $EVALFORGE_OUTPUT.",
    ),
]
RecheckTimeout = Annotated[
    float, typer.Option(Flag.RECHECK_TIMEOUT, metavar="SECONDS", min=0, help="For each round.")
]
RecheckBudget = Annotated[
    int | None,
    typer.Option(
        Flag.RECHECK_BUDGET,
        metavar="N",
        min=0,
        help="The most extra evaluations, counted in cases. Default: 300 plus twice the suite.",
    ),
]
AcceptChanges = Annotated[
    bool,
    typer.Option(
        Flag.ACCEPT_CHANGES,
        help="Pass a drop that the change's own baseline records. It needs a trusted ref.",
    ),
]
SuiteNames = Annotated[
    list[str] | None,
    typer.Option(Flag.SUITE, metavar="NAME", help="Only this suite of evalforge.yaml. Repeatable."),
]
SuiteName = Annotated[
    str | None, typer.Option(Flag.SUITE, metavar="NAME", help="The suite, if there are several.")
]
Setup = Annotated[
    str | None,
    typer.Option(Flag.SETUP, metavar="COMMAND", help="Prepares the checkout of another revision."),
]
HistoryDirectory = Annotated[
    Path | None,
    typer.Option(
        Flag.HISTORY, metavar="DIRECTORY", help="The recorded runs, such as evalforge-history."
    ),
]
JsonFile = Annotated[
    Path | None, typer.Option(Flag.JSON, metavar="FILE", help="Write the result as JSON.")
]


def reject_files_with_suites(baseline: object, policy: object) -> None:
    if baseline or policy:
        raise InputError(
            f"{Flag.BASELINE} and {Flag.POLICY} need a run and no {Flag.SUITE}, "
            "as a suite names its own",
            fix="name the run after the command, or omit them",
        )
