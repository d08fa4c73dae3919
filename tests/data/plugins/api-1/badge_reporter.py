"""Writes the verdict as a Shields endpoint badge."""

import json

from evalforge_core import Report, Reporter, hookimpl

EVALFORGE_API = 1


def render(report: Report) -> str:
    blocking = sum(check.blocks for check in report.checks)
    badge = {
        "schemaVersion": 1,
        "label": "evals",
        "message": "passed" if report.passed else f"{blocking} blocking",
        "color": "green" if report.passed else "red",
    }
    return json.dumps(badge) + "\n"


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("badge", "Shields endpoint JSON", render)]
