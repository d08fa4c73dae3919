"""Parses a baseline file and converts its case records to columns."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched, chain
from operator import truediv
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.models.artifact import Metric
from evalforge_core.models.base import Direction
from evalforge_core.models.baseline import (
    Baseline,
    BaselineFile,
    History,
    HistoryColumn,
    Line,
    StoredMetric,
    find_duplicate_records,
    get_scoring_hash,
    get_section,
)
from evalforge_core.models.cases import (
    NOT_APPLICABLE,
    Cases,
    Cell,
    Column,
    compact_hashes,
    compute_mean_score,
    filter_scores,
    merge_repeats,
)
from evalforge_core.storage.strict_json import parse_json
from evalforge_core.storage.validation import translate_validation_errors
from evalforge_core.text import quote
lazy from evalforge_core.models.derived_identities import DerivedIdentities

_BATCH_SIZE = 256
_RECORDS = TypeAdapter(list[Line], config={"defer_build": True})
_NO_HISTORY: History = [NOT_APPLICABLE]
_UNDO_EDIT = "undo the edit, or write the baseline again with `evalforge init`"


def parse_baseline(data: bytes) -> BaselineFile:
    with translate_validation_errors(BaselineFile, "baseline"):
        try:
            stored = _validate_in_batches(data) or BaselineFile.model_validate_json(data)
        except ValidationError:
            parse_json(data.decode())  # Reports the line of a syntax error or merge conflict.
            raise
    if duplicate := next(find_duplicate_records(stored.cases), None):
        first, second = (_locate_record(data, index) for index in duplicate)
        label = quote(stored.cases[duplicate[1]]["label"])
        raise InputError(
            f"the case {label} is a duplicate of {first}",
            place=second,
            fix="delete one of the two, or take the base branch's file and accept again",
        )
    return stored


def _validate_in_batches(data: bytes) -> BaselineFile | None:
    """Return None if `data` is invalid: only validating it whole gives the error's location.

    pydantic first builds a tree of all its input, which is as large as the result.
    """
    try:
        members = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        records = msgspec.json.decode(members.pop("cases", b"[]"), type=list[msgspec.Raw])
        stored = BaselineFile.model_validate_json(msgspec.json.encode(members))
        for batch in batched(records, _BATCH_SIZE, strict=False):
            stored.cases.extend(_RECORDS.validate_json(b"[%b]" % b",".join(batch)))
        stored.validate_variants()
    except msgspec.DecodeError, ValueError, RecursionError:
        return None
    return stored


def _locate_record(data: bytes, index: int) -> str:
    """Return the line number of `cases[index]`, or its JSON path if it starts no new line."""
    with suppress(msgspec.DecodeError):
        cases = msgspec.json.decode(data, type=dict[str, msgspec.Raw])["cases"]
        offset = previous_offset = data.find(cases)
        for entry in msgspec.json.decode(cases, type=list[msgspec.Raw])[: index + 1]:
            previous_offset, offset = offset, data.find(entry, offset + 1)
        if b"\n" in data[previous_offset:offset]:
            return f"line {data.count(b'\n', 0, offset) + 1}"
    return f"cases[{index}]"


def build_baseline(stored: BaselineFile) -> Baseline:
    cases = _build_cases(stored) if stored.cases else None
    metrics, metadata = {}, dict(stored.metadata)
    for name, metric in stored.metrics.items():
        if metric.figures is None and cases and metric.role:
            value = _aggregate_cells(metric, cases.columns[name].values or [])
        else:
            value = compute_mean_score(metric.figures or [])
        if value is not None:
            metrics[name] = Metric(value=value, unit=metric.unit, direction=metric.direction)
    if cases:
        metrics["test_cases"] = Metric(value=len(set(cases.id)), unit="count")
        metrics["result_rows"] = Metric(value=len(cases.id) * stored.repeats, unit="count")
        identities = DerivedIdentities(cases)
        metadata |= {field: identities.compute_hash(field) for field in stored.derived}
    baseline = Baseline.model_construct(
        schema_version="1.2",
        producer=stored.producer,
        metrics=metrics,
        metadata=metadata,
        unmeasured={n: "no run has a value for it" for n in stored.metrics if n not in metrics},
        cases=cases,
        stored=stored,
    )
    return baseline.model_copy(update={"models": stored.models})


def _build_cases(stored: BaselineFile) -> Cases:
    records: list[Any] = stored.cases
    # Transpose first: each pass over the records misses the CPU cache.
    fields = {key: [r.get(key) for r in records] for key in set(chain.from_iterable(records))}
    metric_names = set().union(*fields["scores"], *filter(None, fields.get("measures", ())))
    if unknown := min(metric_names - stored.metrics.keys(), default=None):
        raise InputError(f"a case has {quote(unknown)}, which `metrics` lacks", fix=_UNDO_EDIT)
    slices = fields.get("slices") or [None] * len(records)
    slice_keys = sorted(set(stored.drawn_by or ()).union(*filter(None, slices)))
    directions: dict[str, Direction] = dict.fromkeys(stored.options.higher, "higher")
    directions.update(dict.fromkeys(stored.options.lower, "lower"))
    indexes = {name: index for index, name in enumerate(stored.variants)}
    return Cases.model_construct(
        id_source=stored.id_source,
        id_column=stored.options.id_column,
        directions=directions or None,
        derived=stored.derived,
        drawn_by=stored.drawn_by,
        former_scoring={} if stored.scoring_version == 2 else None,
        variants=stored.variants,
        id=fields["id"],
        label=fields["label"],
        variant=[indexes[name] for name in fields["variant"]] if len(indexes) > 1 else None,
        content=fields.get("content"),
        marks=fields.get("marks"),
        reference=compact_hashes(fields.get("reference", [])),
        slices={key: [row.get(key) if row else None for row in slices] for key in slice_keys},
        columns={n: _build_column(n, stored, fields) for n, m in stored.metrics.items() if m.role},
    )


def _build_column(name: str, stored: BaselineFile, fields: dict[str, list[Any]]) -> Column:
    """Build the column of metric `name`. `fields` is the transpose of `stored.cases`."""
    metric = stored.metrics[name]
    if metric.figures is not None:
        by_variant = {
            key: compute_mean_score(values) for key, values in (metric.by_variant or {}).items()
        }
        return Column.model_construct(
            role=metric.role, range=metric.range, by_variant=by_variant or None
        )
    sections: list[Any] = fields.get(get_section(metric.role)) or [None] * len(stored.cases)
    history: list[Any] = [(row and row.get(name)) or _NO_HISTORY for row in sections]
    low, high = metric.range or (-limits.SCORE_MAGNITUDE, limits.SCORE_MAGNITUDE)
    values: list[Cell] = []
    has_only_scores = True
    for batch in batched(history, _BATCH_SIZE, strict=False):  # A batch stays in the CPU cache.
        cells = list(chain.from_iterable(batch))
        has_only_scores = has_only_scores and set(map(type, cells)) == {float}
        scores: list[Any] = cells if has_only_scores else filter_scores(cells)
        if scores and not low <= min(scores) <= max(scores) <= high:
            raise InputError(f"a score of {quote(name)} lies outside its range", fix=_UNDO_EDIT)
        means = map(truediv, map(math.fsum, batch), map(len, batch), strict=False)
        values += means if has_only_scores else map(merge_repeats, batch)
    aggregates = None
    if len(set(stored.variants)) > 1:
        groups: dict[str, list[Cell]] = {variant: [] for variant in stored.variants}
        for variant, value in zip(fields["variant"], values, strict=True):
            groups[variant].append(value)
        aggregates = {
            variant: aggregate
            for variant, group in groups.items()
            if (aggregate := _aggregate_cells(metric, group)) is not None
        }
    records = stored.cases if "scoring" in fields and metric.role == "score" else []
    column = HistoryColumn.model_construct(
        role=metric.role,
        range=metric.range,
        by_variant=aggregates,
        scoring=compact_hashes([get_scoring_hash(record, name) for record in records]),
        values=values,
        history=history,
        noise={
            n: row[name] for n, row in enumerate(fields.get("noise", ())) if row and name in row
        },
    )
    return column.model_copy(update={"has_only_scores": has_only_scores})


def _aggregate_cells(metric: StoredMetric, cells: Sequence[Cell]) -> float | None:
    """Return the sum of the per-case means in `cells` for a total, else their mean."""
    if not (scores := filter_scores(cells)):
        return None
    return math.fsum(scores) / (1 if metric.role == "total" else len(scores))
