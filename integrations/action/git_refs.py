"""Fetches what the gate will read from the trusted ref and the base, since it gets no token.

It imports evalforge_core, so it can be imported only after the install.
"""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import runner
from outcome import NoVerdictError

from evalforge_core import InputError
from evalforge_core.api.prefetch import download_trusted_files
from evalforge_core.flags import Flag
from evalforge_core.storage.git import Git, TrustedRef

MERGE_BASE = "merge-base"
_REMOTE_BRANCH = re.compile(r"^(refs/heads/|(refs/remotes/)?origin/)")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
_DEPTHS = (2, 16, 128, 1024, 2**31 - 1)  # Git treats the last as infinite.
_FIX = (
    f"name a branch, a tag or a full commit hash of `origin`, or `{MERGE_BASE}`, "
    "and grant `contents: read`"
)


def fetch_trusted_ref(ref: str, paths: Iterable[str], token: str) -> str:
    """Fetch `ref` and the files at `paths`. Return a name for `ref` that resolves locally."""
    with _translate_input_errors():
        clone = Clone(token, Flag.TRUSTED_REF, "the trusted ref")
        if ref == MERGE_BASE:
            ref = clone.find_merge_target() or os.environ.get("GITHUB_SHA", "")
        name = clone.fetch_ref(ref)
        if clone.local.is_partial_clone():
            download_trusted_files(TrustedRef(name, clone.remote), paths)
        return name


def fetch_base(ref: str, token: str) -> str:
    """Fetch the merge base of `ref` and HEAD. Return the value for `--against`, or "" for none.

    An empty `ref`, like MERGE_BASE, selects the base of the event's change.
    """
    with _translate_input_errors():
        is_automatic = ref in ("", MERGE_BASE)
        if is_automatic and not (_get_event_base() or _get_branch_base()):
            runner.write_log("No control: this event has no base revision.")
            return ""
        clone = Clone(token, Flag.AGAINST, "the base revision")
        if is_automatic:
            ref = clone.find_merge_target() or _get_branch_base()
        name = clone.fetch_ref(ref)
        commit = clone.fetch_merge_base(name)
        if is_automatic and commit == clone.local.resolve_commit("HEAD"):
            # A control with the candidate's code would clear every regression.
            runner.write_log("No control: the checked-out commit is the base revision.")
            return ""
        if clone.local.is_partial_clone():
            clone.fetch_files(commit)
        return clone.find_base_name(commit) if _COMMIT.fullmatch(name) else name


def _get_event_base() -> str:
    """Return the base commit in the event of a merge group or a pull request, or ""."""
    queue_base = runner.get_event_value("merge_group", "base_sha")
    return str(queue_base or runner.get_event_value("pull_request", "base", "sha") or "")


def _get_branch_base() -> str:
    """Return the default branch or, for a push to it, its previous tip. Return "" for a tag."""
    ref = os.environ.get("GITHUB_REF", "")
    default_branch = runner.get_default_branch()
    if not (default_branch and ref.startswith("refs/heads/")):
        return ""
    if ref != f"refs/heads/{default_branch}":
        # The previous push may already contain the regression.
        return f"origin/{default_branch}"
    previous_tip = str(runner.get_event_value("before") or "")
    return previous_tip if previous_tip.strip("0") else ""  # All zeros for a new branch.


@contextmanager
def _translate_input_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise NoVerdictError(str(error)) from error


