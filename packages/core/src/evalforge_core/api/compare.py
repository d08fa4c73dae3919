"""The `compare` command: reads the runs and names each after its file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalforge_core.api.inputs import DEFAULT_OPTIONS, InputReader
from evalforge_core.api.stored_options import like_baseline
from evalforge_core.baseline.merge import merge_baselines
from evalforge_core.comparison.builder import compare_runs
from evalforge_core.errors import InputError
from evalforge_core.ingest.convert import Conversion, convert
from evalforge_core.ingest.directories import sort_naturally
from evalforge_core.models.comparison import SideBySide
from evalforge_core.models.options import ConvertOptions
from evalforge_core.parallel import map_files
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.documents import is_stored_run
from evalforge_core.storage.source import StrPath, open_source


def compare_files(
    *paths: StrPath,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
    on_note: Callable[[str], object] = lambda _: None,
) -> SideBySide:
    """Run `evalforge compare`. Each of `paths` is a run or a directory of runs.

    With several `paths`, the reruns in each directory are pooled.
    """
    reader = InputReader(options, plugins)
    groups = {path: reader.list_runs([path]) for path in paths}
    distinct = {os.path.realpath(file): file for group in groups.values() for file in group}
    files = sort_naturally(distinct.values())
    has_metric_options = bool(options.metrics or options.higher or options.lower)
    lenient = replace(options, allow_absent=has_metric_options)  # A run may lack a metric.
    read = partial(convert, options=lenient, plugins=reader.plugins)
    stored = {file: read(file) for file in files if _is_stored_file(file)}
    reference = next((result.artifact for result in stored.values() if result.artifact.cases), None)

    def read_export(path: StrPath) -> Conversion:
        # The stored run's options make the cases pair, but fail on another evaluator's export.
        if reference and Path(path).is_file():
            with suppress(InputError):
                return read(path, options=like_baseline(lenient, reference))
        return read(path)

    conversions = map_files(lambda file: stored.get(file) or read_export(file), files)
    reader.conversions = dict(zip(map(str, files), conversions, strict=True))
    notes = reader.collect_notes()
    runs = [conversion.artifact for conversion in conversions]
    metric_names = {name for run in runs for name in (*run.metrics, *(run.unmeasured or ()))}
    options.select_metrics(metric_names)  # Both calls raise on a name that no run has.
    options.resolve_directions(metric_names)
    rows = {os.path.realpath(file): (file, run) for file, run in zip(files, runs, strict=True)}
    for directory, group in groups.items() if len(groups) > 1 else ():
        keys = [key for key in map(os.path.realpath, group) if key in rows]
        if len(keys) > 1:
            try:
                pooled = merge_baselines([rows[key][1] for key in keys])
            except InputError as error:
                notes.append(f"{directory}: not pooled, because {error.cause}")
                continue
            notes.append(f"{directory}: pooled {len(keys)} runs as reruns of one system.")
            rows = {key: row for key, row in rows.items() if key not in keys}
            rows[os.path.realpath(directory)] = directory, pooled
    for note in notes:
        on_note(note)
    sources = dict(rows.values())
    ordered = sort_naturally(sources)
    names = _derive_run_names(ordered)
    return compare_runs({name: sources[path] for name, path in zip(names, ordered, strict=True)})


def _is_stored_file(path: StrPath) -> bool:
    if not Path(path).is_file():  # A pipe can be read only once.
        return False
    with open_source(path) as source:
        return is_stored_run(source)


def _derive_run_names(files: Sequence[StrPath]) -> list[str]:
    """Return the shortest form of `files` in which all names are distinct."""
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    for names in (
        [path.name if path.is_dir() else path.stem for path in paths],
        [path.name for path in paths],
        [path.parent.name for path in paths],
        [f"{path.parent.name}/{path.stem}" for path in paths],
    ):
        if len(set(names)) == len(names):
            return names
    return [os.fspath(file) for file in files]
