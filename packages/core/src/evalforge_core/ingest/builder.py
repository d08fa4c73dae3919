"""Builds an artifact from the rows of a run."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter, mul
from typing import Any, NamedTuple, get_args

from evalforge_core.errors import InputError
from evalforge_core.exports.rows import Shard
from evalforge_core.exports.score_array import ScoreArray, unpack_scores
from evalforge_core.exports.slices import merge_slices
from evalforge_core.flags import Flag
from evalforge_core.ingest.shards import MetricRows, RunRows
from evalforge_core.models.artifact import COUNT_METRICS, Artifact, Metric, Producer, Run
from evalforge_core.models.base import Direction
from evalforge_core.models.cases import Cases, Column, IdentityField, compact_hashes
from evalforge_core.models.derived_identities import DerivedIdentities
from evalforge_core.models.hashing import fingerprint
from evalforge_core.models.options import ConvertOptions
from evalforge_core.redaction import redact_text
from evalforge_core.text import quote_all

Reorder = Callable[[Sequence[Any]], list[Any]]

_ROLE_ORDER = ("score", "derived", "measure", "total")
# A single-precision cosine can come out as 1.0000001.
_RANGE_TOLERANCE = 1e-6


class Aggregate(NamedTuple):
    value: float | None
    by_variant: dict[str, float]
    unmeasured_reason: str = ""


def build_artifact(producer: str, shards: Sequence[Shard], options: ConvertOptions) -> Artifact:
    run, identities = RunRows(shards), _merge_identities(shards, options)
    available = [*run.metrics, *COUNT_METRICS]
    selected, directions = options.select_metrics(available), options.resolve_directions(available)
    specs = {name: metric.spec for name, metric in run.metrics.items() if name in selected}
    names = sorted(specs, key=lambda name: (_ROLE_ORDER.index(specs[name].role), name))
    aggregates = {name: _aggregate_metric(run, run.metrics[name]) for name in names}
    metrics = {
        name: Metric(
            value=aggregate.value,
            unit=specs[name].unit,
            direction=directions.get(name, specs[name].direction),
        )
        for name, aggregate in aggregates.items()
        if aggregate.value is not None
    }
    cases = None
    if run.ids:
        cases = _build_cases(run, shards, options, aggregates, directions, identities)
        derived = DerivedIdentities(cases)
        identities = {
            f: identities.get(f) or derived.compute_hash(f) for f in get_args(IdentityField)
        }
        for name, count in zip(COUNT_METRICS, (run.case_count, len(run.ids)), strict=True):
            direction = directions.get(name, "neutral")
            metrics[name] = Metric(value=count, unit="count", direction=direction)
    elif not metrics:
        raise InputError("the run has neither rows nor metrics", fix="check the evaluator's logs")
    run_ids = {shard.export.run_id for shard in shards}
    models = {
        role: sorted(map(redact_text, ids))
        for role in shards[0].export.models
        if (ids := {*shard.export.models[role] for shard in shards})
    }
    artifact = Artifact(
        schema_version=cases.min_schema_version if cases else "1.1",
        producer=Producer(name=producer, version=options.producer_version or _get_version(shards)),
        run=Run(
            id=run_ids.pop() if len(run_ids) == 1 else None,
            source_revision=options.source_revision,
        ),
        metrics=metrics,
        metadata={str(field): value for field, value in identities.items()},
        unmeasured={name: a.unmeasured_reason for name, a in aggregates.items() if a.value is None},
        cases=cases,
    )
    return artifact.model_copy(update={"models": models, "table": shards[0].export.table})


def _merge_identities(shards: Sequence[Shard], options: ConvertOptions) -> dict[IdentityField, str]:
    """Never replace an identity that a file declares: that would hide that two runs differ."""
    identities: dict[str, Any] = {}
    for field in get_args(IdentityField):
        values = {shard.export.identities.get(field, "") for shard in shards} - {""}
        if field in options.identities and not (values and options.allow_absent):
            values.add(options.identities[field])
        if len(set(map(redact_text, values))) > 1:
            cause = f"the run has conflicting values for {field}: {quote_all(sorted(values))}"
            raise InputError(cause, fix="correct the file or the option")
        if values:
            identities[field] = values.pop()
    return replace(options, **identities).identities  # `replace` validates the values.


def _get_version(shards: Sequence[Shard]) -> str:
    versions = sorted(set(filter(None, (shard.export.producer_version for shard in shards))))
    if len(versions) > 1:
        cause = f"the shards come from different evaluator versions: {quote_all(versions)}"
        raise InputError(cause, fix="pass only the shards of one run")
    return versions[0] if versions else "unknown"


def _aggregate_metric(run: RunRows, metric: MetricRows) -> Aggregate:
    """Use the evaluator's aggregates if every shard reports one, and the rows otherwise."""
    role, sums = metric.spec.role, {}
    for variant, rows in run.rows_by_variant.items():
        reported = metric.reported.get(variant, [])
        if len(reported) > 1 and any(weight is None for _, weight in reported):
            if role == "derived":
                return Aggregate(None, {}, "it is computed per file, so shards cannot be merged")
            reported = []
        if len(reported) == run.shards_per_variant[variant]:
            terms = [(v, w or 1.0) for v, w in reported if v is not None and math.isfinite(v)]
            total, weight = _sum_weighted([v for v, _ in terms], [w for _, w in terms])
        else:
            total, weight = _sum_rows(run, metric, rows)
        if weight > 0 and math.isfinite(total / weight):
            sums[variant] = total, weight
    if not sums:
        reasons = {"total": "it was not reported", "derived": "the evaluator gave no value"}
        return Aggregate(None, {}, reasons.get(role, "no case has a score"))

    def combine_sums(*parts: tuple[float, float]) -> float:
        total, weight = map(math.fsum, zip(*parts, strict=True))
        return total if role == "total" else total / weight

    by_variant = {variant: combine_sums(part) for variant, part in sums.items()}
    return Aggregate(combine_sums(*sums.values()), by_variant)


