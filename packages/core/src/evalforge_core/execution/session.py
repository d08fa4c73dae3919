"""One `evalforge run`: launches the evaluator on either revision, and keeps every export."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from evalforge_core.errors import InputError
from evalforge_core.execution.checkout import Checkout, open_checkout
from evalforge_core.execution.command import EvaluatorCommand, Launch, read_launch
from evalforge_core.execution.evaluator import EvaluationResult, Evaluator
from evalforge_core.execution.process import handle_termination_signals
from evalforge_core.exports.launch import WantedCase
from evalforge_core.models.artifact import Artifact
from evalforge_core.text import counted

STATE_DIRECTORY = Path(".evalforge")
_KEPT_SESSIONS = 10


@dataclass
class RunSession:
    command: EvaluatorCommand
    directory: Path
    """Has a subdirectory for each launch, such as `candidate` or `recheck-2`."""
    exit_stack: ExitStack
    on_progress: Callable[[str], None]
    base_commit: str | None = None
    base_name: str = "the base revision"
    setup: str | None = None
    base_command: EvaluatorCommand | None = None
    """Replaces `command` on the base revision, whose own may differ."""
    exports: dict[str, list[Path]] = field(default_factory=dict)
    """The exports that were used, by source."""
    _launch_counts: Counter[str] = field(default_factory=Counter)
    _checkout: Checkout | None = None
    _checkout_stack: ExitStack = field(default_factory=ExitStack)

    def launch(
        self,
        source: str,
        cases: Sequence[WantedCase] | None = None,
        timeout_seconds: float | None = None,
        command: EvaluatorCommand | None = None,
    ) -> Launch:
        """Evaluate `cases`. The sources "base" and "control" run on the base revision."""
        is_base = source in ("base", "control")
        self._launch_counts[source] += 1
        number = self._launch_counts[source]
        directory = self.directory / (source if number == 1 else f"{source}-{number}")
        directory.mkdir()
        verb = "Rechecking" if source == "recheck" else "Evaluating"
        subject = "every case" if cases is None else counted(len(cases), "case")
        subject += f", run {number}" * (source == "candidate" and number > 1)
        self.on_progress(f"{verb} {subject}{f' on {self.base_name}' * is_base}...")
        checkout = None
        if is_base and not command:
            command, checkout = self.base_command, self._open_checkout()
        return (command or self.command).launch(
            cases, directory, timeout_seconds, checkout, is_logged=True
        )

    def build_evaluator(
        self,
        source: str,
        command: EvaluatorCommand | None,
        timeout_seconds: float,
        read_export: Callable[[Path], Artifact],
    ) -> Evaluator | None:
        """Return the evaluator for "recheck" or "control". `command` replaces the session's."""

        def evaluate(cases: Sequence[WantedCase]) -> EvaluationResult:
            launch = self.launch(source, cases, timeout_seconds, command)
            result = read_launch(launch, read_export)
            self.exports.setdefault(source, []).append(launch.results)
            return result

        return evaluate if command or source == "recheck" or self.base_commit else None

    def switch_base(self, commit: str, name: str) -> None:
        """Make `commit` the base revision, and remove the checkout of the earlier one."""
        if commit != self.base_commit:
            self._checkout_stack.close()
            self.base_commit, self.base_name, self._checkout = commit, name, None

    def _open_checkout(self) -> Checkout:
        if not self._checkout:
            assert self.base_commit is not None
            command = self.base_command or self.command
            manager = open_checkout(
                self.base_commit, command.working_directory, self.setup, command.results
            )
            self._checkout = self.exit_stack.push(self._checkout_stack).enter_context(manager)
        return self._checkout


@contextmanager
def open_session(
    command: EvaluatorCommand, on_progress: Callable[[str], None]
) -> Iterator[RunSession]:
    with handle_termination_signals(), ExitStack() as stack:
        try:
            directory = _create_directory(command.working_directory / STATE_DIRECTORY)
        except OSError as error:
            cause = f"the exports cannot be kept: {error}"
            raise InputError(cause, fix="run it in a writable directory") from None
        yield RunSession(command, directory, stack, on_progress)


def _create_directory(root: Path) -> Path:
    """Create the next numbered directory under `root`, which git ignores, and delete old ones."""
    root.mkdir(exist_ok=True)
    (root / ".gitignore").write_text("*\n")
    numbers = sorted(int(path.name) for path in root.iterdir() if path.name.isdecimal())
    for number in numbers[: 1 - _KEPT_SESSIONS]:
        shutil.rmtree(root / str(number), ignore_errors=True)
    for number in count(max(numbers, default=0) + 1):
        with suppress(FileExistsError):  # A concurrent run took the number.
            (root / str(number)).mkdir()
            break
    return root / str(number)
