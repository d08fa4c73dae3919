"""One pass over a table, which collects what inferring and applying a mapping need."""

from collections.abc import Sequence
from typing import Any

from evalforge_core.exports.export import Export
from evalforge_core.exports.score_array import ABSENT, MISSING
from evalforge_core.limits import validate_score_count
from evalforge_core.models.hashing import hash_values
from evalforge_core.models.table_mapping import CaseKey, TableMapping
from evalforge_core.tabular.case_identity import CaseCollector
from evalforge_core.tabular.column_values import ColumnValues
from evalforge_core.tabular.columns import FIELD_PREFIX, SCORE_PREFIX, SCORING_PREFIX, Batch
from evalforge_core.tabular.error_columns import ErrorCollector
from evalforge_core.tabular.layout import split_option
from evalforge_core.tabular.score_columns import ScoreColumn, build_cell_parser
from evalforge_core.tabular.table import Table
from evalforge_core.tabular.vocabulary import Vocabulary


class TableScan:
    """Without `mapping`, cases are identified by the key that the column names suggest."""

    def __init__(
        self,
        export: Export,
        vocabulary: Vocabulary,
        mapping: TableMapping | None,
        row_mask: Sequence[bool] | None = None,
    ) -> None:
        self.export = export
        self.vocabulary = vocabulary
        self.has_parts = vocabulary.parts is not None
        self.table = Table(export, vocabulary, mapping)
        self.header = self.table.column_names
        self.cases = CaseCollector(export, mapping.former_key if mapping else None)
        self.rows = self.cases.rows
        required = [*split_option(export, "variant"), *split_option(export, "run")]
        required += split_option(export, "judge")
        required += [*mapping.variant, *mapping.judge, mapping.run or ""] if mapping else []
        self.values = ColumnValues(list(filter(None, required)))
        self.errors = ErrorCollector(export, mapping)
        self.columns: dict[str, ScoreColumn | None] = {}
        self.fill_value = MISSING
        self.parse = build_cell_parser(export.option("words"), vocabulary.unwrap)
        self.sample: dict[str, Sequence[Any]] = {}
        self.hashed_keys: set[CaseKey] = set()
        offset = 0
        for batch in self.table:
            start, offset = offset, offset + len(batch.row_numbers)
            if row_mask is None:
                self._add_batch(batch)
            elif any(mask := row_mask[start:offset]):
                self._add_batch(batch.select_rows(mask))
                self.rows.indexes += (row for row in range(start, offset) if row_mask[row])

    def _add_batch(self, batch: Batch) -> None:
        layout, start = self.table.layout, len(self.rows)
        if not start:
            self.fill_value = ABSENT if batch.list_path else MISSING
            prefix = FIELD_PREFIX if self.has_parts else ""
            fields = (item for item in batch.columns.items() if item[0].startswith(prefix))
            self.sample = {name.removeprefix(prefix): cells for name, cells in fields}
            self.rows.field_sample = self.sample
        for name, cells in batch.columns.items():
            if name not in self.columns:
                self.columns[name] = self._create_column(name)
            if column := self.columns[name]:
                column.pad(start, self.fill_value)
                column.add_cells(cells, batch)
            elif name.startswith(SCORING_PREFIX) and self.has_parts:
                hashes = self.rows.scoring.setdefault(name.removeprefix(SCORING_PREFIX), [])
                hashes += [None] * (start - len(hashes)) + hash_values(cells)
        self.cases.add_batch(batch, layout)
        self.hashed_keys.add(layout.case_key)
        if not self.has_parts:
            self.values.add_batch(batch, layout)
            self.errors.add_batch(batch, start)
        elif errors := batch.columns.get("error"):
            self.errors.add_batch(batch._replace(columns={"error": errors}), start)
        validate_score_count(len(self.columns), len(self.rows))

    def _create_column(self, name: str) -> ScoreColumn | None:
        if not self.table.layout.is_score_candidate(name):
            return None
        metric = name.removeprefix(SCORE_PREFIX) if self.has_parts else name
        return ScoreColumn(metric, self.parse, allow_not_applicable=self.has_parts)
