"""Applies the mean test to one measurement, or to the sum of several metrics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.engine.case_test import LARGE_CHANGE, CaseTest, compute_mean
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.series import Series, build_series
from evalforge_core.stats.permutation import (
    Pair,
    PValue,
    compute_change_p_value,
    compute_pairs_p_value,
)

_WEIGHT_OFFSET = 0.3


@dataclass(frozen=True, eq=False)
class MeanTest:
    """A measurement with `confidence`."""

    measurement: Measurement
    table: PairedScores

    @property
    def alpha(self) -> float:
        return 1 - (self.measurement.check.confidence or 0)

    @cached_property
    def series(self) -> Series:
        return build_series(self.measurement)

    @property
    def cases(self) -> CaseTest | None:
        """The per-case observations, unless the check is on a total or a percentile."""
        is_mean = self.measurement.check.percentile is None and not self.measurement.summed
        return self.measurement.case_test if is_mean else None

    @property
    def has_repeats(self) -> bool:
        return bool(self.cases and (self.table.has_repeats or self.table.observations))

    @cached_property
    def pairs(self) -> dict[int, Pair]:
        assert self.cases is not None
        pairs = self.cases.list_pairs(reference="control" if self.cases.is_shifted else "both")
        if self.table.is_pass_fail:
            return {index: _weigh_pair(pair) for index, pair in pairs.items()}
        return pairs

    @cached_property
    def result(self) -> PValue:
        if self.has_repeats:
            return compute_pairs_p_value(self.pairs.values())
        return compute_change_p_value(self.series.gains.values())

    @cached_property
    def fall(self) -> float:
        """The fall in the mean over all observations. No case counts for more than the range."""
        measurement, table, cases = self.measurement, self.table, self.measurement.case_test
        if not cases:
            return -measurement.sign * measurement.observed
        falls = {index: -measurement.sign * change for index, change in table.changes.items()}
        for index in {*table.list_observed("recheck"), *table.list_observed("control")}:
            is_replaced = cases.is_shifted or cases.has_control_fall(index)
            old = cases.get_reference(index) if is_replaced else cases.get_baseline(index)
            falls[index] = (
                compute_mean(old) - compute_mean(cases.get_current(index))
            ) * cases.scale
        limit = table.scale if table.score_range else math.inf
        return math.fsum(max(-limit, min(limit, value)) for value in falls.values()) / table.size

    @property
    def misses_limit(self) -> bool:
        """Whether the first run misses the limit, and the later observations agree."""
        measurement = self.measurement
        if measurement.meets_limit or not (self.cases and self.table.observations):
            return not measurement.meets_limit
        return self.fall > -self.series.limit + measurement.rounding_error

    @property
    def is_collapse(self) -> bool:
        """Whether the mean fell by more than noise may excuse, however few the cases."""
        measurement, table = self.measurement, self.table
        scale = (
            table.scale if table.score_range or table.baseline else abs(measurement.baseline or 0)
        )
        return self.fall > LARGE_CHANGE * scale + measurement.rounding_error


def _weigh_pair(pair: Pair) -> Pair:
    """Weigh a case by how often it passes: one that rarely fails shows a fall most clearly."""
    old, new = pair
    weight = 1 / (1 + _WEIGHT_OFFSET - compute_mean(old + new))
    return tuple(score * weight for score in old), tuple(score * weight for score in new)


def compute_sum_p_value(tests: Sequence[MeanTest]) -> PValue:
    """Test each case's changes summed over the metrics of `tests`, each in units of its noise."""
    sums: dict[tuple[str, int, int], list[float]] = {}
    for test in tests:
        table, deviation = test.table, math.sqrt(test.result.variance) or 1
        if test.has_repeats:
            pairs = test.pairs
        else:
            pairs = {index: ((0.0,), (gain,)) for index, gain in test.series.gains.items()}
        for index, (old, new) in pairs.items():
            key = table.get_identity(table.get_case(index))[0], len(old), len(new)
            totals = sums.get(key) or [0.0] * (len(old) + len(new))
            sums[key] = [a + b / deviation for a, b in zip(totals, old + new, strict=True)]
    if all(len(totals) == 2 for totals in sums.values()):
        return compute_change_p_value([new - old for old, new in sums.values()])
    summed = [(tuple(totals[:k]), tuple(totals[k:])) for (_, k, _), totals in sums.items()]
    return compute_pairs_p_value(summed)
