"""Records a run of the default branch, and pushes the records to `history-branch`.

It imports evalforge_core, so it can be imported only after the install.
"""

import os
import random
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import runner
from gate import build_command
from git_refs import FETCH, build_auth_config, build_config_variables
from step_inputs import Inputs

from evalforge_core.api.suite_config import load_suites
from evalforge_core.storage.git import Git

_EVENTS = ("push", "schedule", "workflow_dispatch")
_MAX_ATTEMPTS = 100
_MAX_FAILURES = 3
_IDENTITY = {
    "user.name": "github-actions[bot]",
    "user.email": "41898282+github-actions[bot]@users.noreply.github.com",
}


def is_recordable(inputs: Inputs) -> bool:
    """Return whether this job evaluates all cases on the default branch, and not in a fork."""
    return (
        os.environ.get("GITHUB_EVENT_NAME") in _EVENTS
        and os.environ.get("GITHUB_REF") == f"refs/heads/{runner.get_default_branch()}"
        and not (runner.get_event_value("repository", "fork") or inputs["only"] or inputs["case"])
    )


class Recorder:
    """Writes records under `directory`. It collects errors in `warnings`, and raises none."""

    def __init__(self, inputs: Inputs, python: Path, directory: Path) -> None:
        self._inputs, self._python, self._records = inputs, python, directory
        self.warnings: list[str] = []

    def record_results(self) -> None:
        """Record the existing exports that `evalforge gate` will read."""
        with self._collect_errors("check evalforge.yaml"):
            candidate, names = self._inputs["candidate"], self._inputs.get_lines("suite")
            names = names or ([""] if candidate else [suite.name for suite in load_suites(())])
            self.record_exports(dict.fromkeys(names, candidate))

    def record_exports(self, exports: Mapping[str, str]) -> None:
        """Record each suite's export. The suite "" is none, and the export "" its `results`."""
        for suite, export in exports.items():
            with self._collect_errors("correct the export, or the inputs that convert it"):
                command = build_command(self._python, "record")
                command += [f"--history={self._records}", *self._inputs.build_record_options(suite)]
                command += ["--", export] if export else []
                result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
                if result.returncode:
                    runner.write_log(result.stderr.decode(errors="replace"))
                    raise ChildProcessError(f"`evalforge record` failed for {suite or export!r}")

    def push_records(self, token: str) -> None:
        branch, revision = self._inputs["history-branch"], os.environ.get("GITHUB_SHA", "")
        with self._collect_errors("check out the event's commit, without `ref`"):
            if Git().resolve_commit("HEAD") != revision:
                raise ValueError(f"HEAD is not GITHUB_SHA, {revision}")
            fix = f"grant `contents: write`, and exempt `{branch}` from branch rules"
            with self._collect_errors(fix):
                if any(self._records.rglob("*.json")):
                    _push_with_retries(_create_repository(self._records, token), branch, revision)
                    runner.write_log(f"Recorded the run on the branch {branch}.")

    @contextmanager
    def _collect_errors(self, fix: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # No failure to record may change the verdict.
            self.warnings.append(f"The run was not recorded: {error}. Fix: {fix}.")


def _create_repository(work_tree: Path, token: str) -> Git:
    """Return a new repository for `work_tree` that shares nothing with the job's checkout."""
    paths = {"GIT_WORK_TREE": work_tree, "GIT_DIR": work_tree / ".git"}
    paths["GIT_INDEX_FILE"] = work_tree / ".git" / "index"
    variables = {name: str(path) for name, path in paths.items()}
    command = ["git", "init", "--quiet", "--template="]
    subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    git = Git(variables)
    url = f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GITHUB_REPOSITORY']}"
    _run_git(git, "remote", "add", "origin", url)
    # Git tells a credential helper to erase credentials that the server rejects.
    settings = {"core.hooksPath": os.devnull, "credential.helper": ""} | _IDENTITY
    return Git(variables | build_config_variables(settings | build_auth_config(git, token)))


def _push_with_retries(git: Git, branch: str, revision: str) -> None:
    """Push the work tree's files. A failure is a conflict if another job has moved `branch`."""
    ref, tip, failure_count = f"refs/heads/{branch}", "", 0
    for attempt in range(_MAX_ATTEMPTS):
        previous_tip = tip
        try:
            tip = _fetch_tip(git, ref)
            _push_commit(git, ref, tip, f"Record a run of {revision}")
            return
        except ChildProcessError:
            failure_count = failure_count + 1 if tip == previous_tip else 1
            if failure_count == _MAX_FAILURES or attempt == _MAX_ATTEMPTS - 1:
                raise
        time.sleep(random.uniform(0, min(attempt + 1, 5)))


def _fetch_tip(git: Git, ref: str) -> str:
    """Fetch the last commit of `ref` without its blobs. Return its hash, or "" if it is absent."""
    if ref not in _run_git(git, "ls-remote", "origin", ref).split():
        return ""
    _run_git(git, *FETCH, "--depth=1", "--filter=blob:none", "origin", ref)
    return git.resolve_commit("FETCH_HEAD")


def _push_commit(git: Git, ref: str, parent: str, message: str) -> None:
    """Push a commit that adds the work tree's files to `parent`, or an orphan if that is ""."""
    _run_git(git, "read-tree", parent or "--empty")
    _run_git(git, "add", "--force", "--ignore-removal", ".")
    tree = _run_git(git, "write-tree", "--missing-ok")
    if parent and tree == _run_git(git, "rev-parse", f"{parent}^{{tree}}"):
        return  # An earlier push succeeded, but its response was lost.
    parents = ["-p", parent] if parent else []
    commit = _run_git(git, "commit-tree", *parents, "-m", message, tree)
    _run_git(git, "push", "--porcelain", "--no-thin", "--no-signed", "origin", f"{commit}:{ref}")


def _run_git(git: Git, *arguments: str) -> str:
    if not (result := git.run("-C", str(git.root), *arguments)).ok:
        rejections = [line.split("\t")[-1] for line in result.stdout.split("\n") if line[:1] == "!"]
        raise ChildProcessError(f"git {arguments[0]}: {' '.join(rejections) or result.stderr}")
    return result.stdout
