"""Snapshots of the gate's summaries. `UPDATE_SNAPSHOTS=1 pytest` rewrites the files."""

import csv
import os
import re
import shlex
from pathlib import Path

import pytest

SNAPSHOTS = Path(__file__).parent / "snapshots"
TOPICS = {
    "refunds": ["Can I return {}?", "Who pays to send back {}?"],
    "shipping": ["When will you ship {}?", "Can I collect {}?"],
}
PRODUCTS = [
    "a kettle",
    "a sale item",
    "opened tea",
    "a gift",
    "a mug",
    "a teapot",
    "a tray",
    "a tin",
]
CASES = [
    (topic, q.format(product)) for topic, qs in TOPICS.items() for q in qs for product in PRODUCTS
]
FLAKY = (20, 29)
SCENARIOS = {
    "pass": (0, {}),
    "noise": (0, {"failing": FLAKY}),
    "block": (1, {"failing": (1, 2, 5, 9, 12, FLAKY[0])}),
    "outage": (1, {"errored": range(8, 20)}),
    "changed-cases": (1, {"removed": (0, 1, 2, 3), "reworded": (17,)}),
    "warning": (0, {"cost": 0.003}),
}


def write_run(path, *, failing=(), errored=(), removed=(), reworded=(), cost=0.002, latency=400):
    with Path(path).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["name", "question", "topic", "accuracy", "cost_usd", "latency_ms", "error"])
        for n, (topic, name) in enumerate(CASES):
            score, error = ("", "HTTP 503") if n in errored else (int(n not in failing), "")
            question = name + " Thanks." * (n in reworded)
            if n not in removed:
                table.writerow([name, question, topic, score, cost, latency + n, error])


@pytest.fixture
def gate(cli):
    """Gate a synthetic run against five earlier ones, in which two cases were flaky."""
    earlier = [FLAKY[:1], (), FLAKY[1:], FLAKY[:1], FLAKY[1:]]
    for n, failing in enumerate(earlier):
        write_run(f"run-{n}.csv", failing=failing, latency=410 + n)
    assert cli("init", *(f"run-{n}.csv" for n in range(5)), "--label-from", "name").code == 0

    def call(**changes):
        write_run("results.csv", **changes)
        return cli("gate", "results.csv", "--markdown", "summary.md")

    return call


def assert_snapshot(name, text):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / name).write_text(text, encoding="utf-8")
    assert text == (SNAPSHOTS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", SCENARIOS)
def test_gate_summary_matches_snapshot(name, gate, cli):
    code, changes = SCENARIOS[name]
    result = gate(**changes)
    uncollapsed = Path("summary.md").read_text(encoding="utf-8").partition("\n<details>")[0]

    assert_snapshot(f"{name}.txt", result.out)
    assert_snapshot(f"{name}.md", uncollapsed)
    assert result.code == code
    assert len((result.err + result.out).splitlines()) <= (30 if code else 8)
    assert not re.search("interval|inconclusive|would need", result.out + uncollapsed, re.I)
    for command in re.findall(r":  +evalforge (explain .*)", result.out):
        assert cli(*shlex.split(command)).code == 0
