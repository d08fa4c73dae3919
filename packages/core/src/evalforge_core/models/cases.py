"""Per-case data in columns: every list has one entry per result row."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import repeat
from operator import is_
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, model_validator

from evalforge_core import limits
from evalforge_core.models.base import Direction, Model, Name
from evalforge_core.models.origins import Origins
from evalforge_core.text import quote

NOT_APPLICABLE: Final = "n/a"

Cell = float | Literal["n/a"] | None
"""A score, None if it is missing, or "n/a" if the metric does not apply."""

Role = Literal["score", "measure", "total", "derived"]
IdSource = Literal["content", "user", "position"]
IdentityField = Literal["dataset_fingerprint", "metric_version"]
SliceCell = str | list[str] | None
RowHashes = str | list[str | None] | None
"""One hash for all rows, or a list with a hash (None: unknown) per row."""

_LEFT_TO_RIGHT = Field(union_mode="left_to_right")
_SINCE_1_2 = ("drawn_by", "former_scoring", "content", "former", "marks")


def hash_position(position: int) -> str:
    """Return the id of a case that is identified only by `position` in the dataset."""
    return sha256(b'["position",%d]' % position).hexdigest()[:16]


class Column(Model):
    """One metric's evidence."""

    role: Role
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    by_variant: dict[str, float] | None = None
    scoring: RowHashes = None
    values: Annotated[list[Annotated[Cell, _LEFT_TO_RIGHT]], Field(fail_fast=True)] | None = None

    @cached_property
    def is_fully_scored(self) -> bool:
        return set(map(type, self.values or ())) == {float}

    @cached_property
    def score_counts(self) -> dict[float, int]:
        counts = Counter(self._iter_cells()).items()
        return {cell: count for cell, count in counts if isinstance(cell, float)}

    def _iter_cells(self) -> Iterable[Cell]:
        return self.values or ()

    @property
    def missing_count(self) -> int:
        return sum(map(is_, self.values or (), repeat(None)))

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        low, high = self.range or (-limits.SCORE_MAGNITUDE, limits.SCORE_MAGNITUDE)
        if not -limits.SCORE_MAGNITUDE <= low < high <= limits.SCORE_MAGNITUDE:
            raise ValueError("the range must be [lowest, highest]")
        cells: list[Any] = self.values or []
        scores = cells if self.is_fully_scored else filter_scores(cells)
        if scores and (min(scores) < low or max(scores) > high):
            raise ValueError(f"a score lies outside the range {low:g} to {high:g}")
        return self


class Cases(Model):
    """The rows of a run. Rows with one id and variant are repeats of one case."""

    id_source: IdSource
    id_column: Name | None = None
    directions: dict[Name, Direction] | None = None
    derived: list[IdentityField] = []
    drawn_by: list[Name] | None = None
    former_scoring: dict[str, str] | None = None
    variants: list[str] = []
    id: Annotated[list[str], Field(min_length=1, fail_fast=True)]
    label: Annotated[list[str], Field(fail_fast=True)]
    variant: list[int] | None = None
    content: list[str | None] | None = None
    former: list[str | None] | None = None
    marks: list[str | None] | None = None
    reference: RowHashes = None
    slices: dict[Name, list[Annotated[SliceCell, _LEFT_TO_RIGHT]]] = {}
    columns: dict[Name, Column] = {}

    @cached_property
    def origins(self) -> Origins | None:
        """The location of each row in the export; None for a stored run. Not serialized."""
        return None

    @cached_property
    def original_labels(self) -> list[str | None] | None:
        """Each row's label before trimming, truncation and redaction. Not serialized."""
        return None

    def attach_origins(self, origins: Origins) -> Self:
        return self.model_copy(update={"origins": origins})

    def get_variant_name(self, row: int) -> str:
        """Return the variant name of `row`, or "" if it has none."""
        return self.variants[self.variant[row] if self.variant else 0] if self.variants else ""

    @property
    def min_schema_version(self) -> Literal["1.1", "1.2"]:
        """The lowest `schema_version` that can represent these cases."""
        return "1.1" if all(getattr(self, name) is None for name in _SINCE_1_2) else "1.2"

    def to_document(self) -> dict[str, Any]:
        """Return the equivalent of `model_dump(exclude_none=True)` without copying the columns."""
        columns = {name: _get_non_null_fields(column) for name, column in self.columns.items()}
        return _get_non_null_fields(self) | {"columns": columns}

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        names = ("label", "variant", "content", "former", "marks", "reference")
        lists = [*((name, getattr(self, name)) for name in names), *self.slices.items()]
        for name, column in self.columns.items():
            lists += [(name, column.values), (name, column.scoring)]
        for name, cells in lists:
            if isinstance(cells, list) and len(cells) != len(self.id):
                raise ValueError(f"{quote(name)} has {len(cells)} entries for {len(self.id)} ids")
        if len(set(self.variants)) != len(self.variants):
            raise ValueError("two variants have the same name")
        if set(self.variant or [0]) != set(range(len(self.variants) or 1)):
            raise ValueError("`variant` must use each position in `variants`, and no other")
        if not self.slices.keys() >= set(self.drawn_by or ()):
            raise ValueError("`drawn_by` must name keys of `slices`")
        return self


def _get_non_null_fields(model: Model) -> dict[str, Any]:
    fields = type(model).model_fields
    return {name: value for name in fields if (value := getattr(model, name)) is not None}


def compact_hashes(hashes: list[str | None], reorder: Callable[[Any], Any] = list) -> RowHashes:
    """Return the only distinct hash in `hashes`, or `reorder(hashes)` if there are several."""
    first = next(filter(None, hashes), None)
    is_uniform = first is None or all(map(first.__eq__, filter(None, hashes)))
    return first if is_uniform else reorder(hashes)


def filter_scores(cells: Sequence[Cell]) -> list[float]:
    return [cell for cell in cells if isinstance(cell, float)]


def merge_repeats(cells: Sequence[Any]) -> Cell:
    """Return the mean score of `cells`; without scores, None if any is missing, else "n/a"."""
    try:
        return math.fsum(cells) / len(cells)
    except TypeError:
        mean = compute_mean_score(cells)
        return NOT_APPLICABLE if mean is None and None not in cells else mean


def compute_mean_score(cells: Sequence[Cell]) -> float | None:
    scores = filter_scores(cells)
    return math.fsum(scores) / len(scores) if scores else None
