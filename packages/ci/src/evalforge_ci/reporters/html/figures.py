"""Formats a check's numbers as the banner does: pass rates in percent, with two digits or more."""

from evalforge_core import CheckResult, Report
from evalforge_core import reporting as view


class NumberFormat:
    def __init__(self, report: Report) -> None:
        is_binary: dict[tuple[str | None, str], bool] = {}
        for case in view.cases_of(report):
            for history in case.history:
                key = case.suite, history.metric
                scores = {*history.baseline, *history.candidate}
                is_binary[key] = is_binary.get(key, True) and scores <= {0, 1, None}
        # Without a baseline no case is listed, so the worst cases and the total must suffice.
        for check in report.checks:
            if check.worst_cases and check.cases and check.actual is not None:
                scores = {case.candidate for case in check.worst_cases}
                is_integer = round(check.actual * check.cases, 9).is_integer()
                is_binary.setdefault((check.suite, check.metric), is_integer and scores <= {0, 1})
        self._pass_rates = {key for key in is_binary if is_binary[key]}

    def get_unit(self, check: CheckResult) -> str:
        """Return "%" if `check.observed` is a pass rate, " pts" for its change, and else ""."""
        if check.relative or is_case_count(check) or not self._is_pass_rate(check):
            return ""
        return " pts" if view.is_change(check) else "%"

    def format_amount(self, check: CheckResult, value: float, digits: int) -> str:
        unit = self.get_unit(check)
        return view.amount(check, value * (100 if unit else 1), digits) + unit

    def format_figures(self, check: CheckResult) -> view.Figures:
        figures = view.figures(check)
        if check.baseline is not None and check.actual is not None:
            scale, unit = (100, "%") if self._is_pass_rate(check) else (1, "")
            pair = check.baseline * scale, check.actual * scale
            old, new = (view.number(value, _count_digits(*pair)) + unit for value in pair)
            figures = figures._replace(baseline=old, candidate=new)
        if check.observed is None or check.limit is None:
            return figures
        limit = self.format_amount(check, check.limit, 12)
        interval = check.interval
        if figures.interval and interval:
            ends = (self.format_amount(check, end or 0, 2) for end in (interval.low, interval.high))
            figures = figures._replace(interval=" to ".join(ends))
        limits = view.limits(check)
        # Rounding error is hidden, unless the check fails by that little.
        observed = round(check.observed, 12) if check.outcome == "pass" else check.observed
        digits = max(_count_digits(observed, value) for value, _ in limits)
        operator = "≥" if check.wants == "higher" else "≤"
        return figures._replace(
            observed=self.format_amount(check, observed, digits),
            limit=f"±{limit.lstrip('+-')}" if len(limits) > 1 else f"{operator} {limit}",
        )

    def _is_pass_rate(self, check: CheckResult) -> bool:
        return check.stat in (None, "mean") and (check.suite, check.metric) in self._pass_rates


def is_case_count(check: CheckResult) -> bool:
    """Return whether `check.observed` counts the cases that got worse."""
    return not view.is_change(check) and check.observed != check.actual


def _count_digits(first: float, second: float) -> int:
    """Return the minimum precision, from 2 digits, that distinguishes `first` from `second`."""
    return next((n for n in range(2, 13) if view.number(first, n) != view.number(second, n)), 2)
