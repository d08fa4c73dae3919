"""Finds listening processes by reading /proc, so only on Linux. It never connects to them."""

import os
import re
from contextlib import suppress
from pathlib import Path

_LISTEN_STATE = "0A"
_DEVELOPMENT_TOOL = re.compile(
    r"(?:code|codium|cursor|windsurf|zed|n?vim|emacs|idea|pycharm|webstorm|ssh|ollama|tensorboard"
    r"|jupyter.*|ipykernel.*|.*(?:language-?server|langserver|lsp)|tsserver|eslint_d|prettierd)"
    r"(?:\.js)?|\.(?:vscode|cursor|windsurf)(?:-server)?|jetbrains",
    re.IGNORECASE,
)


def find_listeners(*roots: Path) -> list[dict[int, str]]:
    """For each of `roots`, return the process at each TCP port that runs or has a file in it.

    Reading the socket tables is slow, so one call serves several roots.
    """
    ports = {}
    listeners: list[dict[int, str]] = [{} for _ in roots]
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()):
                if row[3] == _LISTEN_STATE:
                    ports[f"socket:[{row[9]}]"] = int(row[1].rpartition(":")[2], 16)
    for process in Path("/proc").glob("[0-9]*") if ports else ():
        with suppress(OSError):
            directory = (process / "cwd").readlink()
            arguments = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            paths = [directory, *(directory / a for a in arguments if a and a[0] != "-")]
            paths = [Path(os.path.realpath(path)) for path in paths]
            matches = [
                by_port
                for root, by_port in zip(roots, listeners, strict=True)
                if any(path.is_relative_to(root) for path in paths)
            ]
            if int(process.name) == os.getpid() or not matches or _is_development_tool(arguments):
                continue
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError, KeyError):
                    port = ports[str(descriptor.readlink())]
                    for by_port in matches:
                        by_port[port] = f"{Path(arguments[0]).name}, process {process.name}"
    return listeners


def _is_development_tool(arguments: list[str]) -> bool:
    """Match the program, its script or module, and the directory in which an editor installs."""
    paths = [Path(argument) for argument in arguments if not argument.startswith("-")][:2]
    names = [path.name for path in paths]
    names += [p for path in paths for p in path.parts if p[0] == "." or p == "JetBrains"]
    return any(map(_DEVELOPMENT_TOOL.fullmatch, names))
