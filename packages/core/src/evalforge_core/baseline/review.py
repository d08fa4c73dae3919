"""Reviews a change's own baseline and policy, which become the trusted ones once it is merged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.engine.evaluate import Decision
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.policy import Policy
from evalforge_core.report.review import Review, Weakening, WeakeningKind
lazy from evalforge_core.baseline.weakening import find_weakenings


@dataclass(frozen=True)
class Proposal:
    """The change's own files. A field is None where the trusted one still applies."""

    baseline: Artifact | None = None
    policy: Policy | None = None
    candidate: Artifact | None = None
    """The candidate, as the change's baseline would read it."""
    error: str | None = None
    """Why they cannot be read."""
    is_approved: bool = False
    drops_baseline: bool = False
    """Whether later runs are to be compared with the base revision alone."""


def review_proposal(
    proposal: Proposal,
    decision: Decision,
    trusted: Artifact | None,
    policy: Policy,
    evaluate: Callable[[GateInputs, Policy], Decision],
    *,
    is_sample: bool,
) -> Review:
    """With `is_sample`, `trusted` is a fresh run of the base revision."""
    if proposal.error or not (proposal.baseline or proposal.policy or proposal.drops_baseline):
        return Review(error=proposal.error)
    inputs, weakenings = decision.runs.inputs, []
    if trusted and proposal.baseline:
        is_run = proposal.baseline is inputs.candidate
        rechecks = decision.runs.outcome_view.recheck_scores if is_run else {}
        weakenings = find_weakenings(
            trusted, proposal.baseline, policy, rechecks, is_sample=is_sample
        )
    elif proposal.drops_baseline:
        weakenings = [Weakening(WeakeningKind.BASELINE_REMOVED, "")]
    needs_approval = decision.blocks or bool(weakenings)
    if needs_approval and not proposal.is_approved:
        return Review(weakenings)
    policies = [_drop_repaired_checks(policy, proposal, decision)] if needs_approval else []
    if proposal.policy or not (needs_approval or proposal.baseline is inputs.candidate):
        policies.append(proposal.policy or policy)
    inputs = replace(
        inputs,
        candidate=proposal.candidate or inputs.candidate,
        baseline=proposal.baseline or inputs.baseline,
        proposed=None if proposal.baseline else inputs.proposed,
        controls=() if is_sample else inputs.controls,
        approved_ids={item.case_id for item in weakenings if item.case_id},
    )
    last = None
    for rules in filter(None, policies):
        last = evaluate(inputs, rules)
        inputs = last.runs.inputs
        if last.blocks:
            break
    return Review(weakenings, needs_approval, last)


def _drop_repaired_checks(policy: Policy, proposal: Proposal, decision: Decision) -> Policy | None:
    """Return `policy` without the checks that no run can answer and that the change replaces."""
    kept = proposal.policy.checks if proposal.policy else policy.checks
    unanswered = {verdict.measurement.check.id for verdict in decision.verdicts if verdict.blocks}
    unanswered -= {v.measurement.check.id for v in decision.verdicts if not v.measurement.errors}
    checks = [check for check in policy.checks if check.id not in unanswered or check in kept]
    comparison = (proposal.policy or policy).comparison
    return (
        policy.model_copy(update={"checks": checks, "comparison": comparison}) if checks else None
    )
