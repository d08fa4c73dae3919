"""Decides whether a change to a case's stored scores lowers what the baseline defends."""

import math
from collections.abc import Sequence, Set
from statistics import fmean
from typing import NamedTuple

from evalforge_core.alignment.paired_scores import ROUNDING
from evalforge_core.engine.case_test import LARGE_CHANGE

_SMALL_FALL = 0.1
_MAX_ADDED_SHORTFALL = 1 / 3
_MIN_ADDED_FAILURES = 3
_REWRITTEN_Z, _APPENDED_Z = 2.0, 3.0


class ScoreChange(NamedTuple):
    """Scores are fractions of the trusted range, and higher is better."""

    key: tuple[str, str]
    old: list[float]
    new: list[float]
    old_noise: list[float]
    new_noise: list[float]
    is_appended: bool
    """Whether `new` is `old` and the scores of added runs."""
    is_sample: bool
    """Whether `old` is from one fresh run."""

    @property
    def fall(self) -> float:
        return fmean(self.old) - fmean(self.new or [0.0])

    @property
    def is_fix(self) -> bool:
        return -self.fall > _SMALL_FALL

    @property
    def is_lowered(self) -> bool:
        """Whether it needs approval whatever the other cases did."""
        old, new = self.old, self.new
        if not new or self.is_sample:
            return max(new, default=0.0) < min(old) - LARGE_CHANGE * bool(new) - ROUNDING
        # Failures among added runs make a case count as flaky, which hides its next break.
        scores = old, old + self.old_noise, new + self.new_noise
        approved, before, after = (fmean(max(fmean(old) - s, 0) for s in side) for side in scores)
        failures = sum(score < min(old) - LARGE_CHANGE for score in scores[2])
        if failures >= _MIN_ADDED_FAILURES and after > max(approved + _MAX_ADDED_SHORTFALL, before):
            return True
        is_beyond_range = fmean(new) < min(old) or {*old, *new} <= {0, 1}
        return not self.is_appended and self.fall > _SMALL_FALL + ROUNDING and is_beyond_range


def find_lowered_keys(
    changes: Sequence[ScoreChange], rewritten: Set[tuple[str, str]], deviation: float
) -> set[tuple[str, str]]:
    """Return the lowered cases of one metric. Noise of `deviation` is allowed in `rewritten`."""
    lowered = {change.key for change in changes if change.is_lowered}
    small = [
        change
        for change in changes
        if change.key not in lowered and (change.key in rewritten or not change.is_sample)
    ]
    # Small falls must not add up over many changes, so only noise or gains can excuse them.
    variance = math.fsum(
        (_APPENDED_Z * change.fall) ** 2
        if change.is_appended or {*change.old, *change.new} <= {0, 1}
        else (_REWRITTEN_Z * deviation) ** 2 * (change.key in rewritten) * (1 + 1 / len(change.old))
        for change in small
    )
    if math.fsum(change.fall for change in small) > math.sqrt(variance) + ROUNDING:
        lowered |= {change.key for change in small if change.fall > ROUNDING}
    return lowered
