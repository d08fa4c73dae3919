"""The approval label, on a real repository with a fake of GitHub's label and push logs."""

import subprocess
from itertools import count
from pathlib import Path

import pytest
import yaml

from action.composite import ROOT, TOKEN, run_action
from action.repositories import commit, git
from action.test_comment import FakeGitHub
from action.test_run import COMMAND, PYTEST_PATH, Project
from support import write_json
from support.docs import read_code_blocks
from support.team import BASELINE, write_reruns, write_results

LABEL = {"name": "accept-changes"}
ADVICE = "add the label `accept-changes`"
RENEWAL = "remove the label and add it again"


class PullRequest:
    """Pull request 7, from the branch `change` of `origin`, which must be checked out there."""

    def __init__(self, origin, directory, runner_temp, serve, inputs):
        self.origin, self.directory, self.runner_temp = origin, directory, runner_temp
        self.inputs = inputs | {"accept-changes": "true", "trusted-ref": "merge-base"}
        self.github, self.counter = FakeGitHub(serve), count()
        self.events, self.pushes = [{"event": "subscribed"}] * 100, []
        self.head = {"ref": "change", "repo": {"full_name": "fork/r"}}
        self.base = git(origin, "rev-parse", "main")
        self.data = {"number": 7, "head": self.head, "labels": [], "merged_at": None}
        self.data["base"] = {"ref": "main", "sha": self.base}
        self.github.resources = {
            "/repos/o/r/pulls/7": self.data,
            "/repos/o/r/issues/7/events": self.events,
            "/repos/fork/r/activity": self.pushes,
        }
        self.push()

    def advance_clock(self):
        self.data["updated_at"] = f"2027-01-01T00:00:{next(self.counter):02}Z"
        return self.data["updated_at"]

    def push(self, *options):
        git(self.origin, "add", "--all")
        git(self.origin, "commit", "--allow-empty", "--date=2001-01-01", "-m", "Change", *options)
        self.head["sha"] = git(self.origin, "rev-parse", "HEAD")
        self.pushes.insert(0, {"timestamp": self.advance_clock(), "after": self.head["sha"]})

    def record_event(self, name="labeled"):
        self.events.append({"event": name, "label": LABEL, "created_at": self.advance_clock()})
        self.data["labels"] = [LABEL] if name == "labeled" else []

    def run(self, kind="pull_request", payload=None, has_direct_commit=False, **inputs):
        """Merge the head onto `main`, and run the Action in a shallow clone of the result."""
        git(self.origin, "switch", "--force-create", "merged", self.base)
        git(self.origin, "merge", "--no-ff", "-Xtheirs", "--message=Merge", "change")
        merged = [self.data | {"merged_at": "2027-01-02T00:00:00Z"}]
        for pulls in [merged, *[[]] * has_direct_commit]:
            if not pulls:
                git(self.origin, "commit", "--allow-empty", "--message=Direct")
            sha = git(self.origin, "rev-parse", "HEAD")
            self.github.resources[f"/repos/o/r/commits/{sha}/pulls"] = pulls
        git(self.origin, "switch", "change")
        clone = self.directory / f"job-{next(self.counter)}"
        git(self.directory, "clone", "--depth=1", "--branch=merged", self.origin.as_uri(), clone)
        queue_ref = f"refs/heads/gh-readonly-queue/main/pr-7-{self.base}"
        ref, event = {
            "pull_request": ("refs/pull/7/merge", {kind: self.data}),
            "merge_group": (queue_ref, {kind: {"head_ref": queue_ref, "base_sha": self.base}}),
            "push": ("refs/heads/main", {"before": self.base}),
        }[kind]
        event |= {"repository": {"default_branch": "main"}} | (payload or {})
        variables = {
            "GITHUB_EVENT_PATH": write_json(self.directory / "event.json", event),
            "GITHUB_API_URL": self.github.url,
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_SHA": sha,
            "GITHUB_REF": ref,
            "API_KEY": "made-up",
            "CALLS": self.directory / "calls",
        }
        step = run_action(clone, self.runner_temp, self.inputs | inputs, variables)
        assert TOKEN not in step.log + step.summary
        return step


