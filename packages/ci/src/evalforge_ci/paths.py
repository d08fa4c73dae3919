"""Path resolution and file type checks."""

import os
import stat
from pathlib import Path


def is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError, ValueError:
        return resolve_path(first) == resolve_path(second)


def resolve_path(path: Path) -> Path:
    """Follow symlinks, so that a write replaces the target and not the link."""
    return Path(os.path.realpath(path))


def is_nonempty_file(path: Path) -> bool:
    try:
        return not is_stream(path) and path.stat().st_size > 0
    except OSError:
        return False


def is_stream(path: Path) -> bool:
    """Return whether `path` is a FIFO, a device, or an open descriptor such as /dev/stdout."""
    if path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return True
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except OSError:
        return False
