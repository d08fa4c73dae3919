"""Creates the Action's virtual environment: pinned dependencies, and this checkout's EvalForge."""

import ast
import hashlib
import importlib.util
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from collections.abc import Sequence
from pathlib import Path

from outcome import NoVerdictError

CHECKOUT = Path(__file__).resolve().parents[2]
_REQUIREMENTS = CHECKOUT / "requirements"
_TIMEOUT_SECONDS = 600
# Replaces the console script, which would import from the job's PYTHONPATH.
_LAUNCHER = b'#!/bin/sh\nexec "${0%/*}/python" -I -X utf8 -m evalforge_ci "$@"\n'
# The job may have set these for its own packages.
_PIP_OVERRIDES = {"PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_CONSTRAINT": ""}
# uv does not read pip's configuration.
_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_INSTALL_ERRORS = (OSError, subprocess.TimeoutExpired)


class Environment:
    """A virtual environment in `temp_directory`, shared by gates with the same code and plugins."""

    def __init__(self, temp_directory: Path, plugins: Sequence[str]) -> None:
        project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
        wheel_target = project["tool"]["hatch"]["build"]["targets"]["wheel"]
        self._project_name = project["project"]["name"]
        self._packages = [CHECKOUT / package for package in wheel_target["packages"]]
        self._plugins = plugins
        self._root = temp_directory / f"evalforge-{self._compute_cache_key()}"
        paths = sysconfig.get_paths("venv", dict.fromkeys(("base", "platbase"), str(self._root)))
        self.python = Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")
        self.command = self.python.with_name("evalforge")
        self.site_packages = Path(paths["purelib"])

    def ensure_installed(self) -> None:
        """Install EvalForge and the plugins, unless an earlier gate of this job did."""
        ready_marker = self._root / "ready"
        if ready_marker.exists() and self.python.exists():
            return
        try:
            uv_install, variables = self._bootstrap_uv()
            # --require-hashes rejects a directory. uv verifies each hash in runtime.txt without
            # it, and --no-deps excludes every package that the file does not list.
            arguments = [
                *("--no-deps", "--only-binary=:all:", f"--no-binary={self._project_name}"),
                *("--require-build-hashes", "--build-constraints=requirements/build.txt"),
                *("--requirements=requirements/runtime.txt", "."),
            ]
            _run_command([*uv_install, *arguments], CHECKOUT, variables)
            if self._plugins:
                self._install_plugins(uv_install, variables)
            self.command.write_bytes(_LAUNCHER)
            self.command.chmod(0o755)
            ready_marker.touch()
        except _INSTALL_ERRORS as error:
            raise NoVerdictError(
                f"EvalForge could not be installed\n{error}",
                fix="check that this Python has pip and reaches its package index, then rerun",
            ) from error

    def _bootstrap_uv(self) -> tuple[list[str], dict[str, str]]:
        """Create the environment. Return the `uv pip install` command and its variables."""
        has_pip = importlib.util.find_spec("pip") is not None
        venv.create(self._root, clear=True, symlinks=os.name != "nt", with_pip=not has_pip)
        pip = [sys.executable if has_pip else str(self.python), "-I", "-m", "pip"]
        target = self._root / "uv"
        arguments = [
            *("--quiet", "--no-compile", "--no-input", "--disable-pip-version-check"),
            *("--require-hashes", "--only-binary=:all:", f"--target={target}"),
            f"--requirement={_REQUIREMENTS / 'installer.txt'}",
        ]
        _run_command([*pip, "install", *arguments], self._root, {})
        uv = next(path for path in target.glob("*/uv*") if path.name in ("uv", "uv.exe"))
        command = [str(uv), "pip", "install", f"--python={self.python}", "--quiet", "--no-cache"]
        command += ["--no-config", "--no-sources", "--index-strategy=unsafe-best-match"]  # As pip.
        config = _parse_pip_config(_run_command([*pip, "config", "list"], self._root, {}))
        if config.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            command.append("--no-index")
        config["find-links"] = ",".join(config.get("find-links", "").split())
        return command, {
            name: config[key] for key, name in _UV_VARIABLES.items() if config.get(key)
        }

    def _install_plugins(self, uv_install: list[str], variables: dict[str, str]) -> None:
        """Install the plugins and their dependencies. Paths are relative to the workspace."""
        # Some of the member packages' names belong to other projects on PyPI.
        exclusions = self._root / "exclusions.txt"
        exclusions.write_text("".join(f"{package.name}<0\n" for package in self._packages))
        # uv splits the value of --constraints at spaces, which a file URL does not contain.
        constraints = [f"-c{path.as_uri()}" for path in (_REQUIREMENTS / "runtime.txt", exclusions)]
        try:
            _run_command([*uv_install, *constraints, "--", *self._plugins], Path.cwd(), variables)
        except _INSTALL_ERRORS as error:
            raise NoVerdictError(
                f"the input `plugins` could not be installed\n{error}",
                fix="give one pip requirement a line, such as ./my-plugin. A plugin must accept "
                "the versions in requirements/runtime.txt and must not depend on EvalForge by name",
            ) from error

    def _compute_cache_key(self) -> str:
        """Return a digest of the interpreter, the plugins, the pins and EvalForge's source."""
        paths = [CHECKOUT / "pyproject.toml", _REQUIREMENTS / "runtime.txt"]
        paths += [path for package in self._packages for path in sorted(package.rglob("*"))]
        digest = hashlib.sha256(ascii([sys.base_prefix, sys.version, self._plugins]).encode())
        for path in paths:
            if path.suffix != ".pyc" and path.is_file():
                digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:16]


def _parse_pip_config(listing: str) -> dict[str, str]:
    """Return the options that `pip install` uses, given the output of `pip config list`."""
    entries = dict(line.partition("=")[::2] for line in listing.splitlines())
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # In ascending precedence.
        for key, value in entries.items()
        if key.startswith(section) and value != "''"
    }


def _run_command(command: Sequence[str], directory: Path, variables: dict[str, str]) -> str:
    """Return the stdout of `command`, or raise ChildProcessError with the end of its stderr."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("UV_", "PYTHON"))}
    result = subprocess.run(
        command,
        cwd=directory,
        env=inherited | _PIP_OVERRIDES | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if result.returncode:
        raise ChildProcessError((result.stderr or result.stdout).strip()[-2000:])
    return result.stdout
