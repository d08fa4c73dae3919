"""Runs a function in a forked process, if forking is safe and a second CPU is available."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
lazy import pickle

from evalforge_core import limits
from evalforge_core.gc_control import disable_gc


@contextmanager
def run_in_fork[T](function: Callable[[], T]) -> Iterator[Callable[[], T | None]]:
    """Start `function` and yield a getter for its result: None if it failed or did not run."""
    read_fd, write_fd = os.pipe()
    pid = None
    with suppress(OSError):
        pid = os.fork() if _has_spare_core() else None
    if pid == 0:
        try:
            os.close(read_fd)
            with os.fdopen(write_fd, "wb") as pipe:
                pipe.write(pickle.dumps(function()))
        finally:
            os._exit(0)
    os.close(write_fd)
    try:
        with os.fdopen(read_fd, "rb") as reader:
            yield lambda: _read_result(reader)
    finally:
        if pid:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _has_spare_core() -> bool:
    if sys.platform != "linux":
        return False
    # A fork copies the locks that other threads hold, so there must be no other thread.
    return len(list(Path("/proc/self/task").iterdir())) == 1 and len(os.sched_getaffinity(0)) > 1


def _read_result(pipe: IO[bytes]) -> Any:
    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe)


def map_files[P: str | os.PathLike[str], T](read: Callable[[P], T], paths: Sequence[P]) -> list[T]:
    """Apply `read` to `paths`. It may run in a child process, which discards its side effects."""
    if len(paths) < 2 or not all(map(_is_large_file, paths)):
        return list(map(read, paths))
    middle = (len(paths) + 1) // 2
    with disable_gc(), run_in_fork(lambda: list(map(read, paths[middle:]))) as get_result:
        first_half = list(map(read, paths[:middle]))
        # If the child failed, reading its half again raises the same error here.
        return first_half + (get_result() or list(map(read, paths[middle:])))


def _is_large_file(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) and Path(path).stat().st_size > limits.MIB  # noqa: PTH113
