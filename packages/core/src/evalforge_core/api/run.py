"""The `run` command: evaluates the working tree, and gates it with the base revision as control."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalforge_core.alignment.call_outcomes import find_crashes, find_unscored_rows
from evalforge_core.alignment.rechecks import has_failure
from evalforge_core.alignment.subset import Subset
from evalforge_core.api.gate_files import gate_files
from evalforge_core.api.inputs import (
    DEFAULT_BASELINE,
    DEFAULT_OPTIONS,
    DEFAULT_POLICY,
    InputReader,
    Paths,
    to_path_list,
)
from evalforge_core.api.rechecks import DEFAULT_TIMEOUT_SECONDS, NO_RECHECKS, Rechecks
from evalforge_core.api.repair import add_repair_hint, record_repair
from evalforge_core.api.runner import Runner
from evalforge_core.baseline.merge import merge_baselines
from evalforge_core.engine.evaluate import list_wanted_cases
from evalforge_core.errors import EvaluationError, InputError
from evalforge_core.execution.checkout import find_merge_base
from evalforge_core.execution.command import EvaluatorCommand, Launch
from evalforge_core.execution.session import RunSession, open_session
from evalforge_core.exports.launch import WantedCase
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.policy import Policy
from evalforge_core.models.report import Report
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.git import TrustedRef
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote, suggest

_BASE_RETRIES = 2
_MAX_MISSING_FRACTION = 0.25
_TIMEOUT_FACTOR = 3


def run_gate(
    runner: Runner,
    baseline: Paths = None,
    policy: StrPath | Policy | None = None,
    *,
    against: str | None = None,
    base_runner: Runner | None = None,
    options: ConvertOptions = DEFAULT_OPTIONS,
    trusted_ref: str | None = None,
    rechecks: Rechecks = NO_RECHECKS,
    subset: Subset | None = None,
    plugins: Plugins | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
    **keywords: Any,
) -> Report:
    """Run `evalforge run` without writing reports. `keywords` are those of `gate_files`."""
    base_commit = find_merge_base(against) if against else None
    is_default = not baseline and policy is None and not keywords.get("suite_arguments")
    is_approved, paths = bool(keywords.get("accept_changes")), to_path_list(baseline)
    files = [*paths, *([] if isinstance(policy, Policy) else to_path_list(policy))]
    files += [DEFAULT_BASELINE, DEFAULT_POLICY] * is_default
    if base_commit and not (trusted_ref or keywords.get("suite_arguments")):
        trusted_ref = choose_trusted_ref(base_commit, files, is_approved=is_approved)
    reader = InputReader(options, plugins, trusted_ref)
    rules = policy
    if against and (trusted := reader.trusted):  # The change may be the first to add its files.
        paths = paths if any(map(trusted.exists, paths)) else []
        rules = rules if isinstance(rules, Policy) or (rules and trusted.exists(rules)) else None
    if is_default:
        default_baseline, rules = reader.find_defaults(is_optional=bool(against))
        paths = to_path_list(default_baseline)
    if not (paths or rules or against):
        cause = "there is no baseline, policy or base revision to compare with"
        raise InputError(cause, fix=f"add {Flag.AGAINST} origin/main")
    stored = None
    # Bad input must fail before the evaluation, unless an approved change may repair it.
    try:
        if rules and not isinstance(rules, Policy):
            reader.read_policy(rules)
        stored = merge_baselines(reader.read_baselines(paths)) if paths else None
    except InputError as error:
        is_repair = reader.trusted and any(map(reader.trusted.is_modified, files))
        if not (is_approved and reader.trusted):
            raise add_repair_hint(error) if is_repair else error from None
    with start_session(runner, reader.plugins, on_progress) as session:
        if against:
            session.base_commit = base_commit
            session.base_name = against.removeprefix("origin/")
        if base_runner:
            session.base_command = _build_command(base_runner, reader.plugins)
        base_runs, base_error = list[Path](), None
        try:
            base_runs = [] if paths or not against else _evaluate_base(session, reader)
        except EvaluationError as error:
            if not is_approved:
                raise add_repair_hint(error) from None
            base_error, session.base_commit = error, None
        start = time.monotonic()
        launch = session.launch("candidate", _select_cases(subset, stored))
        if base_error:  # The approved change is compared with itself, so only floors apply.
            _validate_failed_calls(reader.read_candidate(launch.results, None), launch)
            base_runs = [launch.results]
        if launch.exit_code:
            _validate_exit_code(launch, reader.read_candidate(launch.results, stored))
        if rechecks.seconds == DEFAULT_TIMEOUT_SECONDS:  # A recheck may be a whole run.
            seconds = max(rechecks.seconds, _TIMEOUT_FACTOR * (time.monotonic() - start))
            rechecks = replace(rechecks, seconds=seconds)
        ref_arguments = [Flag.AGAINST, against] if against else []
        try:
            report = gate_files(
                launch.results,
                baseline,
                policy,
                options=options,
                trusted_ref=trusted_ref,
                rechecks=replace(rechecks, session=session),
                subset=subset,
                plugins=reader.plugins,
                base_runs=base_runs,
                run_arguments=ref_arguments
                if keywords.get("suite_arguments")
                else runner.to_arguments(*ref_arguments),
                **keywords,
            )
        finally:
            _restore_results(launch.results, session.command.results)
    reason = "Nothing was compared, as the base revision cannot run." if report.passed else None
    return record_repair(report, base_error, reason) if base_error else report


def evaluate_runs(
    runner: Runner,
    count: int,
    *,
    plugins: Plugins | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Evaluate the working tree `count` times, and return the exports."""
    with start_session(runner, plugins or Plugins(), on_progress) as session:
        return [session.launch("candidate").results for _ in range(count)]


