"""Decides whether the approval label covers the change under test.

A label approves the commit that was the pull request's head when it was last added. Both times
come from GitHub's logs, because an author can forge commit dates. It imports evalforge_core, so
it can be imported only after the install.
"""

import os
import re
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import runner
from git_refs import Clone
from github_api import RETRY_DELAYS_SECONDS, ApiClient, ApiError, RateLimitError
from outcome import NoVerdictError
from step_inputs import Inputs

from evalforge_core import InputError
from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_POLICY
from evalforge_core.api.suite_config import SUITES_FILE, load_suites
from evalforge_core.flags import Flag
from evalforge_core.storage.git import TrustedRef

_PAGE_SIZE = 100
_RENEWAL = "After a new review, remove the label and add it again."


class _RejectedLabelError(Exception):
    """The label does not count. The message gives the cause and the fix."""


def check_approval(inputs: Inputs, trusted_ref: str, token: str) -> tuple[bool, str]:
    """Return whether to pass `--accept-changes`, and a warning if a label was ignored."""
    label, is_enabled = inputs["approval-label"], inputs["accept-changes"] == "true"
    try:
        if is_enabled:
            return _Approval(inputs, trusted_ref, token).is_valid(), ""
        if not _has_label(runner.get_event_value("pull_request") or {}, label):
            return False, ""
        cause = "the input `accept-changes` is not true."
    except _RejectedLabelError as error:
        cause = str(error)
    except RateLimitError as error:
        cause = f"it could not be verified ({error}). Rerun the job after that."
    except ApiError as error:
        cause = f"it could not be verified ({error}). Grant `contents: read` and "
        cause += "`pull-requests: read`, and rerun the job."
    except InputError, NoVerdictError:
        cause = f"git could not read the commit that it approved. {_RENEWAL}"
    except AttributeError, KeyError, TypeError:
        cause = "GitHub's event or response lacks a required field. Rerun the job."
    return False, f"The label `{label}` does not count: {cause}"


def _has_label(pull: dict[str, Any], label: str) -> bool:
    return any(_is_label(item, label) for item in pull.get("labels", ()))


def _is_label(item: dict[str, Any] | None, label: str) -> bool:
    """Ignore case, as GitHub's `contains` does."""
    return str((item or {}).get("name", "")).casefold() == label.casefold()


