"""The digest `evalforge.canonical-json.v1`. docs/formats.md defines it."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

lazy from msgspec.json import encode

DIGEST_FORMAT = "evalforge.canonical-json.v1"

_encode_canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
).encode
_CHUNK_SIZE = 256
_MIN_LONG_COLUMN_SIZE = 5_000


def compute_digest(document: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for chunk in _iter_chunks(document, ()):
        digest.update(chunk)
    return digest.hexdigest()


def _iter_chunks(value: Any, path: tuple[str, ...]) -> Iterator[bytes]:
    """Yield the canonical JSON of `value`, which is at `path` in the document."""
    in_cases = path[:1] == ("cases",)
    if isinstance(value, dict) and value and (in_cases or not path):
        for index, key in enumerate(sorted(value)):
            yield f"{',' if index else '{'}{_encode_canonical(key)}:".encode()
            yield from _iter_chunks(value[key], (*path, key))
        yield b"}"
    elif in_cases and isinstance(value, list) and len(value) >= _MIN_LONG_COLUMN_SIZE:
        yield from _encode_long_column(value)
    else:
        yield _encode_canonical(value).encode()


def _encode_long_column(cells: list[Any]) -> Iterator[bytes]:
    """Encode `cells` with msgspec, which is three times as fast as `json`."""
    for start in range(0, len(cells), _CHUNK_SIZE):
        chunk = cells[start : start + _CHUNK_SIZE]
        text = encode(chunk, order="sorted")
        # The encoders differ only in exponents: 1e-7 and 0.00001 against 1e-07 and 1e-05.
        if b"0.0000" in text or re.search(rb"e-?\d+[],]", text):
            text = _encode_canonical(chunk).encode()
        yield (b"," if start else b"[") + text[1:-1]
    yield b"]"