@pytest.fixture
def project(tmp_path, runner_temp, serve):
    return Project(tmp_path, runner_temp, serve)


@pytest.fixture
def pull(project, tmp_path, runner_temp, serve):
    """It breaks a case, in a repository with no baseline."""
    git(project.origin, "switch", "change")
    return PullRequest(project.origin, tmp_path, runner_temp, serve, COMMAND)


@pytest.fixture
def origin(cli, tmp_path, monkeypatch):
    """The working directory: a repository whose `main` has a baseline and a suite."""
    git(tmp_path, "init", "--initial-branch=main", "team")
    monkeypatch.chdir(tmp_path / "team")
    assert cli("init", *write_reruns()).code == 0
    suite = {"results": "results.csv", "baseline": str(BASELINE), "policy": "policy.yaml"}
    Path("policy.yaml").write_text(Path("evalforge-policy.yaml").read_text())
    write_json(Path("evalforge.yaml"), {"suites": {"chat": suite}})
    write_results()
    commit(Path.cwd())
    git(Path.cwd(), "switch", "--create", "change")
    return Path.cwd()


@pytest.fixture
def baseline_pull(origin, cli, tmp_path, runner_temp, serve):
    """It records a drop in its own baseline."""
    assert cli("accept", write_results(failing=range(8))).code == 0
    return PullRequest(origin, tmp_path, runner_temp, serve, {"candidate": "results.csv"})


@pytest.mark.parametrize("kind", ["pull_request", "merge_group", "push"])
def test_label_without_baseline_covers_only_approved_commit(pull, kind):
    step = pull.run(kind)
    assert (step.code, ADVICE in step.summary) == (1, True), step.summary
    assert "--accept-changes" not in step.summary
    pull.record_event()
    step = pull.run(kind)
    assert step.code == 0, step.log
    pull.push()
    step = pull.run(kind)
    assert (step.code, RENEWAL in step.summary) == (1, True), step.log


def test_label_on_push_with_direct_commit_does_not_count(pull):
    pull.record_event()
    assert pull.run("push", has_direct_commit=True).code == 1


def test_label_after_force_push_counts_until_baseline_changes(baseline_pull, cli):
    step = baseline_pull.run(comment="true")
    assert (step.code, ADVICE in baseline_pull.github.bodies[0]) == (1, True), step.summary
    assert "--accept-changes" not in step.summary
    baseline_pull.record_event()
    Path("notes").touch()
    baseline_pull.push("--amend")
    step = baseline_pull.run()
    assert step.code == 0, step.log
    assert cli("accept", write_results(failing=range(16))).code == 0
    baseline_pull.push("--amend")
    step = baseline_pull.run(comment="true")
    assert (step.code, RENEWAL in baseline_pull.github.bodies[0]) == (1, True), step.log
    baseline_pull.record_event("unlabeled")
    baseline_pull.record_event()
    assert baseline_pull.run("merge_group").code == 0


@pytest.mark.parametrize(
    ("name", "code"), [("notes", 0), ("policy.yaml", 1), ("evalforge.yaml", 1)]
)
def test_label_with_suites_expires_only_on_gate_file_change(baseline_pull, name, code):
    baseline_pull.record_event()
    with Path(name).open("a") as file:
        file.write("\n# A comment.\n")
    baseline_pull.push()
    step = baseline_pull.run(candidate="")
    assert (step.code, "has changed since" in step.summary) == (code, bool(code)), step.log


def test_label_event_needs_no_push_log_and_its_rerun_sees_removal(pull):
    pull.record_event()
    pull.pushes.clear()
    payload = {"action": "labeled", "label": LABEL, "pull_request": dict(pull.data)}
    assert pull.run(payload=payload).code == 0
    pull.record_event("unlabeled")
    step = pull.run(payload=payload)
    assert (step.code, "was removed" in step.summary) == (1, True)


def test_label_after_base_branch_change_does_not_count(pull):
    pull.record_event()
    pull.events.append({"event": "base_ref_changed"})
    assert pull.run().code == 1


