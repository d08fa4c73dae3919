"""The Action and the recipes, end to end on a team's repository."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from action.composite import PYTHON, ROOT, TOKEN, run_action
from action.repositories import commit, create_git_handler, git
from action.test_comment import FakeGitHub
from support import read_json, write_json
from support.docs import read_code_blocks
from support.team import (
    BASELINE,
    format_question,
    prepare_recheck_command,
    write_reruns,
    write_results,
)

UNCHECKED_APPROVAL = {"accept_changes": "true", "approval_label": ""}
SUITES = """\
suites:
  chat: {results: chat.csv, baseline: evals/chat.json, policy: evals/chat.yaml, recheck: %s}
  search: {results: search.csv, baseline: evals/search.json, policy: evals/search.yaml}
"""
# The recipes' `./run-evals.sh OUTPUT [--filter PATTERN]`, which copies the rows of a prepared run.
RUN_EVALS = f"""#!{PYTHON} -IS
import csv, json, re, sys
rows = list(csv.DictReader(open("system.csv")))
json.dump([row | {{"accuracy": int(row["accuracy"])}} for row in rows
           if re.match((sys.argv[3:] or [""])[0], row["id"])], open(sys.argv[1], "w"))
"""


@pytest.fixture
def team(cli, tmp_path, monkeypatch):
    """The working directory: a repository whose `main` has the default files."""
    directory = tmp_path / "team"
    git(tmp_path, "init", "--initial-branch=main", directory)
    monkeypatch.chdir(directory)
    Path(".gitignore").write_text("/*.csv\n/results.json\nevalforge?report*\nstill-failing.json\n")
    Path("run-evals.sh").write_text(RUN_EVALS)
    Path("run-evals.sh").chmod(0o755)
    assert cli("init", *write_reruns()).code == 0
    commit(directory)
    return directory


@pytest.fixture
def step(team, runner_temp):
    def run_with_inputs(variables=None, cwd=team, **inputs):
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        return run_action(cwd, runner_temp, {"candidate": "results.csv"} | inputs, variables)

    return run_with_inputs


def merge_pull_request(team, tmp_path, kind="pull_request"):
    """Commit the changes as a pull request. Return the variables of its merge commit's run."""
    base = git(team, "rev-parse", "main")
    git(team, "switch", "--create", "change")
    (team / "notes").touch()
    commit(team)
    git(team, "switch", "--detach", "main")
    git(team, "merge", "--no-ff", "--message=Merge", "change")
    git(team, "switch", "--create", "merged")
    event = {kind: {"number": 7, "base": {"sha": base}, "base_sha": base}}
    ref = "refs/pull/7/merge" if kind == "pull_request" else "refs/heads/gh-readonly-queue/main/7"
    return {
        "GITHUB_EVENT_PATH": write_json(tmp_path / "event.json", event),
        "GITHUB_SHA": git(team, "rev-parse", "HEAD"),
        "GITHUB_REF": ref,
    }


def test_recheck_in_action_uses_job_python_without_token(step):
    record_environment = (
        "python3 -c 'import os, sys; print(sys.prefix); print(os.environ)' >environment.txt\n"
    )
    write_results(failing=[3])
    for failing, code in (([3], 1), ([], 0)):
        command = record_environment + prepare_recheck_command(*failing, python="python3")
        result = step({"GH_TOKEN": TOKEN, "JUDGE_KEY": "made-up"}, recheck_with=command)
        assert result.code == code, result.log
        assert bool(re.search(r"failed ([2-9]) of \1 now", result.summary)) == bool(code)
        assert "environment.txt" not in result.summary
    prefix, variables = Path("environment.txt").read_text().splitlines()
    # The job's PATH has the resolved interpreter, while sys.base_prefix may be a symlink.
    assert Path(prefix).samefile(sys.base_prefix)
    assert "made-up" in variables
    assert TOKEN not in variables


def test_action_with_details_and_verbose_shows_inputs_and_digests(step):
    write_results(failing=[3])
    assert step().code == 0
    files = "\n".join(write_results(f"again-{n}.csv", failing=[3]) for n in range(4))
    default_result, detailed_result = (
        step(recheck=files),
        step(recheck=files, details="true", verbose="true"),
    )
    assert (default_result.code, detailed_result.code) == (1, 1)
    assert (
        "Text 3" in default_result.log + default_result.summary,
        "candidate.sha256" in default_result.log,
    ) == (False,) * 2
    assert ("Text 3" in detailed_result.summary, "candidate.sha256" in detailed_result.log) == (
        True,
        True,
    )


@pytest.mark.parametrize("kind", ["pull_request", "merge_group"])
def test_action_with_accept_changes_passes_only_recorded_drop(step, cli, team, tmp_path, kind):
    cli("accept", write_results(failing=range(8)))
    variables = merge_pull_request(team, tmp_path, kind)
    assert step(variables, trusted_ref="merge-base").code == 1
    result = step(variables, trusted_ref="merge-base", **UNCHECKED_APPROVAL)
    assert (result.code, result.outputs["reason"][:20]) == (0, "A drop was accepted."), result.log
    assert format_question(7) in result.summary
    assert [line.split()[0] for line in result.get_workflow_commands()] == ["::warning"]
    write_results(failing=range(16))
    assert step(variables, trusted_ref="merge-base", **UNCHECKED_APPROVAL).code == 1


