"""The inputs `run` and `command`, in clones of a private repository with no EvalForge files."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from action.composite import PYTHON, ROOT, TOKEN, run_action
from action.repositories import (
    AUTHORIZATION,
    DIFFERENT_OWNER_VARIABLES,
    commit,
    create_git_handler,
    git,
)
from action.test_comment import FakeGitHub
from support import write_json
from support.docs import read_code_blocks

EVALUATOR = """
import json, os, re, sys
if not os.environ.get("API_KEY"):
    sys.exit("no key for a private prompt")
code = json.load(open("app/code.json"))
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps([code["revision"], sys.prefix, dict(os.environ)]), file=calls)
rows = [
    f"q{n},{'ab'[n % 2]},private text {n},{'fail' if n in code['broken'] else 'pass'}"
    for n in range(20) if re.search(os.environ["EVALFORGE_PATTERN"], f"q{n}")
]
open("results.csv", "w").write("\\n".join(["id,topic,output,correct", *rows]))
"""
PYTEST_SUITE = """
import json, pytest
@pytest.mark.parametrize("n", range(20))
def test_answer(n):
    assert n not in json.load(open("app/code.json"))["broken"]
"""
COMMAND = {"command": "python3 evaluate.py", "results": "results.csv"}
PULL_REF = "refs/pull/7/merge"
PYTEST_PATH = f"{Path(sys.executable).parent}:{os.defpath}"


class Project:
    """`change` breaks q3. It left `main` at `fork`, and `merged` merges it onto `base`."""

    def __init__(self, directory, runner_temp, serve):
        self.directory, self.runner_temp = directory, runner_temp
        self.origin, self.clone = directory / "origin", directory / "job"
        git(directory, "init", "--initial-branch=main", self.origin)
        files = {"evaluate.py": EVALUATOR, "tests/evals/test_app.py": PYTEST_SUITE}
        for name, text in (files | {"app/code.json": "", ".gitignore": "*.csv"}).items():
            (self.origin / name).parent.mkdir(parents=True, exist_ok=True)
            (self.origin / name).write_text(text)
        self.commit_code("root")
        self.fork = self.commit_code("fork")
        self.base = self.commit_code("base")
        git(self.origin, "switch", "--create", "change", self.fork)
        self.commit_code("first", broken=[3])
        self.commit_code("change", broken=[3])
        git(self.origin, "switch", "--create", "merged", "main")
        git(self.origin, "merge", "--strategy-option=theirs", "--message=Merge", "change")
        self.merge = git(self.origin, "rev-parse", "HEAD")
        git(self.origin, "switch", "main")
        self.commit_code("later")
        self.server = serve(create_git_handler(self.origin))
        base = {"sha": self.fork, "ref": "main"}  # The event's `sha` can be stale.
        self.pull_request = {"pull_request": {"number": 7, "base": base}}

    def commit_code(self, revision, broken=()):
        write_json(self.origin / "app/code.json", {"revision": revision, "broken": broken})
        return commit(self.origin)

    def check_out(self, branch="merged", options=("--depth=1",)):
        url = f"{self.server}/.git"
        git(self.directory, "clone", *options, f"--branch={branch}", url, self.clone)

    def run(self, inputs=COMMAND, event=None, ref=PULL_REF, **variables):
        event = self.pull_request if event is None else event
        event = event | {"repository": {"default_branch": "main"}}
        defaults = {
            "GITHUB_EVENT_PATH": write_json(self.directory / "event.json", event),
            "GITHUB_SERVER_URL": self.server,
            "GITHUB_SHA": self.merge,
            "GITHUB_REF": ref,
            "API_KEY": "made-up",
            "CALLS": self.directory / "calls",
        }
        return run_action(self.clone, self.runner_temp, inputs, defaults | variables)

    def read_calls(self):
        """Return the revision, sys.prefix and environment of each launch of the evaluator."""
        return list(map(json.loads, (self.directory / "calls").read_text().splitlines()))

    def list_revisions(self):
        return {call[0] for call in self.read_calls()}


@pytest.fixture
def project(tmp_path, runner_temp, serve):
    return Project(tmp_path, runner_temp, serve)


def test_command_on_pull_request_blocks_and_exposes_no_token_or_case_text(project, serve):
    project.check_out()
    config, github = (project.clone / ".git/config").read_text(), FakeGitHub(serve)
    variables = {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": "o/r", "GH_TOKEN": TOKEN}
    step = project.run(COMMAND | {"comment": "true", "html": "evalforge.html"}, **variables)
    assert (step.code, step.outputs["status"]) == (1, "regression"), step.log
    assert "on main, failed" in step.log
    assert "q3" in github.bodies[0]
    assert project.list_revisions() == {"base", "change"}
    assert all(Path(call[1]).samefile(sys.base_prefix) for call in project.read_calls())
    for secret in (TOKEN, AUTHORIZATION.split()[1], "EVALFORGE_INPUT"):
        assert secret not in json.dumps(project.read_calls()) + step.log
    assert (project.clone / ".git/config").read_text() == config
    assert git(project.clone, "rev-parse", "HEAD") == project.merge
    assert git(project.clone, "rev-parse", "--is-shallow-repository") == "true"
    assert not any("private text" in p.read_text() for p in project.clone.glob("evalforge*"))


@pytest.mark.parametrize(
    ("branch", "kind", "ref", "against", "expected"),
    [
        ("change", "pull_request", PULL_REF, "", "fork"),
        ("merged", "merge_group", "refs/heads/gh-readonly-queue/main/pr-7", "", "base"),
        ("merged", "push", "refs/heads/main", "", "base"),
        ("change", "push", "refs/heads/change", "", "fork"),
        ("change", "schedule", "refs/heads/main", "main", "fork"),
    ],
)
def test_base_for_each_event_is_merge_base(project, branch, kind, ref, against, expected):
    events = {
        "merge_group": {"merge_group": {"base_sha": project.base}},
        "push": {"before": project.base},
        "schedule": {},
    }
    project.check_out(branch)
    step = project.run(COMMAND | {"against": against}, events.get(kind), ref)
    assert step.code == 1, step.log
    assert project.list_revisions() == {expected, "change"}


@pytest.mark.parametrize(
    "options",
    [(), ("--depth=1", "--filter=blob:none"), ("--depth=1", "--filter=tree:0")],
)
def test_base_in_full_or_filtered_clone_is_checked_out(project, options):
    project.check_out(options=options)
    step = project.run()
    assert step.code == 1, step.log
    assert project.list_revisions() == {"base", "change"}
    assert (project.clone / ".git/shallow").exists() == bool(options)


def test_base_with_different_owner_is_checked_out(project):
    project.check_out()
    step = project.run(**DIFFERENT_OWNER_VARIABLES)
    assert step.code == 1, step.log


def test_base_after_pull_request_was_merged_excludes_change(project):
    git(project.origin, "merge", "--strategy-option=theirs", "--message=Merge", "change")
    project.check_out("change")
    step = project.run()
    assert f"on {project.fork[:12]}, failed" in step.log


def test_base_behind_shallow_boundary_wins_over_older_common_ancestor(project):
    git(project.origin, "switch", "--create", "side", project.fork)
    git(project.origin, "commit", "--allow-empty", "--message=Side")
    git(project.origin, "switch", "main")
    for _ in range(20):
        git(project.origin, "commit", "--allow-empty", "--message=Empty")
    git(project.origin, "merge", "--message=Merge", "side")
    project.check_out()
    assert project.run(COMMAND | {"against": "main"}).code == 1
    assert project.list_revisions() == {"base", "change"}


@pytest.mark.parametrize(
    ("branch", "event", "ref", "against"),
    [
        ("main", {}, "refs/heads/main", ""),
        ("main", {"before": "0" * 40}, "refs/heads/main", ""),
        ("main", {}, "refs/heads/copy-of-main", ""),
        ("change", {}, "refs/tags/v1", ""),
        ("merged", None, PULL_REF, "false"),
    ],
)
def test_command_without_base_has_no_control(project, branch, event, ref, against):
    project.check_out(branch)
    step = project.run(COMMAND | {"against": against}, event, ref)
    assert (step.code, step.outputs["status"]) == (2, "not_evaluated")
    assert "no baseline, policy or base revision" in step.summary


@pytest.mark.parametrize("inputs", [{"against": "absent"}, {"github-token": ""}])
def test_base_that_cannot_be_fetched_is_not_evaluated(project, inputs):
    project.check_out()
    step = project.run(COMMAND | inputs)
    assert (step.code, step.outputs["status"]) == (2, "not_evaluated")
    assert "could not be fetched" in step.summary


def test_command_without_api_key_is_not_evaluated_and_only_logs_output(project):
    project.check_out()
    step = project.run(API_KEY="")
    assert (step.code, step.outputs["status"]) == (2, "not_evaluated")
    assert "private prompt" in step.log
    assert "private prompt" not in step.summary + step.outputs["reason"]


def test_command_with_subset_and_setup_passes_them_on(project):
    project.check_out()
    marker = project.directory / "setup.json"
    step = project.run(COMMAND | {"only": "topic=a", "setup": f"cp app/code.json '{marker}'"})
    assert (step.code, step.outputs["status"]) == (0, "passed"), step.log
    assert json.loads(marker.read_text())["revision"] == "base"
    other = project.run(COMMAND | {"case": "q3"})
    assert other.code == 1, other.log
    assert other.outputs["sarif-category"] != step.outputs["sarif-category"]


def test_run_true_evaluates_suites(project):
    project.check_out()
    suite = {"run": COMMAND["command"], "results": "results.csv", "baseline": "baseline.json"}
    write_json(project.clone / "evalforge.yaml", {"suites": {"shop": suite}})
    step = project.run({"run": "true"})
    assert (step.code, step.outputs["status"]) == (1, "regression"), step.log


@pytest.mark.parametrize("separator", ["", "--", "\\\n"])
def test_run_with_arguments_passes_them_after_options(job, separator):
    inputs = {"candidate": "", "against": "false", "recheck-budget": "9", "control-with": "a\nb"}
    step = job.run(inputs | {"run": f"promptfoo {separator} -c 'my evals.yaml' --json $HOME"})
    assert step.code == 0, step.log
    arguments = job.read_invocation()[1][1:]
    assert arguments[0] == "run"
    assert {"--recheck-budget=9", "--control-with=a\nb"} < set(arguments)
    assert arguments[-6:] == ["--", "promptfoo", "-c", "my evals.yaml", "--json", "$HOME"]


def test_github_recipe_without_baseline_passes_drop_only_with_approval(project):
    workflow = yaml.safe_load(read_code_blocks(ROOT / "docs/required-check.md", "yaml")[0])
    inputs = workflow["jobs"]["evaluate"]["steps"][2]["with"]
    # pytest replaces the recipe's evaluator, which needs Node.js and a registry.
    inputs |= {"run": "pytest tests/evals", "setup": "", "comment": "false", "approval-label": ""}
    project.check_out()
    for label, expected in (("false", (1, "regression")), ("true", (0, "passed"))):
        path = f"{PYTEST_PATH}:{PYTHON.parent}"
        step = project.run(inputs | {"accept-changes": label}, PATH=path)
        assert (step.code, step.outputs["status"]) == expected, step.log
    assert "A drop was accepted" in (project.clone / inputs["html"]).read_text(encoding="utf-8")
