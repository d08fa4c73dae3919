"""The reasons for a block, in order of priority, each with its next steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalforge_core.alignment.call_outcomes import find_crashes
from evalforge_core.alignment.check_error import CheckError
from evalforge_core.flags import Flag
from evalforge_core.models.report import CaseResult, CaseStatus, Status
from evalforge_core.report.changed_cases import find_worst_cases
from evalforge_core.report.check_errors import format_check_error, list_check_errors
from evalforge_core.report.context import CHANGED_STATUSES, SummaryContext
from evalforge_core.report.messages import (
    STATUS_LABELS,
    describe_change,
    describe_violation,
    format_scope,
    format_slice,
    is_regression,
    rank_severity,
    select_worst_per_check,
)
from evalforge_core.report.next_steps import Action, NextStep
from evalforge_core.text import counted, quote, quote_all

_UNPAIRED_ERRORS = {"all_gone", "all_rescored"}
_ACCEPTABLE_ERRORS = {"identity_changed", "mismatch", "metric_changed", "producer_changed"}
_ACCEPTABLE_ERRORS |= {"variants_unclear", "new_scale", "position", "all_absent", *_UNPAIRED_ERRORS}
_OUTAGE_ERRORS = {"all_missing", "all_unscored", "unmeasured", "unmeasured_variant"}
STATUS_PRIORITY: tuple[Status, ...] = "regression", "not_evaluated", "needs_approval", "passed"
_MIN_SCOPE_FRACTION = 0.75
_RERUN_STEP = NextStep(Action.GATE, "Rerun, then")


class Finding(NamedTuple):
    text: str
    shown: Sequence[CaseStatus] = ()
    steps: Sequence[NextStep] = ()
    remarks: Sequence[str] = ()
    status: Status = "not_evaluated"


def find_block_reasons(context: SummaryContext) -> list[Finding]:
    crash_count = context.crash_count
    outage, changed = list(_find_outage(context, crash_count)), list(_find_changed_cases(context))
    reported_kinds = {"missing", *_OUTAGE_ERRORS} if outage else set()
    reported_kinds |= {"missing", *_UNPAIRED_ERRORS} if changed else set()
    findings = [*outage, *changed, *_find_check_errors(context, reported_kinds)]
    # Cases that an outage broke are no evidence of a regression.
    if not (outage and 0 < crash_count >= context.count_cases("broken")):
        regression = list(_find_regression(context, has_outage=bool(outage)))
        # A break leads, since accepting the other changes would record it too.
        index = len(outage) if context.count_cases("broken") else len(findings)
        findings[index:index] = regression
        findings += _find_violations(context)
    if failure := context.decision.failures.get("recheck"):
        text = f"The recheck failed, so no case could be cleared as flaky: {failure}"
        step = NextStep(Action.GATE, "Fix the command, then")
        findings.append(Finding(text, ["broken", "suspect"], [step]))
    if failure := context.decision.failures.get("control"):
        findings.append(Finding(f"The control failed, so it cleared nothing: {failure}"))
    if outage:  # An outage must not become the baseline.
        return [
            finding._replace(steps=[step for step in finding.steps if step.action != Action.ACCEPT])
            for finding in findings
        ]
    if findings:
        return findings
    verdict = context.blocking[0]
    text = format_check_error(CheckError(verdict.error or "unscored"), verdict.measurement.check)
    step = context.build_accept_step() if verdict.error == "changed" else _RERUN_STEP
    return [Finding(text, ["missing", *CHANGED_STATUSES], [step])]


def _find_outage(context: SummaryContext, crash_count: int) -> Iterator[Finding]:
    runs, (unscored_count, metrics) = context.runs, _count_unscored_cases(context)
    blocks_on_missing = any(
        verdict.missing.too_many_unscored
        or (verdict.error in ("missing", "others_missing") and (unscored_count or crash_count))
        or any(error.kind in _OUTAGE_ERRORS for error in verdict.measurement.errors)
        for verdict in context.blocking
    )
    baseline_errors = runs.baseline.metrics.get("error_rate") if runs.baseline else None
    max_error_rate = 2 * baseline_errors.value if baseline_errors else 0
    is_error_spike = (
        2 * crash_count > context.count_cases("broken")
        and runs.candidate.metrics["error_rate"].value > max_error_rate
    )
    shown: list[CaseStatus]
    if crash_count and (blocks_on_missing or is_error_spike):
        text, shown = f"{counted(crash_count, 'call')} failed", ["broken", "missing"]
        if (other_count := context.count_cases("missing") - crash_count) > 0:
            text += f", and {counted(other_count, 'more case')} got no score"
    elif blocks_on_missing and unscored_count:
        text = f"{counted(unscored_count, 'case')} got no score for {quote_all(metrics, 2)}"
        shown = ["missing"]
    else:
        return
    steps = [*context.suggest_explain(*shown), _RERUN_STEP]
    yield Finding(f"{text}: rerun the evaluation.", shown, steps)


def _count_unscored_cases(context: SummaryContext) -> tuple[int, list[str]]:
    """Return the number of cases with a missing score, whatever their status, and the metrics."""
    tables = {
        (table.scope.variant, measurement.check.metric): table
        for measurement in context.decision.measurements
        if (table := measurement.variant_scores)
    }
    case_keys = set()
    metrics: dict[str, None] = {}
    for (variant, metric), table in tables.items():
        unscored = (case for case in table.missing if case.status == "missing")
        for case in (*unscored, *map(table.get_case, table.missing_fractions)):
            case_keys.add((variant, table.get_identity(case)[0]))
            metrics[metric] = None
    return len(case_keys), list(metrics)


def _find_changed_cases(context: SummaryContext) -> Iterator[Finding]:
    is_cause = any(
        verdict.missing.too_many_changed
        or verdict.error == "missing"
        or any(error.kind in _UNPAIRED_ERRORS for error in verdict.measurement.errors)
        for verdict in context.blocking
    )
    counts = {STATUS_LABELS[s]: count for s in CHANGED_STATUSES if (count := context.counts.get(s))}
    if not (is_cause and counts):
        return
    parts = [f"{count:,} {label}" if len(counts) > 1 else label for label, count in counts.items()]
    total = counted(sum(counts.values()), "case")
    text = f"{total} cannot be compared with the baseline ({', '.join(parts)})."
    yield Finding(text, CHANGED_STATUSES, [context.build_accept_step()], status="needs_approval")


def _find_check_errors(context: SummaryContext, reported_kinds: set[str]) -> Iterator[Finding]:
    """Yield a finding for each kind of check error not in `reported_kinds`, and add the kind."""
    for verdict in context.blocking:
        scope, check = verdict.measurement.scope, verdict.measurement.check
        for error in list_check_errors(verdict):
            # The removed cases already include a slice that is absent.
            is_implied = error.kind == "all_absent" and "all_gone" in reported_kinds
            if error.kind in reported_kinds or (is_implied and scope and scope.slice):
                continue
            reported_kinds.add(error.kind)
            text = format_check_error(error, check)
            if verdict.error == "no_direction":
                text = f"{describe_change(verdict)}. {text}"
            elif prefix := format_scope(verdict).strip():
                text = f"{prefix[0].upper()}{prefix[1:]}: {text}"
            yield Finding(
                text,
                (),
                _suggest_steps(context, error.kind, check.metric),
                status="needs_approval" if error.kind in _ACCEPTABLE_ERRORS else "not_evaluated",
            )


def _suggest_steps(context: SummaryContext, error_kind: str, metric: str) -> list[NextStep]:
    if error_kind in _ACCEPTABLE_ERRORS:
        return [context.build_accept_step()]
    if error_kind in ("no_direction", "needs_direction"):
        # `no_change` in a policy file would still block a change in either direction.
        needs_edit = error_kind == "no_direction" and not context.is_builtin
        edit = ", set its op to no_regression, then" if needs_edit else ""
        return [
            NextStep(Action.GATE, f"If {direction} is better{edit}", options=[flag, metric])
            for direction, flag in (("higher", Flag.HIGHER), ("lower", Flag.LOWER))
        ]
    if error_kind in ("needs_baseline", "requires_baseline"):
        return [NextStep(Action.GATE, "Name an earlier run", options=[Flag.BASELINE, "OLD-RUN"])]
    return [_RERUN_STEP] if error_kind in (*_OUTAGE_ERRORS, "missing") else []


def _find_regression(context: SummaryContext, *, has_outage: bool) -> Iterator[Finding]:
    regressions = [v for v in context.blocking if v.outcome == "fail" and is_regression(v)]
    broken_count = context.count_cases("broken")
    if not (regressions or (broken_count and has_outage)):
        return
    scope, scope_count = _find_broken_scope(context.cases)
    regressions.sort(key=lambda v: (*rank_severity(v), format_scope(v) == scope), reverse=True)
    sentences, remarks = [], []
    if broken_count:
        share = "all" if scope_count == broken_count else f"{scope_count:,} of them"
        sentences.append(f"{counted(broken_count, 'case')} broke{scope and f', {share}{scope}'}.")
    # A case can break while flaky cases raise the mean.
    is_mixed = broken_count and context.count_cases("inherited")  # The mean includes their fall.
    if regressions and not is_mixed and (not broken_count or rank_severity(regressions[0])[1] > 0):
        worst_scope = format_scope(regressions[0])
        suffix = " there" if scope and worst_scope == scope else worst_scope
        sentences.append(f"{describe_change(regressions[0])}{suffix}.")
        if other_metrics := list(dict.fromkeys(v.measurement.check.metric for v in regressions))[
            1:
        ]:
            remarks.append(f"Also worse: {quote_all(other_metrics, 3)}.")
    steps = context.suggest_explain("broken", "worse")
    # `accept` cannot record a case that has no score.
    if not 0 < broken_count <= len(find_crashes(context.runs.outcome_view.candidate)):
        steps.append(context.build_accept_step())
    yield Finding(
        " ".join(sentences), ["broken" if broken_count else "worse"], steps, remarks, "regression"
    )


def _find_broken_scope(cases: Sequence[CaseResult]) -> tuple[str, int]:
    """Format the slice, or else the variant, that has nearly all broken cases, and count them."""
    broken = [case for case in cases if case.status == "broken"]
    if len(broken) < 2:
        return "", 0
    sizes, broken_sizes = (
        Counter((k, v) for case in group for k, values in case.slices.items() for v in set(values))
        for group in (cases, broken)
    )
    min_count = _MIN_SCOPE_FRACTION * len(broken)
    common = [
        group
        for group, count in broken_sizes.items()
        if count >= min_count and sizes[group] < len(cases)
        if count == len(broken) or 2 * sizes[group] <= len(cases)
    ]
    if common:
        # A single-valued key, such as a topic, is more informative than one of several tags.
        list_keys = {key for case in cases for key, values in case.slices.items() if values[1:]}
        best = min(common, key=lambda s: (-broken_sizes[s], sizes[s], s[0] in list_keys, s))
        return format_slice(*best), broken_sizes[best]
    variants = {case.variant for case in broken}
    is_one_of_several = len(variants) == 1 < len({case.variant for case in cases})
    return f" for {quote(variants.pop())}" if is_one_of_several else "", len(broken)


def _find_violations(context: SummaryContext) -> Iterator[Finding]:
    failures = [v for v in context.blocking if v.outcome == "fail" and not is_regression(v)]
    cases = context.runs.candidate.cases
    for verdict in select_worst_per_check(failures):
        measurement, text = verdict.measurement, describe_violation(verdict)
        steps = context.suggest_explain("broken", "worse")
        if measurement.rule.needs_baseline:
            steps.append(context.build_accept_step())
        elif measurement.scores and (
            worst := find_worst_cases(measurement.scores, measurement.sign)
        ):
            if not context.count_cases("broken", "worse"):
                text += f" Worst: {quote_all(case.label for case in worst[:3])}."
            if not steps and cases and cases.origins:
                steps.append(context.build_explain_step(worst[0]))
        yield Finding(text, ["broken", "worse"], steps, status="regression")
