"""Confidence intervals and percentiles. Higher is better throughout."""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cache
from operator import mul
from typing import NamedTuple, Self
lazy from statistics import NormalDist

POWER_Z = 0.841621
"""The normal quantile for 80% power."""
_MAX_CASES = 10**9


class ScoreRange(NamedTuple):
    """Where values can lie or, if not `bounded`, where they were seen."""

    low: float
    high: float
    bounded: bool = True

    def get_worst(self, sign: int) -> float:
        """The worst value for a check that wants high (1) or low (-1) ones."""
        return self.low if sign > 0 else self.high

    def apply_sign(self, sign: int) -> ScoreRange:
        return self if sign > 0 else ScoreRange(-self.high, -self.low, self.bounded)


class Moments(NamedTuple):
    n: int
    total: float
    squares: float

    @classmethod
    def from_values(cls, values: Collection[float], n: int | None = None) -> Self:
        """Pass `n` when the zeros have been left out of `values`."""
        squares = math.fsum(map(mul, values, values, strict=False))
        return cls(len(values) if n is None else n, math.fsum(values), squares)

    @property
    def mean(self) -> float:
        return self.total / self.n

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.n - self.mean**2)

    def apply_sign(self, sign: int) -> Moments:
        return Moments(self.n, sign * self.total, self.squares)


@cache
def compute_z(alpha: float) -> float:
    """The one-sided normal quantile z."""

    return round(-NormalDist().inv_cdf(alpha), 9)


def compute_center_and_margin(
    n: int, mean: float, variance: float, span: ScoreRange, z: float
) -> tuple[float, float]:
    """Add z²/2 pseudo-cases at each end of the span."""
    if span.low == span.high:
        return mean, math.inf
    weight = z * z / 2
    size = n + 2 * weight
    centre = (n * mean + weight * (span.low + span.high)) / size
    ends = (span.low - centre) ** 2 + (span.high - centre) ** 2
    return centre, z * math.sqrt(n * (variance + (mean - centre) ** 2) + weight * ends) / size


def compute_bounds(values: Moments, span: ScoreRange, z: float) -> tuple[float, float]:
    centre, margin = compute_center_and_margin(values.n, values.mean, values.variance, span, z)
    if span.bounded:
        return max(span.low, centre - margin), min(span.high, centre + margin)
    return centre - margin, centre + margin


def compute_unpaired_bounds(
    after: Moments, before: Moments, span: ScoreRange, z: float
) -> tuple[float, float]:
    centre_after, margin_after = compute_center_and_margin(
        after.n, after.mean, after.variance, span, z
    )
    centre, margin = compute_center_and_margin(before.n, before.mean, before.variance, span, z)
    both = math.hypot(margin_after, margin)
    return centre_after - centre - both, centre_after - centre + both


def estimate_cases_needed(
    mean: float, variance: float, span: ScoreRange, limit: float, z: float
) -> int | None:
    """The fewest cases that would usually show the check to hold; None if no number would."""

    def is_enough(n: int) -> bool:
        centre, margin = compute_center_and_margin(n, mean, variance, span, z)
        return centre - margin - POWER_Z * math.sqrt(variance / n) >= limit

    if not is_enough(_MAX_CASES):
        return None
    return bisect_left(range(_MAX_CASES), True, lo=1, key=is_enough)


def compute_binomial_pmf(count: int, n: int, rate: float) -> float:
    """The chance of exactly `count` events in `n` trials."""
    log_ways = math.lgamma(n + 1) - math.lgamma(count + 1) - math.lgamma(n - count + 1)
    return math.exp(log_ways + count * math.log(rate) + (n - count) * math.log1p(-rate))


def compute_percentile(values: Sequence[float], percentile: float) -> float:
    if percentile in (0, 1):
        return max(values) if percentile else min(values)
    # Rounded first, since 0.07 * 100 is a little over 7.
    return sorted(values)[max(1, math.ceil(round(percentile * len(values), 9))) - 1]
