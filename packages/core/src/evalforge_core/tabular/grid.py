"""Locates the header and the data rows in a CSV file or worksheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.storage.source import Source
from evalforge_core.tabular.cells import parse_cell
from evalforge_core.tabular.vocabulary import REFERENCES, column_use
from evalforge_core.text import loose, to_text

Row = Sequence[Any]
NumberedRows = Iterator[tuple[int, Row]]

SAMPLE_ROW_COUNT = 40
_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?\r?\n')
_sample_cache: WeakKeyDictionary[Source, tuple[str, list[Row]]] = WeakKeyDictionary()
_MAX_COMPARED_LENGTH = 200
_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")


def iter_csv_rows(export: Export) -> NumberedRows:
    source = export.source
    file = source.rewound()
    text = io.TextIOWrapper(file, "utf-8", newline="")
    reader = csv.reader(_iter_lines(text), delimiter=sample_csv(source)[0], strict=True)
    try:
        for count, row in enumerate(reader):
            if count % 1024 == 0:
                export.advance(file.tell() / source.size)
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(
            f"the CSV is truncated or has a stray quote ({error})",
            place=f"line {reader.line_num}",
            fix="export it again",
        ) from None
    finally:
        if not text.closed:
            text.detach()


def find_header_index(rows: Sequence[Row]) -> int | None:
    """Return the index of the first non-data row with about the table's width, if any."""
    rows = rows[:SAMPLE_ROW_COUNT]
    nonblank = [[n for n, cell in enumerate(row) if to_text(cell)] for row in rows]
    shapes = Counter((cells[-1], len(cells)) for cells in nonblank if cells)
    if not shapes:
        return None
    last, count = max(shapes, key=lambda shape: (shapes[shape] * shape[1], shape))
    # Lazy, since the first row is usually the header.
    is_header = cache(lambda n: bool(nonblank[n]) and not _is_data_row(rows[n], rows))
    candidates = (
        n
        for n, cells in enumerate(nonblank)
        if len(cells) >= max(2, count - 1) or (cells[-1:] >= [last] and 2 * len(cells) >= count)
    )
    header_index = next(filter(is_header, candidates), None)
    # A row of text below the first scores is data, and the file has no header.
    has_data_above = header_index and any(
        len(nonblank[n]) >= max(count, 3) and not is_header(n) for n in range(header_index)
    )
    return None if has_data_above else header_index


def _is_data_row(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether `row` has a number, or no conventional name and a cell like its column's."""
    cells = list(map(to_text, row))
    if any(map(_NUMBER.fullmatch, cells)):
        return True
    if any(map(_is_conventional_name, cells)):
        return False
    for index, cell in enumerate(cells):
        column = (other[index] for other in rows if len(other) > index and other != row)
        others = [to_text(other)[:_MAX_COMPARED_LENGTH] for other in column]
        if others and _is_similar(cell[:_MAX_COMPARED_LENGTH], others):
            return True
    return False


def _is_conventional_name(cell: str) -> bool:
    if len(cell) > 40 or len(cell.split()) > 2 or parse_cell(cell).kind != "text":
        return False
    is_score = names.is_score_name(cell) and names.parse_metric_name(cell).direction != "lower"
    return is_score or loose(cell) in REFERENCES or (" " not in cell and bool(column_use(cell)))


def _is_similar(cell: str, others: list[str]) -> bool:
    if cell.lower() in ("fail", "true", "false", "yes", "no"):
        return all(parse_cell(other).kind in ("verdict", "answer", "blank") for other in others)
    if _is_prose(cell):
        return 2 * sum(map(_is_prose, others)) > len(others)
    shape = _DIGITS.sub("0", cell)
    return ("0" in shape or " " in shape) and any(_DIGITS.sub("0", o) == shape for o in others)


def _is_prose(text: str) -> bool:
    return len(text.split()) > 3 or names.is_sentence(text)


def find_header(rows: Sequence[Row]) -> list[str]:
    index = find_header_index(rows)
    return [] if index is None else [to_text(cell) for cell in rows[index]]


def split_header(rows: NumberedRows, unit: str) -> tuple[list[str], NumberedRows]:
    """Return the column names, and the data rows padded or trimmed to the header's width."""
    sample = list(islice((entry for entry in rows if entry[1]), SAMPLE_ROW_COUNT))
    index = find_header_index([row for _, row in sample])
    if index is None:
        raise InputError(
            "no header row was found, so this is not a table of scores",
            fix=f"put the column names above the rows, or name the format with {Flag.ADAPTER}",
        )
    header = sample[index][1]
    body = _iter_body_rows(chain(sample[index + 1 :], rows), header, unit)
    return [to_text(cell) for cell in header], body


def _iter_body_rows(rows: Iterable[tuple[int, Row]], header: Row, unit: str) -> NumberedRows:
    width = len(header)
    named_width = max(n for n, cell in enumerate(header, 1) if to_text(cell))
    for number, row in rows:
        if len(row) != width:
            if not any(map(to_text, row)):
                continue
            if len(row) < named_width or any(map(to_text, row[width:])):
                raise InputError(
                    f"the row has {len(row)} cells and the header has {width}",
                    place=f"{unit} {number}",
                    fix="export it again if it is truncated; else remove notes, and quote "
                    "cells that contain the separator",
                )
            row = [*row, *[""] * width][:width]
        if row != header:  # Concatenated files repeat the header.
            yield number, row


def _iter_lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(limits.ROW_BYTES):
        if len(line) == limits.ROW_BYTES:
            raise csv.Error(f"a line is past the limit of {limits.format_size(limits.ROW_BYTES)}")
        yield line


def sample_csv(source: Source) -> tuple[str, list[Row]]:
    """Return the separator of `source` and its first rows.

    `csv.Sniffer` fails on titles above the header, and picks the comma for a single column of
    decimal commas or for unquoted lists in cells. Each separator is scored instead.
    """
    if source in _sample_cache:
        return _sample_cache[source]
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    head = source.head.decode(errors="replace")
    directive = _SEPARATOR_DIRECTIVE.match(head)
    samples, text = {}, io.StringIO(head, newline="")
    separators = (directive and directive[1].strip('"\r')) or "\t;,|"
    absent = [separator for separator in separators if separator not in head]
    # Absent separators all give the same rows, so only the first is scored.
    for separator in (s for s in separators if s not in absent[1:]):
        text.seek(0)
        reader = csv.reader(text, delimiter=separator)
        samples[separator] = list[Row](islice(filter(None, reader), SAMPLE_ROW_COUNT))
    _sample_cache[source] = max(samples.items(), key=lambda item: _score_separator(item[1]))
    return _sample_cache[source]


def _score_separator(rows: list[Row]) -> tuple[bool, bool, float, int]:
    index = find_header_index(rows)
    table = rows[index or 0 :]
    width = len(table[0]) if table else 0
    consistency = sum(len(row) == width for row in table) / (len(rows) or 1)
    is_split = width > 1 and (index is not None or consistency == 1)
    return is_split, index is not None, round(consistency, 1), width
