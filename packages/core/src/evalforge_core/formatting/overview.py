"""Formats the verdict, summary and evidence of a report."""

from evalforge_core.formatting.checks import gravest_first, tally
from evalforge_core.models.report import Evidence, Report, Summary
from evalforge_core.storage.migrations import derive_summary
from evalforge_core.text import number, plain, plain_sentence


def verdict(report: Report) -> str:
    return "PASSED" if report.passed else "BLOCKED"


def summary_of(report: Report) -> Summary:
    return report.summary or derive_summary(
        report, gravest_first(report.checks), tally(report.checks)
    )


def headline(report: Report) -> str:
    """Return the verdict and its main reason as one sanitized line."""
    return plain_sentence(f"{verdict(report)}: {summary_of(report).reason}")


def summary_lines(report: Report) -> list[str]:
    """Return the summary as sanitized lines, for formats that have no layout."""
    summary = summary_of(report)
    sentences = [*summary.findings, *summary.warnings, *summary.remarks, *fine_print(report)]
    steps = [plain(f"{step.purpose}: {step.command}") for step in summary.next_steps]
    return [headline(report), *map(plain_sentence, sentences), *steps]


def fine_print(report: Report) -> list[str]:
    """Return the notices that the summary omits, and a note if the built-in policy applied."""
    summary = summary_of(report)
    text = " ".join([summary.reason, *summary.findings, *summary.warnings, *summary.remarks])
    notices = [notice for notice in report.notices if notice not in text]
    if report.builtin_policy:
        notices.append("The built-in policy applied. `evalforge init` writes one to edit.")
    return notices


def unchecked(report: Report) -> list[tuple[str, str, str]]:
    """Return the name, baseline and candidate of each metric that no check covers."""
    return [
        (
            f"{row.name} [{scope}]" if scope else row.name,
            "" if row.baseline is None else number(row.baseline),
            "" if row.candidate is None else number(row.candidate),
        )
        for row in report.metrics
        if not row.checked
        for scope in [", ".join(filter(None, [row.suite, row.variant]))]
    ]


def identities(report: Report) -> dict[str, str]:
    """Return the evidence of `report` and of its suites as a flat mapping."""
    fields = _flatten_evidence(report.evidence)
    for suite in report.suites:
        nested = _flatten_evidence(suite.evidence) if suite.evidence else {}
        fields |= {f"{suite.name}.{key}": nested[key] for key in nested if key != "digest_format"}
    return fields


def _flatten_evidence(evidence: Evidence) -> dict[str, str]:
    fields: dict[str, str | None] = {
        "digest_format": evidence.digest_format,
        "policy.sha256": evidence.policy_sha256,
        "own_baseline.sha256": evidence.own_baseline_sha256,
        **{f"recheck_{n}.sha256": digest for n, digest in enumerate(evidence.recheck_sha256, 1)},
    }
    for role, run in (("candidate", evidence.candidate), ("baseline", evidence.baseline)):
        if run:
            fields |= {
                f"{role}.sha256": run.sha256,
                f"{role}.producer": f"{run.producer.name} {run.producer.version}",
                f"{role}.run": run.run.id,
                f"{role}.source_revision": run.run.source_revision,
                f"{role}.dataset_fingerprint": run.dataset_fingerprint,
                f"{role}.metric_version": run.metric_version,
            }
    return {name: value for name, value in fields.items() if value}