def _sum_rows(run: RunRows, metric: MetricRows, rows: Sequence[int]) -> tuple[float, float]:
    cells, weights = metric.cells, metric.weights
    scores: Sequence[float] = cells
    if not len(rows) == len(metric.scores) == len(cells):
        rows = [row for row in rows if math.isfinite(cells[row])] if metric.scores else ()
        scores = [cells[row] for row in rows]
        weights = weights and array("d", [weights[row] for row in rows])
    if metric.spec.average == "cases":
        repeats = defaultdict(list)
        for row, score in zip(rows, scores, strict=True):
            repeats[run.ids[row]].append(score)
        return _sum_weighted([math.fsum(group) / len(group) for group in repeats.values()], ())
    return _sum_weighted(scores, weights)


def _sum_weighted(values: Sequence[float], weights: Sequence[float]) -> tuple[float, float]:
    """Return the weighted sum of `values` and the total weight. Empty `weights` are all 1."""
    if not weights:
        return math.fsum(values), len(values)
    try:
        return math.fsum(map(mul, values, weights, strict=False)), math.fsum(weights)
    except OverflowError, ValueError:
        return math.inf, 1.0


def _build_cases(
    run: RunRows,
    shards: Sequence[Shard],
    options: ConvertOptions,
    aggregates: dict[str, Aggregate],
    directions: dict[str, Direction],
    identities: dict[IdentityField, str],
) -> Cases:
    rows, variants = run.cases, list(run.shards_per_variant)
    order = sorted(range(len(run.ids)), key=run.ids.__getitem__)
    if has_variants := len(variants) > 1:
        index_by_variant = {name: index for index, name in enumerate(variants)}
        variant_indexes = [index_by_variant[name] for name in run.variants]
        order.sort(key=variant_indexes.__getitem__)
    get_cells = itemgetter(*order) if len(order) > 1 else tuple

    def reorder_column(column: Sequence[Any]) -> list[Any]:
        return list(get_cells(column))

    drawn_by = list(dict.fromkeys(key for shard in shards for key in shard.export.drawn_by))
    slices = merge_slices([s.rows.slices for s in shards], run.case_count, run.metrics, drawn_by)
    for key in options.slice_by:
        if key not in slices and not options.allow_absent:
            raise shards[0].rows.build_missing_field_error(Flag.SLICE_BY, key)
    # The columns are valid by construction, and too large to validate again.
    cases = Cases.model_construct(
        id_source="user" if options.id_column else "position" if rows.uses_positions else "content",
        id_column=options.id_column,
        directions=dict(sorted(directions.items())) or None,
        derived=[field for field in get_args(IdentityField) if field not in identities],
        drawn_by=drawn_by or None,
        former_scoring=_hash_former_scoring(shards),
        variants=variants if variants != [""] else [],
        id=reorder_column(run.ids),
        label=reorder_column(rows.labels),
        variant=reorder_column(variant_indexes) if has_variants else None,
        content=reorder_column(rows.content) if any(rows.content) else None,
        former=reorder_column(rows.former) if any(rows.former) else None,
        marks=reorder_column(rows.marks) if any(rows.marks) else None,
        reference=compact_hashes(rows.references, reorder_column),
        slices={key: reorder_column(cells) for key, cells in slices.items()},
        columns={
            name: _build_column(
                run.metrics[name], aggregate.by_variant if has_variants else None, reorder_column
            )
            for name, aggregate in aggregates.items()
        },
    )
    labels = reorder_column([label for shard in shards for label in shard.rows.original_labels])
    cases = cases.model_copy(update={"original_labels": labels})
    return cases.attach_origins(rows.build_origins(order))


def _build_column(
    metric: MetricRows, by_variant: dict[str, float] | None, reorder: Reorder
) -> Column:
    if metric.spec.role == "derived" or metric.is_aggregate_only:
        return Column.model_construct(role=metric.spec.role, by_variant=by_variant)
    bounds, cells = _clamp_to_range(metric)
    # Compared as bytes, since NaN equals nothing. A shared value saves one object per row.
    if cells.tobytes() == cells[:1].tobytes() * len(cells):
        values = unpack_scores(cells[:1]) * len(cells)
    else:
        values = reorder(cells if len(metric.scores) == len(cells) else unpack_scores(cells))
    return Column.model_construct(
        role=metric.spec.role,
        range=bounds,
        by_variant=by_variant,
        scoring=compact_hashes(metric.scoring, reorder),
        values=values,
    )


def _clamp_to_range(metric: MetricRows) -> tuple[list[float] | None, ScoreArray]:
    """Return the range and cells of `metric`. The range is None if a score lies outside it."""
    if metric.spec.range is None:
        return None, metric.cells
    low, high = map(float, metric.spec.range)
    excess = max(low - min(metric.scores, default=low), max(metric.scores, default=high) - high)
    if excess <= 0:
        return [low, high], metric.cells
    if excess > _RANGE_TOLERANCE * (high - low):
        return None, metric.cells
    clamped = (min(max(cell, low), high) if math.isfinite(cell) else cell for cell in metric.cells)
    return [low, high], array("d", clamped)


def _hash_former_scoring(shards: Sequence[Shard]) -> dict[str, str] | None:
    mappings = [s.export.former_scoring for s in shards if s.export.former_scoring is not None]
    pairs = {(fingerprint(new), fingerprint(old)) for m in mappings for new, old in m.items()}
    return {new: old for new, old in sorted(pairs) if new != old} if mappings else None
