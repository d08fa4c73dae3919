"""Builds a `Report` and its evidence from a `Decision`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.scopes import Scope, get_aggregate
from evalforge_core.engine.case_status import CaseClassifier
from evalforge_core.engine.evaluate import Decision
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.digest import DIGEST_FORMAT
from evalforge_core.models.policy import Policy
from evalforge_core.models.report import CheckResult, Evidence, MetricRow, Report, RunEvidence
from evalforge_core.report.block_reasons import STATUS_PRIORITY
from evalforge_core.report.case_results import build_case_results
from evalforge_core.report.changed_cases import list_case_changes
from evalforge_core.report.check_results import build_check_result
from evalforge_core.report.context import SummaryContext
from evalforge_core.report.next_steps import Invocation
from evalforge_core.report.review import Review
from evalforge_core.report.summary import build_summary, list_findings
from evalforge_core.report.warnings import list_notices
lazy from evalforge_core.parallel import run_in_fork

_MIN_PARALLEL_ROWS = 20_000


def build_report(
    decision: Decision,
    review: Review,
    policy: Policy,
    invocation: Invocation,
    get_digests: Callable[[], list[str]],
    *,
    is_builtin: bool,
) -> Report:
    is_accepted = review.is_approved and not review.is_rejected
    passed = is_accepted or not (decision.blocks or review.needs_approval or review.is_rejected)
    results = list(map(build_check_result, decision.verdicts))
    for index, result in enumerate(results):
        if is_accepted and result.blocks:
            message = f"{result.message} The change's own baseline accepts this."
            results[index] = result.model_copy(update={"outcome": "warn", "message": message})
    classifier = CaseClassifier(decision.verdicts, decision.runs)
    cases, counts = (
        build_case_results(classifier, base=invocation.base),
        classifier.count_statuses(),
    )
    context = SummaryContext(decision, policy, cases, counts, invocation, review, is_builtin)
    findings = list_findings(context)
    if review.needs_approval or review.is_rejected:
        results.append(build_review_result(findings[-1].text))
    statuses = [finding.status for finding in findings]
    # A regression that the change's baseline records lacks only its approval.
    if review.needs_approval and _is_recorded(context):
        statuses = [status for status in statuses if status != "regression"]
    return Report(
        policy_name=policy.name,
        passed=passed,
        status="passed" if passed else min(statuses, key=STATUS_PRIORITY.index),
        accepted=is_accepted,
        summary=build_summary(context, findings),
        checks=results,
        cases=cases,
        case_counts=counts,
        notices=list_notices(context),
        changes=list(list_case_changes(decision.measurements)),
        metrics=list(_build_metric_rows(decision.runs, policy)),
        builtin_policy=policy.to_document() if is_builtin else None,
        evidence=_build_evidence(decision.runs, review, policy, get_digests()),
    )


def build_review_result(message: str) -> CheckResult:
    """Return a blocking result, so that a report of checks alone shows the block too."""
    return CheckResult(
        id="own-files",
        metric="unapproved_changes",
        op="lte",
        expected=0.0,
        actual=1.0,
        severity="error",
        outcome="error",
        message=message,
    )


def _is_recorded(context: SummaryContext) -> bool:
    lowered = {weakening.case_id for weakening in context.review.weakenings}
    return all(case.id in lowered for case in context.cases if case.status == "broken")


@contextmanager
def start_digests(
    candidate: Artifact, baseline: Artifact | None
) -> Iterator[Callable[[], list[str]]]:
    """Yield a function that returns the runs' digests. Large runs are hashed in a child process."""

    def compute_digests() -> list[str]:
        return [run.digest() for run in (candidate, baseline) if run]

    if not candidate.cases or len(candidate.cases.id) < _MIN_PARALLEL_ROWS:
        yield compute_digests
    else:
        with run_in_fork(compute_digests) as wait_for_digests:
            yield lambda: wait_for_digests() or compute_digests()


def _build_metric_rows(runs: AlignedRuns, policy: Policy) -> Iterator[MetricRow]:
    candidate, baseline = runs.candidate, runs.baseline
    checked_metrics = {check.metric for check in policy.checks}
    for name, metric in ((baseline.metrics if baseline else {}) | candidate.metrics).items():
        column = candidate.get_column(name)
        is_per_variant = column and column.role != "total" and column.by_variant
        for scope in runs.scopes.variants if is_per_variant else [Scope(None, None)]:
            yield MetricRow(
                name=name,
                variant=scope.variant,
                unit=metric.unit,
                direction=metric.direction,
                candidate=get_aggregate(candidate, scope.candidate, name),
                baseline=get_aggregate(baseline, scope.baseline, name) if baseline else None,
                checked=name in checked_metrics,
            )


def _build_evidence(
    runs: AlignedRuns, review: Review, policy: Policy, digests: list[str]
) -> Evidence:
    inputs = runs.inputs
    last = review.decision.runs.inputs if review.decision else inputs
    is_counted = review.is_approved or review.weakenings or runs.retired_rows
    proposed = inputs.proposed if is_counted else None
    return Evidence(
        digest_format=DIGEST_FORMAT,
        policy_sha256=policy.digest(),
        candidate=_build_run_evidence(inputs.candidate, digests[0]),
        baseline=_build_run_evidence(inputs.baseline, digests[1]) if inputs.baseline else None,
        recheck_sha256=sorted(run.digest() for run in last.rechecks),
        control_sha256=sorted(run.digest() for run in last.controls),
        own_baseline_sha256=proposed.digest() if proposed else None,
    )


def _build_run_evidence(run: Artifact, digest: str) -> RunEvidence:
    return RunEvidence(
        sha256=digest,
        producer=run.producer,
        run=run.run,
        dataset_fingerprint=run.get_identity("dataset_fingerprint"),
        metric_version=run.get_identity("metric_version"),
    )
