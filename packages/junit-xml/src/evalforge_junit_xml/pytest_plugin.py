"""A pytest plugin for `evalforge run pytest`. It runs in the user's Python, 3.10 or later."""

import json
import os
import re
from pathlib import Path
from typing import Any


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Keep the tests in EVALFORGE_CASES, or all if a case matches no test."""
    if not (cases_file := os.environ.get("EVALFORGE_CASES")):
        return
    cases = json.loads(Path(cases_file).read_bytes())
    requested = {_to_dotted_name(case["id"]) if case["id"] else case["label"] for case in cases}
    prefix = f"{config.option.junitprefix}." if config.option.junitprefix else ""
    keys, stems = [], []
    for item in items:
        name = prefix + _to_dotted_name(item.nodeid)
        qualifier = name.removesuffix(f".{item.name}").rpartition(".")[2]
        names = {name, f"{qualifier}::{item.name}"}
        keys.append(names | {_strip_repeat_suffix(item, text) for text in names})
        stems.append(_strip_repeat_suffix(item, name))
    if requested <= set().union(*keys):
        selected = {stem for stem, names in zip(stems, keys, strict=True) if names & requested}
        items[:] = [item for item, stem in zip(items, stems, strict=True) if stem in selected]


def pytest_sessionfinish(session: Any) -> None:
    if session.exitstatus == 1:  # Some tests failed, which the gate judges.
        session.exitstatus = 0


def _strip_repeat_suffix(item: Any, name: str) -> str:
    """Remove STEP-COUNT from `name`, if pytest-repeat generated `item`."""
    if "__pytest_repeat_step_number" not in getattr(item, "fixturenames", ()):
        return name
    return re.sub(r"\[\d+-\d+\]$|-\d+-\d+(\])$", r"\1", name)


def _to_dotted_name(node_id: str) -> str:
    """Return `classname.name`, as in a JUnit report, where a dot and a slash are the same."""
    path, bracket, parameters = node_id.partition("[")
    return re.sub(r"(\.py)?::|/", ".", path) + bracket + parameters
