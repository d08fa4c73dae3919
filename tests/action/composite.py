"""Runs action.yml's steps as the runner would, with its environment files."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
EXAMPLE = ROOT / "examples" / "strict-comparison"
TOKEN = "ghs_made-up-token"
# The interpreter that a virtual environment was made from, which has pip.
PYTHON = Path(sys._base_executable).resolve()
_FILE_VARIABLES = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV", "GITHUB_PATH")


class StepResult(NamedTuple):
    code: int
    log: str
    outputs: dict
    summary: str
    job_changes: str

    def get_workflow_commands(self):
        """Return the log lines that the runner would parse as workflow commands."""
        lines = re.split(r"[\r\n]", self.log)
        return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def expand_expressions(text, context):
    """Evaluate each `${{ a }}` or `${{ a || b }}` in `text`."""

    def evaluate_expression(match):
        return next(filter(None, map(context.get, match[1].split(" || "))), "")

    return re.sub(r"\$\{\{ (.+?) \}\}", evaluate_expression, text)


def run_action(workspace, temp_directory, inputs, variables=None, checkout=ROOT, setup_python=""):
    """Run the steps. `setup_python` is the path that setup-python outputs, or "" if it fails."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    context = {
        f"inputs.{name}": inputs.get(
            name, expand_expressions(spec.get("default", ""), {"github.token": TOKEN})
        )
        for name, spec in ACTION["inputs"].items()
    }
    # These tests also run on GitHub, whose real token, API and event must stay out of them.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "RUNNER_"))}
    environment |= {"PATH": f"{PYTHON.parent}:{os.defpath}", "RUNNER_TEMP": temp_directory}
    environment |= {"GITHUB_ACTION_PATH": checkout, "GITHUB_WORKSPACE": workspace}
    environment |= {"RUNNER_TOOL_CACHE": Path(temp_directory, "no-tool-cache")}
    log = summary = job_changes = ""
    for step in ACTION["runs"]["steps"]:
        if "if" in step and context.get(step["if"].removesuffix(" == ''")):
            continue
        if "uses" in step:
            context[f"steps.{step['id']}.outputs.python-path"] = str(setup_python)
            assert setup_python or step["continue-on-error"]
            continue
        step_variables = {k: expand_expressions(v, context) for k, v in step.get("env", {}).items()}
        result = run_script(
            step["run"], workspace, environment | step_variables | (variables or {})
        )
        context |= {f"steps.{step['id']}.outputs.{k}": v for k, v in result.outputs.items()}
        log += result.log
        summary += result.summary
        job_changes += result.job_changes
        if result.code:
            break
    outputs = {k: expand_expressions(v["value"], context) for k, v in ACTION["outputs"].items()}
    return StepResult(result.code, log, outputs, summary, job_changes)


def run_script(script, workspace, environment):
    with tempfile.TemporaryDirectory() as directory:
        files = {name: Path(directory, name) for name in _FILE_VARIABLES}
        for path in files.values():
            path.touch()
        process = subprocess.run(
            ["/bin/bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=workspace,
            env=files | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output, summary, *changes = (path.read_text(encoding="utf-8") for path in files.values())
    outputs = dict(line.split("=", 1) for line in output.splitlines())
    return StepResult(
        process.returncode, process.stdout.decode(), outputs, summary, "".join(changes)
    )
