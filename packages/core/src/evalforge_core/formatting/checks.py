"""Formats the numbers and requirement of a `CheckResult`."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from evalforge_core.engine.operators import RULES
from evalforge_core.models.report import CaseScore, CheckResult
from evalforge_core.text import count_distinguishing_digits, counted, number

_OUTCOME_ORDER = ("fail", "error", "warn", "pass")


class Figures(NamedTuple):
    """A result's numbers as text, each empty if it has none."""

    baseline: str
    candidate: str
    observed: str
    limit: str
    interval: str
    detects: str
    cases: str


def figures(check: CheckResult) -> Figures:
    baseline, candidate = _format_pair(check.baseline, check.actual)
    drop = check.interval and check.interval.detectable_drop
    counts = [("broke", check.broken_count), *check.counts.items()]
    return Figures(
        baseline,
        candidate,
        _format_observed(check),
        _format_limit(check),
        _format_interval(check),
        amount(check, drop, 2).lstrip("+") if drop else "",
        ", ".join(f"{count:,} {kind}" for kind, count in counts if count),
    )


def outcome_label(check: CheckResult) -> str:
    """Return PASS, NOISE, WARN, FAIL or ERROR. NOISE passes, though it misses its limit."""
    return "NOISE" if check.within_noise else check.outcome.upper()


def gravest_first(checks: Iterable[CheckResult]) -> list[CheckResult]:
    return sorted(checks, key=lambda c: (_OUTCOME_ORDER.index(c.outcome), not c.within_noise))


def tally(checks: Iterable[CheckResult]) -> str:
    counts = Counter("noise" if check.within_noise else check.outcome for check in checks)
    parts = {
        "fail": f"{counts['fail']:,} failed",
        "error": counted(counts["error"], "error"),
        "warn": counted(counts["warn"], "warning"),
        "noise": f"{counts['noise']:,} within noise",
        "pass": f"{counts['pass']:,} passed",
    }
    return ", ".join(text for outcome, text in parts.items() if outcome in counts)


def is_change(check: CheckResult) -> bool:
    """Return whether `check.observed` is a difference from the baseline."""
    rule = RULES[check.op]
    return rule.needs_baseline and not rule.counts_cases


def limits(check: CheckResult) -> list[tuple[float, int]]:
    """Return each limit on `check.observed`, with 1 for a minimum and -1 for a maximum."""
    if check.limit is None:
        return []
    if len(RULES[check.op].signs) > 1:
        return [(-abs(check.limit), 1), (abs(check.limit), -1)]
    return [(check.limit, 1 if check.wants == "higher" else -1)]


def amount(check: CheckResult, value: float, digits: int = 4) -> str:
    """Format `value` on the scale of `check.limit`."""
    if check.relative:
        return f"{number(value * 100, digits, signed=True)}%"
    return number(value, digits, signed=is_change(check))


def measured(check: CheckResult) -> str:
    return check.metric if check.stat in (None, "mean") else f"{check.metric} {check.stat}"


def requirement(check: CheckResult) -> str:
    """Describe what `check` requires, regardless of its outcome."""
    rule, subject = RULES[check.op], measured(check)
    is_signed = is_change(check) and not rule.is_allowance
    value = number(check.expected * (100 if check.relative else 1), 12, signed=is_signed)
    value += "%" * check.relative
    if rule.counts_cases:
        return f"{subject} may get worse in at most {value} of the cases"
    if rule.bad_move:
        return f"{subject} may {rule.bad_move} by at most {value}"
    if rule.is_allowance:
        return f"{subject} may get at most {value} worse"
    if is_signed:
        return f"{subject} must change by {value} or {'above' if 1 in rule.signs else 'below'}"
    return f"{subject} must be at {'least' if 1 in rule.signs else 'most'} {value}"


def scores(case: CaseScore) -> str:
    before, after = _format_pair(case.baseline, case.candidate)
    if before and after:
        return f"{before} to {after}"
    return f"was {before}" if before else after or "no score"


def explanation(check: CheckResult) -> list[str]:
    """Return `check` as lines of text, for formats that show one result at a time."""
    counts = figures(check).cases
    lines = [f"{check.metric}{f' [{check.scope}]' if check.scope else ''}: {check.message}"]
    lines += [check.description, counts and f"Cases: {counts}."]
    worst = [f"- {case.label} ({scores(case)})" for case in check.worst_cases]
    return [*filter(None, lines), *(worst and ["Worst cases:", *worst])]


def _format_observed(check: CheckResult) -> str:
    if check.observed is None:
        return ""
    if check.limit is None or check.outcome == "pass":
        return amount(check, round(check.observed, 12))
    return amount(
        check, check.observed, min(count_distinguishing_digits(check.observed, check.limit), 15)
    )


def _format_limit(check: CheckResult) -> str:
    if check.limit is None:
        return ""
    if len(limits(check)) > 1:
        return f"+/-{amount(check, abs(check.limit), 12).lstrip('+')}"
    return f"{'>=' if check.wants == 'higher' else '<='} {amount(check, check.limit, 15)}"


def _format_interval(check: CheckResult) -> str:
    interval = check.interval
    if not interval or interval.of != "observed" or interval.low is None or interval.high is None:
        return ""
    return f"{amount(check, interval.low, 3)} to {amount(check, interval.high, 3)}"


def _format_pair(before: float | None, after: float | None) -> list[str]:
    digits = 4
    if before is not None and after is not None and round(before - after, 12):
        digits = count_distinguishing_digits(before, after)
    return ["" if value is None else number(value, digits) for value in (before, after)]
