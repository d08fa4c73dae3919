"""The sources of a command's rechecks and control runs: files, shell commands or a session."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalforge_core.alignment.normalize import match_name_spelling
from evalforge_core.alignment.rechecks import match_run
from evalforge_core.alignment.run_identity import is_baseline_run
from evalforge_core.api.inputs import InputReader, is_export
from evalforge_core.api.stored_options import get_mapping, like_baseline
from evalforge_core.errors import InputError
from evalforge_core.execution.evaluator import Evaluator
from evalforge_core.flags import Flag
from evalforge_core.ingest.convert import convert
from evalforge_core.models.artifact import Artifact
from evalforge_core.storage.source import StrPath, wrap_read_errors
lazy from evalforge_core.execution.command import EvaluatorCommand, evaluate_in_temporary_directory
lazy from evalforge_core.execution.session import RunSession
lazy from evalforge_core.report.command_text import mask_command

DEFAULT_TIMEOUT_SECONDS = 600.0

# `dataclass` resolves a lazy import even in a quoted annotation, but not in an alias.
type _Session = RunSession | None


class LoadedRechecks(NamedTuple):
    rechecks: list[Artifact]
    rerun: Evaluator | None
    controls: list[Artifact]
    control: Evaluator | None
    warnings: list[str]


@dataclass(frozen=True)
class Rechecks:
    """Recheck `files` to read, and a shell `command` to run with a timeout of `seconds`."""

    files: Sequence[StrPath] = ()
    command: str | None = None
    seconds: float = DEFAULT_TIMEOUT_SECONDS
    working_directory: StrPath | None = None
    budget: int | None = None
    """The maximum number of extra evaluations. The default grows with the suite."""
    control_files: Sequence[StrPath] = ()
    control_command: str | None = None
    """Like `command`, for the base revision."""
    session: _Session = None
    """Evaluates both revisions, wherever no command is given."""

    def __post_init__(self) -> None:
        for role, command in (("recheck", self.command), ("control", self.control_command)):
            if command is not None and not command.strip():
                raise InputError(
                    f"the {role} command is blank", fix="give a command, or leave it out"
                )

    def to_arguments(self) -> list[str]:
        """Return the options for a next step."""
        arguments = [*(Flag.RECHECK, os.fspath(file)) for file in self.files]
        arguments += [*(Flag.CONTROL, os.fspath(file)) for file in self.control_files]
        if self.command and self.working_directory is None:
            arguments += [Flag.RECHECK_WITH, mask_command(self.command)]
        if self.control_command:
            arguments += [Flag.CONTROL_WITH, mask_command(self.control_command)]
        return arguments

    def load(
        self, reader: InputReader, path: StrPath, candidate: Artifact, baseline: Artifact | None
    ) -> LoadedRechecks:
        # A recheck is converted like the candidate, but may lack some metrics and fields.
        options = replace(like_baseline(reader.options, baseline), allow_absent=True, progress=None)
        suffix = ".json"
        if candidate.cases and is_export(candidate):
            slices = [*options.optional_slices, *candidate.cases.slices]
            options = replace(options, adapter=candidate.producer.name, optional_slices=slices)
            options = replace(options, mapping=get_mapping(candidate))
            suffix = Path(path).suffix

        def read_export(file: StrPath) -> Artifact:
            conversion = convert(file, options=options, plugins=reader.plugins)
            return match_name_spelling(conversion.artifact, candidate)

        runs, warnings = [], []
        for file in reader.list_runs(self.files):
            with wrap_read_errors(str(file)):
                runs.append(read_export(file))
                if reason := _explain_unused(runs[-1], candidate, baseline):
                    warnings.append(f"The recheck {Path(file).name} is ignored: {reason}.")
        if (self.control_files or self.control_command) and not baseline:
            raise InputError("a control needs a baseline", fix=f"name one with {Flag.BASELINE}")
        return LoadedRechecks(
            runs,
            self._build_evaluator("recheck", self.command, suffix, read_export),
            list(map(read_export, reader.list_runs(self.control_files))),
            self._build_evaluator("control", self.control_command, suffix, read_export),
            warnings,
        )

    def _build_evaluator(
        self, source: str, text: str | None, suffix: str, read_export: Callable[[Path], Artifact]
    ) -> Evaluator | None:
        directory = Path(self.working_directory or "")
        command = (
            EvaluatorCommand(text, suffix=suffix, working_directory=directory) if text else None
        )
        if self.session:
            return self.session.build_evaluator(source, command, self.seconds, read_export)
        if not command:
            return None
        return partial(evaluate_in_temporary_directory, command, self.seconds, read_export)


def _explain_unused(
    recheck: Artifact, candidate: Artifact, baseline: Artifact | None
) -> str | None:
    if is_baseline_run(recheck, baseline):
        return "it is one of the baseline's runs"
    if not match_run(recheck, candidate).matches:
        return "its rows are cached, or are not the candidate's cases as it scored them"
    return None


NO_RECHECKS = Rechecks()
