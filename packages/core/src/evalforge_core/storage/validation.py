"""Converts pydantic validation errors to InputError."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.base import Model
from evalforge_core.text import counted, quote, suggest

type KeyPath = tuple[str | int, ...]

_CAUSES_BY_KEY = {
    "id": "must start with a letter or digit and contain only letters, digits, `_`, `.` and `-`",
    "stat": "must be mean, min, max, a percentile such as p95, or pass^K or pass@K",
    "version": "must be 1",
}
_CAUSES_BY_TYPE = {
    "missing": "is required",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "model_type": "must be an object",
    "dict_type": "must be an object",
    "float_type": "must be a number, without quotes",
    "string_type": "must be a string: put it in quotes",
}


@contextmanager
def translate_validation_errors(
    model: type[Model], kind: str, find_line: Callable[[KeyPath], int | None] = lambda _: None
) -> Iterator[None]:
    """Re-raise a ValidationError of `model` as an InputError about its first error."""
    try:
        yield
    except ValidationError as error:
        # Prefer an unknown key: a misspelling also causes a `missing` error.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        path = first["loc"]
        location = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)[1:]
        line = find_line(path)
        other_count = len({details["loc"][: len(path)] for details in error.errors()}) - 1
        suffix = f" ({counted(other_count, 'more problem')} after this)" if other_count > 0 else ""
        raise InputError(
            _format_cause(first, model) + suffix,
            place=f"line {line}, {location}" if line else location,
            fix=f"correct it; `evalforge schema {kind}` prints the format"
            + f". If it is an export, name its format with {Flag.ADAPTER}" * (kind == "artifact"),
        ) from None


def _format_cause(details: ErrorDetails, model: type[Model]) -> str:
    kind, key = details["type"], str(details["loc"][-1]) if details["loc"] else ""
    if kind == "extra_forbidden":
        schema = model.model_json_schema()
        parts = schema.get("$defs", {}).values() if len(details["loc"]) > 1 else [schema]
        valid_keys = {name for part in parts for name in part.get("properties", ())} - {key}
        hint = suggest(key, valid_keys)
        return f"unknown key {quote(key)}" + (f". {hint}" if hint.endswith("?") else "")
    if key in _CAUSES_BY_KEY and kind.startswith(("string_pattern", "less_than", "greater_than")):
        return _CAUSES_BY_KEY[key]
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _CAUSES_BY_TYPE.get(kind, message)
