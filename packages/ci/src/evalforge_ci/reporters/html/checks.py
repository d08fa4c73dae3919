"""The checks section: one card for each metric, whose results are plotted on a shared axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evalforge_ci.reporters.html.figures import NumberFormat, is_case_count
from evalforge_core import CheckResult, Report
from evalforge_core import reporting as view
from evalforge_core.reporting import Interval

_MAX_RESULTS = 2000
_MAX_MAGNITUDE = 1e300
"""Values are clamped to this, so that their range cannot overflow."""
_MARGIN = 0.08
_NARROW_AXIS_CHARACTERS = 12


class Plot(NamedTuple):
    point: float
    zero: float
    limits: list[tuple[float, float, float]]
    """Each limit, with the start and width of its failing region."""
    interval: tuple[float, float] | None
    is_unbounded: bool


class Label(NamedTuple):
    x: float
    text: str
    is_minor: bool
    """Whether a narrow axis omits it."""


class Card:
    """Positions are percentages, so a plot fits any width without a script or inline style."""

    def __init__(
        self, subject: str, quantity: str, checks: Sequence[CheckResult], numbers: NumberFormat
    ) -> None:
        self.subject, self.quantity, self.checks = subject, quantity, checks
        values = [_clamp(value) for check in checks for value in _list_plotted_values(check)]
        low, high = min(values, default=0), max(values, default=0)
        margin = (high - low) * _MARGIN if high - low > 1 / _MAX_MAGNITUDE else 1
        self._low, self._high = low - margin, high + margin
        ticks = self._compute_ticks() if values else []
        texts = [numbers.format_amount(checks[0], x, 8).removesuffix(" pts") for _, x in ticks]
        is_crowded = len(texts) * max(map(len, texts), default=0) > _NARROW_AXIS_CHARACTERS
        self.labels = [
            Label(self._to_x(tick), text, is_minor=is_crowded and bool(index % 2))
            for (index, tick), text in zip(ticks, texts, strict=True)
        ]

    def build_plot(self, check: CheckResult) -> Plot | None:
        if check.observed is None:
            return None
        limits = []
        for limit, sign in view.limits(check):
            x = self._to_x(limit)
            limits.append((x, 0.0, x) if sign > 0 else (x, x, round(100 - x, 1)))
        ends = None
        if interval := _get_plotted_interval(check):
            ends = (
                0 if interval.low is None else self._to_x(interval.low),
                100 if interval.high is None else self._to_x(interval.high),
            )
        is_unbounded = bool(interval and None in (interval.low, interval.high))
        return Plot(self._to_x(check.observed), self._to_x(0), limits, ends, is_unbounded)

    def _compute_ticks(self) -> list[tuple[int, float]]:
        """Return each tick's index, counted from zero's, and its value."""
        min_step = (self._high - self._low) / 5
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next((power * n for n in (1, 2, 5) if power * n >= min_step), power * 10)
        multiples = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        # A label at the edge would overflow the axis.
        return [(n, n * step) for n in multiples if 6 < self._to_x(n * step) < 94]

    def _to_x(self, value: float) -> float:
        return round((_clamp(value) - self._low) / (self._high - self._low) * 100, 1)


def build_cards(report: Report, numbers: NumberFormat) -> list[Card]:
    groups: dict[tuple[str, str], list[CheckResult]] = {}
    for check in view.gravest_first(report.checks)[:_MAX_RESULTS]:
        groups.setdefault(_describe_card(check, numbers.get_unit(check)), []).append(check)
    return [Card(*key, checks, numbers) for key, checks in groups.items()]


def _describe_card(check: CheckResult, unit: str) -> tuple[str, str]:
    """Return the subject and the quantity of the card for `check`."""
    if (check.id, check.metric) == ("own-files", "unapproved_changes"):
        return "The change's own baseline and policy", ""
    if is_case_count(check):
        quantity = "cases that got worse"
    elif not view.is_change(check):
        quantity = "candidate's rate" if unit else "candidate's value"
    elif check.relative:
        quantity = "relative change"
    else:
        quantity = "change in percentage points" if unit else "change from the baseline"
    return view.measured(check), quantity


def _get_plotted_interval(check: CheckResult) -> Interval | None:
    """Return the interval unless it bounds a fraction of cases, which is on another scale."""
    return check.interval if check.interval and check.interval.of == "observed" else None


def _list_plotted_values(check: CheckResult) -> list[float]:
    if check.observed is None:
        return []
    values: list[float | None] = [0, check.observed, *(limit for limit, _ in view.limits(check))]
    if interval := _get_plotted_interval(check):
        values += [interval.low, interval.high]
    return [value for value in values if value is not None]


def _clamp(value: float) -> float:
    return max(-_MAX_MAGNITUDE, min(value, _MAX_MAGNITUDE))
