"""Reads ZIP archives within the decompression limits."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, overload
lazy import zipfile
lazy from compression.zstd import ZstdError

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.storage.lenient_json import decode
from evalforge_core.storage.source import Source
from evalforge_core.text import quote

# A read decompresses all its input at once, so Zstandard's high ratio needs small reads.
_STORED, _DEFLATED, _ZSTANDARD = 0, 8, 93
_READ_SIZES = {_STORED: limits.MIB, _DEFLATED: limits.MIB, _ZSTANDARD: 4096}


class Archive:
    """A ZIP file with stored, deflate or Zstandard members."""

    def __init__(self, source: Source) -> None:
        with _wrap_zip_errors():
            self._zip = zipfile.ZipFile(source.rewound())
        # A rewritten member has two entries, and the last one applies.
        self.sizes = {member.filename: member.file_size for member in self._zip.infolist()}
        self.size = sum(self.sizes.values())
        if self.size > max(limits.EXPANSION_ALLOWANCE, limits.EXPANSION_RATIO * source.size):
            raise build_expansion_error(f"{limits.EXPANSION_RATIO} times its size")

    def iter_chunks(self, name: str) -> Iterator[bytes]:
        """Yield the content of the member `name`, verifying its size and checksum."""
        with _wrap_zip_errors():
            read_size = _READ_SIZES[self._zip.getinfo(name).compress_type]
            with self._zip.open(name) as member:
                while chunk := member.read(read_size):
                    yield chunk

    @overload
    def json[T](self, name: str, shape: type[T]) -> T: ...
    @overload
    def json(self, name: str, shape: Any = Any) -> Any: ...
    def json(self, name: str, shape: Any = Any) -> Any:
        """Decode the member `name` as `shape`."""
        try:
            if self.sizes.get(name, 0) > limits.ROW_BYTES:
                raise build_expansion_error(limits.format_size(limits.ROW_BYTES))
            return decode(b"".join(self.iter_chunks(name)), shape)
        except InputError as error:
            raise error.add_location(quote(name)) from None


def build_expansion_error(limit: str) -> InputError:
    cause = f"it expands past the limit of {limit}"
    return InputError(cause, fix="save it uncompressed, as CSV or JSON")


@contextmanager
def _wrap_zip_errors() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        ZstdError,
        EOFError,
        KeyError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ):
        cause = "the archive is truncated, damaged, encrypted or uses an unknown compression"
        raise InputError(cause, fix="write or download it again") from None
