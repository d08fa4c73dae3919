"""Normalizes any table layout to batches with one case per row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from evalforge_core.exports.export import Export
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.tabular.cells import is_text_cell
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.flatten import flatten_columns
from evalforge_core.tabular.formats import read_batches
from evalforge_core.tabular.layout import Layout, list_opaque_columns
from evalforge_core.tabular.long_form import pivot_long_form
from evalforge_core.tabular.vocabulary import Vocabulary

_PADDING = "- \t\r\n\xa0"
_TOTALS_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|averages?|avg|mean|overall):?\s*", re.I)


class Table:
    """An iterable of batches. Iteration populates the public attributes."""

    def __init__(
        self, export: Export, vocabulary: Vocabulary, mapping: TableMapping | None
    ) -> None:
        self._export = export
        self._mapping = mapping
        self._vocabulary = vocabulary
        self._opaque_columns = list_opaque_columns(vocabulary, export.options)
        self._nested: set[str] = set()
        self.column_names: dict[str, None] = {}
        self.layout = Layout((), (), vocabulary, export, mapping)
        self.rows_path: str | None = None
        self.metric_column: str | None = None
        self.summary: dict[str, Any] = {}
        """The file's content outside its rows."""
        self.totals: Batch | None = None
        """A last row that is named Average, Total or the like."""
        self.empty_row_count = 0

    def __iter__(self) -> Iterator[Batch]:
        mapped_path = self._mapping.rows if self._mapping else None
        batches, self.rows_path = read_batches(self._export, self.summary, mapped_path)
        if parts := self._vocabulary.parts:
            nonempty = (batch.select_rows(_find_nonempty_rows(batch)) for batch in batches)
            for batch in self._split_totals_row(nonempty):
                yield self._update_layout(batch._replace(columns=parts(batch.columns).to_columns()))
            if self.totals:
                self.totals = self.totals._replace(columns=parts(self.totals.columns).scores)
        else:
            batches = pivot_long_form(
                map(self._flatten_batch, batches), self._export, self._mapping
            )
            batches = map(self._update_layout, batches)
            yield from self._split_totals_row(map(self._drop_empty_rows, batches))

    def _update_layout(self, batch: Batch) -> Batch:
        self.metric_column = self.metric_column or batch.metric_column
        if not batch.columns.keys() <= self.column_names.keys():  # Later records may add keys.
            self.column_names |= dict.fromkeys(batch.columns)
            self.layout = Layout(
                self.column_names, self._nested, self._vocabulary, self._export, self._mapping
            )
        return batch

    def _flatten_batch(self, batch: Batch) -> Batch:
        columns = flatten_columns(batch.columns, self._opaque_columns)
        self._nested |= {name for name in columns.keys() - batch.columns.keys() if "." in name}
        return batch._replace(columns=columns)

    def _drop_empty_rows(self, batch: Batch) -> Batch:
        mask = _find_nonempty_rows(batch)
        if all(mask):
            return batch
        has_ids = any(self.layout.case_key) or self._export.options.id_column
        first_cells = (next(filter(None, cells), 0) for cells in batch.columns.values())
        has_texts = any(map(_is_text, first_cells))
        if not (has_ids or has_texts) and all(map(self.layout.is_score_candidate, batch.columns)):
            # In a table of only scores, an empty row is a case whose scores are all missing.
            self.empty_row_count += mask.count(False)
            return batch
        return batch.select_rows(mask)

    def _split_totals_row(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        last = None
        for batch in batches:
            if last and batch.row_numbers:
                yield last
            last = batch if batch.row_numbers else last
        if last and len(last.row_numbers) > 1 and _has_totals_row(last):
            is_case = [True] * (len(last.row_numbers) - 1) + [False]
            self.totals = last.select_rows([not is_selected for is_selected in is_case])
            last = last.select_rows(is_case)
        if last:
            yield last


def _has_totals_row(batch: Batch) -> bool:
    cells = [column[-1] for column in batch.columns.values()]
    texts = [cell for cell in cells if _is_text(cell)]
    return len(texts) == 1 and bool(_TOTALS_LABEL.fullmatch(str(texts[0])))


def _find_nonempty_rows(batch: Batch) -> Sequence[bool]:
    mask = [False] * len(batch.row_numbers)
    for cells in batch.columns.values():
        mask = [is_set or not is_empty(cell) for is_set, cell in zip(mask, cells, strict=True)]
        if all(mask):
            break
    return mask


def is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip(_PADDING))


def _is_text(cell: Any) -> bool:
    return isinstance(cell, dict | list) or is_text_cell(cell)
