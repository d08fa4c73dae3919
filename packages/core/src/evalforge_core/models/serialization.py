"""JSON encoding for stored files."""

import re
from collections.abc import Iterator
from typing import Any

lazy from msgspec import json

_CHUNK_SIZE = 4096
# JSON allows these unescaped, but terminals interpret them as control or bidi characters.
_CONTROLS = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Also matches strings, so that their content is skipped.
_ZERO_FRACTION = re.compile(rb'("(?:[^"\\]++|\\.)*+")|\.0(?=[],])')


def inert_json(text: str) -> str:
    """Escape terminal control characters and CI log commands (`##[`) in the JSON `text`."""
    escaped = _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return escaped.replace("##", "#\\u0023")


def _escape_controls(text: bytes) -> bytes:
    is_safe = text.isascii() and b"#" not in text and b"\x7f" not in text
    return text if is_safe else inert_json(text.decode()).encode()


def iter_indented_json(value: Any, depth: int = 1) -> Iterator[bytes]:
    """Yield `value` as JSON with one value per line, in chunks to limit memory use."""
    outdent = b"\n" + b" " * (depth - 1)
    if isinstance(value, dict) and value:
        for index, (key, member) in enumerate(value.items()):
            yield _escape_controls(
                b"%b%b %b: " % (b"," if index else b"{", outdent, json.encode(key))
            )
            yield from iter_indented_json(member, depth + 1)
        yield outdent + b"}"
    elif isinstance(value, list) and value:
        for start in range(0, len(value), _CHUNK_SIZE):
            cells = json.format(json.encode(value[start : start + _CHUNK_SIZE]), indent=depth)
            yield (b"," if start else b"[") + _escape_controls(cells[1:-2])
        yield outdent + b"]"
    else:
        yield _escape_controls(json.encode(value))


def encode_single_line(value: Any, *, shorten_floats: bool = True) -> bytes:
    """Encode `value` on one line. `shorten_floats` writes 1.0 as 1 before `,` or `]`."""
    text = json.encode(value)
    text = b"".join(filter(None, _ZERO_FRACTION.split(text))) if shorten_floats else text
    return _escape_controls(json.format(text, indent=0))
