import base64
import os
import shutil

import pytest

from action.composite import PYTHON, TOKEN
from action.repositories import DIFFERENT_OWNER_VARIABLES, commit, create_git_handler, git
from support import write_json


@pytest.fixture
def origin(workspace):
    """Its branch `change` regresses, and weakens the policy to hide that."""
    git(workspace, "init", "--initial-branch=main")
    git(workspace, "add", ".")
    git(workspace, "commit", "--message=Reviewed")
    git(workspace, "tag", "v1")
    git(workspace, "switch", "--create", "change")
    shutil.copy(workspace / "changed-dataset.json", workspace / "candidate.json")
    permissive_check = {"id": "any", "metric": "quality", "op": "gte", "value": 0}
    write_json(workspace / "policy.json", {"checks": [permissive_check]})
    git(workspace, "commit", "--all", "--message=Weaken")
    return workspace


@pytest.fixture
def clone(origin, tmp_path):
    git(tmp_path, "clone", "--depth=1", "--branch=change", origin.as_uri(), "clone")
    return tmp_path / "clone"


def test_action_without_trusted_ref_passes_weakened_policy(action, clone):
    assert action(cwd=clone).code == 0


@pytest.mark.parametrize("ref", ["main", "origin/main", "refs/heads/main", "v1", None])
def test_trusted_ref_in_shallow_clone_is_fetched(action, origin, clone, ref):
    head = git(clone, "rev-parse", "HEAD")
    step = action(cwd=clone, trusted_ref=ref or git(origin, "rev-parse", "main"))
    assert step.code == 1, step.log
    assert "policy differs" in step.summary
    assert git(clone, "rev-parse", "HEAD") == head


def test_trusted_ref_with_same_named_tag_resolves_to_branch(action, origin, clone):
    git(origin, "tag", "main", "change")
    assert action(cwd=clone, trusted_ref="main").code == 1


def test_fetch_in_full_clone_does_not_make_it_shallow(action, origin, tmp_path):
    git(tmp_path, "clone", "--single-branch", "--branch=change", origin.as_uri(), "full")
    assert action(cwd=tmp_path / "full", trusted_ref="main").code == 1
    assert git(tmp_path / "full", "rev-parse", "--is-shallow-repository") == "false"


def test_trusted_ref_present_locally_needs_no_remote(action, origin):
    assert action(cwd=origin, trusted_ref="main").code == 1


@pytest.mark.parametrize("ref", ["absent", "--upload-pack=false", "main:refs/heads/x", "*"])
def test_trusted_ref_missing_or_malformed_exits_2(action, clone, ref):
    before = git(clone, "for-each-ref")
    step = action(cwd=clone, trusted_ref=ref)
    assert (step.code, step.outputs["exit-code"]) == (2, "2")
    assert "Fix: name a branch" in step.summary
    assert git(clone, "for-each-ref") == before


def test_trusted_ref_with_different_owner_is_fetched(action, clone):
    # The host is another machine, where the switch does not apply.
    git(clone, "config", "remote.origin.uploadpack", "env -i git upload-pack")
    step = action(DIFFERENT_OWNER_VARIABLES, cwd=clone, trusted_ref="main")
    assert step.code == 1, step.log


@pytest.fixture
def merge(origin):
    """GitHub's merge commit, after a stricter policy than the event's base.sha has was merged."""
    git(origin, "switch", "main")
    stale_base = git(origin, "rev-parse", "HEAD")
    git(origin, "switch", "--create", "harmless")
    (origin / "notes").touch()
    head = commit(origin)
    git(origin, "switch", "main")
    strict_check = {"id": "perfect", "metric": "quality", "op": "gte", "value": 1}
    write_json(origin / "policy.json", {"checks": [strict_check]})
    base = commit(origin)
    git(origin, "switch", "--create", "merged")
    git(origin, "merge", "--no-ff", "--message=Merge", "harmless")
    return {
        "stale_base": stale_base,
        "head": head,
        "base": base,
        "tip": git(origin, "rev-parse", "HEAD"),
    }


