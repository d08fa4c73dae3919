"""Estimates the smallest change that a suite blocks about four times in five."""

import math

from evalforge_core.engine.case_test import LARGE_CHANGE, CaseTest
from evalforge_core.engine.significance import BLOCKING_EVIDENCE, HypothesisFamily
from evalforge_core.stats import intervals
from evalforge_core.stats.permutation import compute_pairs_p_value

_ITERATIONS = 20
_MAX_BROKEN_COUNT = 1_000
_GRADED_POWER_Z = 1.15
"""Above the normal quantile, since the variance and the drift are estimates."""


def estimate_detectable_drop(index: int, family: HypothesisFamily) -> float | None:
    """Return None if it is unknown, or if not even the largest possible drop would block."""
    test = family.tests[index]
    measurement, series, table, cases = test.measurement, test.series, test.table, test.cases
    low, high, is_bounded = series.score_range
    if (
        series.to_observed is None
        or low == high
        or (measurement.check.each_case and table.scope.slice)
    ):
        return None
    size, variance, run_count = series.values.n, series.values.variance, 1
    if cases and test.has_repeats:
        result = (
            compute_pairs_p_value(cases.list_pairs().values())
            if table.is_pass_fail
            else test.result
        )
        variance, run_count = result.variance * cases.scale**2 / size, count_runs(cases)
    width, alpha = high if is_bounded else 0.0, family.get_alpha(index) / family.count_tests(index)
    z = intervals.compute_z(alpha * family.get_mean_share(index))
    # A pass/fail mean falls by whole cases, which adds noise of its own; grades shift together.
    step = width if table.is_pass_fail else 0.0
    min_drop = drop = width
    for _ in range(_ITERATIONS):
        min_drop = z * math.sqrt((variance + max(step, min_drop) * min_drop / run_count) / size)
    if cases and measurement.check.each_case and table.is_pass_fail and run_count > 1:
        min_drop = min(min_drop, count_breaks_needed(cases, 1, alpha) * width / size)
    if not (
        measurement.check.on_inconclusive or (table.scope.slice and family.count_peers(index) > 1)
    ):
        min_drop = min(min_drop, LARGE_CHANGE * table.scale)
    min_drop = max(min_drop, abs(series.limit))
    power_z = intervals.POWER_Z if table.is_pass_fail else _GRADED_POWER_Z
    for _ in range(_ITERATIONS):
        drop = min_drop + power_z * math.sqrt((variance + max(0, step - drop) * drop) / size)
    if 0 < width < min_drop:
        return None
    return measurement.to_policy_units(min(drop, width or drop) * abs(series.to_observed))


def count_runs(test: CaseTest) -> int:
    """Return the median number of baseline scores of a case."""
    indexes = range(0, test.table.size, test.table.size // 100 + 1)
    counts = sorted(len(test.get_history(index)) for index in indexes)
    return counts[len(counts) // 2]


def count_breaks_needed(test: CaseTest, failure_count: int, alpha: float) -> int:
    """Return how many stable cases must each fail `failure_count` times for the test to block."""
    factor = test.model.compute_factor([1.0] * count_runs(test), [0.0] * failure_count)
    for count in range(1, _MAX_BROKEN_COUNT):
        if test.combine([factor], copy_count=count) * alpha >= BLOCKING_EVIDENCE:
            return count
    return _MAX_BROKEN_COUNT
