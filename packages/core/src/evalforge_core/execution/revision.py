"""Writes the tracked files of a commit to a new repository. The user's is only read."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.storage.git import Git
from evalforge_core.text import quote

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "submodule.recurse=false",
)


def open_repository(root: Path, **variables: str) -> Git:
    location = {"GIT_DIR": str(root / ".git"), "GIT_WORK_TREE": str(root)}
    return Git(location | variables, Flag.AGAINST)


def run_git(git: Git, *arguments: str) -> str:
    """Run git at its root with hooks disabled, and return stdout."""
    settings = [argument for setting in _SETTINGS for argument in ("-c", setting)]
    result = git.run("-C", str(git.root), *settings, *arguments)
    if not result.ok:
        fix = "check the free disk space, and that git reaches `origin` if the clone is filtered"
        raise InputError(f"git could not check out the base revision: {result.stderr}", fix=fix)
    return result.stdout


def list_paths(git: Git, *arguments: str) -> list[str]:
    return run_git(git, arguments[0], "-z", *arguments[1:]).split("\0")[:-1]


def write_revision(git: Git, commit: str, root: Path, *, has_setup: bool) -> Iterator[Git]:
    """Check out `commit` at `root`. Yield `git`, and the repository of each submodule."""
    (root / ".git").mkdir(parents=True)
    index = {"GIT_INDEX_FILE": str(root / ".git/index")}
    git_directory = run_git(git, "rev-parse", "--absolute-git-dir")
    # The user's repository has the filters, such as LFS, and the remotes of a partial clone.
    writer = open_repository(root, GIT_DIR=git_directory, **index)
    run_git(writer, "read-tree", "--reset", "-u", commit)
    object_format = "sha256" if len(commit) == 64 else "sha1"
    (root / ".git/refs").mkdir()
    (root / ".git/HEAD").write_text(f"{commit}\n")
    (root / ".git/config").write_text(
        f"[core]\nrepositoryFormatVersion=1\nhooksPath={os.devnull}\n"
        f"[extensions]\nobjectFormat={object_format}\n"
    )
    objects, shallow = (
        git.root / run_git(git, "rev-parse", "--git-path", name) for name in ("objects", "shallow")
    )
    (root / ".git/objects/info").mkdir(parents=True)
    (root / ".git/objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))
    if shallow.exists():
        shutil.copyfile(shallow, root / ".git/shallow")
    yield git
    for entry in list_paths(writer, "ls-files", "--stage"):
        if not entry.startswith("160000"):
            continue
        path, pinned = entry.partition("\t")[2], entry.split()[1]
        source = git.root / path
        submodule = open_repository(source) if (source / ".git").exists() else None
        if submodule and submodule.resolve_commit(pinned):
            yield from write_revision(submodule, pinned, root / path, has_setup=has_setup)
        elif not has_setup and (not source.is_dir() or any(source.iterdir())):
            raise InputError(
                f"the base revision's commit of the submodule {quote(path)} is not in this clone",
                fix=f"fetch {pinned} in it, or check it out with {Flag.SETUP}",
            )
