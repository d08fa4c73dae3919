"""SARIF 2.1.0, with the additional constraints of GitHub code scanning."""

import hashlib
import json
from itertools import islice
from typing import Any
from urllib.parse import quote as quote_url

from evalforge_core import CheckResult, Report, Reporter, __version__, hookimpl
from evalforge_core import reporting as view
from evalforge_core.reporting import Location, inert_json, plain, shorten

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_MAX_RESULTS = 5000
_MAX_RULES = 25_000
_MAX_TEXT_LENGTH = 1024
# A report built from in-memory models has no file, and GitHub rejects a result without one.
_DEFAULT_PATH = "evalforge-policy.yaml"


def render(report: Report) -> str:
    checks = view.gravest_first(report.checks)
    findings = [check for check in checks if check.outcome != "pass"]
    listed = findings[:_MAX_RESULTS]
    rules = {_get_rule_id(check): check for check in listed}
    rules |= {check.id: check for check in checks if check.id not in rules}
    notes = view.summary_lines(report)
    if len(findings) > _MAX_RESULTS:
        notes.append(f"Only the first {_MAX_RESULTS:,} of {len(findings):,} results are listed.")
    notifications = [{"level": "note", "message": _build_message([note])} for note in notes]
    driver = {
        "name": "EvalForge",
        "version": __version__,
        "rules": [_build_rule(*rule) for rule in islice(rules.items(), _MAX_RULES)],
    }
    # With no `automationDetails`, GitHub uses the upload's category.
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [_build_result(check, notes[0]) for check in listed],
        "properties": {
            "passed": report.passed,
            **report.model_dump(mode="json", include={"evidence", "suites"}),
        },
    }
    document = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
    return inert_json(json.dumps(document, indent=2, ensure_ascii=False)) + "\n"


def _get_rule_id(check: CheckResult) -> str:
    """Return a separate id for each slice: GitHub merges results with the same rule and line."""
    return check.id if check.title == check.id else f"{check.id}/{_hash_title(check)[:12]}"


def _hash_title(check: CheckResult) -> str:
    return hashlib.sha256(check.title.encode()).hexdigest()


def _build_rule(name: str, check: CheckResult) -> dict[str, Any]:
    scope = f" [{check.scope}]" if check.scope and name != check.id else ""
    requirement = _escape_text(view.requirement(check) + scope)
    description = _escape_text(check.description).strip() or f"By the policy, {requirement}."
    return {
        "id": name,
        "shortDescription": {"text": shorten(requirement, _MAX_TEXT_LENGTH)},
        "fullDescription": {"text": shorten(description, _MAX_TEXT_LENGTH)},
        "help": {"text": "Fix the cases named, or run `evalforge accept` if it is intended."},
        "defaultConfiguration": {"level": check.severity},
    }


def _build_result(check: CheckResult, headline: str) -> dict[str, Any]:
    location = check.location or Location(path=_DEFAULT_PATH)
    region = {
        "startLine": location.line,
        "startColumn": 1,
        "endLine": location.line,
        "endColumn": 2,
    }
    file = {"uri": quote_url(location.path)}
    return {
        "ruleId": _get_rule_id(check),
        "level": "error" if check.blocks else "warning",
        "message": _build_message([headline, *view.explanation(check)]),
        "locations": [{"physicalLocation": {"artifactLocation": file, "region": region}}],
        "partialFingerprints": {"evalforgeResult/v1": _hash_title(check)},
    }


def _build_message(lines: list[str]) -> dict[str, str]:
    return {"text": "\n".join(map(_escape_text, lines))}


def _escape_text(text: str) -> str:
    # In a SARIF message, [text](target) is a link and {0} is a placeholder.
    return plain(text).replace("](", "] (").replace("{", "{{").replace("}", "}}")


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("sarif", "SARIF 2.1.0", render)]
