"""Columns of plain text."""

from collections.abc import Sequence
from unicodedata import east_asian_width

from evalforge_core.text import plain


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line for each of `rows`, with its cells sanitized and padded into columns."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_measure_width, column)) for column in zip(*cells, strict=True)]
    return [
        "".join(
            cell + " " * (width - _measure_width(cell) + 2)
            for cell, width in zip(row, widths, strict=True)
            if width
        ).rstrip()
        for row in cells
    ]


def used_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the indexes of the columns that have a non-empty cell."""
    return [index for index, cells in enumerate(zip(*rows, strict=True)) if any(cells)]


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text)
