"""What a check observes in one scope, and whether that alone meets its limit."""

import math
from dataclasses import dataclass
from functools import cached_property

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.paired_scores import ROUNDING, PairedScores
from evalforge_core.alignment.scopes import Scope
from evalforge_core.engine.case_test import CaseTest
from evalforge_core.engine.operators import RULES, Rule
from evalforge_core.models.policy import Check

# 0.9 - 0.92 is -0.020000000000000018: errors this small are the arithmetic's, not the system's.
_FLOAT_ERROR = 1e-14


@dataclass(frozen=True)
class Measurement:
    check: Check
    scope: Scope | None = None
    sign: int = 1
    """1 if the check wants high values, -1 if low."""
    direction: int = 0
    """The same for the metric itself; 0 if that is unknown."""
    errors: tuple[CheckError, ...] = ()
    """Why nothing could be measured."""
    candidate: float = 0.0
    baseline: float | None = None
    observed: float = 0.0
    scores: PairedScores | None = None
    variant_scores: PairedScores | None = None
    """The same metric over the variant's cases, whatever their slice."""
    variant_test: CaseTest | None = None
    """The case test of `variant_scores`."""
    summed: bool = False
    unpaired_baseline: list[float] | None = None
    counts_missing: bool = False
    """Whether scores are missing beyond what `max_missing` excuses."""
    worst_case: Measurement | None = None
    """With those scores at their worst, if the metric has a worst."""

    @cached_property
    def case_test(self) -> CaseTest | None:
        """None unless cases were paired."""
        table, whole = self.scores, self.variant_test
        if whole and table is whole.table:
            return whole
        if not (table and table.baseline and table.size):
            return None
        parent = None if self.check.pass_k else whole  # pass@K has a scale and noise of its own.
        return CaseTest(table, self.sign, whole.allowance if whole else 0.0, parent)

    @property
    def rule(self) -> Rule:
        return RULES[self.check.op]

    @property
    def stated_limit(self) -> float:
        """The policy's value with its sign; a fraction of the baseline if the check is relative."""
        return (-self.sign if self.rule.is_allowance else 1) * self.check.value + 0.0

    @property
    def unit(self) -> float:
        """The metric's change for one unit of the policy's value."""
        return abs(self.baseline or 0) if self.check.relative else 1.0

    @property
    def limit(self) -> float:
        return self.stated_limit * self.unit

    @property
    def rounding_error(self) -> float:
        size = max(abs(self.candidate), abs(self.baseline or 0), abs(self.limit))
        rounding = ROUNDING * self.scores.scale if self.scores and self.scores.score_range else 0
        return max(_FLOAT_ERROR * size, rounding)

    @property
    def meets_limit(self) -> bool:
        if self.rule.counts_cases:
            return self.observed <= self.limit
        return self.sign * (self.observed - self.limit) >= -self.rounding_error

    def to_policy_units(self, value: float | None) -> float | None:
        """Return `value` in the policy's units, or None if that is not finite."""
        if not value:
            return value if value is None else 0.0
        scaled = value / self.unit if self.unit else math.inf
        return scaled if math.isfinite(scaled) else None
