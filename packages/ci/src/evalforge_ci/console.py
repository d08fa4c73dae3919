"""Standard output and error. A closed stream or a limited encoding never changes a verdict."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO
lazy import traceback

from evalforge_core import EvalForgeError, InputError, plain
from evalforge_core.models.options import Progress
from evalforge_core.redaction import redact_message

_PROGRESS_DELAY_SECONDS = 0.5
_CLEAR_LINE = "\r\x1b[K"


def print_text(text: str) -> None:
    _write(sys.stdout, text)


def print_lines(lines: Iterable[str]) -> None:
    print_text(_join_sanitized(lines))


def print_notes(lines: Iterable[str]) -> None:
    """Print `lines` to standard error."""
    _write(sys.stderr, _join_sanitized(lines))


def print_progress(line: str) -> None:
    print_notes([line])


def write_bytes(content: Iterable[bytes]) -> None:
    """Write `content` to standard output, and raise InputError if the write fails."""
    try:
        sys.stdout.buffer.writelines(content)
        sys.stdout.buffer.flush()
    except (OSError, AttributeError) as error:
        cause = f"standard output cannot be written: {getattr(error, 'strerror', 'it is closed')}"
        raise InputError(cause, fix="write to a file instead") from None


def print_error(failure: EvalForgeError, bug: BaseException | None = None) -> None:
    first, *rest = failure.format_lines()
    print_notes([f"error: {first}", *rest])
    cause_error = bug or failure.__cause__
    if cause_error and os.environ.get("EVALFORGE_DEBUG"):
        print_notes("".join(traceback.format_exception(cause_error)).splitlines())
    elif not isinstance(failure, InputError) and cause_error:
        print_notes(["Set EVALFORGE_DEBUG=1 to see where it happened."])


def should_use_colour() -> bool:
    is_dumb = os.environ.get("TERM") == "dumb"
    return _is_terminal(sys.stdout) and not (os.environ.get("NO_COLOR") or is_dumb)


@contextmanager
def show_progress() -> Iterator[Progress | None]:
    """Yield a callback that updates a transient progress line, or None without a terminal."""
    if not _is_terminal(sys.stderr):
        yield None
        return
    next_update = time.monotonic() + _PROGRESS_DELAY_SECONDS
    is_shown = False

    def update(name: str, fraction: float) -> None:
        nonlocal next_update, is_shown
        if time.monotonic() >= next_update:
            next_update, is_shown = time.monotonic() + 0.1, True
            label = plain(redact_message(name))[-50:]
            _write(sys.stderr, f"{_CLEAR_LINE}Reading {label} {fraction:4.0%}\r")

    try:
        yield update
    finally:
        _write(sys.stderr, _CLEAR_LINE * is_shown)


def flush() -> None:
    _write(sys.stdout, "")
    _write(sys.stderr, "")


def _join_sanitized(lines: Iterable[str]) -> str:
    return "".join(f"{plain(redact_message(line))}\n" for line in lines)


def _is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty())


def _write(stream: TextIO | None, text: str) -> None:
    if stream:
        encoding = stream.encoding or "utf-8"
        with suppress(OSError):
            if _is_terminal(stream) and _is_terminal(sys.stderr) and text[:1] not in ("", "\r"):
                text = _CLEAR_LINE + text  # The line may contain progress output.
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
