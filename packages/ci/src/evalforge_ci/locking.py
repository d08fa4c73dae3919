"""Optimistic concurrency control for the files that a command reads and then rewrites."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalforge_ci.paths import is_stream, resolve_path
from evalforge_core import InputError
lazy from evalforge_core import load_suites

if sys.platform != "win32":
    import fcntl

type Snapshot = Mapping[Path, bytes | None]
"""Each file's digest; None if it is absent, unreadable or a stream."""

_LOCK_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = 0.02


def create_snapshot(paths: Iterable[Path]) -> Snapshot:
    """Hash `paths`. Call it before reading them, so that every later change is detected."""
    return {path: _compute_digest(path) for path in paths}


def create_suites_snapshot(names: Sequence[str]) -> Snapshot:
    """Hash the baselines and policies of the suites in `names`, or of all if it is empty."""
    paths = (path for suite in load_suites(names) for path in (*suite.baselines, suite.policy))
    return create_snapshot(filter(None, paths))


@contextmanager
def lock_unchanged(paths: Iterable[Path], snapshot: Snapshot) -> Iterator[None]:
    """Exclude other writers of `paths`, and raise InputError if one differs from `snapshot`."""
    directories = {path: resolve_path(path).parent for path in paths}
    with ExitStack() as stack:
        # A fixed order prevents deadlock.
        for directory in sorted(set(directories.values())):
            _acquire_lock(directory, stack)
        for path in directories:
            if _compute_digest(path) != snapshot.get(path):
                raise InputError(
                    "another process changed it while this command ran, so nothing was written",
                    file=str(path),
                    fix="run the command again",
                )
        yield


def _compute_digest(path: Path) -> bytes | None:
    if not is_stream(path):
        with suppress(OSError), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return None


def _acquire_lock(directory: Path, stack: ExitStack) -> None:
    """Lock `directory` until `stack` closes. A file lock would not survive the file's rename."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while not _try_lock(directory, stack):
        if time.monotonic() >= deadline:
            cause = f"another process has held its lock for {_LOCK_TIMEOUT_SECONDS:g} seconds"
            raise InputError(cause, file=str(directory), fix="run the command again when it exits")
        time.sleep(_RETRY_SECONDS)


def _try_lock(directory: Path, stack: ExitStack) -> bool:
    try:
        with ExitStack() as attempt:
            if sys.platform == "win32":  # Windows deletes this file on close, even after a kill.
                flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
                attempt.callback(os.close, os.open(directory / ".evalforge.lock", flags))
            else:
                descriptor = os.open(directory, os.O_RDONLY)
                attempt.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.push(attempt.pop_all())
    except BlockingIOError, FileExistsError:
        return False
    except OSError:
        pass  # On a file system without locks, the digest comparison still applies.
    return True
