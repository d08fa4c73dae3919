"""Decides each measurement's outcome."""

import math
from collections import defaultdict
from typing import Literal, NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.missing import MissingCases, classify_missing_cases
from evalforge_core.engine.power import estimate_detectable_drop
from evalforge_core.engine.significance import (
    BLOCKING_EVIDENCE,
    NEAR_FACTOR,
    SLICE_WEIGHT,
    HypothesisFamily,
)
from evalforge_core.models.report import Interval, Outcome, State
from evalforge_core.stats import intervals

Reason = Literal[
    "estimate", "violated", "unproven", "mean", "collapse", "cases", "shared", "noise", "near"
]
Cause = Literal["missing", "others_missing", "no_direction", "unscored", "changed", "unsettled"]

_SMALL_SUITE = 2_000
_SEVERITY = {"pass": 0, "warn": 1, "error": 2, "fail": 3}


class Verdict(NamedTuple):
    measurement: Measurement
    outcome: Outcome
    reason: Reason = "estimate"
    """What decides on the scores that there are."""
    interval: Interval | None = None
    error: Cause | None = None
    missing: MissingCases = MissingCases()

    @property
    def blocks(self) -> bool:
        return self.outcome in ("fail", "error")


def compute_verdicts(
    measurements: list[Measurement], runs: AlignedRuns, *, recheck_failed: bool = False
) -> list[Verdict]:
    """Decide each twice: on its scores, and with all missing scores at their worst."""
    as_scored = at_worst = HypothesisFamily(measurements)
    if any(measurement.counts_missing for measurement in measurements):
        at_worst = HypothesisFamily(
            [measurement.worst_case or measurement for measurement in measurements]
        )
    losses = _classify_missing(measurements, runs)
    results = defaultdict(list)
    for n, measurement in enumerate(measurements):
        verdict = (
            Verdict(measurement, "error")
            if measurement.errors
            else _compute_verdict(n, as_scored, at_worst)
        )
        if measurement.check.usual_missing and measurement.scores:
            verdict = _apply_missing(
                verdict, measurement.scores, losses[measurement.scores.scope.variant]
            )
        if not verdict.blocks and _is_unsettled(measurement, recheck_failed):
            verdict = verdict._replace(outcome="error", error="unsettled")
        results[measurement.check.id, measurement.scope].append(verdict)
    # Of two directions, the more severe outcome counts, and else the one that the metric moved in.
    return [
        max(
            directions,
            key=lambda v: (_SEVERITY[v.outcome], -v.measurement.sign * v.measurement.observed),
        )
        for directions in results.values()
    ]


def _compute_verdict(n: int, as_scored: HypothesisFamily, at_worst: HypothesisFamily) -> Verdict:
    measurement = as_scored.measurements[n]
    outcome, reason, state = _test_check(n, as_scored)
    verdict = Verdict(measurement, outcome, reason, state and _build_interval(n, as_scored, state))
    blocks = measurement.check.severity == "error"
    if outcome == "fail":
        if blocks and len(measurement.rule.signs) > 1 and not measurement.direction:
            return verdict._replace(outcome="error", error="no_direction")
        return verdict if blocks else verdict._replace(outcome="warn")
    if at_worst is as_scored:
        return verdict
    worst = (
        "fail"
        if measurement.counts_missing and not measurement.worst_case
        else _test_check(n, at_worst)[0]
    )
    if worst == "fail" and (measurement.counts_missing or blocks):
        error: Cause = "missing" if measurement.counts_missing else "others_missing"
        return verdict._replace(outcome="error", error=error)
    is_close = (
        measurement.counts_missing and worst != "pass" and not measurement.check.usual_missing
    )
    return verdict._replace(outcome="warn") if is_close else verdict


def _test_check(n: int, family: HypothesisFamily) -> tuple[Outcome, Reason, State | None]:
    measurement = family.measurements[n]
    if n not in family.tests:
        return "pass" if measurement.meets_limit else "fail", "estimate", None
    state = _get_state(n, family)
    outcome, reason = _test_mean(n, family, state)
    cases = measurement.case_test
    evidence = family.case_evidence[n] if measurement.check.each_case and cases else 0.0
    if outcome == "fail":
        return outcome, reason, state
    if evidence >= BLOCKING_EVIDENCE and cases and cases.suspects:
        return "fail", "cases", state
    if cases and (cases.shared_falls or cases.is_shifted):
        return "warn", "shared", state
    if not measurement.check.each_case:
        return outcome, reason, state
    if reason == "near" or (
        evidence * NEAR_FACTOR >= BLOCKING_EVIDENCE and cases and cases.suspects
    ):
        return "warn", "near", state
    return "pass", reason, state


def _get_state(n: int, family: HypothesisFamily) -> State:
    test, (low, high) = family.tests[n], _compute_bounds(n, family)
    if test.measurement.meets_limit:
        return "holds" if low >= test.series.limit else "inconclusive"
    return "violated" if high < test.series.limit else "inconclusive"


