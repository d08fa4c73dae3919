"""Merges the reports of several suites."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from evalforge_core.flags import Flag
from evalforge_core.formatting.overview import summary_of
from evalforge_core.models.artifact import Producer, Run
from evalforge_core.models.digest import DIGEST_FORMAT, compute_digest
from evalforge_core.models.report import (
    CaseResult,
    CaseStatus,
    CheckResult,
    Evidence,
    Location,
    Report,
    RunEvidence,
    SuiteResult,
    Summary,
)
from evalforge_core.report.block_reasons import STATUS_PRIORITY
from evalforge_core.report.next_steps import Action, Invocation, NextStep, render_step
from evalforge_core.text import counted, quote, quote_all

_STATUS_RANKS = {status: rank for rank, status in enumerate(get_args(CaseStatus))}
_MAX_PASS_REASONS = 3


class BlockedSuite(NamedTuple):
    """A suite that blocks without being gated, and the `reason`."""

    reason: str
    location: Location
    needs_approval: bool = False


def merge_reports(
    parts: Mapping[str, Report | BlockedSuite],
    warnings: Sequence[str],
    remarks: Sequence[str],
    invocation: Invocation,
) -> Report:
    """Return one report, which passes only if every suite in `parts` passes."""
    reports = {
        name: _build_blocked_report(part, invocation) if isinstance(part, BlockedSuite) else part
        for name, part in parts.items()
    }
    evidence = {name: part.evidence for name, part in parts.items() if isinstance(part, Report)}
    passed = all(report.passed for report in reports.values())
    counts = sum((Counter(report.case_counts) for report in reports.values()), Counter[Any]())
    return Report(
        policy_name=counted(len(reports), "suite"),
        passed=passed,
        status=min(
            (r.status or "not_evaluated" for r in reports.values()), key=STATUS_PRIORITY.index
        ),
        accepted=passed and any(report.accepted for report in reports.values()),
        summary=_merge_summaries(reports, warnings, remarks),
        suites=[
            SuiteResult(
                name=name,
                passed=report.passed,
                accepted=report.accepted,
                reason=summary_of(report).reason,
                policy_name=report.policy_name,
                builtin_policy=report.builtin_policy,
                evidence=evidence.get(name),
            )
            for name, report in reports.items()
        ],
        checks=_collect_with_suite(reports, "checks"),
        cases=_merge_cases(reports),
        case_counts={status: counts[status] for status in _STATUS_RANKS if counts[status]},
        notices=[*warnings, *remarks, *_prefix_suites({n: r.notices for n, r in reports.items()})],
        changes=_collect_with_suite(reports, "changes"),
        metrics=_collect_with_suite(reports, "metrics"),
        evidence=_merge_evidence(evidence),
    )


def _build_blocked_report(suite: BlockedSuite, invocation: Invocation) -> Report:
    check = CheckResult(
        id="results",
        metric="runs",
        op="gte",
        expected=1.0,
        actual=0.0,
        severity="error",
        outcome="error",
        message=suite.reason,
        location=suite.location,
    )
    step = NextStep(Action.GATE, "Provide that, then")
    if suite.needs_approval:
        step = NextStep(Action.GATE, "Once a reviewer agrees", options=[Flag.ACCEPT_CHANGES])
    return Report(
        policy_name="",
        passed=False,
        status="needs_approval" if suite.needs_approval else "not_evaluated",
        summary=Summary(reason=suite.reason, next_steps=[render_step(step, invocation)]),
        checks=[check],
        evidence=_merge_evidence({}),
    )


def _merge_summaries(
    reports: Mapping[str, Report], warnings: Sequence[str], remarks: Sequence[str]
) -> Summary:
    def rank_suite(name: str) -> tuple[bool, ...]:
        report = reports[name]
        has_changes = report.case_counts.keys() & {"retired", "edited", "fixed", "broken"}
        return report.passed, not report.accepted, not has_changes

    summaries = {name: summary_of(reports[name]) for name in sorted(reports, key=rank_suite)}
    blocked = {name: summary for name, summary in summaries.items() if not reports[name].passed}
    leading = blocked or summaries
    reasons = [f"Suite {quote(name)}: {summary.reason}" for name, summary in leading.items()]
    findings, passed = [], [name for name in summaries if name not in blocked]
    if blocked:
        reason, *findings = reasons
        findings += _prefix_suites({name: summary.findings for name, summary in blocked.items()})
        remarks = [f"Passed: {quote_all(passed)}."] * bool(passed) + list(remarks)
    else:
        reason = " ".join(reasons[:_MAX_PASS_REASONS])
        if (remaining := len(reasons) - _MAX_PASS_REASONS) > 0:
            reason += f" {counted(remaining, 'more suite')} passed."
    steps = {step.command: step for summary in leading.values() for step in summary.next_steps}
    return Summary(
        reason=reason,
        shown=list(
            dict.fromkeys(status for summary in leading.values() for status in summary.shown)
        ),
        findings=findings,
        warnings=[
            *warnings,
            *_prefix_suites({name: summary.warnings for name, summary in summaries.items()}),
        ],
        remarks=[
            *remarks,
            *_prefix_suites({name: summary.remarks for name, summary in leading.items()}),
        ],
        next_steps=list(steps.values()),
    )


def _prefix_suites(sentences: Mapping[str, Iterable[str]]) -> list[str]:
    """Return each distinct sentence, prefixed with the suites that report it."""
    suites: dict[str, list[str]] = {}
    for name, suite_sentences in sentences.items():
        for sentence in suite_sentences:
            suites.setdefault(sentence, []).append(name)
    return [f"In {quote_all(names, 3)}: {sentence}" for sentence, names in suites.items()]


def _collect_with_suite(reports: Mapping[str, Report], field: str) -> list[Any]:
    return [
        item.model_copy(update={"suite": name})
        for name, report in reports.items()
        for item in getattr(report, field)
    ]


def _merge_cases(reports: Mapping[str, Report]) -> list[CaseResult]:
    """Sort by status, interleaving the suites so that a truncated list includes each."""
    counts = Counter[tuple[str, str]]()

    def rank_case(case: CaseResult) -> tuple[int, bool, int]:
        name = case.suite or ""
        counts[name, case.status] += 1
        return _STATUS_RANKS[case.status], reports[name].passed, counts[name, case.status]

    return sorted(_collect_with_suite(reports, "cases"), key=rank_case)


def _merge_evidence(suites: Mapping[str, Evidence]) -> Evidence:
    """Return evidence whose digests cover the evidence of every suite."""

    def hash_field(field: str) -> str:
        return compute_digest({n: e.model_dump(mode="json")[field] for n, e in suites.items()})

    def merge_runs(role: str) -> RunEvidence:
        return RunEvidence(
            sha256=hash_field(role),
            producer=Producer(name="evalforge-suites", version="1"),
            run=Run(),
            dataset_fingerprint=None,
            metric_version=None,
        )

    has_proposed = any(suite.own_baseline_sha256 for suite in suites.values())
    return Evidence(
        digest_format=DIGEST_FORMAT,
        policy_sha256=hash_field("policy_sha256"),
        candidate=merge_runs("candidate"),
        baseline=merge_runs("baseline")
        if any(suite.baseline for suite in suites.values())
        else None,
        recheck_sha256=[*suite.recheck_sha256 for suite in suites.values()],
        control_sha256=[*suite.control_sha256 for suite in suites.values()],
        own_baseline_sha256=hash_field("own_baseline_sha256") if has_proposed else None,
    )
