"""Runs at the start of each Python process of the control, and keeps it out of the working tree.

It is copied next to `guard.json`, and runs in the user's Python, which may be as old as 3.8.
"""

# pathlib is avoided, as every process would pay for its import.
# ruff: noqa: PTH110, PTH117, PTH118, PTH120, PTH123, PTH206, PTH207
from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from glob import escape, glob
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, source_from_cache
from typing import Any
from urllib.parse import unquote, urlsplit


def read_text(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


DIRECTORY = os.path.dirname(__file__)
CONFIG = json.loads(read_text(os.path.join(DIRECTORY, "guard.json")))
ROOT, WORKING_ROOT = CONFIG["root"], CONFIG["working_root"]


def abort(reason: str, subject: object) -> None:
    """Exit without an exception, which the evaluator would record as a failed case."""
    with open(CONFIG["abort_file"], "w", encoding="utf-8", errors="replace") as file:
        file.write(CONFIG["messages"][reason].replace("{}", str(subject)))
    os._exit(1)


def is_inside(path: str, *directories: str) -> bool:
    return (path + os.sep).startswith(tuple(directory + os.sep for directory in directories))


def is_change(path: str) -> bool:
    is_state = ".evalforge" in path.split(os.sep)
    return is_inside(path, WORKING_ROOT) and not (is_state or is_inside(path, *CONFIG["shared"]))


def map_path(path: str) -> str:
    resolved = os.path.realpath(path)
    return ROOT + resolved[len(WORKING_ROOT) :] if is_change(resolved) else path


def unmap_path(path: str) -> str:
    resolved = os.path.realpath(path)
    return WORKING_ROOT + resolved[len(ROOT) :] if is_inside(resolved, ROOT) else path


def find_installed_files() -> set[str]:
    """Return the files of each non-editable install from the working tree."""
    files: set[str] = set()
    for entry in sys.path:
        for path in glob(os.path.join(escape(entry), "*.dist-info", "direct_url.json")):
            with suppress(OSError, ValueError, KeyError):
                origin = json.loads(read_text(path))
                url = urlsplit(origin["url"])
                is_local = url.scheme == "file" and is_change(os.path.realpath(unquote(url.path)))
                if is_local and not origin.get("dir_info", {}).get("editable"):
                    rows = read_text(os.path.join(os.path.dirname(path), "RECORD")).splitlines()
                    names = [row.rsplit(",", 2)[0] for row in rows if ".dist-info/" not in row]
                    files.update(os.path.realpath(os.path.join(entry, name)) for name in names)
    return files


def check_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        if arguments[1][1] in CONFIG["ports"]:
            abort("server", arguments[1][1])
    elif event in ("open", "os.rename") and not isinstance(arguments[0], int):
        name = requested = os.fsdecode(arguments[0])
        if event == "open" and arguments[1] is None and not os.path.isabs(name):
            return  # The event of `os.open` omits `dir_fd`.
        with suppress(ValueError):
            name = source_from_cache(name)
        path = os.path.realpath(name)
        is_write = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_change(path):
            abort("path", path)
        elif "pip._internal" in sys.modules:
            if is_write and is_inside(path, *SHARED_PREFIXES) and "__pycache__" not in requested:
                abort("environment", sys.prefix)
        elif path in INSTALLED_FILES:
            abort("install", path)
        elif not is_write and not os.path.exists(path):
            check_omitted(unmap_path(path))


def check_omitted(path: str) -> None:
    if is_inside(path, *CONFIG["omitted"]) and os.path.exists(path):
        abort("build", path)


class OmittedModuleFinder:
    """The last finder: it detects a module that exists only as the change's build output."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> None:
        entries = [unmap_path(entry) for entry in path or sys.path if isinstance(entry, str)]
        spec = PathFinder.find_spec(name.rpartition(".")[2], entries)
        if spec:
            check_omitted(spec.origin or next(iter(spec.submodule_search_locations or [""])))


def redirect_editable_installs() -> None:
    sys.path[:] = map(map_path, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # The finder that setuptools generates.
            for package, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[package] = map_path(path)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(map_path, paths)


def run_shadowed_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != DIRECTORY])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


redirect_editable_installs()
INSTALLED_FILES = find_installed_files()
PREFIX = os.path.realpath(sys.prefix)
SHARED_PREFIXES = [] if is_inside(PREFIX, ROOT) else [PREFIX]
sys.addaudithook(check_event)
if CONFIG["omitted"]:
    sys.meta_path.append(OmittedModuleFinder)
run_shadowed_sitecustomize()
