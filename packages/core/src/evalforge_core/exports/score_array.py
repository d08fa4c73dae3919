"""A column of scores as machine floats, while a run is read.

With lists instead, converting a large table takes about a tenth longer. An array stores only
floats, so two values that are never scores encode the two kinds of empty cell.
"""

import math
from array import array
from collections.abc import Sequence
from typing import Any

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.models.cases import NOT_APPLICABLE, Cell

type ScoreArray = "array[float]"

MISSING = math.nan
"""Encodes None: an expected score is missing."""
ABSENT = math.inf
"""Encodes "n/a": the metric does not apply."""


def fill_array(value: float, count: int = 0) -> ScoreArray:
    return array("d", [value]) * count


def pack_scores(cells: Sequence[Any]) -> ScoreArray:
    """Pack an adapter's `cells`. A score that is NaN or infinite is missing."""
    try:
        if _has_only_scores(cells):
            return array("d", cells)
        if cells.count(cells[0]) == len(cells):
            return fill_array(_pack_cell(cells[0]), len(cells))
        return array("d", map(_pack_cell, cells))
    except OverflowError:
        cause = f"a score is past the limit of {limits.SCORE_MAGNITUDE:g}"
        raise InputError(cause, fix="correct the metric that produces it") from None


def filter_scores(column: ScoreArray) -> ScoreArray:
    return array("d", filter(math.isfinite, column)) if _has_empty_cells(column) else column


def unpack_scores(numbers: Sequence[float]) -> list[Cell]:
    if not _has_empty_cells(numbers):
        return list(numbers)
    return [n if math.isfinite(n) else NOT_APPLICABLE if n == ABSENT else None for n in numbers]


def _has_empty_cells(numbers: Sequence[float]) -> bool:
    return not math.isfinite(sum(numbers))


def _has_only_scores(cells: Sequence[Any]) -> bool:
    try:
        return bool(sum(map(abs, cells)) < limits.SCORE_MAGNITUDE)
    except TypeError:  # None or "n/a".
        return False


def _pack_cell(cell: Any) -> float:
    if cell == NOT_APPLICABLE:
        return ABSENT
    if cell is None or not math.isfinite(cell):
        return MISSING
    if abs(cell) > limits.SCORE_MAGNITUDE:
        raise OverflowError
    return float(cell)
