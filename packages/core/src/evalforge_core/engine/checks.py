"""Measures each check for each variant, slice and direction."""

import math
from collections.abc import Iterator
from dataclasses import replace

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.alignment.scopes import RunView, Scope, get_aggregate
from evalforge_core.engine.case_test import CaseTest
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.operators import DIRECTION_SIGNS, RULES
from evalforge_core.engine.pass_at_k import estimate_pass_at_k, require_repeats
from evalforge_core.engine.preconditions import require_one_scale, validate_check
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.cases import compute_mean_score
from evalforge_core.models.policy import Check, Policy
from evalforge_core.stats.intervals import compute_percentile

type _CaseTests = dict[tuple[object, ...], CaseTest]


def measure_policy(policy: Policy, runs: AlignedRuns) -> list[Measurement]:
    tests: _CaseTests = {}
    return [item for check in policy.checks for item in _measure_check(check, runs, tests)]


def _get_variant_test(
    template: Measurement, table: PairedScores, tests: _CaseTests
) -> CaseTest | None:
    """Return the case test of a whole variant, which all of its slices and checks share."""
    check, allowance = template.check, 0.0
    if not (table.baseline and table.size):
        return None
    if template.rule.is_allowance:
        mean = math.fsum(table.baseline.means) / table.size if check.relative else 1.0
        allowance = abs(check.value * mean)
    key = id(table), template.sign, allowance
    return tests.setdefault(key, CaseTest(table, template.sign, allowance))


def _needs_outcomes(check: Check) -> bool:
    return bool(check.tracks_cases or check.usual_missing or check.pass_k)


def _measure_check(check: Check, runs: AlignedRuns, tests: _CaseTests) -> list[Measurement]:
    if runs.unmet_requirements:
        return [Measurement(check, errors=tuple(runs.unmet_requirements))]
    runs = runs.outcome_view if _needs_outcomes(check) else runs
    rule, column = RULES[check.op], runs.candidate.get_column(check.metric)
    is_total = column.role == "total" if column else bool(runs.candidate.cases)
    summed = is_total and check.percentile is None and not rule.counts_cases
    try:
        direction = DIRECTION_SIGNS[validate_check(check, runs).direction]
        signs = rule.signs or (1 if check.pass_k else direction,)
        if not all(signs):
            raise CheckError("needs_direction")
        require_one_scale(check, runs, signs)
        runs = runs if rule.needs_baseline else runs.floor_view
        scopes = runs.scopes.select(check, pool_variants=summed or check.metric in COUNT_METRICS)
    except CheckError as problem:
        return [Measurement(check, errors=(problem,))]
    # A new variant or slice has nothing to regress from.
    scopes = [s for s in scopes if not (rule.needs_baseline and s.baseline and not s.baseline.rows)]
    templates = [
        Measurement(check, s, sign, direction, summed=summed) for s in scopes for sign in signs
    ]
    measurements = [
        measurement
        for template in templates
        for measurement in _measure_scope(template, runs, tests)
    ]
    role = "baseline" if rule.needs_baseline else "candidate"
    return measurements or [Measurement(check, errors=(CheckError("does_not_apply", role=role),))]


def _measure_scope(
    template: Measurement, runs: AlignedRuns, tests: _CaseTests
) -> Iterator[Measurement]:
    check, scope = template.check, template.scope
    column = runs.candidate.get_column(check.metric)
    assert scope is not None
    try:
        if not (column and column.values):
            yield _compare_aggregates(
                template, runs, _require_aggregate(runs.candidate, scope.candidate, check)
            )
            return
        table, unpaired = _pair_scope(template, runs, scope)
        whole = _pair_scope(template, runs, scope.whole)[0]
        template = replace(
            template,
            scores=table,
            variant_scores=whole,
            unpaired_baseline=unpaired,
            variant_test=_get_variant_test(template, whole, tests),
        )
        if not table.size and table.missing:
            raise _build_no_scores_error(table, runs)
        if not table.size:
            return
        if check.pass_k:
            require_repeats(table, check)
        measurement = _measure_cases(template, runs, table)
        is_excused = table.is_missing_at_most(check.max_missing or 0)
        span = None if template.summed else table.score_range
        if check.usual_missing and table.baseline and not is_excused:
            # Where no score was ever lost, a loss must still not be what lets the run pass.
            is_excused = not span or runs.baseline_has_missing_scores
        if not is_excused:
            worse_sign = (
                template.sign * (template.direction or 1) if check.pass_k else template.sign
            )
            worst_case = span and _measure_cases(
                template, runs, table.impute_worst(span.get_worst(worse_sign))
            )
            measurement = replace(measurement, counts_missing=True, worst_case=worst_case)
        yield measurement
    except CheckError as problem:
        yield replace(template, errors=(problem,))


def _pair_scope(
    template: Measurement, runs: AlignedRuns, scope: Scope
) -> tuple[PairedScores, list[float] | None]:
    """Return the scores to measure and, for an unpaired comparison, the baseline's."""
    check, rule = template.check, template.rule
    table = runs.pair_scores(
        scope, check.metric, paired=rule.needs_baseline, summed=template.summed
    )
    needs_pairs = rule.counts_cases or check.percentile is not None
    if (
        runs.rules.allow_mismatch
        and table.baseline
        and table.missing
        and not (table.size or needs_pairs)
    ):
        candidate_scope = replace(scope, baseline=None)
        unpaired = runs.floor_view.pair_scores(
            candidate_scope, check.metric, paired=False, summed=template.summed
        )
        if unpaired.size:
            return unpaired, [compute_mean_score(case.baseline) or 0.0 for case in table.missing]
    return table, None


def _measure_cases(template: Measurement, runs: AlignedRuns, table: PairedScores) -> Measurement:
    is_at_worst = table is not template.scores
    table = (
        estimate_pass_at_k(table, template.check, template.direction)
        if template.check.pass_k
        else table
    )
    percentile, divisor = template.check.percentile, 1 if template.summed else table.size

    def compute_statistic(scores: list[float]) -> float:
        if percentile is not None:
            return compute_percentile(scores, percentile)
        return math.fsum(scores) / (1 if template.summed else len(scores))

    candidate, measurement = (
        compute_statistic(table.candidate.means),
        replace(template, scores=table),
    )
    if not table.baseline:
        candidate = _apply_evaluator_weights(template, runs, candidate, worst_case=is_at_worst)
        if not template.unpaired_baseline:
            return _compare_aggregates(measurement, runs, candidate)
        return _record_values(measurement, candidate, compute_statistic(template.unpaired_baseline))
    measurement = _record_values(measurement, candidate, compute_statistic(table.baseline.means))
    if template.rule.counts_cases:
        test = measurement.case_test if template.check.confidence else None
        count = len(test.suspects) if test else table.count_changes(-template.sign)
        return replace(measurement, observed=float(count))
    if percentile is None:
        return replace(measurement, observed=math.fsum(table.changes.values()) / divisor)
    return measurement


def _apply_evaluator_weights(
    template: Measurement, runs: AlignedRuns, mean: float, *, worst_case: bool
) -> float:
    """A plain limit applies to the evaluator's aggregate, which may be weighted."""
    check, table, sign = template.check, template.scores, template.sign
    assert table is not None
    is_plain = not (check.confidence or check.pass_k) and check.percentile is None
    if (
        table.scope.slice
        or template.summed
        or not is_plain
        or runs.has_imputed_scores(check.metric)
    ):
        return mean
    aggregate = _require_aggregate(runs.candidate, table.scope.candidate, check)
    if worst_case and table.score_range:
        aggregate += (table.score_range.get_worst(sign) - aggregate) * table.missing_fraction
    return sign * min(sign * aggregate, sign * mean) if table.missing_count else aggregate


def _compare_aggregates(template: Measurement, runs: AlignedRuns, candidate: float) -> Measurement:
    if not (template.rule.needs_baseline and runs.baseline and template.scope):
        return _record_values(template, candidate, None)
    return _record_values(
        template,
        candidate,
        _require_aggregate(runs.baseline, template.scope.baseline, template.check),
    )


def _record_values(template: Measurement, candidate: float, baseline: float | None) -> Measurement:
    measurement = replace(
        template, candidate=candidate, baseline=baseline, observed=candidate - (baseline or 0)
    )
    if not math.isfinite(measurement.observed - measurement.limit):
        raise CheckError("overflow")
    return measurement


def _require_aggregate(run: Artifact, side: RunView | None, check: Check) -> float:
    if (aggregate := get_aggregate(run, side, check.metric)) is None:
        raise CheckError("unmeasured_variant")
    return aggregate


def _build_no_scores_error(table: PairedScores, runs: AlignedRuns) -> CheckError:
    statuses = {case.status for case in table.missing}
    reasons = {
        "all_absent": table.scope.candidate and not table.scope.candidate.rows,
        "all_unscored": not table.baseline,
        "ids_differ": runs.ids_differ,
        "all_rescored": "rescored" in statuses,
        "all_gone": "gone" in statuses,
    }
    return CheckError(next(filter(reasons.get, reasons), "all_missing"), count=len(table.missing))
