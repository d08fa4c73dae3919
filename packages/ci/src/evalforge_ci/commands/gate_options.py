"""The options and the output that `gate` and `run` share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import parameters
from evalforge_ci.commands.conversion_options import add_conversion_options, parse_assignments
from evalforge_ci.exit_codes import BLOCKED, PASSED
from evalforge_ci.file_signatures import BUILT_IN_REPORTS
from evalforge_ci.reporters import terminal
from evalforge_core import (
    DEFAULT_BASELINE,
    DEFAULT_POLICY,
    ConvertOptions,
    Plugins,
    Rechecks,
    Report,
)
from evalforge_core.flags import Flag
lazy from evalforge_core import Subset


def _create_report_option(name: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="FILE", help=f"Write the {name} report.")


@dataclass(kw_only=True)
class GateOptions:
    suite: parameters.SuiteNames = None
    baseline: parameters.Baselines = None
    policy: parameters.PolicyPath = None
    trusted_ref: parameters.TrustedRef = None
    accept_changes: parameters.AcceptChanges = False
    recheck: parameters.RecheckFiles = None
    recheck_with: parameters.RecheckCommand = None
    recheck_timeout: parameters.RecheckTimeout = Rechecks.seconds
    recheck_budget: parameters.RecheckBudget = None
    control: parameters.ControlFiles = None
    control_with: Annotated[
        str | None,
        typer.Option(
            Flag.CONTROL_WITH,
            metavar="COMMAND",
            help=f"Like {Flag.RECHECK_WITH}, but it evaluates the base revision.",
        ),
    ] = None
    only: Annotated[
        list[str] | None,
        typer.Option(Flag.ONLY, metavar="KEY=VALUE", help="Only this slice. Repeatable."),
    ] = None
    case: Annotated[
        list[str] | None,
        typer.Option(Flag.CASE, metavar="LABEL", help="Only this case. Repeatable."),
    ] = None
    details: Annotated[
        bool,
        typer.Option(Flag.DETAILS, help="Show the inputs, answers and reasons of broken cases."),
    ] = False
    verbose: Annotated[
        bool, typer.Option(Flag.VERBOSE, help="Show every check, its statistics and the digests.")
    ] = False
    json: Annotated[Path | None, _create_report_option("JSON", Flag.JSON)] = None
    junit: Annotated[Path | None, _create_report_option("JUnit")] = None
    sarif: Annotated[Path | None, _create_report_option("SARIF")] = None
    markdown: Annotated[Path | None, _create_report_option("Markdown")] = None
    html: Annotated[Path | None, _create_report_option("HTML")] = None
    report: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Write any reporter's report. Repeatable."),
    ] = None
    options: ConvertOptions
    _notes: list[str] = field(default_factory=list, init=False)
    _plugins: Plugins = field(default_factory=Plugins, init=False)

    def prepare(self, candidate: Path | None) -> dict[str, Any]:
        """Clear the report paths, and return the keywords that all gating functions take."""
        defaults = [] if self.policy else [DEFAULT_BASELINE, DEFAULT_POLICY]
        runs = [*(self.baseline or defaults), *(self.recheck or ()), *(self.control or ())]
        output_files.prepare_reports(self._list_reports(), [candidate, self.policy, *runs])
        for name, _ in self._list_reports():
            self._plugins.reporter(name)  # An unknown name must fail before the gate runs.
        only: dict[str, list[str]] = {}
        for key, value in parse_assignments(self.only or (), Flag.ONLY):
            only.setdefault(key, []).append(value)
        return {
            "options": self.options,
            "trusted_ref": self.trusted_ref,
            "rechecks": Rechecks(
                self.recheck or (),
                self.recheck_with,
                self.recheck_timeout,
                budget=self.recheck_budget,
                control_files=self.control or (),
                control_command=self.control_with,
            ),
            "subset": Subset(only, self.case or ()) if only or self.case else None,
            "accept_changes": self.accept_changes,
            "details": self.details,
            "plugins": self._plugins,
            "on_note": self._notes.append,
        }

    def finish(self, report: Report) -> int:
        """Write and print `report`, and return the exit code."""
        render, notes = self._plugins.render, self._notes
        output_files.write_reports(
            (path, render(report, name)) for name, path in self._list_reports()
        )
        console.print_notes(notes if self.verbose or not notes else [" ".join(notes)])
        colour = console.should_use_colour()
        console.print_text(terminal.render(report, colour=colour, verbose=self.verbose))
        return PASSED if report.passed else BLOCKED

    def _list_reports(self) -> list[tuple[str, Path]]:
        reports = [(name, path) for name in BUILT_IN_REPORTS if (path := vars(self).get(name))]
        return reports + [(n, Path(p)) for n, p in parse_assignments(self.report or (), "--report")]


def add_gate_options(command: Callable[..., int]) -> Callable[..., int]:
    """Replace the `gate` parameter of `command` with one parameter for each of `GateOptions`."""
    shared = inspect.signature(GateOptions).parameters

    @wraps(command)
    def run_command(**arguments: Any) -> int:
        gate = GateOptions(**{name: arguments.pop(name) for name in shared})
        return command(**arguments, gate=gate)

    signature = inspect.signature(command)
    specific = [
        parameter for parameter in signature.parameters.values() if parameter.name != "gate"
    ]
    vars(run_command)["__signature__"] = signature.replace(parameters=[*specific, *shared.values()])
    return add_conversion_options(run_command)
