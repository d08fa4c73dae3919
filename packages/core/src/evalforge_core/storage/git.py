"""Reads files from a git ref."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.storage.source import Source, StrPath, create_temporary_file, open_source
from evalforge_core.text import quote

_CI_CHECKOUT_VARIABLES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")
_TIMEOUT_SECONDS = 300
_URL_USERINFO = re.compile(r"(?<=://)[^/\s]*@")


class GitResult(NamedTuple):
    ok: bool
    stdout: str
    stderr: str


class Git:
    """The repository that contains the working directory.

    `variables` extends the environment. `flag` is the option that error messages name.
    """

    def __init__(
        self, variables: Mapping[str, str] | None = None, flag: Flag = Flag.TRUSTED_REF
    ) -> None:
        self._flag = flag
        # Traces can print credentials, and a prompt for them would hang the job.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_TRACE")}
        fixed = {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        self._variables = {
            **_get_ci_checkout_variables(),
            **inherited,
            **fixed,
            **(variables or {}),
        }
        result = self.run("rev-parse", "--show-toplevel")
        if not result.ok:
            raise _build_checkout_error(result.stderr, flag)
        self.root = Path(result.stdout)

    def run(self, *arguments: str, output: IO[bytes] | None = None) -> GitResult:
        try:
            process = subprocess.run(
                ["git", "--literal-pathspecs", *arguments],
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            fix = "check that git is installed, before the checkout too, and reaches `origin`"
            subject = "trusted ref" if self._flag is Flag.TRUSTED_REF else f"{self._flag} revision"
            raise InputError(f"git could not read the {subject}: {error}", fix=fix) from error
        lines = _URL_USERINFO.sub("", process.stderr.decode(errors="replace")).splitlines()
        errors = [line.partition(": ")[2] for line in lines if line.startswith(("fatal", "error"))]
        text = os.fsdecode(process.stdout or b"").rstrip("\n")
        return GitResult(process.returncode == 0, text, "; ".join(errors or lines))

    def resolve_commit(self, ref: str) -> str:
        """Return the commit hash of `ref`, or "" if it is not in the clone."""
        result = self.run(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )
        return result.stdout if result.ok else ""

    def is_partial_clone(self) -> bool:
        """Return whether this is a partial clone, which fetches blobs on demand."""
        keys = r"^(remote\..*\.promisor|extensions\.partialclone)$"
        return self.run("config", "--get-regexp", keys).ok


def _get_ci_checkout_variables() -> dict[str, str]:
    """Return `GIT_DIR` and `GIT_WORK_TREE` for the CI checkout, to skip git's ownership check.

    In container jobs another user owns it, and git < 2.38 has no per-command `safe.directory`.
    """
    cwd = Path.cwd()
    root = next(
        (directory for directory in (cwd, *cwd.parents) if (directory / ".git").exists()), None
    )
    ci_roots = [
        Path(os.environ[name]).resolve() for name in _CI_CHECKOUT_VARIABLES if os.environ.get(name)
    ]
    if root is None or root not in ci_roots or "GIT_DIR" in os.environ:
        return {}
    return {"GIT_DIR": str(root / ".git"), "GIT_WORK_TREE": str(root)}


def _build_checkout_error(stderr: str, flag: Flag) -> InputError:
    if "dubious ownership" in stderr or "unsafe repository" in stderr:
        return InputError(
            f"git does not trust this checkout, as another user owns it: {stderr}",
            fix='if you do, run `git config --global --add safe.directory "$PWD"` at its root',
        )
    return InputError(
        f"{flag} needs a git checkout: {stderr}",
        fix="run the command inside the repository. On GitHub, install git and then run "
        "actions/checkout, which makes no repository without it",
    )


class _TreeEntry(NamedTuple):
    mode: str
    kind: str
    hash: str
    path: str

    @property
    def is_regular(self) -> bool:
        return self.mode.startswith("100")


class TrustedRef:
    """Read access to a commit of the repository that contains the working directory.

    Paths are resolved in the commit only: a pull request controls the working tree's symlinks.
    """

    def __init__(self, ref: str, git: Git | None = None) -> None:
        self.ref = ref
        self._git = git or Git()
        self.root = self._git.root
        self.commit = self._git.resolve_commit(ref)
        if not self.commit:
            raise InputError(
                f"the trusted ref {quote(ref)} is not in this clone",
                fix="fetch it, for example with `git fetch --depth=1 origin main:refs/remotes/"
                f"origin/main`, and pass `{Flag.TRUSTED_REF} origin/main`",
            )

    def exists(self, path: StrPath) -> bool:
        """Return True for a symlink too, so that `open` rejects it and no default replaces it."""
        return self._find_entry(path) is not None

    def is_file(self, path: StrPath) -> bool:
        entry = self._find_entry(path)
        return entry is not None and entry.is_regular

    def is_directory(self, path: StrPath) -> bool:
        entry = self._find_entry(path)
        return entry is not None and entry.kind == "tree"

    def list_files(self, directory: StrPath) -> list[Path]:
        """Return the sorted paths of the files in `directory`, without recursion."""
        entries = self._list_tree(directory, "/") if self.is_directory(directory) else []
        return sorted(Path(directory, Path(e.path).name) for e in entries if e.kind == "blob")

    @contextmanager
    def open(self, path: StrPath) -> Iterator[Source]:
        with create_temporary_file() as copy:
            self.copy(path, copy)
            with open_source(f"{self.ref}:{os.fspath(path)}", copy) as source:
                yield source

    def copy(self, path: StrPath, output: IO[bytes]) -> None:
        entry = self._find_entry(path)
        if entry is None or not entry.is_regular:
            raise InputError(
                f"the trusted ref {quote(self.ref)} has no regular file at this path",
                file=os.fspath(path),
                fix="merge the file into that branch first, and name it by its real path",
            )
        self._run_checked(path, "cat-file", "blob", entry.hash, output=output)

    def is_modified(self, path: StrPath) -> bool:
        """Return whether the file or directory at `path` differs between checkout and commit."""
        entry = self._find_entry(path)
        if entry is not None and entry.kind == "tree":
            local_files = [file for file in Path(path).glob("*") if not file.is_dir()]
            return any(map(self.is_modified, {*self.list_files(path), *local_files}))
        return self._hash_working_file(path) != (entry.hash if entry else "")

    def _hash_working_file(self, path: StrPath) -> str:
        if os.path.lexists(path):
            return self._git.run("hash-object", "--", os.fspath(path)).stdout
        # A sparse checkout omits committed files, which `ls-files -t` tags with S.
        fields = self._git.run("ls-files", "-t", "--stage", "--", os.fspath(path)).stdout.split()
        return fields[2] if fields[:1] == ["S"] else ""

    def _find_entry(self, path: StrPath) -> _TreeEntry | None:
        relative_path = self._to_relative_path(path)
        if relative_path == ".":
            return _TreeEntry("040000", "tree", self.commit, relative_path)
        is_outside = relative_path.partition("/")[0] == ".."
        return None if is_outside else next(iter(self._list_tree(path)), None)

    def _list_tree(self, path: StrPath, suffix: str = "") -> list[_TreeEntry]:
        pathspec = self._to_relative_path(path) + suffix
        command = "-C", str(self.root), "ls-tree", "-z", self.commit, "--", pathspec
        text = self._run_checked(path, *command)
        return [_TreeEntry(*re.split(r"[ \t]", e, maxsplit=3)) for e in text.split("\0") if e]

    def _to_relative_path(self, path: StrPath) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def _run_checked(self, path: StrPath, *arguments: str, output: IO[bytes] | None = None) -> str:
        result = self._git.run(*arguments, output=output)
        if result.ok:
            return result.stdout
        cause = f"git could not read it from the trusted ref {quote(self.ref)}"
        fix = "check the free disk space, and the clone with `git fsck`"
        if self._git.is_partial_clone():
            cause = f"this sparse or filtered clone has to download it, and {cause}"
            fix = "grant git access to `origin` in this step, or check out without a filter"
        raise InputError(f"{cause}: {result.stderr}", file=os.fspath(path), fix=fix)
