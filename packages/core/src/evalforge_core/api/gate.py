"""The gate: from two runs and a policy to a report. It reads and writes no file."""

from collections.abc import Sequence
from dataclasses import replace

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.baseline.merge import merge_baselines
from evalforge_core.baseline.review import Proposal, review_proposal
from evalforge_core.engine.evaluate import Decision, evaluate_policy
from evalforge_core.errors import InputError
from evalforge_core.execution.evaluator import Evaluator
from evalforge_core.flags import Flag
from evalforge_core.gc_control import disable_gc
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.policy import Policy
from evalforge_core.models.redaction import redact_report
from evalforge_core.models.report import Report
from evalforge_core.report.builder import build_report, start_digests
from evalforge_core.report.next_steps import Invocation
lazy from evalforge_core.alignment.subset import Subset, apply_subset, restrict_policy
lazy from evalforge_core.baseline.rescoring import rescore_baseline
lazy from evalforge_core.policy.defaults import builtin_policy

_DEFAULT_INVOCATION = Invocation()
_NO_PROPOSAL = Proposal()


def gate(
    candidate: Artifact,
    baseline: Artifact | Sequence[Artifact] | None = None,
    policy: Policy | None = None,
    *,
    rechecks: Sequence[Artifact] = (),
    rerun: Evaluator | None = None,
    control: Evaluator | None = None,
    controls: Sequence[Artifact] = (),
    recheck_budget: int | None = None,
    subset: Subset | None = None,
    proposal: Proposal = _NO_PROPOSAL,
    invocation: Invocation = _DEFAULT_INVOCATION,
) -> Report:
    """Decide whether the candidate may be released. With no policy, the built-in one applies.

    `proposal` has the change's own files, where `baseline` and `policy` are trusted copies.
    """
    if isinstance(baseline, Sequence):
        baseline = merge_baselines(baseline) if baseline else None
    rules = policy or (builtin_policy(candidate, baseline) if baseline else None)
    if rules is None:
        raise build_no_checks_error()
    is_sample, consumed = invocation.base.is_baseline, list[Artifact]()

    def evaluate(inputs: GateInputs, checks: Policy) -> Decision:
        if subset:
            run, reference, _ = apply_subset(subset, inputs.candidate, inputs.baseline)
            inputs = replace(inputs, candidate=run, baseline=reference)
            checks = restrict_policy(checks, list(filter(None, [run, reference])))
        if consumed and inputs.baseline:
            rescored = rescore_baseline(inputs.candidate, inputs.baseline, consumed, None)
            inputs = replace(inputs, baseline=rescored.baseline)
        if proposal.candidate:  # The evaluators' exports are read the trusted way.
            return evaluate_policy(inputs, checks)
        base = None if is_sample else control
        return evaluate_policy(inputs, checks, rerun, base, max_evaluations=recheck_budget)

    with disable_gc(), start_digests(candidate, baseline) as digests:
        trusted, trusted_rules, proposed = baseline, rules, proposal.baseline
        if subset:
            proposed = proposed and apply_subset(subset, candidate, proposed)[1]
            candidate, baseline, count = apply_subset(subset, candidate, baseline)
            rules = restrict_policy(rules, list(filter(None, [candidate, baseline])))
            invocation = replace(invocation, subset=subset.to_arguments(), left_out_count=count)
        if baseline and (control or controls) and not is_sample:
            baseline, consumed, controls, count = rescore_baseline(
                candidate, baseline, controls, control
            )
            invocation = replace(invocation, rescored_count=count)
        inputs = GateInputs(
            candidate, baseline, rechecks, proposed, invocation.is_trusted, controls
        )
        decision = evaluate_policy(inputs, rules, rerun, control, max_evaluations=recheck_budget)
        review = review_proposal(
            proposal, decision, trusted, trusted_rules, evaluate, is_sample=is_sample
        )
        report = build_report(
            decision, review, rules, invocation, digests, is_builtin=policy is None
        )
        control_digests = [*report.evidence.control_sha256, *(run.digest() for run in consumed)]
        update: dict[str, object] = {"control_sha256": sorted(control_digests)}
        if subset:
            update |= {"only": subset.only, "only_cases": list(subset.cases)}
        evidence = report.evidence.model_copy(update=update)
        return redact_report(report.model_copy(update={"evidence": evidence}))


def build_no_checks_error() -> InputError:
    return InputError(
        "there is nothing to check without a baseline or a policy",
        fix=f"write both with `evalforge init RUN`, or pass {Flag.BASELINE}, {Flag.POLICY} "
        f"or {Flag.SUITE}",
    )
