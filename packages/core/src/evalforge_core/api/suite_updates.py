"""`accept` and `init` on the suites of `evalforge.yaml`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalforge_core.api.accept import accept_files
from evalforge_core.api.init import Update, init_files, refresh_files
from evalforge_core.api.inputs import DEFAULT_OPTIONS
from evalforge_core.api.rechecks import NO_RECHECKS, Rechecks
from evalforge_core.api.suite_config import Suite, load_suites, wrap_suite_errors
from evalforge_core.api.suite_options import (
    apply_overrides,
    prefix_progress,
    require_baselines,
    require_single_suite,
)
from evalforge_core.baseline.accept import Acceptance
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.options import ConvertOptions
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import StrPath
lazy from evalforge_core.api.run import evaluate_runs, start_session


def accept_suites(
    names: Sequence[str] = (),
    *,
    path: StrPath | None = None,
    run: StrPath | None = None,
    cases: Sequence[str] = (),
    rechecks: Rechecks = NO_RECHECKS,
    force: bool = False,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> list[tuple[Suite, Update, Acceptance]]:
    """Accept the suites in `names`, or all suites. Raise unless every one can be accepted."""
    plugins = plugins or Plugins()
    suites = [suite for suite in load_suites(names, path) if suite.baselines]
    if not suites:
        raise InputError("no chosen suite has a `baseline`", fix="name one in evalforge.yaml")
    if cases:
        require_single_suite(suites, Flag.CASE)
    suites = apply_overrides(suites, options, rechecks, run)
    runs, results = {}, []
    for suite in suites:
        with wrap_suite_errors(suite.name):
            require_baselines(suite)
            is_evaluated = suite.runner and not run
            runs[suite.name] = None if is_evaluated else suite.require_run(plugins)
            _get_baseline_path(suite)
    for suite in suites:
        with wrap_suite_errors(suite.name), ExitStack() as stack:
            candidate, suite_rechecks = runs[suite.name], suite.rechecks
            if suite.runner and not candidate:
                progress = prefix_progress(suite, on_progress)
                session = stack.enter_context(start_session(suite.runner, plugins, progress))
                candidate = session.launch("candidate").results
                suite_rechecks = replace(suite_rechecks, session=session)
            update, acceptance = accept_files(
                candidate or "",
                _get_baseline_path(suite),
                suite.policy,
                cases=cases,
                rechecks=suite_rechecks,
                force=force,
                options=suite.options,
                plugins=plugins,
            )
        results.append((suite, update, acceptance))
    return results


def init_suites(
    names: Sequence[str] = (),
    runs: Sequence[StrPath] = (),
    *,
    path: StrPath | None = None,
    add: bool = False,
    refresh: bool = False,
    run_count: int | None = None,
    force: bool = False,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> list[tuple[Suite, Update]]:
    """Initialize the suites in `names`; by default, only those that have no baseline."""
    suites = [
        suite for suite in apply_overrides(load_suites(names, path), options) if suite.baselines
    ]
    if runs:
        require_single_suite(suites, "a run")
    if not (add or refresh or force):
        suites = [suite for suite in suites if not any(map(Path.exists, suite.baselines))]
    if not suites:
        raise InputError(
            "no chosen suite lacks its baseline",
            fix=f"use {Flag.ADD} for reruns, `evalforge accept` for a change, "
            f"or {Flag.REFRESH} to start again",
        )
    results = []
    for suite in suites:
        with wrap_suite_errors(suite.name):
            baseline, paths = _get_baseline_path(suite), runs
            if run_count and not suite.runner:
                raise InputError(
                    f"{Flag.RUNS} needs its `run` command", fix="add one to evalforge.yaml"
                )
            if suite.runner and not runs and (run_count or not suite.find_run(plugins)):
                progress = prefix_progress(suite, on_progress)
                paths = evaluate_runs(
                    suite.runner, run_count or 1, plugins=plugins, on_progress=progress
                )
            paths = paths or [suite.require_run(plugins)]
            policy = suite.policy if suite.policy and suite.policy.exists() else None
            keywords: dict[str, Any] = {"options": suite.options, "plugins": plugins}
            # Never replace an existing policy: other suites may share it.
            if add or refresh or policy or not suite.policy:
                update = refresh_files(paths, baseline, policy, add=add, force=force, **keywords)
            else:
                update = init_files(paths, **keywords)
        results.append((suite, update))
    return results


def _get_baseline_path(suite: Suite) -> Path:
    """Return the file that `init` and `accept` write for `suite`."""
    if len(suite.baselines) != 1 or suite.baselines[0].is_dir():
        raise InputError("its `baseline` is not one file to write", fix="name one JSON file there")
    return suite.baselines[0]
