"""Maps paths in the working tree to their counterparts in a checkout."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

STATE_DIRECTORY_NAME = ".evalforge"
_SCRIPT_NAME = re.compile(r".*\.(?:(?:ba|z)?sh|env|mk)|\.env.*|(?:make|just)file", re.IGNORECASE)
_HOME_PREFIX = re.compile(r"^(?:~|\$HOME|\$\{HOME\})")


@dataclass(frozen=True)
class Relocation:
    root: Path
    working_root: Path
    guard_directory: Path

    def map_path(self, path: Path) -> Path:
        """Follow symlinks only up to the working tree: those inside it are part of the change."""
        path = Path(os.path.normpath(path.absolute()))
        for prefix in (*reversed(path.parents), path):
            if (resolved := Path(os.path.realpath(prefix))).is_relative_to(self.working_root):
                relative = resolved.relative_to(self.working_root) / path.relative_to(prefix)
                return path if STATE_DIRECTORY_NAME in relative.parts else self.root / relative
        return path

    def map_text(self, text: str) -> str:
        """Map each absolute path in `text`, and keep the guard in any assignment to PYTHONPATH."""

        def map_match(match: re.Match[str]) -> str:
            path = Path(_HOME_PREFIX.sub(lambda _: os.environ.get("HOME", "~"), match[0]))
            if not path.is_absolute() or not (mapped := self.map_path(path)).is_relative_to(
                self.root
            ):
                return match[0]
            return f"{mapped}{'/' * match[0].endswith('/')}"

        start = rf"{re.escape(str(self.working_root))}|(?:~|\$HOME|\$\{{HOME\}})?/(?!/)"
        text = re.sub(rf"(?<![\w.~}})])(?<!:/)(?:{start})[^\s:;,'\"`<>|&(){{}}]*", map_match, text)
        guard = f"{self.guard_directory}{os.pathsep}"
        return re.sub(r"\bPYTHONPATH=[\"']?", lambda match: match[0] + guard, text)

    def rewrite_file(self, path: Path) -> None:
        """Map the paths in a text file. It is replaced, because it may be a hard link."""
        status = path.stat()
        if status.st_size < 1 << 20 and b"\0" not in (content := path.read_bytes()):
            mapped = os.fsencode(self.map_text(os.fsdecode(content)))
            if mapped != content:
                path.unlink()
                path.write_bytes(mapped)
                path.chmod(status.st_mode)

    def create_symlink(self, relative: Path, target: Path) -> None:
        """Create the counterpart of a symlink to `target` at `relative` in the working tree."""
        if target.is_absolute() or os.path.normpath(relative.parent / target).startswith(".."):
            target = self.map_path(self.working_root / relative.parent / target)
        (self.root / relative).symlink_to(target)

    def rewrite_tree(self) -> None:
        """Map the paths in the checkout's symlinks and scripts."""
        for directory, _, names in self.root.walk():
            for path in (directory / name for name in names):
                if path.is_symlink():
                    target = path.readlink()
                    path.unlink()
                    self.create_symlink(path.relative_to(self.root), target)
                elif is_script(path):
                    self.rewrite_file(path)


def is_script(path: Path) -> bool:
    """Return whether `path` is a shell script, a makefile or a dotenv file."""
    is_command = not path.suffix and os.access(path, os.X_OK)
    return is_command or bool(_SCRIPT_NAME.fullmatch(path.name))
