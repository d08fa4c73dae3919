"""`run` and `gate` on the suites of `evalforge.yaml`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalforge_core.api.gate_files import gate_files, replay_gate
from evalforge_core.api.inputs import DEFAULT_OPTIONS, InputReader, to_repository_path
from evalforge_core.api.rechecks import NO_RECHECKS, Rechecks
from evalforge_core.api.suite_config import (
    SUITES_FILE,
    find_suites_file,
    load_suites,
    wrap_suite_errors,
)
from evalforge_core.api.suite_options import (
    apply_overrides,
    prefix_progress,
    require_baselines,
    require_single_suite,
)
from evalforge_core.api.suite_review import find_suite_error, load_base_runners, select_suites
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.report import Location, Report
from evalforge_core.plugins.manager import Plugins
from evalforge_core.report.next_steps import Invocation
from evalforge_core.report.suites import BlockedSuite, merge_reports
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote, quote_all
lazy from evalforge_core.alignment.subset import Subset
lazy from evalforge_core.api.run import choose_trusted_ref, run_gate
lazy from evalforge_core.execution.checkout import find_merge_base


def gate_suites(
    names: Sequence[str] = (),
    *,
    path: StrPath | None = None,
    run: StrPath | None = None,
    options: ConvertOptions = DEFAULT_OPTIONS,
    trusted_ref: str | None = None,
    rechecks: Rechecks = NO_RECHECKS,
    run_commands: bool = True,
    evaluate: bool = False,
    against: str | None = None,
    setup: str | None = None,
    replay: Report | None = None,
    subset: Subset | None = None,
    accept_changes: bool = False,
    details: bool = False,
    plugins: Plugins | None = None,
    on_note: Callable[[str], None] = lambda _: None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """Gate the suites in `names`, or all suites, and return one merged report.

    With `evaluate`, first run those that have a `run` command. `replay` is a report to repeat.
    """
    given_ref, base_commit = trusted_ref, find_merge_base(against) if against else None
    evidence = {suite.name: suite.evidence for suite in replay.suites} if replay else {}
    kept = [item.exports for item in evidence.values() if item and item.exports]
    if base_commit and not trusted_ref:
        trusted_ref = _choose_suites_ref(base_commit, path, is_approved=accept_changes)
    elif kept and not trusted_ref:
        trusted_ref = kept[0].trusted_ref
    reader = InputReader(options, plugins, trusted_ref)
    has_base = bool(against) or any(exports.base for exports in kept)
    is_first = has_base and reader.trusted and not reader.trusted.exists(path or SUITES_FILE)
    path = path or find_suites_file(None if is_first else reader.trusted)
    selection = select_suites(
        names, path, reader.trusted, is_approved=accept_changes, has_base=has_base
    )
    base_runners = load_base_runners(base_commit, path) if base_commit else {}
    configured, working = selection.trusted, selection.working
    suites = [suite for name, suite in configured.items() if name in names or not names]
    suites = apply_overrides(suites, options, rechecks, run)
    if subset:
        require_single_suite(suites, "a selection of cases")
    if evaluate and (idle := next((suite for suite in suites if not suite.runner), None)):
        fix = "add one to evalforge.yaml, or gate its results with `evalforge gate`"
        raise InputError(f"the suite {quote(idle.name)} has no `run` command", fix=fix)
    # Resolve every run first, so that an ambiguous match fails before any recheck runs.
    runs = {}
    for suite in suites:
        with wrap_suite_errors(suite.name):
            is_kept = (stored := evidence.get(suite.name)) and stored.exports
            runs[suite.name] = None if evaluate or is_kept else suite.find_run(reader.plugins)
    reports: dict[str, Report | BlockedSuite] = {}
    for suite in suites:
        candidate, stored = runs[suite.name], evidence.get(suite.name)
        if not (candidate or evaluate or (stored and stored.exports)):
            location = Location(path=to_repository_path(path))
            text = f"No results, as no run matches {quote(os.fspath(suite.results))}."
            reports[suite.name] = BlockedSuite(text, location)
            continue
        exists = reader.trusted.exists if reader.trusted else Path.exists
        baselines = suite.baselines if not has_base or any(map(exists, suite.baselines)) else []
        keywords: dict[str, Any] = {
            "options": suite.options,
            "trusted_ref": trusted_ref,
            "rechecks": suite.rechecks if run_commands else replace(suite.rechecks, command=None),
            "accept_changes": accept_changes,
            "details": details,
            "plugins": reader.plugins,
            "on_note": on_note,
            "subset": subset,
            "working_files": selection.get_working_files(suite.name, has_base=has_base),
            "suite_arguments": [*([os.fspath(run)] if run else []), Flag.SUITE, suite.name],
        }
        with wrap_suite_errors(suite.name):
            if baselines and not reader.trusted:
                require_baselines(suite)
            if evaluate and suite.runner:
                runner = replace(suite.runner, setup=setup or suite.runner.setup)
                progress = prefix_progress(suite, on_progress)
                report = run_gate(
                    runner,
                    baselines,
                    suite.policy,
                    against=against,
                    base_runner=base_runners.get(suite.name),
                    on_progress=progress,
                    **keywords,
                )
            elif stored:
                report = replay_gate(stored, candidate, baselines, suite.policy, **keywords)
            else:
                report = gate_files(candidate or "", baselines, suite.policy, **keywords)
        reports[suite.name] = report
    warnings, remarks = [], []
    if skipped := [name for name in configured if name not in reports]:
        remarks.append(f"Not gated, as {Flag.SUITE} leaves them out: {quote_all(skipped)}.")
    location = Location(path=to_repository_path(path))
    if working is not None:
        remarks.append(f"The working tree's {Path(path).name} differs; it applies once merged.")
        for name in (name for name in configured if name not in working):
            text = "Needs approval: the change removes this suite."
            if isinstance(gated := reports.get(name), Report) and not gated.passed:
                warnings.append(f"Removing the suite {quote(name)} needs approval too.")
            else:
                reports[name] = BlockedSuite(text, location, needs_approval=True)
        added = [suite for name, suite in working.items() if name not in configured]
        for suite in added:
            if error := find_suite_error(suite, reader.plugins, has_base=bool(against)):
                reports[suite.name] = BlockedSuite(
                    f"Once merged, it would block: {error}", location
                )
        if added:
            listing = quote_all(suite.name for suite in added)
            warnings.append(f"New in this change, and not gated until it is merged: {listing}.")
    invocation = Invocation(
        candidate="",
        suite=[*(Flag.SUITE, name) for name in names],
        trusted=[Flag.TRUSTED_REF, given_ref] if given_ref else [],
        run=["run", *([Flag.AGAINST, against] if against else [])] if evaluate else [],
    )
    return merge_reports(reports, warnings, remarks, invocation)


def _choose_suites_ref(base_commit: str, path: StrPath | None, *, is_approved: bool) -> str | None:
    try:
        path = path or find_suites_file()
        files = [*(*suite.baselines, suite.policy) for suite in load_suites((), path)]
    except InputError:
        return None  # The caller reports it.
    return choose_trusted_ref(base_commit, [path, *filter(None, files)], is_approved=is_approved)
