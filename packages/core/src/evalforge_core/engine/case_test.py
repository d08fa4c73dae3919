"""Applies the sequential test to each paired case of one metric and scope."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import countOf, gt, lt
from typing import NamedTuple

from evalforge_core.alignment.paired_scores import ROUNDING, PairedScores, Source
from evalforge_core.models.cases import Cell
from evalforge_core.stats.permutation import Pair
from evalforge_core.stats.sequential import (
    LevelModel,
    RateModel,
    combine_factors,
    find_min_broken_factor,
)

LARGE_CHANGE = 0.2
"""As a fraction of the range: the spread of a flaky case, and the fall of a collapse."""
SUSPECT_FACTOR = 5.0
CONFIRMED_FACTOR = 20.0
MIN_CONTROL_SCORES = 2
_RECHECK_FACTOR, _RECHECK_GROWTH = 1.7, 1.35
_MIN_TESTED_FALL = 0.05
_MAX_FITTED_CASES = 2_000


class _Comparison(NamedTuple):
    """One case's current scores against its reference scores."""

    factor: float
    gap: float
    """The lowest reference score minus the highest current score."""


@dataclass(frozen=True)
class CaseTest:
    """Cases are indexes in `table`. Scores are fractions of the range, and higher is better."""

    table: PairedScores
    sign: int
    allowance: float = 0.0
    """The fall that the check allows, in the metric's unit."""
    parent: CaseTest | None = None
    """For a slice, the test of the whole variant, whose noise model it uses."""

    @cached_property
    def scale(self) -> float:
        table = self.table
        return table.scale or max(map(abs, table.changes.values()), default=0.0) or 1.0

    @cached_property
    def _worst(self) -> float:
        return self.table.score_range.get_worst(self.sign) if self.table.score_range else 0.0

    def to_scores(self, cells: Sequence[Cell]) -> list[float]:
        worst, factor = self._worst, self.sign / self.scale
        scores = [(cell - worst) * factor for cell in cells if isinstance(cell, float)]
        # An outlier beyond the range must not make every other change look small.
        for score in scores if self.table.score_range else ():
            if not 0.0 <= score <= 1.0:
                return [min(max(score, 0.0), 1.0) for score in scores]
        return scores

    def get_baseline(self, index: int) -> list[float]:
        assert self.table.baseline is not None
        return self.to_scores(self.table.baseline.get_cells(index))

    def get_observed(self, source: Source, index: int) -> list[float]:
        cells = self.table.get_observed(source, index)
        return self.to_scores(cells) if cells else []

    def get_current(self, index: int) -> list[float]:
        """Return the scores of the candidate and its rechecks."""
        first = self.to_scores(self.table.candidate.get_cells(index))
        return first + self.get_observed("recheck", index)

    def get_history(self, index: int) -> list[float]:
        """Return the baseline's scores, with those of its added runs unless they have fallen."""
        approved, noise = self.get_baseline(index), self.get_observed("noise", index)
        has_fallen = noise and self.model.compute_factor(approved, noise) >= CONFIRMED_FACTOR
        return approved if has_fallen else approved + noise

    def get_reference(self, index: int) -> list[float]:
        """Return the scores that the current ones are tested against."""
        control = self.get_observed("control", index)
        if control and (self.is_shifted or self.has_control_fall(index)):
            return control
        return self.get_history(index) + control

    def has_control_fall(self, index: int) -> bool:
        """Return whether the control fell too, and is nearer to the candidate than it was."""
        control = self.get_observed("control", index)
        if len(control) < (1 if self.is_shifted else MIN_CONTROL_SCORES):
            return False
        old, new = self.get_history(index), self.get_current(index)
        is_nearer = 2 * compute_mean(control) < compute_mean(old) + compute_mean(new)
        return is_nearer and self.model.compute_factor(old, control) >= _RECHECK_FACTOR

    @cached_property
    def is_shifted(self) -> bool:
        """Whether complete control runs share most of a fall in the mean."""
        if not self.table.observations.get("complete_control"):
            return False
        old, new, control = [], [], []
        for index in range(self.table.size):
            if scores := self.get_observed("complete_control", index):
                control.append(compute_mean(scores))
                old.append(compute_mean(self.get_baseline(index)))
                new.append(compute_mean(self.get_unselected(index)))
        fall, control_fall = (math.fsum(old) - math.fsum(side) for side in (new, control))
        return 2 * control_fall > fall > self.allowance / self.scale * len(old)

    def get_unselected(self, index: int) -> list[float]:
        """Return the current scores from runs of the whole suite, which no selection biases."""
        first = self.to_scores(self.table.candidate.get_cells(index))
        return first + self.get_observed("complete_recheck", index)

    @cached_property
    def model(self) -> RateModel | LevelModel:
        if self.parent:
            return self.parent.model
        table, samples, pairs = self.table, [], []
        for index in range(0, table.size, table.size // _MAX_FITTED_CASES + 1):
            old = self.get_baseline(index) + self.get_observed("noise", index)
            old = (self.is_shifted and self.get_observed("complete_control", index)) or old
            if old[1:]:
                samples.append(old)
            else:  # One score shows no noise, so the candidate stands in for a second run.
                pairs.append(old + self.to_scores(table.candidate.get_cells(index)))
        if table.is_pass_fail:
            return RateModel.fit(samples + pairs)
        # Noise moves scores both ways, so the direction with less movement shows its size.
        rises, falls = ([p for p in pairs if compare(p[-1], p[0])] for compare in (gt, lt))
        quieter = min(rises, falls, key=lambda side: sum(min(abs(p[-1] - p[0]), 1) for p in side))
        samples += [p for p in pairs if p[-1] == p[0]] + 2 * quieter
        return LevelModel.fit(samples, self.allowance / self.scale)

    @cached_property
    def factors(self) -> dict[int, float]:
        """The Bayes factor of each case that fell or was rechecked. The others' are negligible."""
        return {index: comparison.factor for index, comparison in self._comparisons.items()}

    @cached_property
    def _comparisons(self) -> dict[int, _Comparison]:
        table = self.table
        min_fall = 0 if table.is_pass_fail else _MIN_TESTED_FALL * self.scale
        indexes = {n for n, change in table.changes.items() if -self.sign * change > min_fall}
        indexes.update(table.list_observed("recheck"))
        if not (indexes and table.baseline):
            return {}
        getters = [table.baseline.get_cells, table.candidate.get_cells]
        getters += [partial(table.get_observed, source) for source in table.observations]
        # Cases with equal cells compare equally, also in the slices that share the model.
        settings = self.sign, self.scale, table.score_range, self.is_shifted, *table.observations
        cache = (self.parent or self)._comparison_caches.setdefault(settings, {})
        ordered, comparisons = sorted(indexes), {}
        keys = zip(*(map(tuple, map(get_cells, ordered)) for get_cells in getters), strict=True)
        for index, key in zip(ordered, keys, strict=True):
            if comparison := cache.get(key) or self._compare_case(index):
                comparisons[index] = cache[key] = comparison
        return comparisons

    @cached_property
    def _comparison_caches(self) -> dict[Hashable, dict[Hashable, _Comparison]]:
        return {}

    def _compare_case(self, index: int) -> _Comparison | None:
        """Return None if the reference scores cannot fall."""
        old = self.get_reference(index)
        if self.table.score_range and not max(old):
            return None
        new = self.get_current(index)
        return _Comparison(self.model.compute_factor(old, new), min(old) - max(new))

    @cached_property
    def case_count(self) -> int:
        """The number of cases that can fall."""
        table = self.table
        if not (table.baseline and table.score_range):
            return table.size
        return table.size - countOf(table.baseline.means, table.score_range.get_worst(self.sign))

    @cached_property
    def evidence(self) -> float:
        return self.combine(self.factors.values())

    def combine(self, factors: Collection[float], copy_count: int = 1) -> float:
        """Return the suite's evidence if the cases without `factors` did as well as before."""
        is_single = (
            factors and isinstance(self.model, RateModel) and not self.table.candidate.repeats
        )
        default = self.model.compute_factor([1.0], [1.0]) if is_single else 0.0
        return combine_factors(factors, self.case_count, default, copy_count=copy_count)

    def count_rechecks(self, index: int) -> int:
        return len(self.get_observed("recheck", index))

    @cached_property
    def pending(self) -> list[int]:
        """The cases whose factor justifies another recheck. The bar rises with each one."""
        counts = {n: self.count_rechecks(n) for n in self.table.list_observed("recheck")}
        return [
            index
            for index, (factor, gap) in self._comparisons.items()
            if (
                factor >= min(_RECHECK_FACTOR * _RECHECK_GROWTH ** min(count, 99), CONFIRMED_FACTOR)
                if (count := counts.get(index))
                else factor >= _RECHECK_FACTOR or gap > self._max_gap
            )
        ]

    @cached_property
    def suspects(self) -> list[int]:
        """The cases that may have broken, by the evidence so far."""
        return [
            index
            for index in self.pending
            for factor, gap in [self._comparisons[index]]
            if factor >= SUSPECT_FACTOR or gap > self._max_gap
        ]

    @cached_property
    def broken(self) -> list[int]:
        """The suspects to blame, given that something broke."""
        factors = self.factors
        minimum = find_min_broken_factor(map(factors.__getitem__, self.suspects), self.case_count)
        broken = [index for index in self.suspects if factors[index] >= minimum]
        return list(filter(self.is_attributed, broken)) or broken

    @cached_property
    def inherited(self) -> list[int]:
        """The cases that fell in the control too, and no further in the candidate."""
        observed = self.table.list_observed("control")
        suspects = set(self.suspects if observed else ())
        return [n for n in observed if n not in suspects and self.has_control_fall(n)]

    @cached_property
    def shared_falls(self) -> list[int]:
        """The `inherited` cases that stay low on both sides. The others are merely flaky."""
        fresh = {n: self.get_observed("control", n) + self.get_current(n) for n in self.inherited}
        is_rate = self.table.is_pass_fail
        return [
            index
            for index, scores in fresh.items()
            if not is_rate or compute_mean(scores) < LARGE_CHANGE or self.is_shifted
        ]

    def is_attributed(self, index: int) -> bool:
        """Return whether the control alone shows that the candidate is worse."""
        control = self.get_observed("control", index)
        if len(control) < MIN_CONTROL_SCORES:
            return False
        return self.model.compute_factor(control, self.get_current(index)) >= CONFIRMED_FACTOR

    @cached_property
    def inverse(self) -> CaseTest:
        """The same test for improvements."""
        return CaseTest(self.table, -self.sign, self.allowance)

    @cached_property
    def flaky(self) -> list[int]:
        """The cases whose scores were seen to vary widely within one revision."""
        table, width = self.table, LARGE_CHANGE + ROUNDING
        indexes = {n for n, spread in table.spreads.items() if spread > width * self.scale}
        for index in {*table.list_observed(source) for source in ("recheck", "noise", "control")}:
            old = self.get_baseline(index) + self.get_observed("noise", index)
            if any(
                max(scores) - min(scores) > width
                for scores in (
                    old,
                    self.get_current(index),
                    self.get_observed("control", index) or old,
                )
            ):
                indexes.add(index)
        return sorted(indexes)

    def list_pairs(
        self, *, reference: str = "baseline", is_control: bool = False
    ) -> dict[int, Pair]:
        """Return the (old, new) scores of each case that varies, for the mean test.

        `reference` is "baseline", "control" or "both". With `is_control`, the control is new.
        """
        table, pairs = self.table, {}
        indexes = {*table.spreads, *table.changes, *table.list_observed("complete_recheck")}
        indexes.update(table.list_observed("complete_control"))
        # Without a complete control, the inherited cases are the only fall known to be shared.
        is_controlled = "complete_control" in table.observations
        for index in indexes.difference(() if is_controlled else self.inherited):
            control = self.get_observed("complete_control", index)
            old = [] if reference == "control" else self.get_baseline(index)
            old += [] if reference == "baseline" else control
            new = control if is_control else self.get_unselected(index)
            if old and new and max(old + new) - min(old + new) > ROUNDING:
                pairs[index] = tuple(old), tuple(new)
        return pairs

    @cached_property
    def _max_gap(self) -> float:
        """A case with a larger `gap` is suspect, whatever its factor."""
        allowance = self.allowance / self.scale * (not self.table.is_pass_fail)
        return max(LARGE_CHANGE, allowance) + ROUNDING


def compute_mean(scores: Sequence[float]) -> float:
    return math.fsum(scores) / len(scores)
