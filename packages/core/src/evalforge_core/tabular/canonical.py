"""Normalizes dataset cells, so that a case has the same id in JSON, CSV and Excel."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from itertools import chain, repeat
from operator import contains, itemgetter
from typing import Any
from unicodedata import normalize

from evalforge_core.text import LONE_SURROGATE, to_text

# The repr of a list of strings. NumPy omits the commas between items.
_LITERAL_PATTERN = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_STRING_LITERAL = re.compile(_LITERAL_PATTERN, re.DOTALL)
_STRING_LIST = re.compile(rf"\[(?:\s*+(?:{_LITERAL_PATTERN}),?)*+\s*\]", re.DOTALL)
_INTEGRAL_FLOAT = re.compile(r"-?\d+\.0")
_MIN_PROSE_LENGTH = 20
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def canonical(cell: Any) -> Any:
    """Return `cell` as a string, or as lists and dicts of strings. Blank values become None."""
    if type(cell) is str:
        text = cell.strip()
        if not text.isascii():  # Editors change the normalization form and the spaces.
            text = normalize("NFC", text).replace("\xa0", " ")
        if len(text) < 2:
            return text or None
        if text[-1] in "]}" and text[0] in "[{" and (parsed := _parse_literal(text)) is not None:
            return canonical(parsed)
        if len(text) < _MIN_PROSE_LENGTH:
            is_integral = text.endswith(".0") and _INTEGRAL_FLOAT.fullmatch(text)
            text = text[:-2] if is_integral else _BOOLEANS.get(text, text)
        return text.replace("\r\n", "\n") if "\r" in text else text
    if isinstance(cell, list | tuple):
        return list(map(canonical, cell)) or None
    if isinstance(cell, dict):
        members = {str(key): canonical(value) for key, value in cell.items()}
        return {key: value for key, value in members.items() if value is not None} or None
    return None if cell is None else to_text(cell)


def normalize_column(cells: Sequence[Any]) -> list[Any]:
    """Apply `canonical` to `cells`. Prose, and lists of it, need no Python call per cell."""
    types = set(map(type, cells))
    if types == {str} and _is_prose(texts := list(map(str.strip, cells))):
        return texts
    if types == {list} and all(cells) and set(map(type, chain.from_iterable(cells))) == {str}:
        lists = list(map(list, map(map, repeat(str.strip), cells)))
        if _is_prose(list(chain.from_iterable(lists))):
            return lists
    return list(map(canonical, cells))


def _is_prose(texts: list[str]) -> bool:
    return (
        min(map(len, texts)) >= _MIN_PROSE_LENGTH
        and all(map(str.isascii, texts))
        and {"[", "{"}.isdisjoint(map(itemgetter(0), texts))
        and not any(map(contains, texts, repeat("\r")))
    )


def _parse_literal(text: str) -> Any:
    if text.startswith("['") and text.endswith("']") and "\\" not in text:
        items = text[2:-2].split("', '")
        if text.count("'") == 2 * len(items):
            return items
    if _STRING_LIST.fullmatch(text):
        items = _STRING_LITERAL.findall(text)
        if "\\" not in text:
            return [item[1:-1] for item in items]
        if text[1:].lstrip().startswith("'") or '",' not in text:
            text = f"[{','.join(items)}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                serialized = json.dumps(parse(text), ensure_ascii=False)
            return json.loads(LONE_SURROGATE.sub("\ufffd", serialized))
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return None
