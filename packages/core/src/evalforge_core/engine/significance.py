"""Corrects a policy's tests for their number, and compares each with its threshold."""

import math
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from evalforge_core.alignment.scopes import Scope
from evalforge_core.engine.mean_test import MeanTest, compute_sum_p_value
from evalforge_core.engine.measurement import Measurement
from evalforge_core.stats.multiplicity import adjust_p_values, count_effective_tests
from evalforge_core.stats.permutation import PValue

BLOCKING_EVIDENCE = 0.28
"""The case test blocks at this many times 1/alpha. Rechecks stop at 1/alpha itself."""
NEAR_FACTOR = 3.0
"""A test that comes within this factor of its threshold warns."""
SLICE_WEIGHT = 0.1


class HypothesisFamily:
    """The measurements with `confidence`, by their index in `measurements`."""

    def __init__(self, measurements: list[Measurement]) -> None:
        self.measurements = measurements
        self.tests = {
            index: MeanTest(item, item.scores)
            for index, item in enumerate(measurements)
            if item.check.confidence and item.scores and not (item.errors or item.rule.counts_cases)
        }
        self._groups: dict[Hashable, list[int]] = defaultdict(list)
        for index, test in self.tests.items():
            self._groups[_get_group(test)].append(index)

    def count_peers(self, index: int) -> int:
        return len(self._groups[_get_group(self.tests[index])])

    def get_interval_alpha(self, index: int) -> float:
        """Return the level of the interval's end that can block."""
        count = self.count_peers(index)
        return self.tests[index].alpha / (2 * count if count > 1 else 1)

    def get_alpha(self, index: int) -> float:
        """Return the level of the result's group: a tenth for each key that it is sliced by."""
        test = self.tests[index]
        is_sliced = test.table.scope.slice and test.measurement.check.by
        return test.alpha * (SLICE_WEIGHT if is_sliced else 1)

    def get_mean_share(self, index: int) -> float:
        """Return the mean test's share of the level. Without repeats, the case test adds little."""
        test = self.tests[index]
        return 0.5 if test.measurement.check.each_case and test.has_repeats else 1.0

    def count_tests(self, index: int) -> int:
        """Count the tests in the result's group. A metric that never varied cannot fire."""
        return self._test_counts[_get_group(self.tests[index])]

    @cached_property
    def mean_ratios(self) -> dict[int, float]:
        """Each mean test's adjusted p-value, divided by its level."""
        ratios: dict[int, float] = {}
        for indexes in self._groups.values():
            if all(self.tests[index].measurement.meets_limit for index in indexes):
                ratios |= dict.fromkeys(indexes, math.inf)
                continue
            results: dict[int | Scope, PValue] = {n: self.tests[n].result for n in indexes}
            sums = self._group_by_scope(indexes)
            for scope, members in sums.items():
                tests = [self.tests[index] for index in members]
                # A metric that lost its bad cases must not dilute those that kept theirs.
                complete = [test for test in tests if not test.table.missing_count]
                choices = [tests, complete] if 1 < len(complete) < len(tests) else [tests]
                results[scope] = min(map(compute_sum_p_value, choices))
            alpha = self.get_alpha(indexes[0]) * self.get_mean_share(indexes[0])
            test_count = count_effective_tests([r.min_p for r in results.values()], alpha)
            p_values = {
                key: r.p if r.min_p < alpha / test_count else math.inf for key, r in results.items()
            }
            adjusted = adjust_p_values(p_values, test_count)
            # Where one metric blocks alone, the sum says nothing about the others.
            for scope, members in sums.items():
                if any(adjusted[n] < alpha and self.tests[n].misses_limit for n in members):
                    adjusted[scope] = math.inf
            for index in indexes:
                scope = self.tests[index].table.scope
                summed = adjusted[scope] if index in sums.get(scope, ()) else math.inf
                p_value = min(adjusted[index], summed, results[index].p * len(results))
                ratios[index] = p_value / self.get_alpha(index)
        return ratios

    @cached_property
    def case_evidence(self) -> dict[int, float]:
        """Each case test's adjusted evidence, in multiples of 1/alpha."""
        evidence = dict.fromkeys(self.tests, 0.0)
        for group, indexes in self._groups.items():
            raw = {
                index: 1 / (cases.evidence * self.get_alpha(index))
                for index in indexes
                if (cases := self.tests[index].measurement.case_test) and cases.evidence
            }
            for index, ratio in adjust_p_values(raw, self._test_counts[group]).items():
                evidence[index] = 1 / ratio
        return evidence

    @cached_property
    def _test_counts(self) -> dict[Hashable, int]:
        return {
            group: sum(_has_variation(self.tests[index]) for index in indexes) or 1
            for group, indexes in self._groups.items()
        }

    def _group_by_scope(self, indexes: list[int]) -> dict[Scope, list[int]]:
        """Group the unsliced results that can be summed: those of one variant's metrics."""
        members = defaultdict(list)
        for index in indexes:
            test = self.tests[index]
            is_directed = len(test.measurement.rule.signs) < 2 and test.table.baseline
            if is_directed and not test.table.scope.slice and _has_variation(test):
                members[test.table.scope].append(index)
        return {scope: group for scope, group in members.items() if len(group) > 1}


def _get_group(test: MeanTest) -> Hashable:
    """Each way of slicing is corrected apart, so that adding one never lifts a block."""
    check, keys = test.measurement.check, tuple(key for key, _ in test.table.scope.slice)
    return check.severity, keys, keys and check.by


def _has_variation(test: MeanTest) -> bool:
    table = test.measurement.variant_scores or test.table
    return bool(test.table.changes or table.changes or table.spreads or not table.baseline)
