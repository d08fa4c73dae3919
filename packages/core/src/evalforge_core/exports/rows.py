"""Collects the results of one export into columns, hashing or dropping their text."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import batched, chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.exports.labels import to_labels
from evalforge_core.exports.result import STANDARD_METRICS, Result
from evalforge_core.exports.score_array import ABSENT, ScoreArray, fill_array, pack_scores
from evalforge_core.exports.slices import Slices
from evalforge_core.flags import Flag
from evalforge_core.limits import validate_score_count
from evalforge_core.models.cases import NOT_APPLICABLE
from evalforge_core.models.hashing import fingerprint, hash_values
from evalforge_core.models.options import ConvertOptions
from evalforge_core.text import loose, quote, suggest, to_text

# Small enough to stay in the processor's cache, and to bound memory when rows are long.
BATCH_ROWS = 256
# A narrower table reaches the score limit only with a million rows, so it is not checked early.
WIDE_COLUMN_COUNT = 100
_SPARSE_RATIO = 16
_MAX_MARKS = 4
_MARK_LENGTH = 8


class Rows:
    """Columns of equal length. A column that no row uses is omitted or empty."""

    def __init__(self, options: ConvertOptions, slice_keys: Sequence[str] = ()) -> None:
        self.options = options
        self.ids: list[str | None] = []
        self.labels: list[str | None] = []
        self.original_labels: list[str | None] = []
        self.native_ids: list[str | None] = []
        self.recheck_ids: list[str | None] = []
        self.user_ids: list[str] = []
        self.former: list[tuple[str | None, str | None] | None] = []
        """The hash of each row's former case, and its former native id."""
        self.marks: list[str | None] = []
        self.indexes: list[int | None] = []
        self.positions: list[int | None] = []
        self.variants: list[str] = []
        self.references: list[str | None] = []
        self.unscored: list[int] = []
        self.slices = Slices(options, slice_keys)
        self.scores: dict[str, ScoreArray] = {}
        self.scoring: dict[str, list[str | None]] = {}
        self.weights: dict[str, ScoreArray] = {}
        self.standard_metrics: dict[str, ScoreArray] = {}
        self.field_sample: Mapping[str, Sequence[Any]] = {}
        self.has_custom_labels = False

    def __len__(self) -> int:
        return len(self.ids)

    def add_cases(
        self,
        cases: Iterable[Any],
        labels: Sequence[Any],
        get_field: Callable[[str], Sequence[Any]],
    ) -> None:
        """Add rows' ids, labels and slices. `get_field` returns the rows' values for a key."""
        if key := self.options.id_column:
            cases = [self._parse_user_id(key, value, n) for n, value in enumerate(get_field(key))]
            self.user_ids += map(to_text, cases)
        if key := self.options.label_from:
            values = get_field(key)
            custom_labels = to_labels(values)
            self.has_custom_labels |= any(custom_labels)
            choices = zip(custom_labels, values, labels, strict=True)
            labels = [value if text else default for text, value, default in choices]
        self.labels += to_labels(labels)
        self.original_labels += [name if type(name) is str else None for name in labels]
        self.slices.add(get_field, len(self), len(labels))
        self.ids += hash_values(cases)

    def add_marks(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """Hash the text `columns` of the last rows added, to detect reordering without ids."""
        hashed = [list(map(_hash_text, columns[name])) for name in sorted(columns)[:_MAX_MARKS]]
        marks = [" ".join(filter(None, row)) or None for row in zip(*hashed, strict=True)]
        self.marks += [None] * (len(self) - len(self.marks) - len(marks)) + marks

    def add_results(self, results: Sequence[Result]) -> None:
        start = len(self)
        fields = [result.fields for result in results]
        names = dict.fromkeys(chain.from_iterable(fields))
        if not start:
            self.field_sample = {name: [row.get(name) for row in fields] for name in names}
        self.add_cases(
            [result.case for result in results],
            [result.label for result in results],
            partial(_get_field_values, fields, names),
        )
        self.native_ids += [result.own_id for result in results]
        self.recheck_ids += [result.recheck_id for result in results]
        self.former += [result.former and _hash_former_case(*result.former) for result in results]
        self.indexes += [result.index for result in results]
        self.positions += [result.row for result in results]
        self.variants += [result.variant for result in results]
        self.references += hash_values([result.reference for result in results])
        self.unscored += [start + n for n, result in enumerate(results) if result.unscored]
        self._append_batch(
            self.scores, [result.scores for result in results], NOT_APPLICABLE, pack_scores
        )
        self._append_batch(self.weights, [result.weights for result in results], 1.0, pack_scores)
        self._append_batch(
            self.scoring, [result.scoring for result in results], None, _hash_scorings
        )
        for name in STANDARD_METRICS:
            cells = pack_scores(list(map(attrgetter(name), results)))
            self.standard_metrics.setdefault(name, fill_array(ABSENT)).extend(cells)

    def extend(self, other: Rows) -> None:
        """Append the rows of `other`, as if its results had been added here."""
        start, count = len(self), len(other)
        self.unscored += [start + n for n in other.unscored]
        for name, cells in vars(other).items():
            if isinstance(cells, list) and cells is not other.unscored:
                vars(self)[name] += cells
        _extend_columns(self.scores, start, other.scores, count, fill_array(ABSENT, 1))
        _extend_columns(
            self.standard_metrics, start, other.standard_metrics, count, fill_array(ABSENT, 1)
        )
        _extend_columns(self.weights, start, other.weights, count, fill_array(1, 1))
        _extend_columns(self.scoring, start, other.scoring, count, [None])
        self.slices.extend(other.slices)
        self.field_sample = self.field_sample or other.field_sample
        self.has_custom_labels |= other.has_custom_labels

    def build_missing_field_error(self, flag: str, key: str) -> InputError:
        available = self.field_sample.keys() - {key}
        cause = f"{flag} names {quote(key)}, which no case has. {suggest(key, available)}"
        return InputError(cause, fix="name a field of the dataset")

    def _parse_user_id(self, key: str, value: Any, offset: int) -> Any:
        if isinstance(value, dict | list):
            return value
        if value is not None and (text := to_text(value)):
            return text
        if not self.ids and not offset and not any(self.field_sample.get(key, ())):
            raise self.build_missing_field_error(Flag.ID_COLUMN, key)
        raise InputError(
            f"the id {quote(key)} is blank",
            place=f"row {len(self) + offset + 1}",
            fix=f"give every case an id, or leave {Flag.ID_COLUMN} out",
        )

    def _append_batch(
        self,
        columns: dict[str, Any],
        rows: Sequence[Mapping[str, Any]],
        default: Any,
        encode: Callable[[Sequence[Any]], Any],
    ) -> None:
        # Rows often share one mapping, whose values are then encoded once.
        copies = len(rows) if rows.count(rows[0]) == len(rows) else 1
        batch = transpose_rows(rows[: len(rows) // copies], list(columns), default)
        validate_score_count(len(batch), len(self))
        previous: Sequence[Any] = ()
        encoded = None
        for name, cells in batch.items():
            if cells != previous:  # Metrics are often scored alike.
                previous, encoded = cells, encode(cells) * copies
            if name not in columns:
                columns[name] = encode([default]) * (len(self) - len(rows))
            columns[name] += encoded


class Shard(NamedTuple):
    export: Export
    rows: Rows


def collect_rows(results: Iterable[Result], export: Export, rows: Rows | None = None) -> Rows:
    rows = Rows(export.options) if rows is None else rows
    for batch in iter_batches_within_score_limit(results, lambda batch: [r.scores for r in batch]):
        rows.slices.add_keys(export.slice_keys, required=export.drawn_by)
        rows.add_results(batch)
    return rows


def iter_batches[T](items: Iterable[T]) -> Iterator[list[T]]:
    return map(list, batched(items, BATCH_ROWS, strict=False))


def iter_batches_within_score_limit[T](
    rows: Iterable[T], get_cells: Callable[[list[T]], Sequence[Collection[str]]]
) -> Iterator[list[T]]:
    """Batch `rows`, and enforce the score limit before sparse rows are expanded into columns.

    `get_cells` returns the column names of each row in a batch. While the table is wide and
    sparse, batches are buffered: they are smaller than their columns would be.
    """
    names: set[str] = set()
    row_count = cell_count = 0
    buffer: deque[list[T]] = deque()
    for batch in iter_batches(rows):
        cells = get_cells(batch)
        names.update(*cells)
        row_count += len(batch)
        cell_count += sum(map(len, cells))
        buffer.append(batch)
        if len(names) > WIDE_COLUMN_COUNT and len(names) * row_count > _SPARSE_RATIO * cell_count:
            validate_score_count(len(names), row_count)
        else:
            while buffer:
                yield buffer.popleft()
    while buffer:
        yield buffer.popleft()


def transpose_rows(
    rows: Sequence[Mapping[str, Any]], keys: Sequence[str], default: Any
) -> dict[str, Sequence[Any]]:
    """Return `rows` as columns: one for each of `keys`, then one for each other key."""
    if len(keys) > 1 and set(map(len, rows)) == {len(keys)}:
        with suppress(KeyError):  # Runs in C if every row has exactly `keys`.
            return dict(zip(keys, zip(*map(itemgetter(*keys), rows), strict=True), strict=True))
    all_keys = dict.fromkeys(chain(keys, *rows))
    validate_score_count(len(all_keys), 0)
    return {key: [row.get(key, default) for row in rows] for key in all_keys}


def _extend_columns(
    columns: dict[str, Any], start: int, other: dict[str, Any], count: int, blank: Any
) -> None:
    validate_score_count(len(columns | other), start + count)
    for name in columns | other:
        columns[name] = (columns.get(name) or blank * start) + (other.get(name) or blank * count)


def _hash_scorings(scorings: Sequence[Any]) -> list[str | None]:
    if scorings.count(scorings[0]) == len(scorings):
        return hash_values(scorings[:1]) * len(scorings)
    return hash_values(scorings)


def _hash_text(cell: Any) -> str | None:
    words = [] if cell is None else to_text(cell).split()
    return fingerprint(" ".join(words), _MARK_LENGTH) if words else None


def _hash_former_case(case: Any, native_id: str | None) -> tuple[str | None, str | None]:
    return None if case is None else fingerprint(case), native_id


def _get_field_values(
    rows: Sequence[Mapping[str, Any]], names: Collection[str], key: str
) -> list[Any]:
    """Return each row's value for `key`. `names` are all the keys that the rows have."""
    if key not in names and "." in key:
        return [_get_nested_field(fields, key) for fields in rows]
    values: list[Any] = [None] * len(rows)
    spellings = _group_spellings(tuple(names)).get(loose(key), ())
    for spelling in sorted(spellings, key=lambda name: (name == key, name)):  # The exact one wins.
        values = [fields.get(spelling, value) for fields, value in zip(rows, values, strict=True)]
    return values


@lru_cache(maxsize=1)
def _group_spellings(names: tuple[str, ...]) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(loose(str(name)), []).append(name)
    return spellings


def _get_nested_field(fields: Mapping[str, Any], key: str) -> Any:
    """Look up `key`, a field name or a dotted path such as `vars.tier`."""
    if key in fields:
        return fields[key]
    outer, dot, rest = key.partition(".")
    inner = fields.get(outer)
    return _get_nested_field(inner, rest) if dot and isinstance(inner, Mapping) else None
