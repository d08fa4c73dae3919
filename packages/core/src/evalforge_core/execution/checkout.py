"""A temporary checkout of another revision, in which the evaluator runs as the control.

A control that runs the change's code would clear every regression, so each route to that code is
either redirected or refused. docs/control-isolation.md lists them.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from evalforge_core.errors import InputError
from evalforge_core.execution.ignored_files import IgnoredFiles
from evalforge_core.execution.process import (
    ABORT_VARIABLE,
    handle_termination_signals,
    kill_descendants,
    raise_if_aborted,
    start_process,
)
from evalforge_core.execution.relocation import Relocation
from evalforge_core.execution.revision import list_paths, write_revision
from evalforge_core.execution.servers import find_listeners
from evalforge_core.flags import Flag
from evalforge_core.storage.git import Git
from evalforge_core.storage.source import translate_temporary_errors
from evalforge_core.text import quote

_ALTERNATIVE = f"or evaluate the base revision with {Flag.CONTROL_WITH}"
_INSTALL_FIX = (
    f"install the base revision into an environment inside its checkout with {Flag.SETUP}, such as"
    f" `uv sync` or `npm ci`, {_ALTERNATIVE}"
)
_SERVER_FIX = (
    f"start the base revision's server on another port with {Flag.SETUP} and write the variable"
    f" that holds its address to $EVALFORGE_ENV, {_ALTERNATIVE}"
)
# The cause and the fix of each error that a guard can report.
_GUARD_MESSAGES = {
    "path": "the control used `{}`, which is in the working tree\n"
    f"make that path relative, redirect it with {Flag.SETUP}, {_ALTERNATIVE}",
    "build": "the control needs `{}`, which git ignores and may be built from the change\n"
    f"build it with {Flag.SETUP}, {_ALTERNATIVE}",
    "install": f"the control used `{{}}`, installed from the working tree\n{_INSTALL_FIX}",
    "environment": f"the base revision installs into your environment `{{}}`\n{_INSTALL_FIX}",
    "server": f"the control connected to the working tree's server on port {{}}\n{_SERVER_FIX}",
}
_LOCK_FILE = re.compile(
    r"(?:uv|poetry|pdm|pixi|Pipfile|yarn|bun)\.lockb?|package-lock\.json|npm-shrinkwrap\.json"
    r"|pnpm-lock\.yaml|pylock.*\.toml|(?:.*requirements|constraints).*\.txt"
)
# The first word of each shell command, unless it is a relative path.
_PROGRAM = re.compile(r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*(/[\w./-]+|[\w.-]+)(?![^\s;&|)])")
_ISOLATED_PYTHON = re.compile(r"python[\d.]*(?: -[a-zA-Z]+)*? -[a-zA-Z]*[EI]")
_GIT_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Checkout:
    relocation: Relocation
    ignored_files: IgnoredFiles
    abort_file: Path
    exported: dict[str, str] = field(default_factory=dict)
    """The variables that `setup` wrote to `EVALFORGE_ENV`."""

    def map_path(self, path: Path) -> Path:
        """Return the counterpart of `path` in the checkout; `path` itself if it is outside."""
        return self.relocation.map_path(path)

    def isolate(
        self, command: str | Sequence[str], environment: Mapping[str, str], servers: Sequence[str]
    ) -> tuple[str | Sequence[str], Mapping[str, str]]:
        """Return `command` and `environment` changed to run the checkout's code, or raise."""
        listeners, base_listeners = find_listeners(
            self.relocation.working_root, self.relocation.root
        )
        self._validate_servers(servers, listeners, base_listeners)
        variables = self._build_environment(environment, self.ignored_files.omitted, listeners)
        map_text = self.relocation.map_text
        command = map_text(command) if isinstance(command, str) else list(map(map_text, command))
        text = command if isinstance(command, str) else " ".join(command)
        if "--active" in text or "UV_PROJECT_ENVIRONMENT" in variables:
            variables["UV_NO_SYNC"] = "1"  # uv would install the checkout into a shared one.
        self._validate_programs(text, variables.get("PATH"))
        return command, variables

    def run_setup(self, setup: str, directory: Path, stack: ExitStack) -> None:
        """Run `setup`. Its background processes run until `stack` closes."""
        export_file = self.abort_file.with_name("environment")
        export_file.touch()
        [listeners] = find_listeners(self.relocation.working_root)
        environment = {**os.environ, "EVALFORGE_ENV": str(export_file)}
        variables = self._build_environment(environment, [], listeners)
        manager = start_process(self.relocation.map_text(setup), directory, variables)
        exit_code = stack.enter_context(manager).wait()
        raise_if_aborted(variables)
        for prefix in (Path(entry).parent for entry in os.get_exec_path()):
            if _has_install(prefix, self.relocation.root):
                cause = f"{Flag.SETUP} installed the base revision into {quote(prefix)}"
                raise InputError(cause, fix=f"reinstall your project there. Then {_INSTALL_FIX}")
        if exit_code:
            cause = f"{Flag.SETUP} ended with exit code {exit_code} on the base revision"
            raise InputError(cause, fix=f"see its output above, {_ALTERNATIVE}")
        for line in filter(str.strip, os.fsdecode(export_file.read_bytes()).splitlines()):
            if not (match := re.fullmatch(r"(\w+)=([^\0]*)", line)):
                cause = f"{Flag.SETUP} wrote an invalid line to $EVALFORGE_ENV"
                raise InputError(cause, fix="write one NAME=VALUE a line")
            if os.environ.get(match[1]) != match[2]:
                self.exported[match[1]] = match[2]

    def _validate_programs(self, command: str, search_path: str | None) -> None:
        """Refuse the programs in `command` that reach the working tree and load no guard."""
        working_root = self.relocation.working_root
        for match in _PROGRAM.finditer(command):
            if not (path := shutil.which(match[1], path=search_path)):
                continue
            target = Path(path).resolve()
            is_shared = any(map(target.is_relative_to, self.ignored_files.shared))
            if target.is_relative_to(working_root) and not is_shared:
                cause, fix = _GUARD_MESSAGES["path"].format(target).rsplit("\n", 1)
                raise InputError(cause, fix=fix)
            prefix = Path(path).parent.parent
            if (
                _ISOLATED_PYTHON.match(command, match.end(1) - len(Path(path).name))
                and not prefix.is_relative_to(self.relocation.root)
                and _has_install(prefix, working_root)
            ):
                cause = "with -E or -I, Python would import the working tree's installed code"
                raise InputError(cause, fix=f"remove that option, {_INSTALL_FIX}")

    def _validate_servers(
        self,
        servers: Sequence[str],
        listeners: Mapping[int, str],
        base_listeners: Mapping[int, str],
    ) -> None:
        # The adapter read `servers` before the export, so each has a variable's name or old value.
        markers = [*self.exported, *filter(None, map(os.environ.get, self.exported))]
        for server in servers:
            if not any(re.search(rf"(?<!\w){re.escape(m)}(?!\w)", server) for m in markers):
                cause = f"the control would call the same server as the change, {quote(server)}"
                raise InputError(cause, fix=_SERVER_FIX)
        if self.exported:
            return
        for port, process in listeners.items():
            raise InputError(
                f"a server started from the working tree ({process}) listens on port {port}",
                fix=f"stop it if the evaluator does not call it. Otherwise {_SERVER_FIX}",
            )
        for port in base_listeners:
            cause = f"the base revision's server on port {port} could answer for the change too"
            raise InputError(cause, fix=_SERVER_FIX)

    def _build_environment(
        self, environment: Mapping[str, str], omitted: list[str], listeners: Mapping[int, str]
    ) -> dict[str, str]:
        """Map the paths in `environment`, and configure and enable the guards."""
        relocation, guards = self.relocation, self.relocation.guard_directory
        variables = {
            name: value if name.startswith("EVALFORGE_") else relocation.map_text(value)
            for name, value in environment.items()
            if name not in _GIT_LOCATION_VARIABLES
        }
        if self.ignored_files.has_setup:  # An installer must not select a shared environment.
            for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
                if not (relocation.root / variables.get(name, "")).is_relative_to(relocation.root):
                    del variables[name]
        variables |= self.exported
        config = {
            "root": str(relocation.root),
            "working_root": str(relocation.working_root),
            "shared": self.ignored_files.shared,
            "omitted": omitted,
            "ports": list(listeners),
            "abort_file": str(self.abort_file),
            "messages": _GUARD_MESSAGES,
        }
        (guards / "guard.tmp").write_text(json.dumps(config))
        (guards / "guard.tmp").replace(guards / "guard.json")
        preload = json.dumps(str(guards / "preload.cjs"), ensure_ascii=False)
        python_path = filter(None, [str(guards), variables.get("PYTHONPATH")])
        return variables | {
            "PYTHONPATH": os.pathsep.join(python_path),
            "NODE_OPTIONS": f"--require {preload} {variables.get('NODE_OPTIONS', '')}".strip(),
            ABORT_VARIABLE: str(self.abort_file),
        }


