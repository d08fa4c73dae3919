"""Build the `promptfoo eval` command, and detect providers that only call a server."""

import os
import re
import shutil
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from evalforge_core.kit import LaunchCommand, LaunchRequest, public_name

_SERVER_ID = re.compile(r"(?:https?|wss?|websocket)$|(?:webhook:)?(?:https?|wss?)://")
_LOCAL_HOST = re.compile(r"(?:\w+://)?(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?:[:/]|$)")
_BASE_URL_KEY = re.compile(r"(?i)(?:base_?url|host)$")
_SCRIPT_PROVIDER = re.compile(r"""\b(?:id|providers|targets)["']?\s*:[\s\[]*["'`]([^"'`]+)""")


def build_command(request: LaunchRequest) -> LaunchCommand:
    directory, results = request.working_directory, request.output_directory / "results.json"
    # A checkout of the base revision may lack node_modules; `results` is in the user's project.
    parents = (directory, *directory.parents, *results.parents)
    path = os.pathsep.join([*(str(p / "node_modules/.bin") for p in parents), *os.get_exec_path()])
    arguments = [shutil.which("promptfoo", path=path) or "promptfoo", "eval", *request.arguments]
    arguments += ["--no-cache", "--no-table", "--output", str(results)]
    if request.cases is not None:
        hook = shutil.copy(Path(__file__).with_name("select_cases.cjs"), request.output_directory)
        arguments += ["--extension", f"file://{hook}:beforeAll"]
    variables = {"PROMPTFOO_FAILED_TEST_EXIT_CODE": "0"}
    servers = list(dict.fromkeys(map(public_name, _iter_servers(request))))
    return LaunchCommand(arguments, results, variables, servers)


def _iter_servers(request: LaunchRequest) -> Iterator[str]:
    directory = request.working_directory
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", nargs="*", action="extend")
    parser.add_argument("-r", "--providers", nargs="*", action="extend")
    options, _ = parser.parse_known_args(request.arguments)
    yield from _iter_provider_servers(options.providers, directory, os.environ)
    for name in [] if options.providers else options.config or ["promptfooconfig.*"]:
        pattern = directory / name
        pattern = pattern / "promptfooconfig.*" if pattern.is_dir() else pattern
        for file in sorted(pattern.parent.glob(pattern.name)):
            if isinstance(config := _load_config(file), dict):
                environment = {**os.environ, **_to_dict(config.get("env"))}
                providers = config.get("providers") or config.get("targets")
                yield from _iter_provider_servers(providers, file.parent, environment)


def _iter_provider_servers(
    provider: Any, directory: Path, environment: Mapping[str, Any]
) -> Iterator[str]:
    """Yield the server addresses of `provider`: an id, an object, a file or a list of those."""
    if isinstance(provider, list):
        for item in provider:
            yield from _iter_provider_servers(item, directory, environment)
        return
    options = provider if isinstance(provider, dict) else {"id": provider}
    if len(options) == 1 and "id" not in options:  # The form `{ID: {config: ...}}`.
        [(key, value)] = options.items()
        options = {**_to_dict(value), "id": key}
    provider_id, config = str(options.get("id")), _to_dict(options.get("config"))
    if file := re.fullmatch(r"file://(.+\.(?:ya?ml|json))", provider_id):
        yield from _iter_provider_servers(_load_config(directory / file[1]), directory, environment)
    elif _SERVER_ID.match(provider_id):
        yield str(config.get("url") or provider_id)
    else:
        if provider_id.startswith("openai:"):
            config = {k: v for k, v in environment.items() if k.startswith("OPENAI_")} | config
        for key, value in config.items():
            if _BASE_URL_KEY.search(str(key)) and _LOCAL_HOST.match(str(value)):
                yield str(value)


def _load_config(file: Path) -> Any:
    """Parse `file`, or return None: promptfoo reports the error. A script is only searched."""
    try:
        text = file.read_text(encoding="utf-8")
        if file.suffix.endswith(("js", "ts")):
            return {"providers": _SCRIPT_PROVIDER.findall(text)}
        return yaml.load(text, yaml.BaseLoader)
    except OSError, ValueError, yaml.YAMLError:
        return None


def _to_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
