"""Buffers the columns that may name a row's case, variant, run or judge."""

from collections.abc import Collection
from typing import Any

from evalforge_core import limits
from evalforge_core.models import metric_names as names
from evalforge_core.redaction import is_secret_name
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.error_columns import is_status_column
from evalforge_core.tabular.layout import Layout
from evalforge_core.text import loose, to_text

MAX_GROUPS = 30


class ColumnValues:
    """Keeps the `required` columns and key candidates whole, and others while they repeat."""

    def __init__(self, required: Collection[str]) -> None:
        self.cells: dict[str, list[Any]] = {}
        self.distinct: dict[str, dict[Any, Any]] = {}
        """The values of the columns in `cells` that have few."""
        self.containers: set[str] = set()
        """The columns that contain lists or objects."""
        self.stamp_ranges: dict[str, tuple[str, str]] = {}
        self._required = set(map(loose, required))
        self._whole: set[str] = set()
        self._seen: set[str] = set()
        self._row_count = 0

    def add_batch(self, batch: Batch, layout: Layout) -> None:
        for name in (name for name in batch.columns if name not in self._seen):
            self._seen.add(name)
            first = batch.columns[name][0]
            if standard.is_run_stamp(name, first):
                self.stamp_ranges[name] = first, first
            is_whole = loose(name) in self._required or layout.is_key_candidate(name, first)
            if is_whole:
                self._whole.add(name)
            if is_whole or _may_group(name, layout):
                self.cells[name] = []
            if loose(name) in self._required or _may_group(name, layout):
                self.distinct[name] = {}
        for name in self.stamp_ranges.keys() & batch.columns.keys():
            self.stamp_ranges[name] = self.stamp_ranges[name][0], str(batch.columns[name][-1])
        for name, stored in list(self.cells.items()):
            cells, values = batch.columns.get(name, ()), self.distinct.get(name)
            stored += [None] * (self._row_count - len(stored))
            if values is None:
                stored += cells
                continue
            if not {list, dict}.isdisjoint(map(type, cells)):
                cells = list(map(str, cells))
                self.containers.add(name)
            stored += map(values.setdefault, cells, cells, strict=False)
            is_named = loose(name) in standard.VARIANT_COLUMNS or loose(name) in self._required
            if len(values) > (limits.SLICES if is_named else MAX_GROUPS):
                del self.distinct[name]
                if name not in self._whole:
                    del self.cells[name]
        self._row_count += len(batch.row_numbers)

    def get_texts(self, name: str) -> list[str]:
        cells = self.cells.get(name, [])
        texts = cells
        if set(map(type, cells)) != {str}:
            texts = ["" if cell is None else to_text(cell) for cell in cells]
        return [*map(str.strip, texts), *[""] * (self._row_count - len(cells))]

    def list_words(self, name: str) -> set[str]:
        """Return the nonblank values of `name`, a key of `distinct`."""
        return {to_text(value) for value in self.distinct[name] if value is not None} - {""}


def _may_group(name: str, layout: Layout) -> bool:
    if loose(name) in layout.option_fields or is_secret_name(name) or is_status_column(name):
        return False
    is_prompt = names.split_words(name)[-1:] == ("prompt",)
    is_text = standard.column_use(name) or layout.is_text_column(name)
    return (is_prompt or not is_text) and not names.is_score_name(name)
