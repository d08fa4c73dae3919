"""Converts field values to the short labels that an artifact stores."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

from evalforge_core import limits
from evalforge_core.text import shorten, to_text


def to_labels(values: Sequence[Any]) -> list[str | None]:
    """Return `to_label` of each of `values`, which is None for a blank one."""
    types = set(map(type, values))
    if types == {NoneType}:
        return list(values)
    if types == {str} and max(map(len, values)) <= limits.LABEL_CHARACTERS:
        return [text or None for text in map(str.strip, values)]
    return list(map(to_label, values))


def to_label(value: Any) -> str | None:
    return None if value is None else shorten(to_text(value), limits.LABEL_CHARACTERS) or None
