"""A mutable set of baseline case records."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import Any

from evalforge_core.alignment.case_matching import (
    ROW_LABEL,
    Signature,
    build_signature_getter,
    is_compatible,
)
from evalforge_core.models.baseline import (
    History,
    Line,
    find_duplicate_records,
    get_scoring_hash,
    get_section,
    list_histories,
)
from evalforge_core.models.cases import NOT_APPLICABLE, Cases, filter_scores

_SECTIONS = ("scores", "measures")
_REQUIRED_KEYS = {*Line.__required_keys__, "variant"}


class CaseRecordSet:
    """Case records, with their histories in one column for each section and metric.

    The histories of a record are padded to equal length, so an index identifies one run's cells.
    """

    def __init__(self, records: Sequence[Line], variants: Sequence[str]) -> None:
        self._records: list[dict[str, Any]] = []
        self._indexes_by_case: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._columns: dict[tuple[str, str], list[History]] = {}
        self._cached_match: tuple[object, list[int]] = None, []
        default_variant = variants[0] if variants else ""
        for index, record in enumerate(records):
            hashes = {name: get_scoring_hash(record, name) for name in record["scores"]}
            self._records.append({**record, "scoring": {n: h for n, h in hashes.items() if h}})
            variant = record.get("variant", default_variant)
            self._indexes_by_case[variant, record["id"]].append(index)
        for section in _SECTIONS:
            by_metric = [record.pop(section, {}) for record in self._records]
            for name in set().union(*by_metric):
                self._columns[section, name] = [list(row.get(name, ())) for row in by_metric]
        self._initial_lengths = self._measure_histories()

    def move_surplus_to_noise(self, min_length: int, max_noise_length: int) -> None:
        """Move appended scores to `noise`, except those that fill a history up to `min_length`."""
        self._pad_histories()
        errors = self._columns.get(("measures", "error_rate"))
        for index, record in enumerate(self._records):
            length = max([min_length, *self._initial_lengths[index : index + 1]])
            crashed = {n for n, cell in enumerate(errors[index] if errors else ()) if cell == 1}
            noise = dict(record.get("noise", {}))
            for (section, name), column in self._columns.items():
                cells = enumerate(column[index][length:], length) if section == "scores" else ()
                if scores := filter_scores([cell for n, cell in cells if n not in crashed]):
                    noise[name] = [*noise.get(name, ()), *scores][-max_noise_length:]
                del column[index][length:]
            record["noise"] = noise

    def _measure_histories(self) -> list[int]:
        return [max(map(len, row)) for row in zip(*self._columns.values(), strict=True)]

    def has_case(self, variant: str, case_id: str) -> bool:
        return (variant, case_id) in self._indexes_by_case

    def has_variant(self, variant: str) -> bool:
        return any(name == variant for name, _ in self._indexes_by_case)

    def remove_case(self, variant: str, case_id: str) -> None:
        self._indexes_by_case.pop((variant, case_id), None)

    def update_case(
        self, variant: str, case_id: str, cases: Cases, rows: list[int], metrics: Sequence[str]
    ) -> None:
        """Overwrite a case's label, slices and `metrics` from `rows`; keep its other histories."""
        self._cached_match = None, []
        get_signature = build_signature_getter(cases)
        indexes = self._indexes_by_case[variant, case_id]
        for index in indexes:
            record = self._records[index]
            matches = [row for row in rows if _is_compatible(record, get_signature(row))] or rows
            if len(indexes) == 1:
                label = cases.label[matches[0]]
                record["label"] = record["label"] if ROW_LABEL.fullmatch(label) else label
                slices = {k: c[matches[0]] for k, c in cases.slices.items() if c[matches[0]]}
                record["slices"] = record.get("slices", {}) | slices
            length = max([1, *(len(column[index]) for column in self._columns.values())])
            for name in metrics:
                if (column := cases.columns.get(name)) and column.values:
                    cells = [column.values[row] for row in matches]
                    padding: History = [NOT_APPLICABLE] * (length - len(cells))
                    self._ensure_column(get_section(column.role), name)[index] = padding + cells
            record["noise"] = {n: s for n, s in record.get("noise", {}).items() if n not in metrics}
            hashes = get_signature(matches[0]).scoring
            record["scoring"] = record["scoring"] | {n: hashes[n] for n in hashes if n in metrics}

    def add_rows(self, cases: Cases, rows: Sequence[int]) -> None:
        """Append `rows` of one run."""
        if not rows:
            return
        sources = {
            (get_section(column.role), name): column
            for name, column in cases.columns.items()
            if column.values
        }
        indexes = self._match_rows(cases, rows)
        targets = [self._ensure_column(*key) for key in sources]
        self._pad_histories()
        for target, source in zip(targets, map(list_histories, sources.values()), strict=True):
            for index, row in zip(indexes, rows, strict=True):
                target[index] += source[row]

    def to_stored_records(
        self, variant_names: dict[str, str], metrics: Sequence[str]
    ) -> list[Line]:
        """Return the records sorted by variant and id. `variant_names` maps old names to new."""
        order: list[int] = []
        variants: list[str] = []
        for old_name, new_name in variant_names.items():
            for key in sorted(key for key in self._indexes_by_case if key[0] == old_name):
                indexes = self._indexes_by_case[key]
                order += sorted(indexes, key=self._format_sort_key) if indexes[1:] else indexes
            variants += [new_name] * (len(order) - len(variants))
        records = [self._records[index] for index in order]
        fields = {key: [record.get(key) for record in records] for key in Line.__annotations__}
        fields["variant"] = list(variants) if len(variant_names) > 1 else []
        self._pad_histories()
        for section in _SECTIONS:
            columns = {
                name: _drop_empty_histories([column[index] for index in order])
                for name in metrics
                if (column := self._columns.get((section, name)))
            }
            fields[section] = _transpose_columns(columns, len(order))
        if any(fields["scoring"]):
            pairs = zip(fields["scoring"], fields["scores"], strict=True)
            fields["scoring"] = [_compact_scoring(*pair) for pair in pairs]
        fields = {key: cells for key, cells in fields.items() if cells}
        stored_records = _transpose_columns(fields, len(order), _REQUIRED_KEYS)
        return _merge_duplicates(stored_records)

    def _match_rows(self, cases: Cases, rows: Sequence[int]) -> list[int]:
        """Return the record index for each of `rows`, creating the records that are missing.

        Rows of a case share a record unless their signatures or slices differ.
        """
        hashes = cases.reference, [(name, c.scoring) for name, c in cases.columns.items()]
        variants = cases.variants or [""], cases.variant
        cache_key = rows, cases.id, variants, hashes, list(cases.slices.items())
        # Reruns have equal keys. With one record for each case, matching again changes nothing.
        if cache_key == self._cached_match[0] and len(self._records) == len(self._indexes_by_case):
            return self._cached_match[1]
        matched: list[int] = []
        claimed: set[int] = set()
        all_slices = _transpose_columns(cases.slices, len(cases.id))
        get_signature, records = build_signature_getter(cases), self._records
        for row in rows:
            indexes = self._indexes_by_case[cases.get_variant_name(row), cases.id[row]]
            signature, slices = get_signature(row), all_slices[row]
            matches = indexes and [n for n in indexes if _is_compatible(records[n], signature)]
            if matches := matches and (
                [n for n in matches if records[n].get("slices", {}) == slices]
                or [n for n in matches if n not in claimed]
            ):
                record = records[index := matches[0]]
                record["slices"] = slices | record.get("slices", {})
                record["scoring"] = record["scoring"] | signature.scoring
                record["reference"] = signature.reference or record.get("reference")
            else:
                indexes.append(index := len(records))
                record = {
                    "label": cases.label[row],
                    "slices": slices,
                    "id": cases.id[row],
                    "scoring": signature.scoring,
                    "reference": signature.reference,
                    "content": cases.content and cases.content[row],
                    "marks": cases.marks and cases.marks[row],
                }
                records.append(record)
            matched.append(index)
            claimed.add(index)
        for column in self._columns.values():
            column.extend([] for _ in range(len(records) - len(column)))
        self._cached_match = cache_key, matched
        return matched

    def _ensure_column(self, section: str, metric: str) -> list[History]:
        if (section, metric) not in self._columns:
            self._columns[section, metric] = [[] for _ in self._records]
        return self._columns[section, metric]

    def _pad_histories(self) -> None:
        lengths = [list(map(len, column)) for column in self._columns.values()]
        if any(column_lengths != lengths[0] for column_lengths in lengths):
            max_lengths = list(map(max, zip(*lengths, strict=True)))
            for column in self._columns.values():
                for history, length in zip(column, max_lengths, strict=True):
                    history.extend([NOT_APPLICABLE] * (length - len(history)))

    def _format_sort_key(self, index: int) -> str:
        return str([self._records[index].get(key) for key in ("scoring", "reference", "slices")])


