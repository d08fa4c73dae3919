"""The baseline: the scores of several runs, stored as one record per case."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import ConfigDict, Field, model_validator, with_config

from evalforge_core.models.artifact import Artifact, Producer
from evalforge_core.models.base import Direction, Model, Name
from evalforge_core.models.cases import Cell, Column, IdentityField, IdSource, Role, SliceCell
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.serialization import encode_single_line

VERSION_KEY = "baseline_version"
_KEY_FIELDS = ("id", "variant", "reference", "scoring", "slices")

History = list[Annotated[Cell, Field(union_mode="left_to_right")]]
"""A case's scores on one metric, oldest first."""


@with_config(ConfigDict(extra="forbid", strict=True, allow_inf_nan=False))
class Line(TypedDict):
    """One case under one variant. A metric that does not apply to it is left out."""

    label: str
    variant: NotRequired[str]
    scores: dict[str, History]
    slices: NotRequired[dict[Name, SliceCell]]
    measures: NotRequired[dict[str, History]]
    noise: NotRequired[dict[str, list[float]]]
    id: str
    scoring: NotRequired[str | dict[str, str]]
    reference: NotRequired[str]
    content: NotRequired[str]
    marks: NotRequired[str]


class StoredMetric(Model):
    """`figures` holds each run's value of a metric that has no score for each case."""

    unit: Name = "score"
    direction: Direction = "neutral"
    role: Role | None = None
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    figures: list[float] | None = None
    by_variant: dict[str, Annotated[list[float], Field(min_length=1)]] | None = None


class BaselineFile(Model):
    """What `evalforge init` writes. Nothing in its head changes when one case does."""

    baseline_version: Literal[1, 2]
    producer: Producer
    options: StoredOptions = Field(default_factory=StoredOptions)
    metadata: dict[str, Any] = {}
    derived: list[IdentityField] = []
    id_source: IdSource = "content"
    scoring_version: Literal[1, 2] = 1
    """2 if the adapter changed its scoring hash input and the records use the new hashes."""
    drawn_by: list[Name] | None = None
    repeats: Annotated[int, Field(ge=1)] = 1
    runs: list[str] = []
    """A hash of each run that `init` was given."""
    models: dict[str, list[str]] = {}
    """The ids of the latest run's "model" and "judge"."""
    variants: list[str] = []
    metrics: Annotated[dict[Name, StoredMetric], Field(min_length=1)]
    cases: list[Line] = []

    @model_validator(mode="after")
    def _validate(self) -> Self:
        self.validate_variants()
        return self

    def validate_variants(self) -> None:
        variants = {record.get("variant") for record in self.cases}
        if self.cases and variants != (set(self.variants) if len(self.variants) > 1 else {None}):
            raise ValueError("the cases must use each of several `variants`, and no other")

    def dump_header(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"cases"})


class HistoryColumn(Column):
    """A baseline column, with each case's mean in `values` and its scores in `history`."""

    history: list[History] = []
    noise: dict[int, list[float]] = {}
    """By row, the scores of added runs. They show noise, and do not move the defended level."""

    @cached_property
    def has_only_scores(self) -> bool:
        return set(map(type, self._iter_cells())) == {float}

    def _iter_cells(self) -> Iterable[Cell]:
        return chain.from_iterable(self.history)


class Baseline(Artifact):
    """An artifact whose rows each have a score history."""

    stored: BaselineFile = Field(exclude=True)
    sources: list[Artifact] = Field([], exclude=True, repr=False)
    """The runs that were pooled in memory, for one gate."""

    def to_document(self) -> dict[str, Any]:
        return self.stored.dump_header() | {"cases": self.stored.cases}

    def iter_json_chunks(self) -> Iterator[bytes]:
        header = self.stored.dump_header()
        metrics = header.pop("metrics").items()
        mapping = header.get("options", {}).pop("mapping", None)
        yield b"{\n"
        for key, value in header.items():
            line = encode_single_line(value, shorten_floats=False)
            if key == "options" and mapping is not None:  # One role on each line, for review.
                roles = (b"  %b: %b" % tuple(map(encode_single_line, r)) for r in mapping.items())
                separator = b", " if value else b""
                line = b'%b%b"mapping": {\n%b\n }}' % (line[:-1], separator, b",\n".join(roles))
            yield b" %b: %b,\n" % (encode_single_line(key), line)
        entries = (
            b"  %b: %b" % (encode_single_line(name), encode_single_line(metric))
            for name, metric in metrics
        )
        yield b' "metrics": {\n%b\n },\n "cases": [\n' % b",\n".join(entries)
        # git merges changes to two lines only if another line lies between them.
        for index, record in enumerate(self.stored.cases):
            yield b"%b\n  %b" % (b",\n" if index else b"", encode_single_line(record))
        yield b"\n\n ]\n}\n"


def find_duplicate_records(records: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Yield (first index, duplicate index) for each record that repeats an earlier key.

    Records of one case and variant are distinct if their reference, scoring or slices differ.
    """
    if len({(record["id"], record.get("variant")) for record in records}) == len(records):
        return
    first_indexes: dict[str, int] = {}
    for index, record in enumerate(records):
        key = json.dumps([record.get(field) or None for field in _KEY_FIELDS], sort_keys=True)
        if (first_index := first_indexes.setdefault(key, index)) != index:
            yield first_index, index


def get_section(role: Role | None) -> str:
    """Return the record key under which the histories of a metric with `role` are stored."""
    return "scores" if role == "score" else "measures"


def get_scoring_hash(record: Line, metric: str) -> str | None:
    scoring = record.get("scoring")
    if isinstance(scoring, dict):
        return scoring.get(metric)
    return scoring if metric in record["scores"] else None


def get_row_history(column: Column, row: int) -> History:
    """Return the cells of `row`: one per run in a baseline, else a single cell."""
    if isinstance(column, HistoryColumn):
        return column.history[row]
    return [column.values[row]] if column.values else []


def list_histories(column: Column) -> Sequence[Sequence[Cell]]:
    """Return the history of every row of `column`."""
    return column.history if isinstance(column, HistoryColumn) else list(zip(column.values or ()))
