"""Turns the verdict's reason and the checks that did not pass into annotations."""

from typing import Any

import runner
from outcome import BLOCKED, Outcome

_OUTCOMES_BY_LEVEL = {"error": ("fail", "error"), "warning": ("warn",)}
_MAX_PER_LEVEL = 8
"""GitHub shows 10. One is reserved for the overflow count, one for the runner or the comment."""


def annotate_verdict(outcome: Outcome) -> None:
    remaining = dict.fromkeys(_OUTCOMES_BY_LEVEL, _MAX_PER_LEVEL)
    if outcome.reason and outcome.exit_code == BLOCKED:
        runner.write_annotation("error", runner.sanitize_text(outcome.reason), "EvalForge: BLOCKED")
        remaining["error"] -= 1
    for level, statuses in _OUTCOMES_BY_LEVEL.items():
        checks = [c for status in statuses for c in outcome.checks if c["outcome"] == status]
        for check in checks[: remaining[level]]:
            _annotate_check(level, check)
        if (omitted_count := len(checks) - remaining[level]) > 0:
            runner.write_annotation(level, f"The reports list {omitted_count:,} more.")


def _annotate_check(level: str, check: dict[str, Any]) -> None:
    slices = [f"{key}={value}" for key, value in check.get("slice", {}).items()]
    scope = ", ".join(filter(None, [check.get("suite"), check.get("variant"), *slices]))
    title = f"EvalForge: {check['id']}" + (scope and f" [{scope}]")
    location = check.get("location")
    properties = {"file": location["path"], "line": location["line"]} if location else {}
    lines = [f"{check['metric']}: {check['message']}", check.get("description", "")]
    runner.write_annotation(level, "\n".join(map(runner.sanitize_text, lines)), title, **properties)
