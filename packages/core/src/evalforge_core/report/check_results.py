"""Builds a `CheckResult`, whose message states the observed value and the requirement."""

import math
from collections import Counter
from collections.abc import Iterator

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.verdicts import Reason, Verdict
from evalforge_core.models.report import CheckResult, Interval
from evalforge_core.report.changed_cases import count_changes, find_worst_cases
from evalforge_core.report.check_errors import format_check_error
from evalforge_core.text import count_distinguishing_digits, counted, number

_REASON_SENTENCES: dict[Reason, str] = {
    "estimate": "",
    "violated": "The whole interval misses the limit.",
    "unproven": "The policy demands that the check is shown to hold.",
    "mean": "The cases moved one way more than noise explains.",
    "collapse": "A change this large blocks even in a small suite.",
    "cases": "",
    "shared": "The base revision has fallen too, so this does not block.",
    "noise": "This may be noise, so it does not block.",
    "near": "Noise could still explain this, so it does not block.",
}
_LOSS_LABELS = {"missing": "unscored", "gone": "gone or edited", "rescored": "scored differently"}


def build_check_result(verdict: Verdict) -> CheckResult:
    measurement, check, table = (
        verdict.measurement,
        verdict.measurement.check,
        verdict.measurement.scores,
    )
    result = CheckResult(
        **check.model_dump(include={"id", "metric", "op", "severity", "description", "stat"}),
        expected=check.value,
        relative=bool(check.relative),
        outcome=verdict.outcome,
        message=" ".join(filter(None, _iter_sentences(verdict))),
        variant=measurement.scope.variant if measurement.scope else None,
        slice=dict(measurement.scope.slice) if measurement.scope else {},
        interval=verdict.interval,
        cases=table.size if table else None,
        missing_share=table.missing_fraction if table else None,
        counts=count_changes(table, measurement.direction) if table else {},
    )
    if measurement.errors:
        return result
    is_met = verdict.outcome == "pass" or (measurement.meets_limit and verdict.reason == "estimate")
    values = {
        "actual": measurement.candidate,
        "baseline": measurement.baseline,
        "observed": measurement.to_policy_units(measurement.observed),
        "limit": measurement.stated_limit,
        "wants": "lower" if measurement.sign <= 0 or measurement.rule.counts_cases else "higher",
        "within_noise": is_within_noise(verdict),
        "broken_count": _count_broken(verdict),
        "worst_cases": find_worst_cases(table, measurement.sign) if table and not is_met else [],
    }
    return result.model_copy(update=values)


def is_within_noise(verdict: Verdict) -> bool:
    """Return whether `verdict` passes although its estimate misses the limit."""
    measurement = verdict.measurement
    return verdict.outcome == "pass" and not (measurement.errors or measurement.meets_limit)


def _count_broken(verdict: Verdict) -> int | None:
    test = verdict.measurement.case_test
    return len(test.broken or test.suspects) if test and verdict.reason == "cases" else None


def describe_allowance(measurement: Measurement, require_verb: str, allow_verb: str) -> str:
    """Describe the limit on a change, as in "allowed a fall of 0.02"."""
    size = abs(measurement.stated_limit)
    amount = f"{number(size * 100, 12)}%" if measurement.check.relative else number(size, 15)
    gain, loss = ("rise", "fall") if measurement.sign > 0 else ("fall", "rise")
    if measurement.sign * measurement.stated_limit > 0:
        return f"{require_verb} a {gain} of at least {amount}"
    loss = measurement.rule.bad_move or loss
    return f"{allow_verb} a {loss} of {amount}" if size else f"{allow_verb} no {loss}"


def _iter_sentences(verdict: Verdict) -> Iterator[str]:
    measurement, interval, table = verdict.measurement, verdict.interval, verdict.measurement.scores
    if measurement.errors:
        yield from (format_check_error(error, measurement.check) for error in measurement.errors)
        if verdict.outcome == "pass":
            yield "That is within the usual loss of scores."
        return
    if count := _count_broken(verdict):
        yield f"{counted(count, 'case')} broke, which blocks whatever the mean did."
    elif verdict.reason == "near" and (test := measurement.case_test) and test.suspects:
        yield f"{counted(len(test.suspects), 'case')} may have broken."
    yield _describe_observation(measurement)
    if interval:
        yield _describe_interval(measurement, interval)
    if verdict.error is None:
        yield _REASON_SENTENCES[verdict.reason]
        if table and interval and interval.state == "inconclusive":
            yield _describe_power(measurement, interval, table.size)
    elif verdict.error != "missing":
        yield format_check_error(CheckError(verdict.error), measurement.check)
        return
    if table and table.missing_count:
        yield from _describe_missing_scores(verdict, table)


