"""Reads the cells of an .xlsx workbook."""

import re
from functools import reduce
from weakref import WeakKeyDictionary

from python_calamine import CalamineError, CalamineWorkbook

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.exports.archive import Archive, build_expansion_error
from evalforge_core.flags import Flag
from evalforge_core.storage.source import Source
from evalforge_core.tabular.grid import SAMPLE_ROW_COUNT, Row, find_header_index
from evalforge_core.text import quote, quote_all, suggest

_CELL_REFERENCE = re.compile(rb""" r=["']([A-Za-z]+)([0-9]{1,18})""")
# Format detection parses the whole workbook, so the result is reused.
_sheet_cache: WeakKeyDictionary[Source, dict[str, list[Row]]] = WeakKeyDictionary()


def is_workbook(source: Source) -> bool:
    return source.is_zip and "xl/workbook.xml" in Archive(source).sizes


def load_table_sheets(source: Source) -> dict[str, list[Row]]:
    if source not in _sheet_cache:
        _validate_size(Archive(source))
        _sheet_cache[source] = _read_sheets(source)
    return _sheet_cache[source]


def select_sheet(source: Source, sheet_name: str | None) -> list[Row]:
    sheets = load_table_sheets(source)
    if sheet_name is not None:
        if sheet_name not in sheets:
            cause = (
                f"no sheet with a table is named {quote(sheet_name)}. {suggest(sheet_name, sheets)}"
            )
            raise InputError(cause, fix=f"correct `{Flag.ADAPTER_OPTION} sheet=NAME`")
        return sheets[sheet_name]
    candidates = [name for name, rows in sheets.items() if _has_numbers(rows)] or list(sheets)
    if len(candidates) > 1:
        cause = f"several sheets contain a table: {quote_all(candidates)}"
        raise InputError(cause, fix=f"choose one with `{Flag.ADAPTER_OPTION} sheet=NAME`")
    return sheets[candidates[0]] if candidates else []


def _has_numbers(rows: list[Row]) -> bool:
    return any(isinstance(cell, float | int) for row in rows[:SAMPLE_ROW_COUNT] for cell in row)


def _read_sheets(source: Source) -> dict[str, list[Row]]:
    try:
        workbook = CalamineWorkbook.from_filelike(source.rewound())
        sheets: dict[str, list[Row]] = {}
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            sheets[name] = list(sheet.to_python(skip_empty_area=False))
        return {name: rows for name, rows in sheets.items() if find_header_index(rows) is not None}
    except BaseException as error:
        # A panic in the Rust reader arrives as a BaseException with no importable class.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError("the workbook is damaged", fix="save it again, or as CSV") from None


def _validate_size(archive: Archive) -> None:
    """Enforce the size limits first: calamine allocates the bounding box of each sheet."""
    if archive.size > limits.WORKBOOK_BYTES:
        raise build_expansion_error(limits.format_size(limits.WORKBOOK_BYTES))
    cell_count = 0
    for name in archive.sizes:
        width = height = 0
        overlap = b""
        for chunk in archive.iter_chunks(name):
            if "worksheets" in name and (references := _CELL_REFERENCE.findall(overlap + chunk)):
                letters, numbers = (set(part) for part in zip(*references, strict=True))
                width = max(width, *map(_parse_column_number, letters))
                height = max(height, *map(int, numbers))
            overlap = chunk[-32:]
        cell_count += width * height
    if cell_count > limits.SHEET_CELLS:
        cause = f"its sheets span more than the limit of {limits.SHEET_CELLS:,} cells"
        raise InputError(cause, fix="delete stray cells far from the table, or save it as CSV")


def _parse_column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - 64, letters[:8].upper(), 0)
