"""The correction for testing several metrics, variants or slices at once."""

import math
from collections.abc import Collection, Mapping
from itertools import count


def adjust_p_values[K](p_values: Mapping[K, float], test_count: int) -> dict[K, float]:
    """Apply the Benjamini-Hochberg correction for `test_count` tests, without a cap at 1.

    Equal p-values, as from metrics that copy each other, do not weaken one another.
    """
    adjusted, smallest = {}, math.inf
    ranked = list(enumerate(sorted(p_values, key=p_values.__getitem__), 1))
    for rank, key in reversed(ranked):
        adjusted[key] = smallest = min(smallest, p_values[key] * max(test_count / rank, 1))
    return adjusted


def count_effective_tests(min_p_values: Collection[float], alpha: float) -> int:
    """Count the tests that share `alpha`. One that cannot reach its share takes none (Tarone)."""
    ordered = sorted(min_p_values)
    return next(n for n in count(1) if n >= len(ordered) or ordered[n] >= alpha / n)