def find_merge_base(ref: str) -> str:
    """Return the commit at which the checked-out revision left `ref`."""
    git = Git(flag=Flag.AGAINST)
    commit = git.resolve_commit(ref)
    if commit and (result := git.run("merge-base", commit, "HEAD")).ok:
        return result.stdout
    cause = f"{quote(ref)} {'has no merge base with HEAD' if commit else 'is not'} in this clone"
    if git.run("rev-parse", "--is-shallow-repository").stdout == "true":
        raise InputError(
            f"{cause}, which is shallow",
            fix="run `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, or give "
            "actions/checkout `fetch-depth: 0`",
        )
    fix = f"run `git fetch origin`, and pass the branch to merge into: `{Flag.AGAINST} origin/main`"
    raise InputError(cause, fix=fix)


@contextmanager
def open_checkout(
    commit: str, directory: Path, setup: str | None = None, results: Path | None = None
) -> Iterator[Checkout]:
    """Check out `commit`, run `setup` in the counterpart of `directory`, and remove it all after.

    The files at `results` are the change's export, which the checkout does not receive.
    """
    git = Git(flag=Flag.AGAINST)
    with handle_termination_signals(), ExitStack() as stack:
        with translate_temporary_errors():
            manager = tempfile.TemporaryDirectory(prefix="evalforge-", ignore_cleanup_errors=True)
            parent = Path(stack.enter_context(manager)).resolve()
            if parent.is_relative_to(git.root.resolve()):
                cause = "the temporary directory is inside the working tree"
                raise InputError(cause, fix="set TMPDIR to a directory outside it")
            relocation = Relocation(parent / "base", git.root.resolve(), parent / "guards")
            ignored_files = IgnoredFiles(relocation, results and results.resolve(), bool(setup))
            checkout = Checkout(relocation, ignored_files, parent / "abort")
            stack.callback(kill_descendants, checkout.abort_file)
            if not setup:
                _validate_lock_files(git, commit, directory.resolve())
            shutil.copytree(Path(__file__).with_name("guards"), relocation.guard_directory)
            repositories = list(write_revision(git, commit, relocation.root, has_setup=bool(setup)))
            relocation.rewrite_tree()
            for repository in repositories:
                ignored_files.copy_from(repository)
        if not checkout.map_path(directory).is_dir():
            cause = f"the base revision has no directory {quote(directory.resolve().name)}"
            raise InputError(cause, fix=f"omit {Flag.AGAINST} until it is merged, {_ALTERNATIVE}")
        if setup:
            checkout.run_setup(setup, checkout.map_path(directory), stack)
        yield checkout


def _validate_lock_files(git: Git, commit: str, directory: Path) -> None:
    """Refuse to reuse the installed dependencies if they are part of the change."""
    changed = list_paths(git, "diff-index", "--name-only", commit)
    for name in filter(lambda name: _LOCK_FILE.fullmatch(Path(name).name), changed):
        path = git.root / name
        if not (directory.is_relative_to(path.parent) or path.is_relative_to(directory)):
            continue
        # `diff-index` also lists a file that was only touched; `diff` would refresh the index.
        base_hash = git.run("rev-parse", f"{commit}:{name}").stdout
        if git.run("hash-object", "--", str(path)).stdout != base_hash:
            cause = f"{quote(name)} changed, so the control would use the change's dependencies"
            raise InputError(cause, fix=_INSTALL_FIX)


def _has_install(prefix: Path, root: Path) -> bool:
    """Return whether the Python environment at `prefix` has a project installed from `root`."""
    files = prefix.glob("lib/python*/site-packages/*.dist-info/direct_url.json")
    pattern = re.compile(re.escape(root.as_uri().encode()) + rb'["/]')
    return any(pattern.search(file.read_bytes()) for file in files)
