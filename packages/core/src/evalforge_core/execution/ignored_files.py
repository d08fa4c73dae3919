"""Gives a checkout the ignored files that it needs, but none that was built from the change."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from evalforge_core.execution.relocation import STATE_DIRECTORY_NAME, Relocation, is_script
from evalforge_core.execution.revision import list_paths
from evalforge_core.storage.git import Git

_MAX_COPY_BYTES = 64 << 20
_CACHE = re.compile(r".*(?:cache|\.tsbuildinfo$)|\.(?:git|tox|nox|turbo|vite)$", re.IGNORECASE)
_BUILD_OUTPUT = re.compile(
    r"_?build|dist|out|target|obj|\.(?:next|nuxt|output|svelte-kit)"
    r"|(?!_?version\.py|.*(?:local|secret)).*\.(?:py[cd]?|[cm]?[jt]s|so|dylib|node|wasm|jar|class|o)"
)
# Console scripts, and the files with which an editable install locates its project.
_INSTALL_METADATA = re.compile(r".*/(?:\.?bin/[^/]*|__editable__[^/]*|[^/]*\.(?:pth|egg-link))")


@dataclass
class IgnoredFiles:
    relocation: Relocation
    results: Path | None
    has_setup: bool
    shared: list[str] = field(default_factory=list)
    """Paths in the working tree that the control may read: dependencies and large files."""
    omitted: list[str] = field(default_factory=list)
    """Build output in the working tree, which the checkout lacks."""

    def copy_from(self, git: Git) -> None:
        arguments = "ls-files", "--others", "--exclude-standard", "--directory"
        untracked = [git.root / name for name in list_paths(git, *arguments)]
        ignored = [git.root / name for name in list_paths(git, *arguments, "--ignored")]
        paths = {*filter(_is_dependency_directory, untracked), *ignored}
        for path in paths:
            if paths.isdisjoint(path.parents):
                self._copy(path, is_dependency=False)

    def _copy(self, source: Path, *, is_dependency: bool) -> None:
        relative, name = source.relative_to(self.relocation.working_root), source.name
        target = self.relocation.root / relative
        if not is_dependency:
            if _is_dependency_directory(source):
                is_dependency = True
                self.shared.append(str(source))
            elif name == STATE_DIRECTORY_NAME or _CACHE.match(name) or self._is_results(source):
                return
            elif _BUILD_OUTPUT.fullmatch(name):
                self.omitted.append(str(source))
                return
            if target.parent.resolve() != target.parent or target.parent.is_file():
                return  # The base revision tracks a symlink or a file there.
            target.parent.mkdir(parents=True, exist_ok=True)
        elif name in (".cache", ".vite"):
            return
        is_directory = source.is_dir(follow_symlinks=False)
        if os.path.lexists(target) and not (is_directory and target.is_dir(follow_symlinks=False)):
            return
        # Another user's files, such as a container's volume, are unreadable for the evaluator too.
        with suppress(PermissionError, FileNotFoundError):
            if is_directory:
                target.mkdir(exist_ok=True)
                for child in source.iterdir():
                    self._copy(child, is_dependency=is_dependency)
            elif source.is_symlink():
                self.relocation.create_symlink(relative, source.readlink())
            elif source.is_file():
                self._copy_file(source, target, is_dependency=is_dependency)

    def _copy_file(self, source: Path, target: Path, *, is_dependency: bool) -> None:
        # `setup` may patch a dependency in place, and package managers rewrite their dotfiles.
        if is_dependency and not self.has_setup and not source.name.startswith("."):
            with suppress(OSError):
                target.hardlink_to(source)
        if not target.exists():
            if source.stat().st_size > _MAX_COPY_BYTES:
                self.shared.append(str(source))
                target.symlink_to(source)
                return
            shutil.copy2(source, target)
        if _INSTALL_METADATA.fullmatch(source.as_posix()) if is_dependency else is_script(source):
            self.relocation.rewrite_file(target)

    def _is_results(self, path: Path) -> bool:
        return self.results is not None and (path == self.results or path.full_match(self.results))


def _is_dependency_directory(path: Path) -> bool:
    markers = (path / "pyvenv.cfg", path / "conda-meta")
    return path.name == "node_modules" or any(map(os.path.exists, markers))
