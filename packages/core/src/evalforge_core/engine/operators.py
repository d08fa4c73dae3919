"""What each of a policy's operators means."""

from typing import NamedTuple

from evalforge_core.models.policy import Operator

DIRECTION_SIGNS = {"higher": 1, "lower": -1, "neutral": 0}


class Rule(NamedTuple):
    signs: tuple[int, ...] = ()
    """Whether it wants high (1) or low (-1) values; empty if the metric's direction says."""
    needs_baseline: bool = True
    is_allowance: bool = False
    """The policy's value is a loss that is allowed, written without a sign."""
    counts_cases: bool = False
    """It observes how many cases got worse, and not a figure."""
    bad_move: str | None = None
    """The word for what it limits, if not "fall" or "rise"."""


RULES: dict[Operator, Rule] = {
    "gte": Rule((1,), needs_baseline=False),
    "lte": Rule((-1,), needs_baseline=False),
    "delta_gte": Rule((1,)),
    "delta_lte": Rule((-1,)),
    "no_regression": Rule(is_allowance=True),
    "no_change": Rule((1, -1), is_allowance=True, bad_move="change"),
    "broken_lte": Rule(counts_cases=True),
}