@pytest.mark.parametrize(
    ("statuses", "inputs", "expected"),
    [
        ([403], {}, "`pull-requests: read`"),
        ([500] * 3, {}, "HTTP 500"),
        ([429], {}, "rate limit"),
        ([], {"github-token": ""}, "`github-token`"),
        ([], {"accept-changes": "false"}, "`accept-changes` is not true"),
    ],
)
def test_label_that_cannot_be_verified_blocks_with_cause(pull, statuses, inputs, expected):
    pull.record_event()
    pull.github.error_statuses["GET"] = list(statuses)
    step = pull.run(**inputs)
    assert (step.code, expected in step.summary) == (1, True), step.log


def test_summary_on_needs_approval_names_configured_label(baseline_pull):
    write_results()
    baseline_pull.push()
    step = baseline_pull.run(**{"approval-label": "reviewed"})
    assert step.outputs["status"] == "needs_approval", step.log
    assert "add the label `reviewed`" in step.summary
    assert "--accept-changes" not in step.summary


def test_label_for_unfetchable_commit_does_not_count(baseline_pull):
    baseline_pull.pushes[0]["after"] = "f" * 40
    baseline_pull.record_event()
    step = baseline_pull.run()
    assert (step.code, "git could not read" in step.summary) == (1, True), step.log


def test_repair_of_invalid_trusted_policy_passes_only_with_label(
    origin, tmp_path, runner_temp, serve
):
    git(origin, "switch", "main")
    Path("evalforge-policy.yaml").write_text("checks: [")
    commit(origin)
    git(origin, "switch", "--force-create", "change")
    git(origin, "revert", "--no-commit", "HEAD")
    pull = PullRequest(origin, tmp_path, runner_temp, serve, {"candidate": "results.csv"})
    step = pull.run()
    assert (step.code, ADVICE in step.summary) == (2, True), step.summary
    pull.record_event()
    step = pull.run()
    assert step.code == 0, step.log


def run_gitlab_recipe(origin, clone, evaluator="pytest", **variables):
    """Run the recipe's commands other than the installs, on the unmerged branch `change`."""
    job = yaml.safe_load(read_code_blocks(ROOT / "docs/gitlab.md", "yaml")[0])["evalforge"]
    commands = [line for line in job["script"][5:] if not line.startswith("pip install")]
    script = "\n".join([f"TARGET={job['variables']['TARGET']}", *commands])
    script = script.replace("/tmp/gate/bin/", "").replace("run pytest", f"run {evaluator}")
    if evaluator != "pytest":
        script = script.removesuffix("-- tests/evals")
    git(origin, "clone", "--single-branch", "--branch=change", origin, clone)
    git(clone, "switch", "--detach")
    variables |= {"PATH": PYTEST_PATH, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    variables["CI_COMMIT_SHA"] = git(clone, "rev-parse", "HEAD")
    code = subprocess.run(["bash", "-ec", script], cwd=clone, env=variables).returncode
    assert ("<failure" in (clone / job["artifacts"]["reports"]["junit"]).read_text()) == bool(code)
    return code


@pytest.mark.parametrize(("approved_ref", "code"), [("change", 0), ("change~", 1)])
def test_gitlab_recipe_passes_drop_only_with_label_for_head(project, approved_ref, code):
    git(project.origin, "branch", "--force", "change", "main")
    git(project.origin, "switch", "change")
    project.commit_code("change", broken=[3])
    labels = f"bug,accept-changes,accept-{git(project.origin, 'rev-parse', approved_ref)}"
    assert run_gitlab_recipe(project.origin, project.clone, CI_MERGE_REQUEST_LABELS=labels) == code


def test_gitlab_recipe_after_target_adds_cases_passes(origin, cli, tmp_path):
    Path("notes").touch()
    commit(origin)
    git(origin, "switch", "main")
    rows = Path("results.csv").read_text().splitlines()
    new_rows = [f"new {row}" for row in rows[1:21]]
    Path("results.csv").write_text("\n".join([*rows, *new_rows]))
    assert cli("accept", "results.csv").code == 0
    commit(origin)
    evaluator = "--command 'cp results.csv output.csv' --results output.csv"
    assert run_gitlab_recipe(origin, tmp_path / "job", evaluator) == 0