def _is_compatible(record: dict[str, Any], signature: Signature) -> bool:
    return is_compatible(Signature(record.get("reference"), record["scoring"]), signature)


def _transpose_columns(
    columns: Mapping[str, Sequence[Any]], row_count: int, required_keys: Collection[str] = ()
) -> list[Any]:
    """Return a dict for each row, without empty cells except those of `required_keys`."""
    columns = {key: cells for key, cells in columns.items() if key in required_keys or any(cells)}
    rows = zip(*columns.values(), strict=True) if columns else repeat((), row_count)
    records = list(map(dict, map(zip, repeat(list(columns)), rows)))
    for key, cells in columns.items():
        if not (key in required_keys or all(cells)):
            for record in records:
                if not record[key]:
                    del record[key]
    return records


def _drop_empty_histories(column: list[History]) -> list[History | None]:
    """Replace each history that has only NOT_APPLICABLE with None."""
    return [
        cells if cells and (cells[-1] != NOT_APPLICABLE or set(cells) != {NOT_APPLICABLE}) else None
        for cells in column
    ]


def _compact_scoring(hashes: Any, scores: Any) -> str | dict[str, str]:
    """Return one hash if all metrics in `scores` have the same, else a hash for each metric."""
    by_metric: dict[str, str] = {name: hashes[name] for name in scores if name in hashes}
    distinct = set(by_metric.values())
    return distinct.pop() if len(distinct) == 1 and len(by_metric) == len(scores) else by_metric


def _merge_duplicates(records: list[Any]) -> list[Line]:
    """Concatenate the histories of records whose keys became equal, as when a metric is removed."""
    first_indexes = {index: first for first, index in find_duplicate_records(records)}
    for index, first_index in first_indexes.items():
        pair = records[first_index], records[index]
        paddings = [
            [NOT_APPLICABLE]
            * max((len(h) for s in _SECTIONS for h in record.get(s, {}).values()), default=0)
            for record in pair
        ]
        for section in _SECTIONS:
            first, second = (record.get(section, {}) for record in pair)
            for name in first | second:
                history = first.get(name, paddings[0]) + second.get(name, paddings[1])
                pair[0].setdefault(section, {})[name] = history
    return [record for index, record in enumerate(records) if index not in first_indexes]
