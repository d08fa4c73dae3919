"""The rules for artifacts, baselines and reports that earlier releases stored."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

from evalforge_core.models.cases import Cases, Column
from evalforge_core.models.report import (
    CaseChanges,
    CaseHistory,
    CaseResult,
    CaseScore,
    ChangeKind,
    CheckResult,
    Report,
    Summary,
)
from evalforge_core.redaction import redact_names
from evalforge_core.text import quote

_KIND_ORDER = ("worse", "changed", "missing", "removed", "rescored", "better", "added")


class _ChangedCase(CaseResult):
    """Version 1.0 does not distinguish broken from flaky cases."""

    status: ChangeKind  # type: ignore[assignment]


def redact_variants(cases: Cases) -> Cases:
    """Return `cases` without the credentials that the first release kept in variant names."""
    public = redact_names(cases.variants)
    if list(public.values()) == cases.variants:
        return cases
    columns = {
        name: column.model_copy(
            update={"by_variant": {public.get(k, k): v for k, v in column.by_variant.items()}}
        )
        for name, column in cases.columns.items()
        if column.by_variant
    }
    changes = {"variants": list(public.values()), "columns": cases.columns | columns}
    return cases.model_copy(update=changes)


def restore_former_scoring(column: Column, former: dict[str, str]) -> Column:
    scoring = column.scoring
    if isinstance(scoring, list):
        scoring = [digest and former.get(digest, digest) for digest in scoring]
    elif scoring:
        scoring = former.get(scoring, scoring)
    return column.model_copy(update={"scoring": scoring})


def derive_summary(report: Report, checks: Iterable[CheckResult], totals: str) -> Summary:
    """Build the summary that report 1.0 lacks, from its `checks` in order of severity."""
    blocking: dict[str, str] = {}
    warning: dict[str, str] = {}
    for check in checks:
        if check.outcome != "pass":
            message = check.message.partition(" Interval: ")[0]
            sentences = blocking if check.blocks else warning
            sentences.setdefault(message, f"{quote(check.title)}: {message}")
    reason, *findings = blocking.values() or [f"{totals}."]
    return Summary(reason=reason, findings=findings, warnings=[*warning.values(), *report.notices])


def derive_cases(report: Report, describe: Callable[[CaseScore], str]) -> list[CaseResult]:
    """Build the cases that report 1.0 lacks, from its `changes`."""
    entries: dict[tuple[str, str | None], list[tuple[CaseChanges, CaseScore]]] = defaultdict(list)
    blocking = {check.metric for check in report.checks if check.blocks}
    for changes in sorted(
        report.changes,
        key=lambda changes: (changes.metric not in blocking, _KIND_ORDER.index(changes.kind)),
    ):
        for case in changes.cases:
            entries[case.id, changes.variant].append((changes, case))
    cases = (_build_case(group, describe) for group in entries.values())
    return sorted(cases, key=lambda case: _KIND_ORDER.index(case.status))


def method_changes(stored: Report, repeated: Report) -> list[str]:
    """Return the method changes since `stored` was written that explain why `repeated` differs.

    The list is empty if anything else differs, or if `stored` has the current version.
    """
    if stored.schema_version not in ("1.0", "1.1") or stored.passed == any(
        c.blocks for c in stored.checks
    ):
        return []
    old, new = stored.evidence, repeated.evidence
    pairs = (old.candidate, new.candidate), (old.baseline, new.baseline)
    changes = []
    if stored.schema_version == "1.1":
        inputs = attrgetter("candidate", "baseline", "policy_sha256", "recheck_sha256")
        if inputs(old) != inputs(new):
            return []
    elif any((a and a.sha256) != (b and b.sha256) for a, b in pairs):
        values = {(row.name, row.candidate, row.baseline) for row in repeated.metrics}
        checked = {(row.name, row.candidate, row.baseline) for row in stored.metrics if row.checked}
        identify = attrgetter("run", "dataset_fingerprint")
        if checked - values or any((a and identify(a)) != (b and identify(b)) for a, b in pairs):
            return []
        changes.append("exports are converted with more detail, so their digests are new")
    if stored.schema_version == "1.0" and stored.builtin_policy and repeated.builtin_policy:
        return [*changes, "the built-in policy also watches single cases"]
    if old.policy_sha256 != new.policy_sha256:
        return []
    outcomes = {check.title: check.outcome for check in repeated.checks}
    changed = [check for check in stored.checks if outcomes.get(check.title) != check.outcome]
    # A plain threshold keeps its outcome, unless a newer precondition makes it an error.
    error_ids = {check.id for check in repeated.checks if check.outcome == "error"}
    totals = {row.name for row in repeated.metrics if row.unit in ("usd", "tokens")}
    if any(
        not (c.interval or c.op == "broken_lte" or c.id in error_ids or c.metric in totals)
        for c in changed
    ):
        return []
    if changed or (
        stored.schema_version == "1.0" and any(c.metric in totals for c in stored.checks)
    ):
        changes.append("noise, repeats and variants are judged by newer rules")
    return changes


def _build_case(
    entries: list[tuple[CaseChanges, CaseScore]], describe: Callable[[CaseScore], str]
) -> CaseResult:
    changes, case = entries[0]
    return _ChangedCase(
        id=case.id,
        label=case.label,
        variant=changes.variant,
        status=changes.kind,
        story=f"{quote(changes.metric)} {describe(case)}",
        history=[
            CaseHistory(
                metric=source.metric, baseline=[score.baseline], candidate=[score.candidate]
            )
            for source, score in entries
        ],
    )
