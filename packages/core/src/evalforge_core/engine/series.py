"""A measurement restated for the statistics: a mean of per-case values, higher being better."""

from typing import NamedTuple

from evalforge_core.engine.measurement import Measurement
from evalforge_core.stats import intervals
from evalforge_core.stats.intervals import Moments, ScoreRange, compute_percentile


class Series(NamedTuple):
    values: Moments
    score_range: ScoreRange
    limit: float
    to_observed: float | None
    """The factor back to the measurement's scale; None if the values are fractions of cases."""
    gains: dict[int, float]
    """For each case that changed, how much better it got."""
    unpaired_with: Moments | None = None

    def compute_bounds(self, alpha: float) -> tuple[float, float]:
        z = intervals.compute_z(alpha)
        if self.unpaired_with:
            return intervals.compute_unpaired_bounds(
                self.values, self.unpaired_with, self.score_range, z
            )
        return intervals.compute_bounds(self.values, self.score_range, z)


def build_series(measurement: Measurement) -> Series:
    table, sign, percentile = measurement.scores, measurement.sign, measurement.check.percentile
    assert table is not None
    candidate = table.candidate.means
    if percentile is not None and table.baseline:
        return _build_percentile_series(measurement, candidate, table.baseline.means, percentile)
    if percentile is not None:
        within = sum(
            sign * value >= sign * measurement.limit - measurement.rounding_error
            for value in candidate
        )
        min_fraction = percentile if sign < 0 else 1 - percentile
        return Series(Moments(table.size, within, within), ScoreRange(0, 1), min_fraction, None, {})
    factor = sign * (table.size if measurement.summed else 1)
    limit = measurement.limit / factor
    if table.baseline:
        gains = table.changes if sign > 0 else {n: -size for n, size in table.changes.items()}
        width = table.scale if table.score_range else max(map(abs, gains.values()), default=0.0)
        span = ScoreRange(-width, width, table.score_range is not None)
        return Series(Moments.from_values(gains.values(), table.size), span, limit, factor, gains)
    baseline_values = measurement.unpaired_baseline or []
    if measurement.summed:  # Per case of the candidate, as its own values are.
        baseline_values = [value * len(baseline_values) / table.size for value in baseline_values]
    span = table.score_range or ScoreRange(
        min(candidate + baseline_values), max(candidate + baseline_values), bounded=False
    )
    baseline = Moments.from_values(baseline_values).apply_sign(sign) if baseline_values else None
    return Series(
        Moments.from_values(candidate).apply_sign(sign),
        span.apply_sign(sign),
        limit,
        factor,
        {},
        baseline,
    )


def _build_percentile_series(
    measurement: Measurement, candidate: list[float], baseline: list[float], percentile: float
) -> Series:
    """Whether, the allowance taken off, more cases lie beyond the pooled percentile than did."""
    sign = measurement.sign

    def compute_tail_gains(scores: list[float]) -> list[float]:
        pooled = sign * compute_percentile(baseline + scores, percentile)
        # With few distinct scores the pooled percentile can be the very value that cases fell to.
        fell_to_it = (
            sign * compute_percentile(scores, percentile)
            == pooled
            < sign * (measurement.baseline or 0)
        )
        edge = (
            pooled + measurement.rounding_error
            if fell_to_it
            else pooled - measurement.rounding_error
        )
        pairs = zip(baseline, scores, strict=True)
        return [(sign * old < edge) - (sign * new < edge) for old, new in pairs]

    ratio = 1 + measurement.stated_limit
    if measurement.check.relative and ratio > 0 and (measurement.baseline or 0) > 0:
        allowed = [value / ratio for value in candidate]
    else:
        allowed = [value - measurement.limit for value in candidate]
    gains = {index: gain for index, gain in enumerate(compute_tail_gains(candidate)) if gain}
    return Series(
        Moments.from_values(compute_tail_gains(allowed)), ScoreRange(-1, 1), 0.0, None, gains
    )
