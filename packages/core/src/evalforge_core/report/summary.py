"""Builds the `Summary`: the main reason for the verdict, other findings and next steps."""

from collections.abc import Iterator
from dataclasses import replace

from evalforge_core.engine.case_status import CaseClassifier
from evalforge_core.engine.staleness import is_cached, is_same_run
from evalforge_core.flags import Flag
from evalforge_core.models.report import Summary
from evalforge_core.report.block_reasons import Finding, find_block_reasons
from evalforge_core.report.case_results import build_case_results
from evalforge_core.report.context import CHANGED_STATUSES, SummaryContext
from evalforge_core.report.next_steps import Action, NextStep, render_step
from evalforge_core.report.review import describe_weakenings
from evalforge_core.report.warnings import iter_remarks, iter_warnings
from evalforge_core.text import counted, quote_all


def list_findings(context: SummaryContext) -> list[Finding]:
    """Return the main finding, then the others."""
    review = context.review
    findings = find_block_reasons(context) if context.blocking else []
    if review.is_rejected:
        rejection = describe_rejection(context)
        return [*findings, rejection] if findings else [rejection]
    if review.is_approved:
        changes = review.weakenings and not findings
        text = f"The change {describe_weakenings(review.weakenings)}." if changes else ""
        first, *others = findings or [Finding(text or "Its own files replace the trusted ones.")]
        steps = context.suggest_explain("broken", "worse")
        first = first._replace(text=f"A drop was accepted. {first.text}", steps=steps)
        return [first, *(finding._replace(steps=()) for finding in others)]
    if review.needs_approval:
        # The change has recorded the drop already, so only the approval is left.
        findings = [
            finding._replace(steps=[s for s in finding.steps if s.action != Action.ACCEPT])
            for finding in findings
        ]
        return [*findings, describe_approval(context)]
    return findings or [_describe_pass(context)]


def describe_approval(context: SummaryContext) -> Finding:
    text = f"Needs approval: the change {describe_weakenings(context.review.weakenings)}."
    step = NextStep(Action.GATE, "Once a reviewer agrees", options=[Flag.ACCEPT_CHANGES])
    return Finding(text, ["edited"], [step], status="needs_approval")


def describe_rejection(context: SummaryContext) -> Finding:
    """Describe why the change's own files would block every run after its merge."""
    decision = context.review.decision
    if context.review.error or not decision:
        text = f"Once merged, the change's own files would fail every gate: {context.review.error}"
        return Finding(text, steps=[NextStep(Action.GATE, "Repair that, then")])
    classifier = CaseClassifier(decision.verdicts, decision.runs)
    cases, counts = build_case_results(classifier), classifier.count_statuses()
    reason = find_block_reasons(replace(context, decision=decision, cases=cases, counts=counts))[0]
    labels = dict.fromkeys(case.label for case in cases if case.status == "broken")
    detail = f"It does not accept {quote_all(labels, 5)}." if labels else reason.text
    text = f"The run does not pass against the change's own baseline and policy. {detail}"
    return Finding(text, steps=reason.steps, status=reason.status)


def build_summary(context: SummaryContext, findings: list[Finding]) -> Summary:
    reason = " ".join([findings[0].text, *_iter_caveats(context)])
    steps = [*finding.steps for finding in findings]
    if (context.blocking or context.review.is_rejected) and not (
        steps or context.review.is_approved
    ):
        steps = [NextStep(Action.GATE, "See every check", options=[Flag.VERBOSE])]
    steps_by_purpose: dict[str, NextStep] = {}
    for step in sorted(steps, key=lambda step: step.action):
        steps_by_purpose.setdefault(step.purpose, step)
    return Summary(
        reason=reason,
        shown=list(dict.fromkeys([*finding.shown for finding in findings])),
        findings=[finding.text for finding in findings[1:]],
        warnings=list(iter_warnings(context)),
        remarks=[*finding.remarks for finding in findings] + list(iter_remarks(context)),
        next_steps=[render_step(step, context.invocation) for step in steps_by_purpose.values()],
    )


def _describe_pass(context: SummaryContext) -> Finding:
    verdicts, invocation = context.decision.verdicts, context.invocation
    compared_count = context.count_cases("unchanged", "flaky", "fixed", "better", "broken", "worse")
    if suspect_count := context.count_cases("suspect"):
        text = f"Nothing blocks, but {counted(suspect_count, 'case')} may have broken."
    elif context.unchecked_falls or any(
        verdict.outcome == "warn" and verdict.reason != "noise" for verdict in verdicts
    ):
        text = "Nothing blocks."
    elif compared_count:
        text = f"No regression in {counted(compared_count, 'case')}."
    else:
        text = f"{counted(len(verdicts), 'check')} passed."
    if fixed_count := context.count_cases("fixed"):
        text += f" {counted(fixed_count, 'case')} got better."
    if context.count_cases("broken", "suspect"):
        steps, budget = context.suggest_explain("broken", "suspect"), context.decision.budget
        if budget.is_exhausted:
            options = [Flag.RECHECK_BUDGET, str(max(2 * budget.limit, 100))]
            steps += [NextStep(Action.GATE, "To be sure", options=options)]
        elif not (context.decision.rechecks or context.invocation.run):
            steps += [NextStep(Action.GATE, "To be sure", options=[Flag.RECHECK_WITH, "COMMAND"])]
        return Finding(text, ["broken", "suspect", "edited"], steps)
    is_recorded = context.runs.inputs.proposed
    has_changes = context.count_cases("fixed", "added", *CHANGED_STATUSES) and not is_recorded
    steps = (
        [NextStep(Action.ACCEPT, "To record that")] if has_changes and not invocation.subset else []
    )
    return Finding(text, CHANGED_STATUSES, steps if invocation.can_accept else [])


def _iter_caveats(context: SummaryContext) -> Iterator[str]:
    is_fresh = context.invocation.run or context.count_cases("broken", "suspect", "fixed")
    if not is_fresh and is_same_run(context.runs):
        yield "The candidate is the same run as the baseline, or identical to it."
    if (budget := context.decision.budget).is_exhausted:
        yield f"The recheck budget of {counted(budget.limit, 'evaluation')} ran out."
    if left_out := context.invocation.left_out_count:
        yield f"Only a part was gated: {counted(left_out, 'case')} left out."
    if is_cached(context.runs.candidate):
        yield "Every answer came from the cache, so the run cannot show a change in the model."
    retired = dict.fromkeys(case.label for case in context.cases if case.status == "retired")
    if retired and not context.review.weakenings:
        yield f"Reworded or retired: {quote_all(retired, 3)}."
