"""Locates the columns that identify a case or may contain scores, by a mapping or by name."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.table_mapping import CaseKey, TableMapping
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.canonical import canonical, normalize_column
from evalforge_core.tabular.cells import is_text_cell
from evalforge_core.tabular.columns import FIELD_PREFIX, SCORE_PREFIX, Batch
from evalforge_core.tabular.vocabulary import Vocabulary
from evalforge_core.text import loose, quote, suggest, to_text

_MAX_KEY_LENGTH = 64


class Layout:
    def __init__(
        self,
        columns: Collection[str],
        nested: Collection[str],
        vocabulary: Vocabulary,
        export: Export,
        mapping: TableMapping | None,
    ) -> None:
        options = export.options
        self._vocabulary = vocabulary
        self._has_parts = vocabulary.parts is not None
        self._names = {loose(name): name for name in columns}
        if self._has_parts:
            fields = [(n.partition(":")[2], n) for n in columns if n.startswith(FIELD_PREFIX)]
        else:
            fields = [(name.rpartition(".")[2], name) for name in columns if name in nested]
        self._nested_names = {loose(key): name for key, name in reversed(fields)}
        self._nested = nested
        self._requested = {loose(name) for name in options.metrics}
        named = (*options.slice_by, *options.optional_slices, options.id_column, options.label_from)
        self.option_fields = {loose(name) for name in named if name}
        references = {name: name for name in vocabulary.references}
        self._dataset = standard.INPUTS | standard.REFERENCES | references
        self._outputs = standard.OUTPUTS | vocabulary.outputs
        flat_keys = [key for key, name in self._names.items() if name not in nested]
        self.proposals = self._propose_keys(flat_keys)
        """The keys that the column names suggest, in order of preference."""
        # Stored baselines pair by position where the scores were never nested.
        has_flat_scores = any(names.is_score_name(name) for name in columns if name not in nested)
        self.has_nested_key = False
        if self.proposals == [CaseKey()] and (self._has_parts or not has_flat_scores):
            self.proposals = self._propose_keys(self._nested_names)
            self.has_nested_key = self.proposals != [CaseKey()]
        keys = self._nested_names if self._has_parts or self.has_nested_key else self._names
        self.id_column = self.resolve_column(_find_first(standard.CASE_ID_COLUMNS, keys))
        if self.id_column and self.has_input(self.proposals[0]):
            self.proposals = [self.proposals[0]._replace(key=(self.id_column,))]
        self.case_key = mapping.case_key if mapping else self.proposals[0]
        self.is_key_given = bool(export.option("key") or export.option("input"))
        if self.is_key_given:
            key = split_option(export, "key") if export.option("key") else self.case_key.key
            self.case_key = CaseKey(tuple(key), tuple(split_option(export, "input")))
        self.label = self.id_column or _find_first(standard.LABEL_COLUMNS, keys)
        if self.case_key.key and (len(self.case_key.key) > 1 or self.id_column):
            self.label = None  # The key is the label.
        self._is_mapped = mapping is not None
        self._scores = set(map(loose, (*mapping.scores, *mapping.measures) if mapping else ()))
        ignored = (*split_option(export, "ignore"), *(mapping.ignore if mapping else ()))
        self._ignored = set(map(loose, (*ignored, *self.case_key.key)))

    @property
    def is_restyled(self) -> bool:
        """Whether the letter case or spacing of the entire header was changed."""
        fixed = self._dataset.keys() | self._outputs | {*standard.CASE_ID_COLUMNS}
        keys = [key for key in self._names if key in fixed]
        keys = keys or list(filter(self._vocabulary.metric, self._names))
        return bool(keys) and all(self._names[key].strip() != key for key in keys)

    def is_requested(self, name: str) -> bool:
        return loose(name) in self._requested

    def is_text_column(self, name: str) -> bool:
        key = loose(name)
        is_index = bool(standard.INDEX_COLUMN.fullmatch(key))
        return is_index or key in self._dataset or key in self._outputs

    def is_score_candidate(self, name: str) -> bool:
        if self._has_parts:
            return name.startswith(SCORE_PREFIX)
        key = loose(name)
        if self._requested:
            return key in self._requested or key in standard.STANDARD_COLUMNS
        if key in self._ignored or key in self._scores:
            return key not in self._ignored
        if name in self._nested:
            outer, _, key = key.rpartition(".")
            id_column = loose(self.id_column or "")
            if id_column.startswith(f"{outer}.") or standard.is_case_metadata(outer):
                return names.is_score_name(key) or names.parse_metric_name(key).kind == "measure"
        return not (
            self.is_text_column(key)
            or key in (*self.option_fields, *standard.CASE_ID_COLUMNS, *standard.LABEL_COLUMNS)
            or (standard.ID_COLUMN.fullmatch(key) and not key.startswith("correct_"))
        )

    def is_key_candidate(self, name: str, first_cell: Any) -> bool:
        """Return whether inference needs all cells of `name`, however many are distinct."""
        if standard.is_revision_name(name):
            return True
        if standard.is_case_id_name(name) or standard.is_turn_name(name):
            return name != self.id_column or not self.has_input(self.case_key)
        if any(self.case_key) or self._is_mapped or not isinstance(first_cell, str):
            return False
        is_token = len(first_cell) <= _MAX_KEY_LENGTH and len(first_cell.split()) == 1
        is_free = not (standard.column_use(name) or names.is_score_name(name))
        return is_token and is_free and is_text_cell(first_cell)

    def has_input(self, case_key: CaseKey) -> bool:
        """Return whether the input is the case's content, which its key only disambiguates."""
        return any(self._dataset.get(self._shorten_name(n)) == "input" for n in case_key.input)

    def join_key(self, batch: Batch, case_key: CaseKey) -> Sequence[Any]:
        if len(case_key.key) < 2:
            return self.get_field(batch, next(iter(case_key.key), None))
        columns = (normalize_column(self._get_cells(batch, loose(n))) for n in case_key.key)
        return [" / ".join(to_text(c or "") for c in row) for row in zip(*columns, strict=True)]

    def extract_cases(self, batch: Batch, case_key: CaseKey) -> Iterator[Any]:
        """Return the value to hash for each row of `batch`."""
        if not any(case_key):
            return repeat(None, len(batch.row_numbers))
        parts: dict[str, list[Any]] = {}
        for name in case_key.input:
            key = self._shorten_name(name)
            cells = normalize_column(self._get_cells(batch, loose(name)))
            stable_part, part = self._vocabulary.stable_part.get(key), self._dataset.get(key, key)
            cells = list(map(stable_part, cells)) if stable_part else cells
            parts[key if part in parts else part] = cells
        if case_key.key and not self.has_input(case_key):
            parts["id"] = normalize_column(self.join_key(batch, case_key))
        identity = sorted(parts)
        columns = [parts[part] for part in identity]
        rows = zip(*map(zip, map(repeat, identity), columns, strict=False), strict=True)
        if all(map(all, columns)):
            return rows
        return ([(part, cell) for part, cell in row if cell] or None for row in rows)

    def get_field(self, batch: Batch, key: str | None) -> Sequence[Any]:
        """Return the column `key`, with serialized lists (such as tags) parsed."""
        cells = self._get_cells(batch, key and loose(key))
        if not any(cells):
            return cells
        return [canonical(c) if type(c) is str and c[:1] == "[" else c for c in cells]

    def resolve_column(self, key: str | None) -> str | None:
        return (self._names.get(key) or self._nested_names.get(key)) if key else None

    def _get_cells(self, batch: Batch, key: str | None) -> Sequence[Any]:
        name = self.resolve_column(key)
        return batch.columns.get(name or "") or [None] * len(batch.row_numbers)

    def _shorten_name(self, name: str) -> str:
        """Return the normalized `name` without the object or role that contains it."""
        return loose(name.removeprefix(FIELD_PREFIX).rpartition(".")[2])

    def _propose_keys(self, present: Collection[str]) -> list[CaseKey]:
        def resolve_all(keys: Iterable[str]) -> tuple[str, ...]:
            return tuple(self.resolve_column(key) or key for key in keys)

        dataset = [key for key in self._dataset if key in present]
        # Next to an input or id, the prompt is a rendered template, not part of the case.
        others = resolve_all(key for key in dataset if key != "prompt")
        if any(self._dataset[key] == "input" for key in dataset):
            return [CaseKey((), others)]
        if native_id := _find_first((*standard.CASE_ID_COLUMNS, "name"), present):
            return [CaseKey(resolve_all([native_id]), others)]
        ids = resolve_all(filter(standard.is_case_id_name, sorted(present)))
        # References alone, such as class labels, would merge different cases.
        fallback = CaseKey((), resolve_all(dataset) if "prompt" in dataset else ())
        return [*(CaseKey((name,), others) for name in ids), fallback]


