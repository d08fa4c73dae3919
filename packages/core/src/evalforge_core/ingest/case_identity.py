"""Assigns each row of a run its case id, its label and its location in the export."""

import sys
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.rows import Rows, Shard
from evalforge_core.models.cases import hash_position
from evalforge_core.models.hashing import fingerprint
from evalforge_core.models.origins import Origins, ReorderedColumn


class CaseRows:
    """Identity columns over all shards. A row's id depends on that row only."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.ids: list[str] = []
        self.labels: list[str] = []
        self.content: list[str | None] = []
        """The id without the native id, which may change when cases are added."""
        self.former: list[str | None] = []
        self.marks: list[str | None] = []
        self.references: list[str | None] = []
        self.uses_positions = False
        self._shards = shards
        self._positions = array("q")
        self._last_position = 0
        for export, rows in shards:
            self._add_shard(rows, f"{Path(export.source.name).name} " if len(shards) > 1 else "")

    def build_origins(self, order: Sequence[int]) -> Origins:
        files: list[str] = []
        native_ids: list[str | None] = []
        indexes = array("q")
        for export, rows in self._shards:
            files += [export.source.name] * len(rows)
            native_ids += _merge_columns(
                len(rows), rows.recheck_ids, rows.native_ids, rows.user_ids
            )
            indexes.extend(_fill_numbers(rows.indexes, range(len(rows))))
        order = array("q", order)
        return Origins(
            file=ReorderedColumn(files, order),
            row=ReorderedColumn(self._positions, order),
            native_id=ReorderedColumn(native_ids, order),
            index=ReorderedColumn(indexes, order),
            stamps={export.source.name: export.source.stamp for export, _ in self._shards},
        )

    def _add_shard(self, rows: Rows, file_prefix: str) -> None:
        if not (row_count := len(rows)):
            return
        positions = _fill_numbers(rows.positions, range(1, row_count + 1))
        if max(map(abs, (min(positions), max(positions)))) > sys.maxsize:
            raise InputError("a row's position is out of range", fix="export the run again")
        # A shard whose positions restart at 1 continues after the previous shard.
        offset = self._last_position if min(positions) == 1 else 0
        self._last_position = max(self._last_position, offset + max(positions))
        self._positions.extend(positions)
        ids, content = rows.ids, _pad_column([], row_count)
        if any(rows.native_ids) and not rows.options.id_column:
            pairs = list(zip(ids, rows.native_ids, strict=True))
            content = [case_hash if native_id else None for case_hash, native_id in pairs]
            ids = [fingerprint(list(pair)) if all(pair) else pair[0] for pair in pairs]
        self.content += content
        has_positions = None in ids
        self.ids += _fill_blanks(ids, positions, lambda row: hash_position(offset + row))
        self.labels += _fill_blanks(rows.labels, positions, lambda row: f"{file_prefix}row {row}")
        self.uses_positions |= has_positions
        self.marks += _pad_column(rows.marks if has_positions else [], row_count)
        self.references += _pad_column(rows.references, row_count)
        if any(rows.former) and not rows.options.id_column:
            self.former += [
                former and _join_former_ids(former[0] or hash_position(offset + row), former[1])
                for former, row in zip(rows.former, positions, strict=True)
            ]
        self.former += [None] * (len(self.ids) - len(self.former))


def _fill_blanks(
    cells: Sequence[Any], positions: Sequence[int], default: Callable[[int], str]
) -> Sequence[str]:
    if all(cells):
        return cells
    return [cell or default(position) for cell, position in zip(cells, positions, strict=True)]


def _join_former_ids(content: str, native_id: str | None) -> str:
    return f"{fingerprint([content, native_id])} {content}" if native_id else content


def _pad_column(cells: Sequence[str | None], row_count: int) -> list[str | None]:
    return [*cells, *[None] * (row_count - len(cells))]


def _fill_numbers(numbers: Sequence[int | None], defaults: range) -> Sequence[int]:
    if numbers.count(None) == len(numbers):
        return defaults
    return [default if n is None else n for default, n in zip(defaults, numbers, strict=True)]


def _merge_columns(row_count: int, *columns: Sequence[str | None]) -> Sequence[str | None]:
    """Return each row's first non-empty cell in `columns`."""
    used = [_pad_column(column, row_count) for column in columns if any(column)]
    if len(used) < 2:
        return used[0] if used else [None] * row_count
    return [next(filter(None, row), None) for row in zip(*used, strict=True)]
