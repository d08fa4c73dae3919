"""The case test: Bayes factors for "this case got worse", valid however often it is rerun.

Scores are fractions of their range, and higher is better. docs/statistics.md has each constant.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Self

type Scores = Sequence[float]

_PRIOR_CASES = 10
_RATES = (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1)
_TYPICAL_WEIGHTS = (0.36, 0.04, 0.04, 0.04, 0.04, 0.04, 0.04, 0.04, 0.36)
_RATE_MULTIPLIERS = {0.0: 0.65, 0.2: 0.1, 0.5: 0.25}
_TYPICAL_DEVIATION = 0.1
_VARIANCE_DEGREES = 5
_MIN_FALL = 0.1
_FALLS = (0.15, 0.3, 0.6)
_WIDE_SPREAD = 0.4
_BROKEN_COUNTS = (3, 12)
_MAX_BROKEN_FRACTION = 0.6
_FIT_ITERATIONS = 20
_MAX_LOG = 200.0


class RateModel(NamedTuple):
    """A suite's distribution of pass rates, as a weight for each of `_RATES`."""

    weights: tuple[float, ...]

    @classmethod
    def fit(cls, cases: Iterable[Scores]) -> Self:
        """Fit by expectation maximization, with `_PRIOR_CASES` typical cases added."""
        return cls(_fit_weights(frozenset(Counter(map(_count_passes, cases)).items())))

    def compute_factor(self, old: Scores, new: Scores) -> float:
        """Return the odds that `new` has a fraction of the rate of `old`, and not the same rate."""
        return _compute_rate_factor(self.weights, _count_passes(old), _count_passes(new))


class LevelModel(NamedTuple):
    """A suite's typical variance of graded scores, and its fraction of widely varying cases."""

    variance: float
    wide_fraction: float
    allowance: float = 0.0

    @classmethod
    def fit(cls, cases: Collection[Scores], allowance: float = 0.0) -> Self:
        squares = math.fsum(map(_sum_squares, cases)) + _PRIOR_CASES * _TYPICAL_DEVIATION**2
        degrees = sum(map(len, cases)) - len(cases) + _PRIOR_CASES
        wide_count = sum(max(scores) - min(scores) > _WIDE_SPREAD for scores in cases)
        return cls(squares / degrees, (wide_count + 1) / (len(cases) + _PRIOR_CASES), allowance)

    def compute_factor(self, old: Scores, new: Scores) -> float:
        """Return the odds that `new` is one of `_FALLS` below `old`, after the allowance."""
        k, n = len(old), len(new)
        fall = min(1.0, math.fsum(old) / k - math.fsum(new) / n - self.allowance)
        squares = _VARIANCE_DEGREES * self.variance + _sum_squares(old) + _sum_squares(new)
        weight, exponent = k * n / (k + n), (_VARIANCE_DEGREES + k + n - 1) / 2
        unchanged = squares + weight * max(fall, 0.0) ** 2
        ratios = [unchanged / (squares + weight * (fall - size) * (fall - size)) for size in _FALLS]
        factor = math.fsum([_exp(exponent * math.log(r)) for r in ratios if r > 0]) / len(_FALLS)
        factor = factor if fall > _MIN_FALL else min(factor, 1.0)
        # In a widely varying case, any order of the old and new scores is as likely as another.
        return factor / (1 + factor * self.wide_fraction / _count_orders(k, n))


def combine_factors(
    factors: Collection[float], case_count: int, default: float = 0.0, *, copy_count: int = 1
) -> float:
    """Return the evidence that any of `case_count` cases broke. Others have `default`.

    Half of the prior is on exactly one case, so no other case can offset a confirmed break.
    Each of `factors` stands for `copy_count` cases.
    """
    if not factors:
        return 0.0
    factor_count = len(factors) * copy_count
    case_count = max(case_count, factor_count)
    several = 0.0
    for count in _BROKEN_COUNTS:
        q = min(count / case_count, _MAX_BROKEN_FRACTION)
        logs = [math.log1p(q * (factor - 1)) for factor in factors]
        several += _exp(
            math.fsum(logs) * copy_count
            + (case_count - factor_count) * math.log1p(q * (default - 1))
        )
    return (math.fsum(factors) * copy_count / case_count + several / len(_BROKEN_COUNTS)) / 2


def find_min_broken_factor(factors: Iterable[float], case_count: int) -> float:
    """Return the smallest m-th largest factor that is at least `case_count` / m; else 0.

    Given that m cases broke, each case from that factor up is likelier to be one than not.
    """
    ranked = enumerate(sorted(factors, reverse=True), 1)
    return min((factor for rank, factor in ranked if factor * rank >= case_count), default=0.0)


def _count_passes(scores: Scores) -> tuple[int, int]:
    return min(max(round(math.fsum(scores)), 0), len(scores)), len(scores)


def _sum_squares(scores: Scores) -> float:
    mean = math.fsum(scores) / len(scores)
    return math.fsum([(score - mean) * (score - mean) for score in scores])


@cache
def _count_orders(k: int, n: int) -> float:
    return _exp(math.lgamma(k + n + 1) - math.lgamma(k + 1) - math.lgamma(n + 1))


def _exp(logarithm: float) -> float:
    return math.exp(min(logarithm, _MAX_LOG))


@cache
def _compute_log_likelihoods(passes: int, trials: int, multiplier: float = 1.0) -> list[float]:
    def compute_term(count: int, probability: float) -> float:
        return count * math.log(probability) if probability else -math.inf if count else 0.0

    rates = (rate * multiplier for rate in _RATES)
    return [compute_term(passes, rate) + compute_term(trials - passes, 1 - rate) for rate in rates]


@lru_cache(maxsize=64)
def _fit_weights(counts: frozenset[tuple[tuple[int, int], int]]) -> tuple[float, ...]:
    groups = []
    for sample, count in sorted(counts):
        logs = _compute_log_likelihoods(*sample)
        groups.append(([math.exp(value - max(logs)) for value in logs], count))
    weights: Sequence[float] = _TYPICAL_WEIGHTS
    for _ in range(_FIT_ITERATIONS):
        totals = [_PRIOR_CASES * weight for weight in _TYPICAL_WEIGHTS]
        for likelihoods, count in groups:
            scale = count / math.sumprod(weights, likelihoods)
            totals = [
                t + w * x * scale for t, w, x in zip(totals, weights, likelihoods, strict=True)
            ]
        weights = [total / (_PRIOR_CASES + sum(count for _, count in groups)) for total in totals]
    return tuple(weights)


@lru_cache(maxsize=4096)
def _compute_rate_factor(
    weights: tuple[float, ...], old: tuple[int, int], new: tuple[int, int]
) -> float:
    def compute_log_marginal(multiplier: float) -> float:
        pairs = zip(
            _compute_log_likelihoods(*old), _compute_log_likelihoods(*new, multiplier), strict=True
        )
        logs = [first + second for first, second in pairs]
        if (peak := max(logs)) == -math.inf:
            return peak
        return peak + math.log(math.sumprod(weights, [math.exp(value - peak) for value in logs]))

    unchanged = compute_log_marginal(1.0)
    return math.fsum(
        weight * _exp(compute_log_marginal(multiplier) - unchanged)
        for multiplier, weight in _RATE_MULTIPLIERS.items()
    )