@contextmanager
def start_session(
    runner: Runner, plugins: Plugins, on_progress: Callable[[str], None]
) -> Iterator[RunSession]:
    with open_session(_build_command(runner, plugins), on_progress) as session:
        session.setup = runner.setup
        yield session


def choose_trusted_ref(
    base_commit: str, files: Sequence[StrPath], *, is_approved: bool
) -> str | None:
    """Trust the base revision's `files`, unless the user is still editing the working tree's."""
    is_editing = not is_approved and any(map(TrustedRef("HEAD").is_modified, files))
    return None if is_editing else base_commit


def _build_command(runner: Runner, plugins: Plugins) -> EvaluatorCommand:
    results, adapter = Path(runner.results) if runner.results else None, None
    if name := runner.evaluator:
        adapters = {item.evaluator: item for item in plugins.adapters() if item.evaluator}
        if not (adapter := adapters.get(name)):
            cause = f"no adapter runs {quote(name)}. {suggest(name, adapters)}"
            raise InputError(cause, fix=f"run it with {Flag.COMMAND} and {Flag.RESULTS}")
    suffix = results.suffix if results and not results.is_dir() else ""
    directory = Path(runner.working_directory)
    return EvaluatorCommand(runner.command, results, suffix, adapter, runner.arguments, directory)


def _validate_failed_calls(run: Artifact, launch: Launch) -> None:
    rows = find_unscored_rows(run) | {row for row, _ in find_crashes(run)}
    if run.cases and len(rows) > max(2, _MAX_MISSING_FRACTION * len(run.cases.id)):
        fix = f"see {launch.results}, and run it again"
        raise EvaluationError("over a quarter of its calls failed", fix=fix)


def _evaluate_base(session: RunSession, reader: InputReader) -> list[Path]:
    """Run the base revision in full, and its failed calls again: they would defend nothing."""
    try:
        launch = session.launch("base")
        run, exports = reader.read_candidate(launch.results, None), [launch.results]
        _validate_exit_code(launch, run)
        _validate_failed_calls(run, launch)
        for _ in range(_BASE_RETRIES):
            if not (rows := sorted(find_unscored_rows(run))):
                break
            exports.append(session.launch("base", list_wanted_cases(run, rows)).results)
            run = reader.read_candidate(exports[-1], run)
    except InputError as error:
        error.add_location(f"on {quote(session.base_name)}")
        raise
    return exports


def _select_cases(subset: Subset | None, baseline: Artifact | None) -> Sequence[WantedCase] | None:
    """Return the cases of `subset` to evaluate; None, for all, if the baseline cannot name them."""
    if not (subset and baseline and baseline.cases):
        return None
    try:
        subset.validate([baseline.cases])
    except InputError:
        if subset.only:
            raise
        return None  # The name may be that of a new case.
    return list_wanted_cases(baseline, subset.find_rows(baseline.cases))


def _validate_exit_code(launch: Launch, run: Artifact) -> None:
    """Evaluators exit with an error when a test fails. Any other error makes the export suspect."""
    if launch.exit_code and not has_failure(run, range(len(run.cases.id) if run.cases else 0)):
        cause = f"the command ended with exit code {launch.exit_code}, though no case failed"
        raise EvaluationError(
            cause, fix="fix the command or, if that is harmless, end it with `|| true`"
        )


def _restore_results(export: Path, results: Path | None) -> None:
    """Leave the full run at `results`, which a recheck may have overwritten with a few cases."""
    if results and export.is_file() and set(os.fspath(results)).isdisjoint("*?"):
        with suppress(OSError):
            shutil.copyfile(export, results)