class _Approval:
    def __init__(self, inputs: Inputs, trusted_ref: str, token: str) -> None:
        self._inputs, self._trusted_ref, self._token = inputs, trusted_ref, token
        self._label = inputs["approval-label"]
        self._repository_path = f"/repos/{os.environ.get('GITHUB_REPOSITORY')}"

    def is_valid(self) -> bool:
        """Return False if no pull request has the label. Raise if one has, and none counts."""
        errors = []
        for pull in self._list_pull_requests():
            if _has_label(pull, self._label):
                try:
                    self._verify_label(pull)
                    return True
                except _RejectedLabelError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return False

    def _list_pull_requests(self) -> list[dict[str, Any]]:
        if pull := runner.get_event_value("pull_request"):
            return [pull]
        if queue_ref := runner.get_event_value("merge_group", "head_ref"):
            # The group's base is the previous entry, so it adds only the pull request in its name.
            numbers = re.findall(r"/pr-(\d+)-[0-9a-f]+$", queue_ref)
            return [self._get_json(f"{self._repository_path}/pulls/{n}") for n in numbers]
        branch = runner.get_event_value("repository", "default_branch")
        previous_tip = str(runner.get_event_value("before") or "")
        if os.environ.get("GITHUB_REF") != f"refs/heads/{branch}" or not previous_tip.strip("0"):
            return []
        clone, pulls = self._open_clone(), dict[int, dict[str, Any]]()
        base = clone.fetch_merge_base(clone.fetch_ref(previous_tip))
        for commit in clone.local.run("rev-list", "--first-parent", f"{base}..HEAD").stdout.split():
            merged = {
                pull["number"]: pull
                for pull in self._iterate_items(f"{self._repository_path}/commits/{commit}/pulls")
                if pull["merged_at"] and pull["base"]["ref"] == branch
            }
            if not merged:  # A direct push was never gated, so no approval may cover it.
                return []
            pulls |= merged
        return list(pulls.values())

    def _verify_label(self, pull: dict[str, Any]) -> None:
        approved, head = self._find_approved_commit(pull), pull["head"]["sha"]
        if approved == head:
            return
        prefix = f"it approved commit {approved[:12]}, and"
        clone = self._open_clone()
        clone.fetch_ref(approved)
        paths: list[Path] = []
        for ref in (self._trusted_ref, approved):
            if not (ref and (files := self._list_gate_files(TrustedRef(ref, clone.remote)))):
                cause = f"{prefix} without a stored baseline it covers no other commit."
                raise _RejectedLabelError(f"{cause} {_RENEWAL}")
            paths += files
        arguments = ["--quiet", "-r", approved, clone.fetch_ref(head), "--", *map(str, paths)]
        if not clone.remote.run("diff-tree", *arguments).ok:
            cause = f"{prefix} a baseline, a policy or {SUITES_FILE} has changed since."
            raise _RejectedLabelError(f"{cause} {_RENEWAL}")

    def _find_approved_commit(self, pull: dict[str, Any]) -> str:
        """Use the API's current state: a rerun gets the payload of its first attempt."""
        label_time = ""
        for event in self._iterate_items(f"{self._repository_path}/issues/{pull['number']}/events"):
            if _is_label(event.get("label"), self._label):
                label_time = event["created_at"] if event["event"] == "labeled" else ""
            elif event["event"] == "base_ref_changed":
                label_time = ""
        if not label_time:
            raise _RejectedLabelError(f"it was removed, or the base branch changed. {_RENEWAL}")
        # Timestamps are in UTC with a fixed width, so they compare as strings.
        is_label_event = runner.get_event_value("action") == "labeled" and _is_label(
            runner.get_event_value("label"), self._label
        )
        if is_label_event and pull["updated_at"] >= label_time:
            return str(pull["head"]["sha"])
        # The activity log lists every push, newest first, even one that started no workflow.
        path = f"/repos/{pull['head']['repo']['full_name']}/activity"
        ref = quote(f"refs/heads/{pull['head']['ref']}", safe="")
        for push in self._get_json(f"{path}?ref={ref}&per_page={_PAGE_SIZE}"):
            if push["timestamp"] < label_time and push["after"].strip("0"):
                return str(push["after"])
        cause = f"none of the branch's last {_PAGE_SIZE} pushes precedes it."
        raise _RejectedLabelError(f"{cause} {_RENEWAL}")

    def _list_gate_files(self, ref: TrustedRef) -> list[Path]:
        """Return the gate's files at `ref`, or [] if they do not limit what a label accepts."""
        inputs = self._inputs
        policies = [*map(Path, inputs.get_lines("policy"))]
        baselines = [*map(Path, inputs.get_lines("baseline"))]
        has_run = inputs["candidate"] or inputs["command"] or inputs.parse_evaluator()
        if inputs["suite"] or not has_run:
            try:
                suites = load_suites(inputs.get_lines("suite"), trusted=ref)
            except InputError:
                return []
            if not all(suite.baselines for suite in suites):
                return []
            baselines += [path for suite in suites for path in suite.baselines]
            policies += [suite.policy for suite in suites if suite.policy]
        elif not (baselines or policies):
            baselines, policies = [DEFAULT_BASELINE], [DEFAULT_POLICY]
        configuration = [*policies, SUITES_FILE]
        files = [file for path in baselines for file in ref.list_files(path) or [path]]
        # `is_file` rejects a symlink, whose target could change without a diff at its path.
        if not (baselines and all(map(ref.is_file, [*files, *filter(ref.exists, configuration)]))):
            return []
        return [*baselines, *configuration]

    def _open_clone(self) -> Clone:
        return Clone(self._token, Flag.ACCEPT_CHANGES, "the approved commit")

    def _iterate_items(self, path: str) -> Iterator[dict[str, Any]]:
        for page in count(1):
            items = self._get_json(f"{path}?per_page={_PAGE_SIZE}&page={page}")
            yield from items
            if len(items) < _PAGE_SIZE:
                return

    def _get_json(self, path: str) -> Any:
        if not (self._token and (url := os.environ.get("GITHUB_API_URL"))):
            raise _RejectedLabelError("`github-token` or GITHUB_API_URL is empty. Set both.")
        api = ApiClient(url, self._token)
        for delay in RETRY_DELAYS_SECONDS:
            try:
                return api.send_request("GET", path)[0]
            except ApiError as error:
                if not error.is_transient:
                    raise
                time.sleep(delay)
        return api.send_request("GET", path)[0]
