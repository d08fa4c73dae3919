"""A pytest plugin for `evalforge run deepeval`. It runs in the user's Python, 3.10 or later."""

import json
import os
from pathlib import Path
from typing import Any


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Keep the tests in EVALFORGE_CASES, or all if a case matches no test name or parameter id."""
    if not (cases_file := os.environ.get("EVALFORGE_CASES")):
        return
    requested = {case["id"] or case["label"] for case in json.loads(Path(cases_file).read_bytes())}
    # DeepEval names an unnamed case after the last part of the node id.
    keys = [{item.nodeid.split("::")[-1], item.name.partition("[")[2][:-1]} for item in items]
    if requested <= set().union(*keys):
        items[:] = [item for item, names in zip(items, keys, strict=True) if names & requested]


def pytest_sessionfinish(session: Any) -> None:
    if session.exitstatus == 1:  # Some tests failed, which the gate judges.
        session.exitstatus = 0