@pytest.mark.parametrize("baseline", ["", "runs", "runs/0.csv\nruns/1.csv\nruns/2.csv"])
def test_action_with_trusted_ref_reads_baselines_from_ref(step, cli, team, tmp_path, baseline):
    cli("init", *write_reruns(failing=range(8)), "--force")
    variables = merge_pull_request(team, tmp_path)
    write_results(failing=range(8))
    assert step(baseline=baseline).code == 0
    result = step(variables, baseline=baseline, trusted_ref="merge-base")
    count = baseline.count(".csv") or 5
    assert (result.code, f"passed {count} of {count} before" in result.summary) == (1, True), (
        result.log
    )


def test_action_in_private_sparse_checkout_gates_trusted_suites(
    step, cli, team, tmp_path, serve, monkeypatch
):
    command = prepare_recheck_command(3, results="chat.csv", python="python3")
    Path("evalforge.yaml").write_text(SUITES % json.dumps(command))
    for name in ("chat", "search"):
        cli("init", *write_reruns(), "--suite", name)
    commit(team)
    Path("evalforge.yaml").write_text(SUITES.rpartition("  search")[0] % "'true'")
    variables = merge_pull_request(team, tmp_path)
    github, server, job = FakeGitHub(serve), serve(create_git_handler(team)), tmp_path / "job"
    git(tmp_path, "clone", "--depth=1", "--sparse", "--filter=blob:none", f"{server}/.git", job)
    monkeypatch.chdir(job)
    prepare_recheck_command(3)
    write_results("chat.csv", failing=[3])
    variables |= {"GITHUB_SERVER_URL": server, "GITHUB_API_URL": github.url}
    variables |= {"GITHUB_REPOSITORY": "o/r"}
    inputs = {"cwd": job, "candidate": "", "trusted_ref": "merge-base", "comment": "true"}

    result = step(variables, **inputs)
    assert result.code == 1, result.log
    [comment] = github.bodies
    assert "`chat`: 1 case broke" in comment
    assert "`search`: Needs approval" in comment
    assert "--accept-changes" not in comment
    assert re.findall(r"::error file=(.*?),.*title=.*?(\[.*?\])", result.log) == [
        ("evals/chat.yaml", "[chat]"),
        ("evalforge.yaml", "[search]"),
    ]
    write_results("chat.csv")
    assert step(variables, **inputs).outputs["status"] == "needs_approval"
    assert "add the label `accept-changes`" in github.bodies[0]
    inputs |= UNCHECKED_APPROVAL
    assert step(variables, **inputs).code == 0
    [comment] = github.bodies
    assert "PASSED" in comment
    assert step(variables, **inputs, suite="chat").code == 0
    assert len(github.bodies) == 2


def test_candidate_with_recheck_and_drop_passes_only_with_approval(step, cli, team, tmp_path):
    cli("accept", write_results("system.csv", failing=[3]), "--case", format_question(3))
    variables = merge_pull_request(team, tmp_path)
    subprocess.run(["./run-evals.sh", "results.json"], check=True)
    inputs = {
        "candidate": "results.json",
        "trusted_ref": "merge-base",
        "recheck_with": './run-evals.sh "$EVALFORGE_OUTPUT" --filter "$EVALFORGE_PATTERN"',
        "html": "evalforge-report.html",
    }
    assert step(variables, **inputs).code == 1
    assert step(variables, **inputs, **UNCHECKED_APPROVAL).code == 0
    assert "A drop was accepted" in Path("evalforge-report.html").read_text(encoding="utf-8")


def test_history_recipe_on_repeated_runs_is_readable_and_extends_baseline(
    step, cli, team, tmp_path, serve, monkeypatch
):
    manual = ROOT / "docs/history.md"
    steps = yaml.safe_load(read_code_blocks(manual, "yaml")[0])["jobs"]["evaluate"]["steps"]
    git(team, "config", "http.receivepack", "true")
    variables = {
        "GITHUB_EVENT_NAME": "schedule",
        "GITHUB_REF": "refs/heads/main",
        "GITHUB_SHA": git(team, "rev-parse", "HEAD"),
        "GITHUB_SERVER_URL": serve(create_git_handler(team)),
        "GITHUB_REPOSITORY": ".git",
    }
    git(tmp_path, "clone", team, "reader")
    for run_index in (5, 6):
        write_results("system.csv", run_index=run_index)
        subprocess.run(["bash", "-ec", steps[1]["run"]], check=True)
        result = step(variables, **steps[2]["with"])
        assert (result.code, result.get_workflow_commands()) == (0, []), result.log
    monkeypatch.chdir(tmp_path / "reader")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    subprocess.run(["bash", "-ec", read_code_blocks(manual, "sh")[0]], env=environment, check=True)
    assert cli("init", "--history", "../evalforge-history", "--add").code == 0
    assert len(read_json(BASELINE)["runs"]) == 7
