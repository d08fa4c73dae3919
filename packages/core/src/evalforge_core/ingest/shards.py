"""Concatenates the rows of a run's shards, under the artifact's metric and variant names."""

from collections import defaultdict
from collections.abc import Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export, ReportedAggregate
from evalforge_core.exports.result import STANDARD_METRICS, MetricSpec
from evalforge_core.exports.rows import Rows, Shard
from evalforge_core.exports.score_array import (
    ABSENT,
    MISSING,
    ScoreArray,
    fill_array,
    filter_scores,
)
from evalforge_core.ingest.case_identity import CaseRows
from evalforge_core.limits import validate_score_count
from evalforge_core.models.artifact import COUNT_METRICS
from evalforge_core.redaction import redact_names
from evalforge_core.text import quote

_RESERVED_NAMES = {*COUNT_METRICS, *(spec.name for spec in STANDARD_METRICS.values())}


@dataclass
class MetricRows:
    """One metric over all rows of the run."""

    spec: MetricSpec
    cells: ScoreArray = field(default_factory=lambda: fill_array(ABSENT))
    scoring: list[str | None] = field(default_factory=list)
    weights: ScoreArray = field(default_factory=lambda: fill_array(1))
    reported: dict[str, list[ReportedAggregate]] = field(default_factory=lambda: defaultdict(list))
    is_aggregate_only: bool = False
    """The evaluator reported an aggregate, and no row has a cell for the metric."""

    @cached_property
    def scores(self) -> ScoreArray:
        """The cells that contain a score. Read it only after all rows are added."""
        return filter_scores(self.cells)


class RunRows:
    """All rows of a run. `shards` must be in a deterministic order."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.cases = CaseRows(shards)
        self.ids = self.cases.ids
        self.variants: list[str] = []
        self.metrics: dict[str, MetricRows] = {}
        self.shards_per_variant: dict[str, int] = defaultdict(int)
        self._unscored: list[int] = []
        shard_variants = [_get_variant_names(shard) for shard in shards]
        redacted = redact_names(name for names in shard_variants for name in names.values())
        for (export, rows), names in zip(shards, shard_variants, strict=True):
            variants = {key: redacted[name] for key, name in names.items()}
            start = len(self.variants)
            for name in dict.fromkeys(variants.values()):
                self.shards_per_variant[name] += 1
            self.variants += map(variants.__getitem__, rows.variants or [""] * len(rows))
            self._add_metrics(export, rows, start, variants)
            self._unscored += [start + index for index in rows.unscored]
        for metric in self.metrics.values():
            self._pad_metric(metric)

    @cached_property
    def case_count(self) -> int:
        return len(set(self.ids))

    @cached_property
    def rows_by_variant(self) -> Mapping[str, Sequence[int]]:
        if len(self.shards_per_variant) == 1:
            return dict.fromkeys(self.shards_per_variant, range(len(self.ids)))
        rows: dict[str, list[int]] = {name: [] for name in sorted(self.shards_per_variant)}
        for row, variant in enumerate(self.variants):
            rows[variant].append(row)
        return rows

    def _add_metrics(
        self, export: Export, rows: Rows, start: int, variants: dict[str, str]
    ) -> None:
        by_key = {}
        for key, cells in rows.standard_metrics.items():
            if any(map(ABSENT.__ne__, cells)):
                spec = STANDARD_METRICS[key]
                metric = by_key[key] = self._register_metric(str(spec.name), spec)
                _extend_column(metric.cells, start, cells, ABSENT)
        for key in sorted({*rows.scores, *export.metrics}):
            spec = export.metrics.get(key, MetricSpec())
            name = spec.name or key or "unnamed"
            name = f"{name}_score" if name in _RESERVED_NAMES else name
            metric = by_key[key] = self._register_metric(name, spec)
            _extend_column(metric.cells, start, rows.scores.get(key), ABSENT)
            _extend_column(metric.scoring, start, rows.scoring.get(key), None)
            _extend_column(metric.weights, start, rows.weights.get(key), 1.0)
        for (key, variant), aggregate in export.reported_aggregates.items():
            if key in by_key:
                by_key[key].reported[variants.get(variant, variant)].append(aggregate)

    def _register_metric(self, name: str, spec: MetricSpec) -> MetricRows:
        metric = self.metrics.setdefault(name, MetricRows(spec))
        validate_score_count(len(self.metrics), len(self.ids))
        if {metric.spec.direction, spec.direction} == {"higher", "lower"}:
            cause = f"the shards disagree on whether higher or lower is better for {quote(name)}"
            raise InputError(cause, fix="pass only the shards of one run")
        if metric.spec.direction == "neutral":
            metric.spec = replace(metric.spec, direction=spec.direction)
        return metric

    def _pad_metric(self, metric: MetricRows) -> None:
        row_count = len(self.ids)
        if max(len(metric.cells), len(metric.scoring), len(metric.weights)) > row_count:
            raise InputError("two metrics would get the same name", fix="rename one of them")
        metric.is_aggregate_only = bool(metric.reported) and not metric.cells
        metric.cells += fill_array(ABSENT, row_count - len(metric.cells))
        if metric.scoring:
            metric.scoring += [None] * (row_count - len(metric.scoring))
        if metric.weights:
            metric.weights += fill_array(1, row_count - len(metric.weights))
        if metric.spec.role == "score":
            for index in self._unscored:
                if metric.cells[index] == ABSENT:
                    metric.cells[index] = MISSING


def _get_variant_names(shard: Shard) -> dict[str, str]:
    """Return the name of each variant that has rows, in the evaluator's order."""
    names, used = shard.export.variants, set(shard.rows.variants) or {""}
    if not shard.rows:
        used = {variant for _, variant in shard.export.reported_aggregates}
    return {key: names.get(key, key) for key in (*names, *sorted(used)) if key in used}


def _extend_column(
    column: MutableSequence[Any], start: int, cells: Sequence[Any] | None, padding: Any
) -> None:
    if cells:
        column.extend([padding] * (start - len(column)))
        column.extend(cells)
