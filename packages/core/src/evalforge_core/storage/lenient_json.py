"""Decodes evaluators' JSON to typed structs, accepting NaN, Infinity and lone surrogates."""

import re
from collections.abc import Buffer, Callable
from functools import cache, partial
from typing import Any

import msgspec

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.storage.strict_json import build_syntax_error

# Escaped backslashes and surrogate pairs match too, so that group 1 is only a lone surrogate.
_SURROGATE_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.I)
_MALFORMED = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")

get_decoder: Callable[[Any], Callable[[Any], Any]] = cache(
    lambda shape: msgspec.json.Decoder(shape, strict=False).decode
)


def decode(data: Buffer, shape: Any = Any, *, first_line: int = 1) -> Any:
    """Decode `data` as `shape`. Syntax errors number the lines from `first_line`."""
    # Each repair is a pass over `data`, so it is applied only if decoding still fails.
    repairs = iter(_REPAIRS)
    while True:
        try:
            return get_decoder(shape)(data)
        except msgspec.ValidationError as error:
            raise build_shape_error(error) from None
        except msgspec.DecodeError as error:
            if not (repaired := next(filter(None, (repair(data) for repair in repairs)), None)):
                raise _build_syntax_error(str(error), bytes(data), first_line) from None
            data = repaired


def build_shape_error(error: msgspec.ValidationError) -> InputError:
    message, _, path = str(error).partition(" - at ")
    return InputError(
        message[:1].lower() + message[1:],
        place=path.strip("`").removeprefix("$").removeprefix("."),
        fix=f"export the run again, unedited, and check that {Flag.ADAPTER} names its format",
    )


def _replace_constant(constant: bytes, data: Buffer) -> Buffer | None:
    """Return `data` with null for each `constant` outside a string, or None if it never occurs."""
    view, repaired, offset, is_in_string = memoryview(data), bytearray(), 0, False
    for match in re.finditer(constant, view):
        text = bytes(view[offset : match.start()])
        quote_count = text.count(b'"')
        if b"\\" in text:
            quote_count -= text.replace(b"\\\\", b"").count(b'\\"')
        is_in_string ^= quote_count % 2 == 1
        repaired += text
        repaired += constant if is_in_string else b"null"
        offset = match.end()
    if not offset:
        return None
    repaired += view[offset:]
    return repaired


def _replace_lone_surrogates(data: Buffer) -> Buffer | None:
    """Return `data` with U+FFFD for each lone surrogate, or None if it has no candidate."""
    if not re.search(rb"\\u[dD][89a-fA-F]", data):
        return None
    return _SURROGATE_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data)


_REPAIRS: tuple[Callable[[Buffer], Buffer | None], ...] = (
    *(partial(_replace_constant, constant) for constant in (b"NaN", b"-Infinity", b"Infinity")),
    _replace_lone_surrogates,
)


def _build_syntax_error(message: str, data: bytes, first_line: int) -> InputError:
    match = _MALFORMED.match(message)
    cause, offset = (match[1], int(match[2])) if match else (message, len(data) - 1)
    offset -= cause == "trailing characters"
    excerpt = data[offset : offset + 80].decode(errors="replace") if match else ""
    return build_syntax_error(cause, excerpt, f"line {first_line + data.count(b'\n', 0, offset)}")
