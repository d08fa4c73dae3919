"""The `verify` command: compares a stored report with a recomputed one."""

import json
from collections.abc import Iterator
from typing import Any

from evalforge_core.models.report import Report
from evalforge_core.text import number, quote

_CHECK_FIELDS = (
    "outcome",
    "metric",
    "op",
    "severity",
    "expected",
    "actual",
    "baseline",
    "observed",
)


def verify(stored: Report, repeated: Report) -> list[str]:
    """Return the differences in digests, identities and outcomes; empty if the reports agree."""
    expected, actual = dict(_iter_fields(stored)), dict(_iter_fields(repeated))
    differences = [
        f"{name}: the report has {_quote_value(value)}, "
        f"these inputs give {_quote_value(actual[name])}"
        for name, value in expected.items()
        if name in actual and value != actual[name]
    ]
    old, new = ({check.title for check in report.checks} for report in (stored, repeated))
    differences += (f"result {quote(title)}: only in the report" for title in sorted(old - new))
    differences += (f"result {quote(title)}: not in the report" for title in sorted(new - old))
    if not differences and expected != actual:
        differences.append("the report contains a result twice, or out of order")
    return differences


def _quote_value(value: object) -> str:
    return quote("none" if value is None else value)


def _iter_fields(report: Report) -> Iterator[tuple[str, Any]]:
    evidence = report.evidence
    yield "verdict", "passed" if report.passed else "blocked"
    yield "number of results", len(report.checks)
    yield "policy name", report.policy_name
    yield "digest format", evidence.digest_format
    yield "policy sha256", evidence.policy_sha256
    yield "rechecks' sha256", " ".join(evidence.recheck_sha256) or None
    yield "controls' sha256", " ".join(evidence.control_sha256) or None
    yield "own baseline's sha256", evidence.own_baseline_sha256
    for role, run in (("candidate", evidence.candidate), ("baseline", evidence.baseline)):
        for name in type(evidence.candidate).model_fields:
            value = run and run.model_dump(exclude_none=True).get(name)
            yield f"{role} {name}", json.dumps(value) if isinstance(value, dict) else value
    for position, check in enumerate(report.checks, 1):
        for name in _CHECK_FIELDS:
            value = getattr(check, name)
            formatted = number(value, 12) if isinstance(value, float) else value
            yield f"result {position}, {quote(check.title)}, {name}", formatted
