"""`evalforge verify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console
from evalforge_ci.commands import parameters
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import BLOCKED, INVALID, PASSED
from evalforge_core import (
    ConvertOptions,
    InputError,
    Rechecks,
    gate_suites,
    load_report,
    method_changes,
    verify,
)
from evalforge_core.api.gate_files import replay_gate
from evalforge_core.flags import Flag

_MAX_DIFFERENCES = 20


@add_conversion_options
def run_command(
    report: Annotated[Path, typer.Argument(help="A report written with `gate --json`.")],
    *,
    candidate: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The run that was gated. Not needed after `run` or for suites."
        ),
    ] = None,
    baseline: parameters.Baselines = None,
    policy: parameters.PolicyPath = None,
    trusted_ref: parameters.TrustedRef = None,
    accept_changes: parameters.AcceptChanges = False,
    recheck: parameters.RecheckFiles = None,
    control: parameters.ControlFiles = None,
    options: ConvertOptions,
) -> int:
    """Repeat a report's decision.

    It exits with 0 if the digests and outcomes agree, and with 1 if not.

    \b
    Example:
      evalforge verify report.json --candidate new.json -b baseline.json -p policy.yaml
    """
    stored = load_report(report)
    if stored.schema_version == "1.0":  # That release had no default slices.
        keys = [key for check in stored.checks for key in check.slice]
        options = replace(options, default_slices=False, optional_slices=keys)
    arguments: dict[str, Any] = {
        "options": options,
        "trusted_ref": trusted_ref,
        "rechecks": Rechecks(recheck or (), control_files=control or ()),
        "accept_changes": accept_changes,
    }
    if names := [suite.name for suite in stored.suites]:
        parameters.reject_files_with_suites(baseline, policy)
        repeated = gate_suites(names, run=candidate, run_commands=False, replay=stored, **arguments)
    elif candidate or stored.evidence.exports:
        repeated = replay_gate(stored.evidence, candidate, baseline, policy, **arguments)
    else:
        raise InputError("the report is on a single run", fix="name that run with --candidate")
    differences = verify(stored, repeated)
    verdict, new_verdict = ("passed" if r.passed else "blocked" for r in (stored, repeated))
    if not differences:
        message = f"VERIFIED: these inputs give the report's digests and outcomes ({verdict})."
        console.print_lines([message])
        return PASSED
    if changes := method_changes(stored, repeated):
        lines = [
            "METHOD CHANGED: the report is from an earlier release, and cannot be repeated.",
            *(f"  Since then, {change}." for change in changes),
            f"It says {verdict}, and today's method says {new_verdict}. "
            "Gate again for a new report.",
        ]
        console.print_lines(lines)
        old, new = ({(c.title, c.actual, c.baseline) for c in r.checks} for r in (stored, repeated))
        return PASSED if (verdict, old) == (new_verdict, new) else INVALID
    lines = [f"  {difference}" for difference in differences[:_MAX_DIFFERENCES]]
    if len(differences) > _MAX_DIFFERENCES:
        lines.append(f"  and {len(differences) - _MAX_DIFFERENCES} more")
    hint = "If these are the right files, give the gate's own options and rechecks."
    if stored.evidence.recheck_sha256 and not recheck:
        hint = f"The report rests on rechecks: give the export of each round with {Flag.RECHECK}."
    console.print_lines(["NOT VERIFIED: the report and these inputs differ.", *lines, hint])
    return BLOCKED