def _test_mean(n: int, family: HypothesisFamily, state: State) -> tuple[Outcome, Reason]:
    test = family.tests[n]
    measurement, check = test.measurement, test.measurement.check
    is_allowance = (
        measurement.rule.needs_baseline and measurement.sign * measurement.stated_limit <= 0
    )
    is_shared = is_allowance and test.cases and (test.cases.inherited or test.cases.is_shifted)
    if state == "holds":
        return "pass", "estimate"
    if is_shared and not test.misses_limit and not measurement.meets_limit:
        is_flaky = test.cases and not (test.cases.shared_falls or test.cases.is_shifted)
        return "warn", "noise" if is_flaky else "shared"
    # The interval knows nothing of drift, repeats or a control, so a paired change needs the test.
    if state == "violated" and (
        check.on_inconclusive or not (is_allowance and test.table.baseline)
    ):
        return "fail", "violated"
    if check.on_inconclusive == "block":
        return "fail", "unproven"
    if measurement.meets_limit:
        return "pass", "estimate"
    if check.on_inconclusive == "pass":
        return "warn", "noise"
    if not is_allowance:
        return "fail", "estimate"
    ratio = family.mean_ratios[n] / family.get_mean_share(n) if test.misses_limit else math.inf
    if test.series.unpaired_with:
        ratio = 0.0 if _compute_bounds(n, family)[1] < 0 else math.inf
    if ratio < 1:
        return "fail", "violated" if state == "violated" else "mean"
    # Among many small slices one collapses by chance, so there the case test must agree. Without
    # repeats that test is weak, and gets the full level.
    is_one_of_many = test.table.scope.slice and test.table.baseline and family.count_peers(n) > 1
    min_evidence = BLOCKING_EVIDENCE * (1 if test.has_repeats else SLICE_WEIGHT)
    if test.is_collapse and (not is_one_of_many or family.case_evidence[n] >= min_evidence):
        return "fail", "collapse"
    return (
        "warn",
        "near" if ratio < NEAR_FACTOR and "recheck" not in test.table.observations else "noise",
    )


def _is_unsettled(measurement: Measurement, recheck_failed: bool) -> bool:
    """Return whether a suspect's rechecks failed or gave no score, so that nothing cleared it."""
    check, cases = measurement.check, measurement.case_test
    if not (check.each_case and check.severity == "error" and cases):
        return False
    if not (recheck_failed or "recheck" in cases.table.observations):
        return False
    return any(
        recheck_failed or (cases.table.get_observed("recheck", n) and not cases.count_rechecks(n))
        for n in cases.suspects
    )


def _classify_missing(
    measurements: list[Measurement], runs: AlignedRuns
) -> dict[str | None, MissingCases]:
    tables: dict[str | None, dict[str, PairedScores]] = defaultdict(dict)
    for measurement in measurements:
        if measurement.check.usual_missing and measurement.variant_scores:
            tables[measurement.variant_scores.scope.variant][measurement.check.metric] = (
                measurement.variant_scores
            )
    return {
        variant: classify_missing_cases(variant_tables, runs.outcome_view)
        for variant, variant_tables in tables.items()
    }


def _apply_missing(verdict: Verdict, table: PairedScores, loss: MissingCases) -> Verdict:
    if verdict.measurement.errors:
        # A slice of one case has no score after one timeout.
        is_excused = table.scope.slice and not (loss or table.size)
        return verdict._replace(outcome="pass") if is_excused else verdict._replace(missing=loss)
    whole, allowed = verdict.measurement.variant_scores, verdict.measurement.check.max_missing
    if whole and allowed and whole.is_missing_at_most(allowed):
        return verdict
    is_changed = loss.too_many_changed and any(case.status != "missing" for case in table.missing)
    is_unscored = loss.too_many_unscored and (table.missing_count or not table.scope.slice)
    if (verdict.blocks and verdict.error not in ("missing", "others_missing")) or not (
        is_changed or is_unscored
    ):
        return verdict._replace(missing=loss)
    return verdict._replace(
        outcome="error", error="changed" if is_changed else "unscored", missing=loss
    )


def _compute_bounds(n: int, family: HypothesisFamily) -> tuple[float, float]:
    test = family.tests[n]
    low = test.series.compute_bounds(test.alpha)[0]
    return low, test.series.compute_bounds(family.get_interval_alpha(n))[1]


def _build_interval(n: int, family: HypothesisFamily, state: State) -> Interval:
    test, bounds = family.tests[n], _compute_bounds(n, family)
    measurement, series = test.measurement, test.series
    ends: list[float | None] = [*bounds]
    detectable = required_count = None
    if factor := series.to_observed:
        ends = list(map(measurement.to_policy_units, sorted(end * factor for end in bounds)))
    values, is_change = series.values, measurement.rule.needs_baseline
    is_of_interest = state == "inconclusive" or (state == "holds" and values.n <= _SMALL_SUITE)
    if is_change and is_of_interest and not series.unpaired_with:
        detectable = estimate_detectable_drop(n, family)
    if state == "inconclusive" and not series.unpaired_with:
        mean, z = 0.0 if is_change else values.mean, intervals.compute_z(test.alpha)
        required_count = intervals.estimate_cases_needed(
            mean, values.variance, series.score_range, series.limit, z
        )
    return Interval(
        low=ends[0],
        high=ends[1],
        confidence=measurement.check.confidence or 0,
        state=state,
        of="observed" if factor else "share",
        detectable_drop=detectable,
        cases_needed=required_count,
    )
