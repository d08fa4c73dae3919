"""The `record`, `history` and `cases` commands."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from evalforge_core.alignment.case_lookup import find_case_id
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.gc_control import disable_gc
from evalforge_core.history.builder import build_history
from evalforge_core.history.records import DEFAULT_HISTORY, write_record
from evalforge_core.history.timeline import Timeline
from evalforge_core.models.history import History, SuiteHealth
from evalforge_core.models.options import DEFAULT_OPTIONS, ConvertOptions
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote_all
lazy from evalforge_core.api.inputs import DEFAULT_BASELINE, InputReader
lazy from evalforge_core.api.stored_options import build_stored_options
lazy from evalforge_core.api.suite_config import (
    find_suites_file,
    load_suites,
    select_suite,
    wrap_suite_errors,
)
lazy from evalforge_core.baseline.merge import merge_baselines
lazy from evalforge_core.history.health import assess_baseline, assess_timeline
lazy from evalforge_core.plugins.manager import Plugins
lazy from evalforge_core.storage.git import Git


def record_run(
    run: StrPath,
    history: StrPath | None = None,
    *,
    baseline: StrPath | None = None,
    time: datetime | None = None,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
) -> Path:
    """Add `run` to `history`, read as `baseline` would read it, and return the new file.

    The revision is that of `options`, or else git's. A `time` without a zone is in UTC.
    """
    reader, path = InputReader(options, plugins), Path(baseline or DEFAULT_BASELINE)
    history = history or find_default_history()
    if names := _list_suite_names(Path(history)):
        cause, fix = f"it holds the suites {quote_all(names)}", f"add {Flag.SUITE} {names[0]}"
        raise InputError(cause, file=os.fspath(history), fix=fix)
    earlier = max(Path(history).glob("[!.]*.json"), default=None)
    reference = path if baseline or path.is_file() else earlier
    stored = reader.read_baselines([reference])[-1] if reference else None
    artifact = reader.read_candidate(run, stored)
    reader.collect_notes()
    revision = options.source_revision
    with suppress(InputError):  # Outside a repository, the export's own revision stays.
        revision = revision or Git().resolve_commit("HEAD")
    time = time or datetime.now(UTC)
    time = time.replace(tzinfo=time.tzinfo or UTC)
    return write_record(
        artifact, history, revision, time, build_stored_options(options, artifact, stored)
    )


def record_suites(
    names: Sequence[str] = (),
    history: StrPath | None = None,
    *,
    run: StrPath | None = None,
    time: datetime | None = None,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
) -> list[Path]:
    """Add each suite's results, or `run`, to the subdirectory of `history` with its name."""
    suites, runs, paths = [select_suite(names)] if run else load_suites(names), {}, []
    for suite in suites:
        with wrap_suite_errors(suite.name):
            runs[suite.name] = run or suite.require_run(plugins)
    for suite in suites:
        with wrap_suite_errors(suite.name):
            path = record_run(
                runs[suite.name],
                Path(history or find_default_history(), suite.name),
                baseline=next((item for item in suite.baselines if item.exists()), None),
                time=time,
                options=suite.merge_options(options),
                plugins=plugins,
            )
        paths.append(path)
    return paths


@disable_gc()
def load_history(
    history: StrPath | None = None,
    case: str | None = None,
    *,
    suite: str | None = None,
    grid: bool = False,
) -> History:
    """Run `evalforge history`. With `grid`, include each case's latest scores."""
    timeline, case_id = Timeline(find_suite_directory(history, suite)), None
    if case is not None:
        if not timeline.latest.cases:
            raise InputError("the recorded runs have no cases", fix="record the evaluator's export")
        case_id = find_case_id(timeline.latest.cases, case)
    return build_history(timeline, case_id, has_grid=grid)


def list_recent_runs(history: StrPath, count: int, *, suite: str | None = None) -> list[Path]:
    """Return up to `count` of the latest runs, none of them from before a score last changed."""
    timeline = Timeline(find_suite_directory(history, suite))
    result = build_history(timeline)
    changes = [point.end_run for point in result.change_points if timeline.is_score(point.metric)]
    start = max(
        filter(None, [*changes, result.recent_run, *(c.run for c in result.failing)]), default=0
    )
    return (
        timeline.paths[start : len(timeline.paths) - timeline.partial_count]
        or timeline.paths[start:]
    )[-count:]


@disable_gc()
def assess_cases(
    baseline: StrPath | None = None, *, history: StrPath | None = None, suite: str | None = None
) -> SuiteHealth:
    """Run `evalforge cases`. By default it reads the baseline, or else the default history."""
    paths: Sequence[StrPath] = [baseline] if baseline else []
    if not (paths or history):
        is_default = not suite and DEFAULT_BASELINE.exists()
        if is_default or (not suite and find_default_history().exists()):
            paths = [DEFAULT_BASELINE] * is_default
        else:
            fix = f"name a baseline with {Flag.BASELINE}, or recorded runs with {Flag.HISTORY}"
            entry = select_suite([suite] if suite else [], fix=fix)
            paths = [path for path in entry.baselines if path.exists()]
    if history or not paths:
        timeline = Timeline(find_suite_directory(history, suite))
        if timeline.latest.cases:
            return assess_timeline(timeline)
    elif (run := merge_baselines(InputReader(DEFAULT_OPTIONS, None).read_baselines(paths))).cases:
        return assess_baseline(run)
    raise InputError("the runs have aggregates, but no cases", fix="store the evaluator's exports")


def find_default_history() -> Path:
    """Return the default directory, which lies beside the nearest `evalforge.yaml`."""
    with suppress(InputError):
        return (
            DEFAULT_HISTORY
            if DEFAULT_HISTORY.exists()
            else find_suites_file().parent / DEFAULT_HISTORY
        )
    return DEFAULT_HISTORY


def _list_suite_names(root: Path) -> list[str]:
    """Return the suites with records under `root`, unless it has records of its own."""
    paths = () if any(root.glob("[!.]*.json")) else root.glob("[!.]*/[!.]*.json")
    return sorted({path.parent.name for path in paths})


def find_suite_directory(history: StrPath | None, suite: str | None) -> Path:
    """Return the directory of `suite`. It may be omitted if `history` holds only one."""
    root = Path(history or find_default_history())
    names = [suite] if suite else _list_suite_names(root)
    if names[1:]:
        cause, fix = f"it holds the suites {quote_all(names)}", f"add {Flag.SUITE} {names[0]}"
        raise InputError(cause, file=os.fspath(root), fix=fix)
    return root.joinpath(*names)