class Clone:
    """The job's checkout. Only `remote` has `token`. Error messages name `flag` or `subject`."""

    def __init__(self, token: str, flag: Flag, subject: str) -> None:
        # A lazy fetch of a commit downloads all of its history.
        self.local = Git({"GIT_NO_LAZY_FETCH": "1"}, flag)
        settings = {"core.hooksPath": os.devnull} | build_auth_config(self.local, token)
        self.remote = Git(build_config_variables(settings), flag)
        self._subject = subject

    def find_merge_target(self) -> str:
        """Return the commit that the change under test was merged onto, or ""."""
        if re.fullmatch(r"refs/pull/\d+/merge", os.environ.get("GITHUB_REF", "")):
            # The event's base.sha can be older. Only cat-file shows a shallow commit's parents.
            merge = self.fetch_ref(os.environ.get("GITHUB_SHA", ""))
            header = self.local.run("cat-file", "commit", merge).stdout.partition("\n\n")[0]
            parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
            if len(parents) == 2:
                return str(parents[0])
        return _get_event_base()

    def fetch_ref(self, ref: str) -> str:
        """Fetch `ref` unless it is in the clone. Return a name for it that resolves locally."""
        if self.local.resolve_commit(ref):
            return ref
        # A refspec or an option passed as `ref` could write to the clone, or run a command.
        has_prefix = ref.startswith(("-", "+"))
        if has_prefix or not self.local.run("check-ref-format", "--allow-onelevel", ref).ok:
            raise NoVerdictError(f"{self._subject} {ref!r} is not in this clone", fix=_FIX)
        options = ["--depth=1"] if self._is_shallow() else []
        for refspec, name in _list_refspecs(ref):
            result = self.remote.run(*FETCH, *options, "origin", refspec)
            if result.ok:
                if name == "FETCH_HEAD":
                    return self.local.resolve_commit(name)
                short_name = name.removeprefix("refs/remotes/")
                is_shadowed = len({*map(self.local.resolve_commit, (name, short_name))}) > 1
                return name if is_shadowed else short_name
        cause = f"{self._subject} {ref!r} could not be fetched: {result.stderr}"
        raise NoVerdictError(cause, fix=_FIX)

    def fetch_merge_base(self, ref: str, expected: str | None = None) -> str:
        """Return the merge base of `ref` and HEAD. Deepen until it is exact or is `expected`."""
        tip = self.local.resolve_commit(ref)
        for depth in (*_DEPTHS, None):
            base = self.local.run("merge-base", tip, "HEAD").stdout
            if base in (tip, expected) or not (depth and self._is_shallow()):
                break
            # A shallow boundary that is not an ancestor of `base` can hide a later merge base.
            revisions = [tip, "HEAD", *([f"^{base}"] if base else []), "--"]
            boundaries = self.local.run("rev-list", "--max-parents=0", *revisions).stdout.split()
            if not boundaries:
                break
            self._run_remote(*FETCH, f"--depth={depth}", "origin", *boundaries)
        if not base:
            cause = f"{self._subject} {ref!r} shares no history with the checked-out commit"
            raise NoVerdictError(cause, fix="set `against` to the branch to merge into, or false")
        return base

    def fetch_files(self, commit: str) -> None:
        """Download the blobs of `commit` that a partial clone lacks. A diff batches the request."""
        empty_tree = self.local.run("hash-object", "-t", "tree", "--stdin").stdout
        self._run_remote("diff-tree", "-r", "--shortstat", empty_tree, commit)

    def find_base_name(self, commit: str) -> str:
        """Name `commit` for reports: the pull request's base branch if that is equivalent."""
        if branch := runner.get_event_value("pull_request", "base", "ref"):
            with suppress(NoVerdictError):  # The branch may have been deleted or rewritten.
                name = self.fetch_ref(f"origin/{branch}")
                if self.fetch_merge_base(name, commit) == commit:
                    return name
            self.fetch_merge_base(commit)  # Fetching the branch may have added a shallow boundary.
        abbreviation = commit[:12]  # A ref with this name would take precedence.
        return abbreviation if self.local.resolve_commit(abbreviation) == commit else commit

    def _is_shallow(self) -> bool:
        return self.local.run("rev-parse", "--is-shallow-repository").stdout == "true"

    def _run_remote(self, *arguments: str) -> None:
        if not (result := self.remote.run(*arguments)).ok:
            cause = f"{self._subject} could not be fetched: {result.stderr}"
            raise NoVerdictError(cause, fix="grant `contents: read`, or set `fetch-depth: 0`")


def _list_refspecs(ref: str) -> list[tuple[str, str]]:
    """Return (refspec, local name) pairs. The branch is first, so that no tag shadows it."""
    branch = _REMOTE_BRANCH.sub("", ref)
    tracking = f"refs/remotes/origin/{branch}"
    as_branch, as_literal = (f"+refs/heads/{branch}:{tracking}", tracking), (ref, "FETCH_HEAD")
    if branch != ref:
        return [as_branch]
    if ref.startswith("refs/") or _COMMIT.fullmatch(ref):
        return [as_literal]
    return [as_branch, as_literal]


def build_auth_config(local_git: Git, token: str) -> dict[str, str]:
    """Return git settings that send `token` to GITHUB_SERVER_URL, unless credentials exist."""
    server = os.environ.get("GITHUB_SERVER_URL", "").rstrip("/") + "/"
    origin = local_git.run("remote", "get-url", "origin").stdout
    if not (token and "://" in server and origin.startswith(server)):
        return {}
    if "authorization:" in local_git.run("config", "--get-urlmatch", "http", origin).stdout.lower():
        return {}
    secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        f"http.{server}.extraHeader": f"Authorization: Basic {secret}",
        f"http.{server}.followRedirects": "false",
    }


def build_config_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Encode `settings` as variables, which keeps them out of argv and .git/config."""
    start_index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(start_index + len(settings))}
    for index, (key, value) in enumerate(settings.items(), start_index):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables
