"""The messages that do not affect the verdict: warnings, remarks and notices."""

import math
from collections.abc import Iterator
from operator import ne

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.scopes import align_slice_values, get_aggregate
from evalforge_core.engine.budgets import COST
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.operators import DIRECTION_SIGNS, RULES
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.summary import IGNORED_VALUES_KEY
from evalforge_core.report.check_results import is_within_noise
from evalforge_core.report.context import SummaryContext
from evalforge_core.report.messages import (
    describe_change,
    describe_violation,
    format_scope,
    rank_severity,
    select_worst_per_check,
)
from evalforge_core.report.unchecked import iter_unmatched_identities
from evalforge_core.text import counted, number, quote, quote_all

_MIN_REPORTED_COST_CHANGE = 0.025
_MIN_UNBOUNDED_CASES = 200
_MAX_USUAL_ERROR_RATE = 0.05
_MAX_EXPECTED_REPEATS = 10


def iter_warnings(context: SummaryContext) -> Iterator[str]:
    """Yield `Summary.warnings`. Each states why it does not block."""
    warned = [v for v in context.decision.verdicts if v.outcome == "warn" and v.reason != "noise"]
    soft = [
        v
        for v in warned
        if v.measurement.check.severity == "warning" and not v.measurement.meets_limit
    ]
    reported_metrics = context.blocked_metrics | {
        verdict.measurement.check.metric for verdict in soft
    }
    for usage in context.resource_usage:
        if usage.is_notable and usage.metric not in reported_metrics:
            name = "Cost" if usage.metric == COST else "Latency"
            name += f" of {quote(usage.variant)}" if usage.variant else ""
            ratio = usage.candidate / usage.baseline
            rise = (
                f"{number(ratio, 2)} times the baseline's" if ratio >= 2 else f"up {ratio - 1:.0%}"
            )
            is_checked = usage.metric in context.checked_metrics
            reason = "The policy allows that" if is_checked else "No check limits it"
            yield f"{name} is {rise}. {reason}, so it does not block."
    for verdict in select_worst_per_check(soft):
        yield f"{describe_violation(verdict)} That check only warns, so it does not block."
    if not context.blocking:
        borderline = [v for v in warned if v.reason == "near" and v not in soft]
        if borderline and not context.count_cases("suspect"):  # The verdict names suspects.
            worst = max(borderline, key=rank_severity)
            change = describe_change(worst) + format_scope(worst)
            yield f"{change}. That could still be chance, so it does not block."
        if failure := context.decision.failures.get("recheck"):
            yield f"The recheck failed, but the run passes without it: {failure}"
        if failure := context.decision.failures.get("control"):
            yield f"The control failed, but the run passes without it: {failure}"
    if text := _describe_inherited(context):
        yield " ".join([text, *_iter_model_changes(context)])
    yield from context.unchecked_falls
    yield from _iter_coverage_notices(context)


def _describe_inherited(context: SummaryContext) -> str:
    base = context.invocation.base.name
    shifted = [
        v
        for v in context.decision.verdicts
        if v.reason == "shared" and (test := v.measurement.case_test) and test.is_shifted
    ]
    if count := context.invocation.rescored_count:
        subject = f"{counted(count, 'case')} {'is' if count == 1 else 'are'} scored differently"
        return f"Not this change: {subject} on {base} too, so its scores replace the baseline's."
    labels = dict.fromkeys(case.label for case in context.cases if case.status == "inherited")
    # A fresh run of the base revision is one sample, so a case that then fails there is flaky.
    if labels and not context.invocation.base.is_baseline:
        count = context.count_cases("inherited")
        subject = f"{counted(count, 'case')} now {'fails' if count == 1 else 'fail'}"
        return f"Not this change: {subject} on {base} too ({quote_all(labels, 3)})."
    if shifted:
        change = describe_change(max(shifted, key=rank_severity))
        return f"Not this change: {change}, and on {base} too."
    return ""


def _iter_model_changes(context: SummaryContext) -> Iterator[str]:
    inputs = context.runs.inputs
    new, old = (_get_models(run) for run in (inputs.candidate, inputs.baseline))
    for role in sorted(new.keys() & old.keys(), reverse=True):
        if new[role] != old[role]:
            yield f"The {role} is now {quote_all(new[role], 3)} (was {quote_all(old[role], 3)})."


def _get_models(run: Artifact | None) -> dict[str, list[str]]:
    variants = run.cases.variants if run and run.cases else []
    return (run.models if run else {}) or ({"model": variants} if len(variants) == 1 else {})


def iter_remarks(context: SummaryContext) -> Iterator[str]:
    """Yield `Summary.remarks`: what the decision ignored or assumed."""
    if {verdict.outcome for verdict in context.blocking} == {"fail"}:
        verdicts = context.decision.verdicts
        missed = {
            v.measurement.check.metric
            for v in verdicts
            if v.outcome != "pass" or is_within_noise(v)
        }
        if passing := [name for name in context.checked_metrics if name not in missed]:
            yield f"Within limits: {quote_all(passing, 3)}."
        if doubtful := [
            n for n in context.checked_metrics if n in missed - context.blocked_metrics
        ]:
            yield f"Past a limit, but not blocking: {quote_all(doubtful, 3)}."
    nouns, counts = {"flaky": "flaky case", "added": "new case"}, context.counts
    ignored = [counted(counts[s], nouns[s]) for s in counts if s in nouns]
    if not context.blocking:
        suffixes = {"missing": "with no score", "gone": "gone", "rescored": "scored differently"}
        ignored += [f"{counted(counts[s], 'case')} {suffixes[s]}" for s in counts if s in suffixes]
    if ignored:
        yield f"Ignored: {', '.join(ignored)}."
    if repaired := context.decision.rechecks and context.runs.outcome_view.repaired_rows:
        yield f"{counted(len(repaired), 'call')} failed at first, and worked in a recheck."
    if context.blocking and (count := counts.get("suspect")) and not context.decision.failures:
        labels = quote_all((case.label for case in context.cases if case.status == "suspect"), 3)
        yield f"Unresolved, {counted(count, 'case')} that may have broken: {labels}."
    for usage in context.resource_usage:
        change = usage.candidate / usage.baseline - 1
        is_reported = usage.is_notable or usage.variant or COST in context.blocked_metrics
        if usage.metric == COST and abs(change) >= _MIN_REPORTED_COST_CHANGE and not is_reported:
            yield f"Cost is {'up' if change > 0 else 'down'} {abs(change):.0%}."
    changes = list(_iter_model_changes(context))
    yield from () if _describe_inherited(context) else changes
    for notice in _iter_pairing_notices(context.runs):
        if not (
            changes and len(context.runs.scopes.pairs) == 1 and notice.startswith("The variant")
        ):
            yield notice
    if context.invocation.run and (budget := context.decision.budget).spent:
        yield f"Spent {counted(budget.spent, 'extra evaluation')}."


def list_notices(context: SummaryContext) -> list[str]:
    """Return `Report.notices`, without duplicates."""
    runs, measurements = context.runs, context.decision.measurements
    notices = [*_iter_coverage_notices(context), *_iter_pairing_notices(runs)]
    notices += [*_iter_error_rate_notices(runs), *_iter_slice_notices(runs, measurements)]
    notices += [*_iter_measurement_notices(measurement, runs) for measurement in measurements]
    return list(dict.fromkeys(notices))


def _iter_coverage_notices(context: SummaryContext) -> Iterator[str]:
    """Yield a notice for each condition under which a regression could go undetected."""
    candidate, baseline = context.runs.candidate, context.runs.baseline
    yield from iter_unmatched_identities(context.runs)
    for check in context.policy.checks:
        metric = candidate.metrics.get(check.metric)
        if metric and sum(RULES[check.op].signs) * DIRECTION_SIGNS[metric.direction] < 0:
            yield (
                f"The check {quote(check.id)} guards only the good side: {metric.direction} is "
                f"better for {quote(check.metric)}, so {check.op} cannot catch a regression."
            )
    if isinstance(unread := candidate.metadata.get(IGNORED_VALUES_KEY), dict):
        nested = quote_all(unread)
        yield f"The numbers in {nested} are not read: a summary's metrics are at its top level."
    if not (cases := candidate.cases):
        return
    count = candidate.metrics.get("test_cases")
    row_count = len(cases.id) // (len(cases.variants) or 1)
    if count and cases.id_source == "content" and row_count > _MAX_EXPECTED_REPEATS * count.value:
        yield (
            f"{row_count:,} rows count as {counted(int(count.value), 'case')}, since they repeat "
            f"the same inputs. If they are different cases, name their id with {Flag.ID_COLUMN}."
        )
    if not (baseline and baseline.cases):
        return
    if baseline.producer.name != candidate.producer.name:
        yield (
            f"The candidate is from {quote(candidate.producer.name)} and the baseline from "
            f"{quote(baseline.producer.name)}. Check that these are the right files."
        )
    scores = [name for name, column in baseline.cases.columns.items() if column.role == "score"]
    if unmeasured := [name for name in scores if name in (baseline.unmeasured or ())]:
        yield f"The baseline has no score for {quote_all(unmeasured)}, so no change can be seen."


