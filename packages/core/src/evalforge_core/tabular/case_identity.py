"""Assigns a case id, a label and slices to each row of a table."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from evalforge_core.exports.export import Export
from evalforge_core.exports.labels import to_labels
from evalforge_core.exports.rows import Rows
from evalforge_core.models import metric_names as names
from evalforge_core.models.hashing import hash_values
from evalforge_core.models.table_mapping import CaseKey
from evalforge_core.tabular.cells import is_text_cell
from evalforge_core.tabular.columns import RECHECK_ID_COLUMN, Batch
from evalforge_core.tabular.layout import Layout
from evalforge_core.tabular.vocabulary import column_use


class CaseCollector:
    """Accumulates the ids, labels, slices and text hashes of `rows`."""

    def __init__(self, export: Export, former_key: CaseKey | None) -> None:
        self.rows = Rows(export.options, export.slice_keys)
        self.input_hashes: list[str | None] = []
        """For rows without an identity, the hashes of the input-like columns."""
        self._former_key = former_key

    def add_batch(self, batch: Batch, layout: Layout) -> None:
        rows, field, case_key = self.rows, partial(layout.get_field, batch), layout.case_key
        key_cells = layout.join_key(batch, case_key)
        # Use the id or name of a dict, so that case text is never stored as a label.
        labels = [
            cell.get("id", cell.get("name")) if type(cell) is dict else cell
            for cell in (field(layout.label) if layout.label else key_cells)
        ]
        rows.add_cases(layout.extract_cases(batch, case_key), labels, field)
        ids = to_labels(key_cells)
        rows.native_ids += ids if layout.has_input(case_key) else [None] * len(ids)
        explicit_ids = batch.columns.get(RECHECK_ID_COLUMN)
        if len(case_key.key) > 1 and layout.id_column in case_key.key:
            explicit_ids = field(layout.id_column)
        rows.recheck_ids += to_labels(explicit_ids) if explicit_ids else ids
        if (former := self._former_key) is not None:
            ids = to_labels(
                layout.join_key(batch, former if layout.has_input(former) else CaseKey())
            )
            rows.former += zip(hash_values(layout.extract_cases(batch, former)), ids, strict=True)
        if not (any(case_key) or rows.options.id_column):
            self._add_marks(batch)

    def _add_marks(self, batch: Batch) -> None:
        by_role: dict[str | None, dict[str, Sequence[Any]]] = {}
        for name, cells in batch.columns.items():
            is_text = is_text_cell(next(filter(None, cells), None))
            if is_text and names.parse_metric_name(name).kind != "stamp":
                by_role.setdefault(column_use(name), {})[name] = cells
        inputs = by_role.get("input", {})
        if marked := inputs or by_role.get("expected", {}) | by_role.get(None, {}):
            self.rows.add_marks(marked)
        elif outputs := by_role.get("output"):
            self.rows.add_marks(outputs)
        if inputs:
            self.input_hashes += self.rows.marks[-len(batch.row_numbers) :]
