"""Column-oriented batches of rows, and the column roles that an adapter declares."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec

from evalforge_core.exports.rows import transpose_rows
from evalforge_core.text import loose

Columns = Mapping[str, Sequence[Any]]

SCORE_PREFIX = "score:"
SCORING_PREFIX = "scoring:"
REASON_PREFIX = "reason:"
FIELD_PREFIX = "field:"
RECHECK_ID_COLUMN = "recheck:"
_ROLE_PREFIXES = (SCORE_PREFIX, SCORING_PREFIX, REASON_PREFIX, FIELD_PREFIX)


class Batch(NamedTuple):
    columns: Columns
    unit: str
    """The word before a row number in error locations."""
    row_numbers: Sequence[int]
    list_path: tuple[str, ...] = ()
    """Set if the file has several lists of rows, which may have different metrics."""
    metric_column: str | None = None
    """The column that named the metrics, if the batch was pivoted from long form."""

    def format_location(self, index: int) -> str:
        return f"{self.unit} {self.row_numbers[index]}"

    def select_rows(self, mask: Sequence[bool]) -> Batch:
        columns = {name: list(compress(cells, mask)) for name, cells in self.columns.items()}
        return self._replace(columns=columns, row_numbers=list(compress(self.row_numbers, mask)))


class Parts(msgspec.Struct, kw_only=True):
    """A batch of rows, as equal-length columns grouped by role."""

    input: Columns
    """Hashed into the case id, as `expected` is."""
    scores: Columns
    """Keyed by metric name. A column of labels that are not scores is ignored."""
    expected: Columns = {}
    actual: Columns = {}
    reasons: Columns = {}
    """Each judge's explanation or error."""
    scoring: Columns = {}
    """Each metric's scoring configuration, which is hashed."""
    fields: Columns = {}
    """Columns that options may reference. One such as `id` or `case_id` labels the case."""
    error: Sequence[Any] | None = None
    """The task's error message, blank on success."""
    recheck_id: Sequence[Any] | None = None

    def to_columns(self) -> dict[str, Sequence[Any]]:
        """Return all columns in one mapping, with each role encoded in the column name."""
        texts = {"input": self.input, "reference": self.expected, "output": self.actual}
        optional = {"error": self.error, RECHECK_ID_COLUMN: self.recheck_id}
        columns: dict[str, Sequence[Any]] = {
            **{name: _to_records(group) for name, group in texts.items() if group},
            **{name: cells for name, cells in optional.items() if cells is not None},
        }
        groups = (self.scores, self.scoring, self.reasons, self.fields)
        for prefix, group in zip(_ROLE_PREFIXES, groups, strict=True):
            columns |= {prefix + name: cells for name, cells in group.items()}
        return columns


def prefixed(columns: Columns, prefix: str) -> dict[str, Sequence[Any]]:
    """Return the `columns` whose names start with `prefix` (case-insensitive), with it removed."""
    return {
        name.strip()[len(prefix) :]: cells
        for name, cells in columns.items()
        if name.strip().lower().startswith(prefix)
    }


def members(cells: Sequence[Any], default: Any = None) -> dict[str, Sequence[Any]]:
    """Split a column of dicts into one column per key, with `default` for absent keys."""
    objects = [cell if isinstance(cell, dict) else {} for cell in cells]
    return transpose_rows(objects, list(objects[0]), default) if objects else {}


def _to_records(columns: Columns) -> list[dict[str, Any]]:
    keys = list(map(loose, columns))
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns.values(), strict=True)]