def _describe_missing_scores(verdict: Verdict, table: PairedScores) -> Iterator[str]:
    measurement, worst_case = verdict.measurement, verdict.measurement.worst_case
    counts = Counter(_LOSS_LABELS[case.status] for case in table.missing)
    counts["short of a repeat"] = len(table.missing_fractions)
    details = ", ".join(f"{count:,} {label}" for label, count in sorted(counts.items()) if count)
    total = counted(table.size + len(table.missing), "case")
    yield f"Missing: {table.missing_count:,} of {total} ({details})."
    if verdict.error:
        if worst_case:
            amount = _format_amount(worst_case, worst_case.observed)
            yield f"At their worst the result would be {amount}, which blocks."
        else:
            yield "The metric is unbounded, so they could hide any change."
        is_edited = any(case.status != "missing" for case in table.missing)
        fix = "Accept the run if that is intended" if is_edited else "Score them again"
        if not (worst_case and worst_case.check.usual_missing):
            fraction = number(math.ceil(round(table.missing_fraction * 1000, 9)) / 1000)
            fix += f", or accept this with `max_missing: {fraction}`"
        yield f"{fix}."
    elif verdict.reason in ("noise", "near") or (
        measurement.meets_limit and verdict.reason == "estimate"
    ):
        if measurement.counts_missing:
            yield "Even at their worst they would not block."
        elif measurement.check.usual_missing:
            yield "That is usual."
        else:
            yield "They are within max_missing."


def _describe_observation(measurement: Measurement) -> str:
    check, observed, limit = measurement.check, measurement.observed, measurement.limit
    digits, miss = 4, ""
    if not measurement.meets_limit:
        digits = count_distinguishing_digits(observed, limit)
        miss = f"; missed by {_format_amount(measurement, abs(observed - limit))}"
    stat = f" {check.stat}" if check.percentile is not None else ""
    if measurement.rule.counts_cases:
        cases, verb = counted(int(observed), "case"), "broke" if check.confidence else "got worse"
        return f"{cases} {verb}; allowed at most {number(check.value)}{miss}."
    before, after = measurement.baseline, measurement.candidate
    if before is None:
        bound = f"at {'least' if measurement.sign > 0 else 'most'} {number(limit, 15)}"
        value = number(observed, 17 if digits > 15 else digits)
        return f"Observed{stat} {value}; required {bound}{miss}."
    if abs(observed) <= measurement.rounding_error:
        change = f"Unchanged{stat} at {number(after)}"
    else:
        verb = "rose" if observed > 0 else "fell"
        precision = count_distinguishing_digits(before, after)
        change = (
            f"{f'The{stat} {verb}' if stat else verb.capitalize()} by "
            f"{_format_amount(measurement, abs(observed), digits)}, "
            f"from {number(before, precision)} to {number(after, precision)}"
        )
    return f"{change}; {describe_allowance(measurement, 'required', 'allowed')}{miss}."


def _describe_interval(measurement: Measurement, interval: Interval) -> str:
    low, high = interval.low, interval.high
    if low is None or high is None:
        return "The interval is unbounded."
    if interval.of == "share":
        subject = "gain in the share" if measurement.rule.needs_baseline else "share"
        bounds = f"{number(low, 3)} to {number(high, 3)}"
        return f"Interval for the {subject} of cases within the limit: {bounds}."
    return f"Interval: {_format_bound(measurement, low)} to {_format_bound(measurement, high)}."


def _describe_power(measurement: Measurement, interval: Interval, case_count: int) -> str:
    clauses = []
    if interval.detectable_drop is not None:
        change = "drop" if measurement.sign > 0 else "rise"
        amount = _format_bound(measurement, interval.detectable_drop)
        clauses.append(f"the suite can detect a {change} of {amount}")
    if interval.cases_needed is not None:
        needed = counted(interval.cases_needed, "case")
        clauses.append(f"showing that the check holds would need {needed}")
    text = f"With {counted(case_count, 'case')} the interval alone is inconclusive"
    return f"{text}: {', and '.join(clauses)}." if clauses else f"{text}."


def _format_amount(measurement: Measurement, value: float, digits: int = 4) -> str:
    """Format the absolute `value`, as a percentage of the baseline for a relative check."""
    fraction = measurement.to_policy_units(value) if measurement.check.relative else None
    return number(value, digits) if fraction is None else f"{number(fraction * 100, digits)}%"


def _format_bound(measurement: Measurement, value: float) -> str:
    """Format `value`, which is already a fraction of the baseline for a relative check."""
    return f"{number(value * 100, 3)}%" if measurement.check.relative else number(value, 3)
