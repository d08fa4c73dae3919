"""Strict JSON parsing for artifacts, policies and reports."""

import json
import math
from collections import Counter
from typing import Any

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.storage.source import build_nesting_error
from evalforge_core.text import LONE_SURROGATE, quote

_REWRITE_FILE = "write the file again, and check that the step which writes it finishes"
_ERRORS_BY_PREFIX = {
    ("```",): ("the content is inside a Markdown code fence", "remove the ``` lines"),
    ("//", "/*", "#"): ("JSON does not allow a comment", "remove it"),
    ("'", "None", "True", "False", "nan"): ("this is Python's notation", "write it with json.dump"),
    ("}", "]"): ("a comma or key has nothing after it", "remove the trailing comma"),
    ("<<<<<<<",): ("it contains a merge conflict", "resolve it, or write the file again"),
}


def parse_json(text: str) -> Any:
    """Parse `text`, rejecting duplicate keys."""
    try:
        return json.loads(text, object_pairs_hook=_build_object)
    except json.JSONDecodeError as error:
        is_truncated = error.msg.startswith("Unterminated")
        remainder = "" if is_truncated else text[error.pos : error.pos + 80]
        raise build_syntax_error(
            error.msg, remainder, f"line {error.lineno}, column {error.colno}"
        ) from None
    except ValueError:
        raise InputError("a number has thousands of digits", fix="correct it") from None


def build_syntax_error(message: str, remainder: str, location: str) -> InputError:
    """Diagnose a syntax error from `remainder`, the text after the parser's position."""
    if not remainder.strip():
        return InputError("the JSON is truncated: it ends early", fix=_REWRITE_FILE, place=location)
    for prefixes, (cause, fix) in _ERRORS_BY_PREFIX.items():
        if remainder.lstrip().startswith(prefixes):
            return InputError(cause, fix=fix, place=location)
    message = message[:1].lower() + message[1:]
    return InputError(f"it is not valid JSON ({message})", fix=_REWRITE_FILE, place=location)


def validate_json_value(value: Any, path: tuple[str, ...] = (), *, allow_nan: bool = False) -> None:
    """Reject deep nesting, non-finite numbers and lone surrogates, which have no digest."""
    if len(path) > limits.NESTING:
        raise build_nesting_error()
    location = ".".join(path)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            validate_json_value(key, path)
            validate_json_value(item, (*path, str(key)), allow_nan=allow_nan)
    elif isinstance(value, float) and not (allow_nan or math.isfinite(value)):
        raise InputError(
            "NaN and infinite numbers are not allowed",
            fix="write a finite number or leave it out",
            place=location,
        )
    elif isinstance(value, str) and LONE_SURROGATE.search(value):
        cause = "a string contains half of a surrogate pair, such as a truncated emoji"
        raise InputError(cause, fix="remove it", place=location)


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise build_duplicate_key_error(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def build_duplicate_key_error(key: str, location: str = "") -> InputError:
    return InputError(f"duplicate key {quote(key)}", fix="keep one of them", place=location)
