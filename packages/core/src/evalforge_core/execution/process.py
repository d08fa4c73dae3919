"""Runs a child process so that no signal or timeout leaves it behind."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.storage.source import StrPath

ABORT_VARIABLE = "EVALFORGE_ABORT_FILE"
"""Names a file for a cause and a fix, one a line. It fails the run whatever the exit code is."""

_STDERR_FD = 2
_TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def run_process(
    command: str | Sequence[str],
    directory: StrPath | None,
    environment: Mapping[str, str],
    timeout_seconds: float | None,
    log: IO[bytes] | None = None,
) -> int:
    """Run a shell `command` or an argument list, and return its exit code.

    Its output goes to `log` or to stderr, so that stdout contains only the verdict.
    """
    with start_process(command, directory, environment, log) as process:
        try:
            exit_code = process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            cause = f"the command did not finish in {timeout_seconds:g} seconds"
            fix = f"if it needs longer, raise {Flag.RECHECK_TIMEOUT}"
            raise InputError(cause, fix=fix) from None
    raise_if_aborted(environment)
    return exit_code


@contextmanager
def start_process(
    command: str | Sequence[str],
    directory: StrPath | None,
    environment: Mapping[str, str],
    log: IO[bytes] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`, and kill its process group, background jobs included, after the block."""
    try:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log or _STDERR_FD,
            stderr=log,
            start_new_session=True,
        )
    except OSError as error:
        fix = "check that it is installed, its working directory and the process limits"
        raise InputError(f"the command could not be started: {error}", fix=fix) from None
    try:
        yield process
    finally:
        with suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            else:
                process.kill()
        process.wait()


def raise_if_aborted(environment: Mapping[str, str]) -> None:
    """Raise the error that a descendant process wrote to the file named by `ABORT_VARIABLE`."""
    if (path := environment.get(ABORT_VARIABLE)) and Path(path).exists():
        cause, _, fix = Path(path).read_text("utf-8", errors="replace").partition("\n")
        raise InputError(cause, fix=fix)


def kill_descendants(abort_file: Path) -> None:
    """On Linux, kill the daemons that left their process group but inherited `abort_file`."""
    entry = os.fsencode(f"{ABORT_VARIABLE}={abort_file}")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if entry in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Run the block's cleanup before a termination signal takes its default action.

    A signal that the host program handles or ignores, as under `nohup`, keeps its disposition.
    """
    received: list[int] = []
    installed = []

    def raise_exit(number: int, _frame: object) -> None:
        if not received:  # A second signal must not interrupt the cleanup.
            received.append(number)
            raise SystemExit(128 + number)

    try:
        with suppress(ValueError):  # Only the main thread can install a handler.
            for number in _TERMINATION_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, raise_exit)
                    installed.append(number)
        yield
    finally:
        for number in installed:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