def list_opaque_columns(vocabulary: Vocabulary, options: ConvertOptions) -> set[str]:
    """Return the columns that are not flattened, unless `options.metrics` names a member."""
    requested = {loose(name).partition(".")[0] for name in options.metrics}
    ids = {*standard.CASE_ID_COLUMNS, loose(options.id_column or "")}
    outputs = (standard.OUTPUTS | vocabulary.outputs) - requested
    return {*standard.INPUTS, *standard.REFERENCES, *vocabulary.references, *ids, *outputs}


def split_option(export: Export, option: str) -> list[str]:
    """Return the names in the adapter `option`, which the file need not have."""
    value = export.option(option) or "none"
    return [] if value == "none" else [name.strip() for name in value.split(",") if name.strip()]


def resolve_column_option(export: Export, option: str, columns: Iterable[str]) -> list[str] | None:
    """Return the `columns` that the adapter `option` names, or None if it is unset."""
    value = export.option(option)
    if value is None:
        return None
    spellings = {loose(name): name for name in columns}
    requested = [value] if loose(value) in spellings else value.split(",")
    if loose(value) == "none" and "none" not in spellings:
        return []
    for name in requested:
        if loose(name) not in spellings:
            cause = f"the option {quote(option)} names {quote(name)}, which is not a column. "
            fix = f"correct `{Flag.ADAPTER_OPTION} {option}=COLUMN`"
            raise InputError(cause + suggest(name, spellings.values()), fix=fix)
    return [spellings[loose(name)] for name in requested]


def _find_first(keys: Iterable[str], present: Collection[str]) -> str | None:
    return next((key for key in keys if key in present), None)
