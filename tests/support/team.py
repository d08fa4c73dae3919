"""A team's synthetic evaluation: a table of questions, some of them flaky."""

import csv
import json
import shlex
import sys
from pathlib import Path

BASELINE = Path("evalforge-baseline.json")
FLAKY = ("Question 38?", "Question 39?")
ALWAYS_FAILING = ("Question 30?", "Question 31?", "Question 32?")
# Reruns the requested cases. All pass, except those listed in still-failing.json.
_RERUN_SCRIPT = """
import csv, json, os, pathlib, sys
requested = {case["label"] for case in json.load(open(os.environ["EVALFORGE_CASES"]))}
path = pathlib.Path("still-failing.json")
failing = json.loads(path.read_text()) if path.exists() else []
rows = [row for row in csv.DictReader(open(sys.argv[1])) if row["id"] in requested]
with open(os.environ["EVALFORGE_OUTPUT"], "w", newline="") as file:
    writer = csv.DictWriter(file, rows[0].keys())
    writer.writeheader()
    writer.writerows(row | {"accuracy": int(row["id"] not in failing)} for row in rows)
"""


def format_question(number):
    return f"Question {number}?"


def build_rows(*, failing=(), fixed=(), omitted=(), size=40, run_index=0, flaky=FLAKY, **columns):
    """Build one run's rows. The parity of `run_index` selects which `flaky` cases fail.

    Each of `columns` is a constant, or a function of the row index."""
    failed = {*ALWAYS_FAILING, *flaky[run_index % 2 :: 2], *map(format_question, failing)} - set(
        map(format_question, fixed)
    )
    return [
        {
            "id": format_question(n),
            "input": f"Text {n}",
            "accuracy": int(format_question(n) not in failed),
        }
        | {name: value(n) if callable(value) else value for name, value in columns.items()}
        for n in range(size)
        if n not in omitted
    ]


def write_csv(path, table):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, table[0].keys())
        writer.writeheader()
        writer.writerows(table)
    return path


def write_results(path="results.csv", **overrides):
    return write_csv(path, build_rows(**overrides))


def write_reruns(directory="runs", count=5, **overrides):
    return [
        write_results(f"{directory}/{run_index}.csv", run_index=run_index, **overrides)
        for run_index in range(count)
    ]


def prepare_recheck_command(*failing, results="results.csv", python=sys.executable):
    Path("rerun.py").write_text(_RERUN_SCRIPT)
    Path("still-failing.json").write_text(json.dumps(list(map(format_question, failing))))
    return shlex.join([python, "-I", "-S", "rerun.py", results])


def read_case_records(path=BASELINE):
    return {line["label"]: line for line in json.loads(Path(path).read_text())["cases"]}


def parse_suggested_command(output, subcommand):
    """Return the arguments of the `evalforge SUBCOMMAND` line in `output`."""
    [line] = [line for line in output.splitlines() if f"  evalforge {subcommand}" in line]
    return shlex.split(line.partition("  evalforge ")[2])
