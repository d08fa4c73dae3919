"""Finds runs in directories. An evaluator's output directory is a single run."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.digest import DIGEST_FORMAT
from evalforge_core.models.options import DEFAULT_OPTIONS, ConvertOptions
from evalforge_core.plugins.manager import Plugins, wrap_plugin_errors
from evalforge_core.storage.source import StrPath, open_source, wrap_read_errors
from evalforge_core.text import quote_all

_RUN_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".eval", ".xml"}
_IGNORED_SUFFIXES = {".md", ".html", ".sarif", ".yaml", ".yml", ".log", ".png", ".py"}


def runs_in(
    path: StrPath,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
    *,
    allow_empty: bool = False,
) -> list[Path]:
    """Return `path` if it is one run, or else the runs under it in natural order."""
    with wrap_read_errors(str(path)):
        runs = list(_iter_runs(Path(path), options, plugins or Plugins()))
        if not (runs or allow_empty):
            raise InputError("the directory holds no run", fix="check the step that writes to it")
    return runs


def list_run_files(
    path: StrPath, options: ConvertOptions, plugins: Plugins
) -> dict[StrPath, str | None]:
    """Map each file of the run at `path` to its adapter's name, or to None if undetermined."""
    with wrap_read_errors(str(path)):
        if not Path(path).is_dir():
            return {path: options.adapter}
        if files := _find_output_files(Path(path), options, plugins):
            return files
        runs = runs_in(path, options, plugins)
        if len(runs) > 1:
            raise InputError(
                f"the directory holds {len(runs)} runs: {quote_all(run.name for run in runs)}",
                fix="name one; if they are shards of one run, pass them all to `evalforge convert`",
            )
    return list_run_files(runs[0], options, plugins)


def sort_naturally[P: StrPath](paths: Iterable[P]) -> list[P]:
    """Sort `paths` by name, with `run-2` before `run-10`."""

    def build_sort_key(path: P) -> str:
        text = f"{Path(path).name} {Path(path).resolve()}"
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)

    return sorted(paths, key=build_sort_key)


def build_ambiguous_adapter_error(names: Iterable[str]) -> InputError:
    cause = f"several adapters recognise it: {quote_all(names)}"
    return InputError(cause, fix=f"choose one with {Flag.ADAPTER}")


def _iter_runs(path: Path, options: ConvertOptions, plugins: Plugins) -> Iterator[Path]:
    if not path.is_dir() or _find_output_files(path, options, plugins):
        yield path
        return
    for child in sort_naturally(path.iterdir()):
        if child.name.startswith((".", "~$", "__")):
            continue
        if not child.is_dir():
            yield from [child] if _is_run(child, plugins) else []
        elif not (child.is_symlink() and path.resolve().is_relative_to(child.resolve())):
            yield from _iter_runs(child, options, plugins)


def _find_output_files(
    directory: Path, options: ConvertOptions, plugins: Plugins
) -> dict[StrPath, str | None]:
    matches = {}
    for adapter in [plugins.adapter(options.adapter)] if options.adapter else plugins.adapters():
        with wrap_plugin_errors("adapter", adapter.name, OSError):
            if files := adapter.run_files(directory):
                matches[adapter.name] = files
    if len(matches) > 1:
        raise build_ambiguous_adapter_error(matches)
    return {file: name for name, files in matches.items() for file in files}


def _is_run(file: Path, plugins: Plugins) -> bool:
    """A corrupt export counts as a run, so that reading it reports the error."""
    suffix = file.suffix.lower()
    if not file.is_file() or file.name == "evalforge-baseline.json" or suffix in _IGNORED_SUFFIXES:
        return False
    try:
        with open_source(file) as source:
            if suffix not in _RUN_SUFFIXES:
                return any(a.recognises(source) for a in plugins.adapters() if not a.last_resort)
            preview = source.preview if not source.is_json_lines else None
            return not (
                _is_report_or_policy(preview) or DIGEST_FORMAT.encode() in source.head[:4096]
            )
    except InputError:
        return suffix in _RUN_SUFFIXES


def _is_report_or_policy(preview: object) -> bool:
    if not isinstance(preview, dict):
        return False
    checks = preview.get("checks")
    first_check = checks[0] if isinstance(checks, list) and checks else None
    is_policy = isinstance(first_check, dict) and first_check.keys() >= {"metric", "op"}
    return is_policy or "policy_name" in preview or "sarif" in str(preview.get("$schema"))