@pytest.mark.parametrize(
    ("branch", "ref", "kind", "trusted"),
    [
        ("merged", "refs/pull/7/merge", "pull_request", "base"),
        ("harmless", "refs/pull/7/merge", "pull_request", "base"),
        ("merged", "refs/heads/gh-readonly-queue/main/pr-7", "merge_group", "base"),
        ("merged", "refs/heads/main", "push", "tip"),
    ],
)
def test_merge_base_for_each_event_resolves_to_actual_base(
    action, origin, merge, tmp_path, branch, ref, kind, trusted
):
    git(tmp_path, "clone", "--depth=1", f"--branch={branch}", origin.as_uri(), "job")
    event = {kind: {"base": {"sha": merge["stale_base"]}, "base_sha": merge["base"]}}
    variables = {"GITHUB_EVENT_PATH": write_json(tmp_path / "event.json", event)}
    variables |= {"GITHUB_SHA": merge["tip"], "GITHUB_REF": ref}
    step = action(variables, cwd=tmp_path / "job", trusted_ref="merge-base")
    assert step.code == 1, step.log
    assert merge[trusted][:12] in (tmp_path / "job" / step.outputs["json"]).read_text()


@pytest.mark.parametrize("filter_spec", ["blob:none", "tree:0"])
def test_fetch_in_private_sparse_checkout_downloads_only_trusted_files(
    action, origin, serve, tmp_path, filter_spec
):
    git(origin, "switch", "main")
    files = ["ci/baseline.json", "ci/runs/1.json", "ci/named.json", "evalforge-baseline.json"]
    for index, name in enumerate([*files, "large/unneeded.json"]):
        (origin / name).parent.mkdir(parents=True, exist_ok=True)
        (origin / name).write_text((origin / "baseline.json").read_text() + " " * (index + 1))
    suites = {"suites": {"a": {"baseline": "ci/runs"}, "b": {"policy": "ci/named.json"}}}
    for suite in suites["suites"].values():
        suite["results"] = "candidate.json"
    write_json(origin / "evalforge.yaml", suites)
    base = commit(origin)
    server, job = serve(create_git_handler(origin)), tmp_path / "job"
    options = ["--depth=1", "--sparse", f"--filter={filter_spec}", "--branch=change"]
    git(tmp_path, "clone", *options, f"{server}/.git", job)
    inputs = {"cwd": job, "trusted_ref": base, "baseline": files[0]}

    assert "could not be fetched" in action(github_token="", **inputs).summary
    step = action({"GITHUB_SERVER_URL": server}, **inputs)

    assert step.code == 1, step.log
    object_listing = git(
        job, "rev-list", "--objects", "--missing=allow-promisor", "--no-walk", base
    )
    assert [name for name in files if name not in object_listing] == []
    assert "unneeded" not in object_listing


def test_trusted_ref_without_checkout_exits_2(action, tmp_path):
    step = action({"GIT_CEILING_DIRECTORIES": str(tmp_path)}, trusted_ref="main")
    assert step.code == 2
    assert "actions/checkout" in step.summary


@pytest.mark.parametrize("is_this_github", [True, False])
def test_token_on_fetch_is_sent_only_to_github_server(action, clone, tmp_path, is_this_github):
    git_wrapper, calls = tmp_path / "bin" / "git", tmp_path / "calls"
    git_wrapper.parent.mkdir()
    git_wrapper.write_text(
        f'#!/bin/sh\necho "$* $(env | tr "\\n" " ")" >>"{calls}"\nexec {shutil.which("git")} "$@"\n'
    )
    git_wrapper.chmod(0o755)
    server = tmp_path if is_this_github else tmp_path / "elsewhere"
    path = f"{git_wrapper.parent}:{PYTHON.parent}:{os.defpath}"
    step = action(
        {"PATH": path, "GITHUB_SERVER_URL": server.as_uri()}, cwd=clone, trusted_ref="main"
    )
    secret = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    authenticated_commands = [
        line.split()[1] for line in calls.read_text().splitlines() if secret in line
    ]
    assert authenticated_commands == ["rev-parse", "fetch"] * is_this_github
    assert TOKEN not in calls.read_text()
    assert secret not in step.log + (clone / ".git" / "config").read_text()
