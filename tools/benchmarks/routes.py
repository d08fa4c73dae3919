"""Workloads that run through the CLI, the Python API and the Action."""

import json
import shutil
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from repository import COMMAND, FIRST_COMMIT, RESULTS, create_push_variables, create_repository
from timing import (
    EVALFORGE,
    build_init_command,
    build_python_command,
    convert_export,
    generate_input,
    measure_once,
)

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from action.composite import run_action

# The typical row count, and the file suffix.
FORMATS = {
    "promptfoo": (4_000, ".json"),
    "promptfoo_lines": (4_000, ".jsonl"),
    "deepeval": (4_500, ".json"),
    "deepeval_run": (4_500, ".json"),
    "ragas": (10_000, ".json"),
    "ragas_columns": (4_000, ".json"),
    "ragas_lines": (4_000, ".jsonl"),
    "ragas_csv": (4_000, ".csv"),
    "ragas_xlsx": (4_000, ".xlsx"),
    "inspect_json": (2_000, ".json"),
    "inspect_eval": (2_000, ".eval"),
    "pydantic_evals": (2_000, ".json"),
    "suite": (2_000, ".csv"),
    "nested_rows": (2_000, ".json"),
    "azure": (2_000, ".json"),
    "braintrust": (2_000, ".json"),
    "langsmith": (2_000, ".csv"),
    "mlflow": (1_000, ".csv"),
    "junit": (2_000, ".xml"),
    "lm_eval": (2_000, ""),
}
TYPICAL_CASE_COUNT = 2_000
REPORTERS = ("json", "junit", "sarif", "markdown", "html")
RUNNER_OPTIONS = ("--command", COMMAND, "--results", RESULTS)
RUNNER = f"e.Runner({COMMAND!r}, {RESULTS!r})"


class Workload(NamedTuple):
    command: list
    call: str
    """The equivalent Python code, where `e` is the API."""
    action: dict | None = None
    prepare: tuple = ()
    """The source and destination of a file to copy before the command modifies it."""
    working_directory: Path = Path()
    variables: dict | None = None
    """The Action's environment variables."""

    def measure_cli(self):
        if self.prepare:
            shutil.copy(*self.prepare)
        with chdir(self.working_directory):
            return measure_once([EVALFORGE, *self.command])

    def measure_api(self):
        command = build_python_command(f"import evalforge_core as e; {self.call}")
        with chdir(self.working_directory):
            return measure_once(command).seconds

    def measure_action(self, directory):
        """Time the Action once it is installed, as in a job's second gate."""
        start = time.perf_counter()
        workspace = directory / self.working_directory
        step = run_action(workspace, directory / "runner-temp", self.action, self.variables)
        if step.code > 1 or "The run was not recorded" in step.log:
            sys.exit(step.log)
        return time.perf_counter() - start


def build_gate_workload(export):
    """Return a workload that gates `export` against its converted artifact."""
    candidate, baseline = str(export), str(convert_export(export))
    inputs = {"candidate": candidate, "baseline": baseline}
    return Workload(
        ["gate", candidate, "-b", baseline], f"e.gate_files({candidate!r}, {baseline!r})", inputs
    )


def build_run_workload(repository):
    """Return a workload that evaluates `repository` and its first commit, with rechecks."""
    return Workload(
        ["run", *RUNNER_OPTIONS, "--against", FIRST_COMMIT],
        f"e.run_gate({RUNNER}, against={FIRST_COMMIT!r})",
        {"command": COMMAND, "results": RESULTS, "against": FIRST_COMMIT},
        working_directory=repository,
    )


def build_command_workloads(directory, count):
    """Return a workload for each command, on five baseline runs and a regressed candidate."""
    runs = [generate_input(directory, "suite", count, ".csv", seed) for seed in range(1, 6)]
    init_command, *written = build_init_command(runs)
    measure_once(init_command)
    baseline, policy = map(str, written)
    candidate, runs = (
        str(generate_input(directory, "regressed_suite", count, ".csv", 6)),
        list(map(str, runs)),
    )
    rerun = str(generate_input(directory, "suite", count, ".csv", 7))
    gate, inputs = ["gate", candidate, "-b", baseline, "-p", policy], {"candidate": candidate}
    inputs |= {"baseline": baseline, "policy": policy}
    call = f"e.gate_files({candidate!r}, {baseline!r}, {policy!r}"
    report, accepted, output_stem = (
        str(directory / name) for name in ("report.json", "accepted.json", "five")
    )
    measure_once([EVALFORGE, *gate, "--json", report])
    suite = {"results": candidate, "baseline": baseline, "policy": policy}
    Path(directory, "evalforge.yaml").write_text(
        json.dumps({"suites": dict.fromkeys("abc", suite)})
    )
    cases = json.loads(Path(report).read_bytes())["cases"]
    broken_label = next(case["label"] for case in cases if case["status"] == "broken")
    repository, history = create_repository(directory, count), str(directory / "history")
    shutil.rmtree(history, ignore_errors=True)
    return {
        "gate": Workload(gate, f"{call})", inputs),
        "gate with five reports": Workload(
            [*gate, *(f"--{name}={output_stem}.{name}" for name in REPORTERS)],
            f"r = {call}); [e.Plugins().render(r, name) for name in {REPORTERS}]",
            inputs | {name: f"{output_stem}.{name}" for name in REPORTERS},
        ),
        "gate --details": Workload(
            [*gate, "--details"], f"{call}, details=True)", inputs | {"details": "true"}
        ),
        "gate --recheck": Workload(
            [*gate, "--recheck", runs[0]],
            f"{call}, rechecks=e.Rechecks([{runs[0]!r}]))",
            inputs | {"recheck": runs[0]},
        ),
        "gate on three suites": Workload(["gate"], "e.gate_suites()", {}),
        "verify": Workload(
            ["verify", report, "--candidate", *gate[1:]],
            f"e.verify(e.load_report({report!r}), {call}))",
        ),
        "init from five runs": Workload(
            init_command[1:], f"e.init_files({runs}).baseline.to_json()"
        ),
        "init --add": Workload(
            ["init", rerun, "--add", "-b", accepted, "-p", policy],
            f"e.refresh_files([{rerun!r}], {baseline!r}, {policy!r}, add=True).baseline.to_json()",
            prepare=(baseline, accepted),
        ),
        "accept": Workload(
            ["accept", candidate, "-b", accepted, "-p", policy],
            f"e.accept_files({candidate!r}, {baseline!r}, {policy!r})[0].baseline.to_json()",
            prepare=(baseline, accepted),
        ),
        "compare three runs": Workload(
            ["compare", candidate, *runs[:2]], f"e.compare_files({candidate!r}, *{runs[:2]})"
        ),
        "explain": Workload(
            ["explain", candidate, "row 1500", "-b", runs[0]],
            f"e.explain_case({candidate!r}, 'row 1500', {runs[0]!r})",
        ),
        "run --against": build_run_workload(repository),
        "record": Workload(
            ["record", candidate, "-b", baseline, "--history", history],
            f"e.record_run({candidate!r}, {history!r}, baseline={baseline!r})",
            inputs | {"history-branch": "evalforge-history"},  # It also gates and pushes.
            working_directory=repository,
            variables=create_push_variables(repository),
        ),
        "cases": Workload(["cases", "-b", baseline], f"e.assess_cases({baseline!r})"),
        "bisect": Workload(
            ["bisect", broken_label, *RUNNER_OPTIONS, "--good", FIRST_COMMIT],
            f"e.bisect_case({broken_label!r}, {FIRST_COMMIT!r}, runner={RUNNER})",
            working_directory=repository,
        ),
    }
