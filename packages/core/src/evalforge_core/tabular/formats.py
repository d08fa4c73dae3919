"""Reads a table in any supported file format as batches of columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.exports.rows import (
    BATCH_ROWS,
    WIDE_COLUMN_COUNT,
    iter_batches,
    iter_batches_within_score_limit,
    transpose_rows,
)
from evalforge_core.limits import validate_score_count
from evalforge_core.models.metric_names import is_sentence
from evalforge_core.storage.lenient_json import decode
from evalforge_core.storage.source import Source
from evalforge_core.tabular import grid, json_rows
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.flatten import list_column_names
from evalforge_core.tabular.json_rows import JsonTable, filter_scored, find_tables, has_case_keys
from evalforge_core.text import loose, quote
lazy from evalforge_core.tabular import workbook

Record = dict[str, Any]

_CHUNK_BYTES = limits.MIB
_FIRST_RECORD_PREFIX = re.compile(rb'\s*\[\s*(\{\s*"[^"\\]*":)')
# Several adapters request the column names of the same file.
_column_name_cache: WeakKeyDictionary[Source, list[str]] = WeakKeyDictionary()


def column_names(source: Source) -> list[str]:
    """Return the column names in the head of `source`, or [] if it is not a table."""
    if source not in _column_name_cache:
        _column_name_cache[source] = _detect_column_names(source)
    return list(_column_name_cache[source])


def has_scored_rows(source: Source) -> bool:
    """Return whether the head of a JSON `source` contains rows, not only a summary."""
    if isinstance(source.preview, list) or _is_json_lines(source):
        return bool(column_names(source))
    return bool(filter_scored(find_tables(source.preview).tables))


def read_batches(
    export: Export, summary: Record, mapped_path: str | None
) -> tuple[Iterator[Batch], str | None]:
    """Return the rows of `export` and their path, and add other JSON content to `summary`."""
    source = export.source
    if source.is_zip:
        sheet = workbook.select_sheet(source, export.option("sheet"))
        return _read_cells(*grid.split_header(enumerate(sheet, 1), "row"), "row"), None
    if not source.is_json:
        _validate_csv_size(export)
        return _read_cells(*grid.split_header(grid.iter_csv_rows(export), "line"), "line"), None
    if _is_json_lines(source):
        # A line may be a complete run with nested rows, as when each run appends one.
        if not any(table.path for table in find_tables([source.preview]).tables):
            return _read_records(_extract_summaries(export.json_lines(Record), summary)), None
        root: Any = [Raw(bytes(line).strip()) for line in export.json_lines(Raw)]
    elif _is_large_record_array(export):
        return _read_records(_extract_summaries(_iter_array_records(export), summary)), None
    else:
        root = export.json(json_rows.SHALLOW_JSON)
    contents = find_tables(root, export.option("rows"))
    if mapped_path and not export.option("rows"):
        tables = json_rows.select_mapped_tables(contents, mapped_path)
    else:
        tables = json_rows.select_tables(contents)
    if not filter_scored(tables) and isinstance(root, dict) and has_case_keys(root.keys() - {"id"}):
        return _read_records([export.json(Record)]), None
    # The name of a list, such as `attacks`, affects the inferred metric directions.
    summary |= {key: {} for table in tables for key in table.path} | contents.summary
    if len(tables) == 1:
        # An index into a history of runs would select a stale run once the history grows.
        path = "" if any(map(str.isdigit, tables[0].path)) else ".".join(tables[0].path)
        return _read_json_table(export, tables[0], summary), export.option("rows") or path or None
    return _read_tables_as_variants(export, tables), export.option("rows")


def _detect_column_names(source: Source) -> list[str]:
    if source.is_zip:
        sheets = workbook.load_table_sheets(source) if workbook.is_workbook(source) else {}
        return [name for rows in sheets.values() for name in grid.find_header(rows)]
    if not source.is_json:
        return grid.find_header(grid.sample_csv(source)[1])
    if _is_json_lines(source):
        return list(source.preview) if isinstance(source.preview, dict) else []
    tables = find_tables(source.preview).tables
    if len(tables) > 1:
        tables = filter_scored(tables)
    return list(tables[0].sample()) if tables else []


def _is_json_lines(source: Source) -> bool:
    return source.is_json_lines and not isinstance(source.preview, list)


def _is_large_record_array(export: Export) -> bool:
    source = export.source
    if source.size == len(source.head) or export.option("rows") or not column_names(source):
        return False
    tables = find_tables(source.preview).tables
    return isinstance(source.preview, list) and [table.path for table in tables] == [()]


def _iter_array_records(export: Export) -> Iterator[Record]:
    """Decode a top-level array in chunks, so that the file is never resident in memory.

    A chunk ends where a record appears to start; any other boundary fails to parse. After a
    failure, the remaining records come from the whole file, which also locates errors.
    """
    source, record_count = export.source, 0
    if prefix := _FIRST_RECORD_PREFIX.match(source.head):
        file: Any = source.rewound()
        file.seek(prefix.start(1))
        # Allocating a buffer per chunk costs over 5% in copies and page faults.
        buffer = bytearray(b"[") + bytes(_CHUNK_BYTES)
        view = memoryview(buffer)
        while byte_count := file.readinto(view[1:]):
            boundary = end = size = 1 + byte_count
            if file.tell() < source.size:
                boundary = buffer.rfind(prefix[1], 0, size)
                end = buffer.rfind(b",", 0, boundary) + 1
                if boundary < 0 or not end or buffer[end:boundary].strip():
                    break
                buffer[end - 1] = ord("]")
            try:
                records = decode(view[:end], list[Record])
            except InputError:
                break
            export.advance(file.seek(boundary - size, 1) / source.size)
            record_count += len(records)
            yield from records
        else:
            return
    items = export.json(list[Raw])
    yield from export.each(items, Record, "", range(record_count, len(items)))


def _read_tables_as_variants(export: Export, tables: list[JsonTable]) -> Iterator[Batch]:
    offset = 0
    for table in tables:
        for batch in _read_json_table(export, table, {}):
            row_count = len(batch.row_numbers)
            name = "system" if "variant" in batch.columns else "variant"
            columns = {**batch.columns, name: [table.name] * row_count}
            yield Batch(columns, "row", range(offset + 1, offset + row_count + 1), table.path)
            offset += row_count


def _read_json_table(export: Export, table: JsonTable, summary: Record) -> Iterator[Batch]:
    content, location = table.content, ".".join(table.path)
    if table.layout == "columns":
        return _read_columns(export, content)
    if table.layout == "split":
        cells = export.each(decode(content.get("data", b"null"), list[Raw]), list[Any], "data")
        rows = (["" if cell is None else cell for cell in row] for row in cells)
        return _read_cells(decode(content["columns"], list[str]), enumerate(rows, 1), "row")
    if table.layout == "keyed":
        items = zip(content, export.each(list(content.values()), Record, location), strict=True)
        name = "input" if any(map(is_sentence, content)) else "id"
        return _read_records(row if key.isdigit() else {name: key} | row for key, row in items)
    return _read_records(_extract_summaries(export.each(content, Record, location), summary))


def _extract_summaries(records: Iterable[Record], summary: Record) -> Iterator[Record]:
    """Move a first or last record that describes the run from `records` to `summary`."""
    remaining = iter_batches(records)
    batch = next(remaining, [])
    if len(batch) > 2 and _is_summary_record(batch[0], batch[1]):
        summary |= batch.pop(0)
    first_case = batch[0] if batch else {}
    for next_batch in remaining:
        yield from batch
        batch = next_batch
    if batch and _is_summary_record(batch[-1], first_case):
        summary |= batch.pop()
    yield from batch


def _is_summary_record(record: Record, case: Record) -> bool:
    is_different = 2 * len(record.keys() & case.keys()) < len(record) and "error" not in record
    return is_different and has_case_keys(case) and not has_case_keys(record)


def _read_cells(names: list[str], rows: grid.NumberedRows, unit: str) -> Iterator[Batch]:
    names = [name or f"Unnamed: {index}" for index, name in enumerate(names)]
    _validate_column_names(names)
    for batch in iter_batches(rows):
        row_numbers, cells = zip(*batch, strict=True)
        if set(map(len, cells)) != {len(names)}:
            raise InputError("a row and the header differ in length", fix="export it again")
        yield Batch(dict(zip(names, zip(*cells, strict=True), strict=True)), unit, row_numbers)


def _read_records(records: Iterable[Record]) -> Iterator[Batch]:
    names: list[str] = []
    offset = 0
    for batch in iter_batches_within_score_limit(records, list_column_names):
        columns = transpose_rows(batch, names or list(batch[0]), None)
        if len(columns) > len(names):
            _validate_column_names(names := list(columns))
        yield Batch(columns, "row", range(offset + 1, offset + len(batch) + 1))
        offset += len(batch)


def _read_columns(export: Export, raw_columns: dict[str, Any]) -> Iterator[Batch]:
    _validate_column_names(raw_columns)
    cells = {}
    for name, raw_column in raw_columns.items():
        column = json_rows.decode_shallow(raw_column)
        cells[name] = column if isinstance(column, dict) else dict(enumerate(column))
    keys = list(dict.fromkeys(chain.from_iterable(cells.values())))
    validate_score_count(len(cells), len(keys))
    if keys and isinstance(keys[0], int) and set(map(len, cells.values())) != {len(keys)}:
        raise InputError("the columns differ in length", fix="export it again")
    for start in range(0, len(keys), BATCH_ROWS):
        export.advance(start / len(keys))
        batch = keys[start : start + BATCH_ROWS]
        columns = {
            name: decode(b"[%b]" % b",".join([column.get(key, b"null") for key in batch]), list)
            for name, column in cells.items()
        }
        if not str(keys[0]).isdigit():  # The DataFrame was indexed by case id.
            columns.setdefault("id", batch)
        yield Batch(columns, "row", range(start + 1, start + len(batch) + 1))


def _validate_csv_size(export: Export) -> None:
    """Count the rows of a wide file before parsing it. Each cell takes at least one byte."""
    source = export.source
    if source.size > limits.SCORE_CELLS and len(column_names(source)) > WIDE_COLUMN_COUNT:
        names, rows = grid.split_header(grid.iter_csv_rows(export), "line")
        for row_count, _ in enumerate(rows, 1):
            validate_score_count(len(names), row_count)


def _validate_column_names(names: Iterable[str]) -> None:
    counts = Counter(map(loose, names))
    validate_score_count(len(counts), 0)
    for name, count in counts.most_common(1):
        if count > 1:
            raise InputError(f"{count} columns are named {quote(name)}", fix="rename or remove one")
