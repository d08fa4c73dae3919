"""Launches the user's evaluator. Case text is passed only as data, never as shell code."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evalforge_core.errors import EvaluationError, InputError
from evalforge_core.execution.evaluator import EvaluationResult
from evalforge_core.execution.name_pattern import MATCH_ALL, build_pattern
from evalforge_core.execution.process import handle_termination_signals, run_process
from evalforge_core.exports.adapter import Adapter
from evalforge_core.exports.launch import LaunchCommand, LaunchRequest, WantedCase
from evalforge_core.models.artifact import Artifact
from evalforge_core.plugins.manager import wrap_plugin_errors
from evalforge_core.storage.source import translate_temporary_errors
lazy from evalforge_core.execution.checkout import Checkout

_LOG_TAIL_BYTES = 600


class Launch(NamedTuple):
    results: Path
    exit_code: int


@dataclass(frozen=True)
class EvaluatorCommand:
    """A shell `command`, or an `adapter` that builds one from `arguments`."""

    command: str | None = None
    results: Path | None = None
    """Where `command` writes if it ignores `EVALFORGE_OUTPUT`: a file, directory or pattern."""
    suffix: str = ""
    """The export's file suffix, from which evaluators choose their output format."""
    adapter: Adapter | None = None
    arguments: Sequence[str] = ()
    working_directory: Path = Path()

    def launch(
        self,
        cases: Sequence[WantedCase] | None,
        output_directory: Path,
        timeout_seconds: float | None,
        checkout: Checkout | None = None,
        *,
        is_logged: bool = False,
    ) -> Launch:
        """Evaluate `cases`, or all if None. With `is_logged`, the output goes to a file."""
        root = output_directory.absolute()
        directory = (
            checkout.map_path(self.working_directory) if checkout else self.working_directory
        )
        cases_file, log_file, output = (
            root / "cases.json",
            root / "output.log",
            root / f"results{self.suffix}",
        )
        command: str | Sequence[str] = self.command or ""
        built = LaunchCommand((), output)
        if self.adapter:
            with wrap_plugin_errors("adapter", self.adapter.name, OSError):
                built = self.adapter.build_command(
                    LaunchRequest(self.arguments, cases, directory.absolute(), root, bool(checkout))
                )
            command, output = built.arguments, built.results
        if cases is not None:
            cases_file.write_text(json.dumps([case._asdict() for case in cases]), encoding="utf-8")
        environment = {
            **os.environ,
            "EVALFORGE_CASES": "" if cases is None else str(cases_file),
            "EVALFORGE_PATTERN": MATCH_ALL
            if cases is None
            else build_pattern(c.label for c in cases),
            "EVALFORGE_OUTPUT": str(output),
            **built.variables,
        }
        results = self.results and (checkout.map_path(self.results) if checkout else self.results)
        stamps = _read_stamps(results)
        with log_file.open("wb") if is_logged else nullcontext() as log:
            for attempt in (command, built.fallback_arguments):
                isolated = (
                    checkout.isolate(attempt, environment, built.servers)
                    if checkout
                    else (attempt, environment)
                )
                exit_code = run_process(isolated[0], directory, isolated[1], timeout_seconds, log)
                if exit_code <= 0 or not built.fallback_arguments or _read_stamps(output):
                    break
        if results and not output.exists():
            written = [
                path for path, stamp in _read_stamps(results).items() if stamps.get(path) != stamp
            ]
            _copy_results(written, results, output)
        if exit_code < 0 or not output.exists():
            cause = f"the command ended with exit code {exit_code} and wrote no export"
            fix = f"it must write to {self.results or '$EVALFORGE_OUTPUT'}"
            if is_logged and (
                tail := log_file.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
            ):
                cause += f". Its output ends: {' '.join(tail.split())}"
                fix = (
                    f"{'fix that' if self.adapter else fix}; see {output_directory / log_file.name}"
                )
            raise EvaluationError(cause, fix=fix)
        return Launch(output_directory / output.relative_to(root), exit_code)


def read_launch(launch: Launch, read_export: Callable[[Path], Artifact]) -> EvaluationResult:
    try:
        return EvaluationResult(read_export(launch.results), launch.exit_code)
    except InputError as error:
        raise InputError(f"its export cannot be read: {error.cause}") from None


def evaluate_in_temporary_directory(
    command: EvaluatorCommand,
    timeout_seconds: float,
    read_export: Callable[[Path], Artifact],
    cases: Sequence[WantedCase],
) -> EvaluationResult:
    with (
        handle_termination_signals(),
        translate_temporary_errors(),
        tempfile.TemporaryDirectory(prefix="evalforge-", ignore_cleanup_errors=True) as root,
    ):
        return read_launch(command.launch(cases, Path(root), timeout_seconds), read_export)


def _read_stamps(results: Path | None) -> dict[Path, tuple[int, int, int]]:
    """Identify the state of each file at `results`, so that a stale one is never read."""
    if results is None:
        return {}
    matches = [results] if results.exists() else map(Path, glob.glob(str(results), recursive=True))  # noqa: PTH207
    files = [*(match.rglob("*") if match.is_dir() else [match]) for match in matches]
    statuses = {file: file.stat() for file in files if file.is_file()}
    return {file: (s.st_ctime_ns, s.st_mtime_ns, s.st_size) for file, s in statuses.items()}


def _copy_results(files: list[Path], results: Path, output: Path) -> None:
    if len(files) == 1 and output.suffix == files[0].suffix and not results.is_dir():
        shutil.copyfile(files[0], output)
        return
    for file in files:
        target = output / file.relative_to(os.path.commonpath([path.parent for path in files]))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
