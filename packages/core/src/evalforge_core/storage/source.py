"""An input file, opened once and transcoded to UTF-8."""

import io
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any
lazy import tempfile

from pydantic_core import from_json

from evalforge_core import limits
from evalforge_core.errors import EvalForgeError, InputError

StrPath = str | os.PathLike[str]
FileStamp = tuple[int, int]
"""A file's size and modification time."""

HEAD_BYTES = limits.MIB
_JSON_START = re.compile(rb"\s*+(#.*\n\s*+)*+([\[{]|```|//|/\*)")
_TWO_OBJECTS = re.compile(rb"\s*\{.*\}[ \r]*\n\s*\{")
# A preview needs only the structure, and its parser rejects lone surrogates.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_UNSUPPORTED_FORMATS = {
    b"\x1f\x8b": ("it is gzip-compressed", "unpack it first"),
    b"\xd0\xcf\x11\xe0": ("it is an old or encrypted Excel file", "save it as .xlsx or CSV"),
    b"PAR1": ("it is a Parquet file", "save it as CSV or JSON Lines"),
    b"version https://git-lfs": ("it is a Git LFS pointer", "run `git lfs pull`"),
}


class Source:
    """An open input. Adapters detect their format from `head`, `preview` and `name`."""

    def __init__(self, name: str, file: IO[bytes], stamp: FileStamp | None = None) -> None:
        self.name = name
        self.stamp = stamp
        """None if `name` cannot be reopened, as for a pipe."""
        self.suffix = Path(name).suffix.lower()
        self.size = file.seek(0, os.SEEK_END)
        self._file = file
        self.head = self.rewound().read(HEAD_BYTES)

    def rewound(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    @property
    def is_zip(self) -> bool:
        return self.head.startswith(b"PK\x03\x04")

    @property
    def is_json(self) -> bool:
        """Whether `head` or `suffix` indicates JSON or JSON Lines, valid or not."""
        return bool(_JSON_START.match(self.head)) or self.suffix in (".json", ".jsonl", ".ndjson")

    @property
    def is_json_lines(self) -> bool:
        """Whether `suffix` indicates JSON Lines, or the first two lines are objects."""
        return self.suffix in (".jsonl", ".ndjson") or bool(_TWO_OBJECTS.match(self.head))

    @cached_property
    def preview(self) -> Any:
        """The first JSON value, parsed up to the end of `head`; None if there is none."""
        try:
            return from_json(_SURROGATE.sub(rb"\\u00", self.head), allow_partial=True)
        except ValueError:
            return None

    def check_size(self, limit: int, kind: str) -> None:
        if self.size > limit:
            raise build_size_error(limit, kind)


def build_size_error(limit: int, kind: str) -> InputError:
    return InputError(
        f"it is larger than the limit of {limits.format_size(limit)} for {kind}",
        fix="check that this is the right file; split a large run into shards",
    )


def build_nesting_error() -> InputError:
    return InputError(
        f"it is nested more than {limits.NESTING} levels deep", fix="flatten the nested value"
    )


@contextmanager
def open_source(path: StrPath, content: IO[bytes] | None = None) -> Iterator[Source]:
    """Open `path`, or `content` under that name. Errors in the block get `file=path`."""
    name = os.fspath(path)
    with wrap_read_errors(name), ExitStack() as stack:
        file = content or stack.enter_context(Path(name).open("rb", buffering=limits.MIB))
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file = stack.enter_context(create_temporary_file(_read_pipe(file)))
        source = Source(name, file, None if content else read_file_stamp(name))
        source.check_size(limits.EXPORT_BYTES, "any input")
        encoding = json.detect_encoding(source.head)
        if encoding != "utf-8":
            text = stack.enter_context(io.TextIOWrapper(source.rewound(), encoding, newline=""))
            copy = stack.enter_context(create_temporary_file(_encode_utf8(text)))
            source = Source(name, copy, source.stamp)
        _reject_unsupported(source)
        yield source


def read_file_stamp(name: str) -> FileStamp | None:
    status = Path(name).stat() if Path(name).is_file() else None
    return (status.st_size, status.st_mtime_ns) if status else None


@contextmanager
def wrap_read_errors(name: str) -> Iterator[None]:
    """Re-raise OSError, UnicodeError and RecursionError as InputError with `file=name`."""
    try:
        try:
            yield
        except OSError as error:
            cause = f"it cannot be read: {error.strerror or error}"
            raise InputError(cause, fix="check the path and its permissions") from error
        except UnicodeError as error:
            raise InputError(
                "it is not valid UTF-8 or UTF-16: it is truncated or uses a legacy code page",
                fix='save it as UTF-8 (in Excel, "CSV UTF-8")',
            ) from error
        except RecursionError:
            raise build_nesting_error() from None
    except EvalForgeError as error:
        error.file = error.file or name
        raise


@contextmanager
def translate_temporary_errors() -> Iterator[None]:
    """Raise InputError for an OSError in a block that writes to the temporary directory."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"the temporary directory cannot be written: {error.strerror or error}",
            fix="free disk space, or set TMPDIR to a writable directory",
        ) from error


@contextmanager
def create_temporary_file(chunks: Iterable[bytes] = ()) -> Iterator[IO[bytes]]:
    """Create an anonymous temporary file that contains `chunks`."""
    with translate_temporary_errors():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        for chunk in chunks:
            with translate_temporary_errors():
                file.write(chunk)
        with translate_temporary_errors():
            file.flush()
        yield file
    finally:
        with suppress(OSError):  # `close` retries a failed write.
            file.close()


def _read_pipe(stream: IO[bytes]) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(limits.MIB):
        if (size := size + len(chunk)) > limits.PIPED_BYTES:
            raise build_size_error(limits.PIPED_BYTES, "a pipe")
        yield chunk


def _encode_utf8(text: IO[str]) -> Iterator[bytes]:
    while chunk := text.read(limits.MIB):
        if "\0" in chunk:
            raise _build_binary_error()
        yield chunk.encode()


def _reject_unsupported(source: Source) -> None:
    if source.size <= HEAD_BYTES and not source.head.strip():
        raise InputError("the file is empty", fix="check the step that writes it")
    for magic, (cause, fix) in _UNSUPPORTED_FORMATS.items():
        if source.head.startswith(magic):
            raise InputError(cause, fix=fix)
    if not source.is_zip and b"\0" in source.head:
        raise _build_binary_error()


def _build_binary_error() -> InputError:
    return InputError("it contains binary data, not text", fix="pass JSON, CSV or .xlsx")