def _iter_pairing_notices(runs: AlignedRuns) -> Iterator[str]:
    candidate, baseline = runs.candidate.cases, runs.baseline and runs.baseline.cases
    if not (candidate and baseline):
        return
    if "position" in (baseline.id_source, candidate.id_source):
        yield (
            "Cases with nothing to identify them are paired by position, so both runs must "
            f"keep the same order. Export the inputs too, or use {Flag.ID_COLUMN}."
        )
    if runs.group_keys:
        yield f"The cases are drawn anew, so they are compared by {quote_all(runs.group_keys)}."
    for new, old, method in runs.scopes.pairs:
        if old is None and method == "name":
            yield f"The variant {quote(new)} is new: it has no baseline."
        elif new and method == "part":
            yield f"The variant {quote(new)} is paired with the baseline's {quote(old)}."
        elif new and old and method == "order":
            yield f"The variant {quote(new)} is paired by order with the baseline's {quote(old)}."


def _iter_error_rate_notices(runs: AlignedRuns) -> Iterator[str]:
    for run, min_rate, effect in (
        (runs.candidate, 0, "candidate, so its scores reflect those errors too."),
        (runs.baseline, _MAX_USUAL_ERROR_RATE, "baseline, so it sets a low bar. Run it again."),
    ):
        for name, metric in run.metrics.items() if run else ():
            column = run.get_column(name) if run else None
            is_error_rate = column and column.role == "measure" and name.endswith("error_rate")
            if is_error_rate and metric.value > min_rate:
                yield f"{quote(name)} is {number(metric.value * 100, 3)}% in the {effect}"


def _iter_slice_notices(runs: AlignedRuns, measurements: list[Measurement]) -> Iterator[str]:
    candidate, baseline = runs.candidate.cases, runs.baseline and runs.baseline.cases
    if not (candidate and baseline):
        return
    keys = {key for m in measurements if m.scope for key, _ in m.scope.slice}
    for key in sorted(keys & candidate.slices.keys() & baseline.slices.keys()):
        aligned_values = align_slice_values(candidate, baseline, key)[0]
        if count := sum(map(ne, candidate.slices[key], aligned_values, strict=False)):
            yield f"{quote(key)} changed for {counted(count, 'row')}; the baseline's value is used."


def _iter_measurement_notices(measurement: Measurement, runs: AlignedRuns) -> Iterator[str]:
    table, check, metric = measurement.scores, measurement.check, quote(measurement.check.metric)
    if table is None or measurement.errors:
        return
    if check.confidence and not table.score_range and table.size < _MIN_UNBOUNDED_CASES:
        yield (
            f"{metric} is unbounded and has fewer than {_MIN_UNBOUNDED_CASES} cases, so its "
            "interval cannot allow for spikes that were not seen."
        )
    if measurement.unpaired_baseline:
        yield f"No cases pair for {metric}, so the runs' means are compared (allow_mismatch)."
    view, column = table.scope.candidate, runs.candidate.get_column(check.metric)
    is_partial = table.scope.slice or table.missing_count or table.added
    if view and column and column.role == "score" and not (is_partial or measurement.summed):
        weighted = get_aggregate(runs.candidate, view, check.metric)
        mean = math.fsum(table.candidate.means) / table.size
        if weighted is not None and not math.isclose(weighted, mean, rel_tol=1e-6, abs_tol=1e-9):
            yield (
                f"The evaluator's own mean for {metric} is weighted ({number(weighted)}). Changes, "
                f"slices and intervals weigh each case the same ({number(mean)})."
            )
