"""Collects slice columns: the requested keys, and default keys whose values are group names."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from types import NoneType
from typing import Any

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.exports.labels import to_label, to_labels
from evalforge_core.models.cases import SliceCell
from evalforge_core.models.options import ConvertOptions
from evalforge_core.redaction import is_secret_name, public_name
from evalforge_core.text import loose, quote

CONVENTIONAL_KEYS = (
    "category",
    "difficulty",
    "domain",
    "intent",
    "subcategory",
    "tag",
    "tags",
    "topic",
)
_MAX_GROUPS = 30
_MAX_NAME_LENGTH = 40
_MAX_NAME_WORDS = 4
# With fewer cases per value, the field is an input and not a group.
_MIN_CASES_PER_GROUP = 3


class Slices:
    """One export's slice columns. Iteration yields the keys that some row has."""

    def __init__(self, options: ConvertOptions, adapter_keys: Sequence[str] = ()) -> None:
        self._use_defaults = options.default_slices
        self.requested = dict.fromkeys((*options.slice_by, *options.optional_slices))
        self._defaults: dict[str, None] = {}
        self.rejected: set[str] = set()
        """Default keys with a value that is not a group name."""
        self.columns: dict[str, list[SliceCell]] = {}
        self.row_count = 0
        self.add_keys([*CONVENTIONAL_KEYS, *adapter_keys])

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def add_keys(self, defaults: Sequence[str], required: Sequence[str] = ()) -> None:
        """Also collect the `defaults` and `required` keys, starting with the next rows."""
        self.requested |= dict.fromkeys(required)
        if self._use_defaults and not self._defaults.keys() >= set(defaults):
            requested = set(map(loose, self.requested))
            keys = (
                key for key in defaults if loose(key) not in requested and not is_secret_name(key)
            )
            self._defaults |= dict.fromkeys(keys)

    def add(self, get_field: Callable[[str], Sequence[Any]], start: int, count: int) -> None:
        self.row_count = start + count
        for key in self.requested | self._defaults:
            values = () if key in self.rejected and key not in self.requested else get_field(key)
            if values.count(None) == len(values):
                continue
            # Most rows repeat a value, so each distinct value is converted once.
            value_keys = values if set(map(type, values)) == {str} else list(map(repr, values))
            distinct = dict(zip(value_keys, values, strict=True))
            if key not in self.requested and not _has_only_group_names(list(distinct.values())):
                self.rejected.add(key)
                self.columns.pop(key, None)
                continue
            cell_by_key = {value_key: _to_cell(value) for value_key, value in distinct.items()}
            cells = self.columns.setdefault(key, [])
            cells += [None] * (start - len(cells))
            cells += map(cell_by_key.__getitem__, value_keys)

    def extend(self, other: Slices) -> None:
        self.requested |= other.requested
        self.rejected |= other.rejected
        keys = (
            k for k in self.columns | other.columns if k in self.requested or k not in self.rejected
        )
        self.columns = {key: self.get_cells(key) + other.get_cells(key) for key in keys}
        self.row_count += other.row_count

    def get_cells(self, key: str) -> list[SliceCell]:
        column = self.columns.get(key, [])
        return column + [None] * (self.row_count - len(column))


def merge_slices(
    parts: Sequence[Slices], case_count: int, metrics: Collection[str], required: Sequence[str]
) -> dict[str, list[SliceCell]]:
    """Return the slices to store. Default keys are judged on all `parts`, regardless of order."""
    excluded = set(map(loose, metrics)).union(*(part.rejected for part in parts))
    slices = {}
    for key in sorted(set(required).union(*parts)):
        cells = [cell for part in parts for cell in part.get_cells(key)]
        groups = set(_flatten_lists(cells)) - {None}
        if not any(key in part.requested for part in parts):
            if key not in excluded and _is_useful_group_count(len(groups), case_count):
                slices[key] = cells
        elif len(groups) > limits.SLICES:
            cause = f"{quote(key)} has more than the limit of {limits.SLICES:,} values for a slice"
            raise InputError(cause, fix="slice by a field that groups the cases")
        elif groups or key in required:
            slices[key] = cells
    return slices


def suggest_slice_keys(sample: Mapping[str, Sequence[Any]]) -> list[str]:
    """Return the keys of `sample` that would split its rows into useful groups."""
    return [
        key
        for key, values in sample.items()
        if not is_secret_name(key)
        and _has_only_group_names(values)
        and _is_useful_group_count(
            len(set(to_labels(_flatten_lists(values))) - {None}), len(values)
        )
    ]


def _flatten_lists(values: Sequence[Any]) -> Sequence[Any]:
    if list not in map(type, values):
        return values
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _to_cell(value: Any) -> SliceCell:
    if isinstance(value, list):
        return sorted(set(filter(None, map(_redact_url, map(to_label, value))))) or None
    return _redact_url(to_label(value))


def _redact_url(name: str | None) -> str | None:
    return public_name(name) if name and "://" in name else name


def _is_useful_group_count(group_count: int, case_count: int) -> bool:
    return 2 <= group_count <= min(_MAX_GROUPS, case_count // _MIN_CASES_PER_GROUP)


def _has_only_group_names(values: Sequence[Any]) -> bool:
    items = _flatten_lists(values)
    if not set(map(type, items)) <= {str, int, float, bool, NoneType}:
        return False
    names = set(filter(None, map(to_label, set(items))))
    return len(names) <= _MAX_GROUPS and all(map(_is_group_name, names))


@lru_cache(maxsize=256)
def _is_group_name(name: str) -> bool:
    is_short = len(name) <= _MAX_NAME_LENGTH and len(name.split()) <= _MAX_NAME_WORDS
    return is_short and "@" not in name and public_name(name) == name
