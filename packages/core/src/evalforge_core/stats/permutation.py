"""The mean test. If nothing changed, any of a case's scores could have been the candidate's.

Higher is better throughout.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

type Pair = tuple[tuple[float, ...], tuple[float, ...]]
"""A case's scores in the baseline and in the candidate."""

_MAX_SKEW = 2.0


class PValue(NamedTuple):
    """The probability that noise gives a total fall at least as large as the observed one."""

    p: float
    min_p: float = 0.0
    """The smallest `p` that these cases could have given."""
    variance: float = 0.0


def compute_change_p_value(gains: Collection[float]) -> PValue:
    """Test one score on each side, by their differences. For pass/fail it is McNemar's test."""
    variance = math.sumprod(gains, gains)
    if not variance:
        return PValue(1.0, 1.0)
    totals = math.fsum(gains), -math.fsum(map(abs, gains))
    p, min_p = (_compute_normal_cdf(total / math.sqrt(variance)) for total in totals)
    return PValue(p, min_p, variance)


def compute_pairs_p_value(cases: Iterable[Pair]) -> PValue:
    """Test the sum of the cases' changes by its first three moments, allowing for drift."""
    pairs, terms = Counter(cases), []
    for (old, new), count in pairs.items():
        pooled, k, r = old + new, len(old), len(new)
        size, center = k + r, math.fsum(pooled) / (k + r)
        second = sum([(score - center) ** 2 for score in pooled]) * size / (k * r * (size - 1))
        third = 0.0
        if k != r:
            third = sum([(score - center) ** 3 for score in pooled]) * size**2 * (k - r)
            third /= (k * r) ** 2 * (size - 1) * (size - 2)
        gain = (math.fsum(new) / r - center) * size / k
        log_orders = math.log(math.comb(size, r)) if second else 0.0
        terms.append((gain * count, second * count, third * count, log_orders * count))
    gain, second, third, log_orders = map(math.fsum, zip(*terms, (0.0,) * 4, strict=True))
    drift, run_count = estimate_drift(pairs)
    variance, min_p = second + drift, math.exp(-log_orders) / 2
    if gain >= 0 or not variance:
        return PValue(1.0, min_p, variance)
    z, skew = -gain / math.sqrt(variance), min(_MAX_SKEW, -third / variance / math.sqrt(variance))
    if skew > 0.01:  # Wilson and Hilferty: rare failures make a long tail on the bad side.
        z = 6 / skew * ((1 + skew * z / 2) ** (1 / 3) - 1) + skew / 6
    if drift:  # Few runs measure drift, so this is Student's t, as Wallace approximates it.
        degrees = max(2, (run_count - 1) * (variance / drift) ** 2)
        z = (8 * degrees + 1) / (8 * degrees + 3) * math.sqrt(degrees * math.log1p(z * z / degrees))
    return PValue(max(min_p, _compute_normal_cdf(-z)), min_p, variance)


def estimate_drift(pairs: Mapping[Pair, int]) -> tuple[float, int]:
    """Return the variance that drift between runs adds to the total change, and the run count.

    Drift is the spread of the baseline's run totals beyond what its single cases explain.
    """
    shapes: Counter[tuple[int, int]] = Counter()
    for (old, new), count in pairs.items():
        shapes[len(old), len(new)] += count
    run_count, repeat_count = max(shapes, key=lambda shape: (shapes[shape], shape), default=(1, 1))
    if run_count < 2:
        return 0.0, 1
    complete = [(old, count) for (old, _), count in pairs.items() if len(old) == run_count]
    totals = [math.fsum(old[run] * count for old, count in complete) for run in range(run_count)]
    within = math.fsum(_compute_variance(old) * count for old, count in complete)
    excess = max(0.0, _compute_variance(totals) - within)
    return excess * (1 / repeat_count + 1 / run_count), run_count


def _compute_variance(values: Sequence[float]) -> float:
    # `statistics.variance` is exact, and 30 times slower.
    mean = math.fsum(values) / len(values)
    return math.fsum([(value - mean) ** 2 for value in values]) / (len(values) - 1)


def _compute_normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2
