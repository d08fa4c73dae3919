"""The input `history-branch`, against a private repository on loopback."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from action.composite import ROOT, TOKEN
from action.repositories import AUTHORIZATION, DIFFERENT_OWNER_VARIABLES, git
from action.test_run import COMMAND, Project
from support import write_json

BRANCH = "evalforge-history"
MAIN = "refs/heads/main"
CANDIDATE = {"candidate": "results.csv", "baseline": "baseline.csv"}
ROWS = "id,topic,correct,fluent\n" + "".join(f"q{n},{'ab'[n % 2]},pass,pass\n" for n in range(20))
PUSH_SCRIPT = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
import history_branch
repository = history_branch._create_repository(pathlib.Path(sys.argv[2]), sys.argv[3])
history_branch._push_with_retries(repository, "evalforge-history", "revision")
"""


@pytest.fixture
def project(tmp_path, runner_temp, serve):
    """The clone has `merged`, which breaks q3, as if it had been pushed to `main`."""
    project = Project(tmp_path, runner_temp, serve)
    git(project.origin, "config", "http.receivepack", "true")
    git(project.origin, "config", "receive.denyNonFastForwards", "true")
    project.check_out()
    for name in CANDIDATE.values():
        (project.clone / name).write_text(ROWS)
    return project


def run_step(project, inputs=CANDIDATE, ref=MAIN, **variables):
    variables = {"GITHUB_EVENT_NAME": "push", "GITHUB_REPOSITORY": ".git"} | variables
    inputs = {"history-branch": BRANCH} | inputs
    return project.run(inputs, {"before": project.base}, ref, **variables)


def read_records(project):
    if not git(project.origin, "branch", "--list", BRANCH):
        return {}
    paths = git(project.origin, "ls-tree", "-r", "--name-only", BRANCH).splitlines()
    return {path: json.loads(git(project.origin, "show", f"{BRANCH}:{path}")) for path in paths}


def push_file(project, name):
    """Push one file from a new process. Return the directory of its repository."""
    directory = project.directory / f"job-{name}"
    directory.mkdir()
    write_json(directory / f"{name}.json", {"name": name})
    command = [sys.executable, "-Bc", PUSH_SCRIPT, ROOT / "integrations/action", directory, TOKEN]
    variables = {"GITHUB_SERVER_URL": project.server, "GITHUB_REPOSITORY": ".git"}
    subprocess.run(command, cwd=project.clone, env=variables, check=True)
    return directory


def test_blocked_run_creates_orphan_branch_and_exposes_no_token(project):
    step = run_step(project, COMMAND)
    assert step.code == 1, step.log
    [record] = read_records(project).values()
    assert record["run"]["source_revision"] == project.merge
    assert len(record["cases"]["id"]) == 20
    assert "private text" not in json.dumps(record)
    assert git(project.origin, "rev-list", "--count", BRANCH) == "1"
    for secret in (TOKEN, AUTHORIZATION.split()[1]):
        assert secret not in json.dumps(project.read_calls()) + step.log


def test_candidate_is_recorded_with_conversion_options_and_leaves_checkout_unchanged(project):
    def read_checkout():
        return {path: path.read_bytes() for path in project.clone.rglob("*") if path.is_file()}

    push_file(project, "earlier")
    files = read_checkout()
    inputs = CANDIDATE | dict.fromkeys(("json", "junit", "sarif", "markdown"), "")
    variables = DIFFERENT_OWNER_VARIABLES | {"GITHUB_EVENT_NAME": "workflow_dispatch"}
    step = run_step(project, inputs | {"metric": "fluent"}, **variables)
    assert (step.code, step.get_workflow_commands()) == (0, []), step.log
    record, earlier = read_records(project).values()
    assert (list(record["cases"]["columns"]), earlier) == (["fluent"], {"name": "earlier"})
    assert read_checkout() == files


def test_candidate_that_recheck_overwrites_is_recorded_in_full(project):
    (project.clone / "results.csv").write_text(ROWS.replace("q3,b,pass", "q3,b,fail"))
    recheck = 'python3 evaluate.py && cp results.csv "$EVALFORGE_OUTPUT"'
    step = run_step(project, CANDIDATE | {"recheck-with": recheck, "metric": "correct"})
    assert step.code == 1, step.log
    [record] = read_records(project).values()
    assert len(record["cases"]["id"]) == 20


@pytest.mark.parametrize(("inputs", "expected"), [({"run": "true"}, ["a", "b"]), ({}, ["b"])])
def test_suites_with_results_are_recorded_in_subdirectories(project, inputs, expected):
    suites = {
        name: {"run": f"{COMMAND['command']} && cp results.csv {name}.csv"}
        | {"results": f"{name}.csv", "baseline": f"{name}-baseline.csv"}
        for name in "ab"
    }
    write_json(project.clone / "evalforge.yaml", {"suites": suites})
    if not inputs:
        for name in ("a-baseline.csv", "b-baseline.csv", "b.csv"):
            shutil.copy(project.clone / "results.csv", project.clone / name)
    step = run_step(project, inputs)
    assert step.code == 1, step.log
    assert [path.partition("/")[0] for path in read_records(project)] == expected


@pytest.mark.parametrize(
    ("event_name", "ref", "inputs"),
    [
        ("pull_request_target", MAIN, {}),
        ("merge_group", "refs/heads/gh-readonly-queue/main/pr-7", {}),
        ("push", "refs/tags/main", {}),
        ("push", MAIN, {"only": "topic=a"}),
        ("push", MAIN, {"case": "q3"}),
        ("push", MAIN, {"history-branch": ""}),
    ],
)
def test_other_event_or_subset_is_not_recorded(project, event_name, ref, inputs):
    step = run_step(project, CANDIDATE | inputs, ref, GITHUB_EVENT_NAME=event_name)
    assert (step.code, read_records(project)) == (0, {}), step.log
    assert "not recorded" not in step.log


def test_push_in_fork_is_not_recorded(project):
    event = {"repository": {"default_branch": "main", "fork": True}}
    step = run_step(project, GITHUB_EVENT_PATH=write_json(project.directory / "fork.json", event))
    assert (step.code, read_records(project)) == (0, {}), step.log


@pytest.mark.parametrize("branch", ["main", MAIN, "a:main", "true"])
def test_default_branch_or_invalid_name_is_refused(project, branch):
    step = run_step(project, CANDIDATE | {"history-branch": branch})
    assert step.code == 2
    assert "`history-branch`" in step.outputs["reason"]


def test_checkout_of_another_commit_warns_and_is_not_recorded(project):
    step = run_step(project, GITHUB_SHA=project.base)
    assert (step.code, read_records(project)) == (0, {}), step.log
    assert "HEAD is not GITHUB_SHA" in step.summary


def test_push_without_permission_warns_and_keeps_verdict(project):
    git(project.origin, "config", "http.receivepack", "false")
    step = run_step(project)
    assert (step.code, step.outputs["status"], read_records(project)) == (0, "passed", {})
    [warning] = step.get_workflow_commands()
    assert warning.startswith("::warning")
    assert "Fix: grant `contents: write`" in warning


def test_concurrent_pushes_to_absent_branch_lose_no_record(project):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: push_file(project, name), "abcdef"))
    assert list(read_records(project)) == [f"{name}.json" for name in "abcdef"]
    assert git(project.origin, "rev-list", "--count", BRANCH) == "6"


def test_push_to_existing_branch_downloads_no_record_or_older_commit(project):
    *_, directory = (push_file(project, name) for name in "abcd")
    types = git(directory, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)")
    assert sorted(types.split()) == ["blob", "commit", "commit", "tree", "tree"]
