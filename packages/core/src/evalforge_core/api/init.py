"""The `init` command: returns a new or refreshed baseline without writing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.alignment.run_identity import is_baseline_run
from evalforge_core.api.inputs import (
    DEFAULT_BASELINE,
    DEFAULT_OPTIONS,
    InputReader,
    Paths,
    to_path_list,
)
from evalforge_core.api.stored_options import build_stored_options
from evalforge_core.api.table_checks import (
    find_pairing_column,
    format_pairing_advice,
    validate_not_appended,
)
from evalforge_core.baseline.detection_power import estimate_detection_power
from evalforge_core.baseline.merge import add_runs
from evalforge_core.baseline.messages import (
    format_case_diff,
    format_metric_changes,
)
from evalforge_core.baseline.starter import (
    build_initial_baseline,
    most_complete,
    stale_checks,
    starter,
)
from evalforge_core.baseline.validation import (
    diff_cases,
    list_run_warnings,
    validate_case_overlap,
    validate_no_outliers,
    validate_replacement,
)
from evalforge_core.engine.case_status import CaseClassifier
from evalforge_core.engine.evaluate import evaluate_policy
from evalforge_core.engine.verdicts import Verdict
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.ingest.convert import Conversion
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline, get_row_history
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.policy import Check, Policy
from evalforge_core.plugins.manager import Plugins
from evalforge_core.policy.defaults import builtin_policy
from evalforge_core.report.case_results import build_case_results
from evalforge_core.storage.source import StrPath, wrap_read_errors
from evalforge_core.text import counted, quote_all

# A nightly job adds runs unattended, so only a clear change is rejected.
_CONFIDENCE, _SHORT_HISTORY_CONFIDENCE, _TOLERANCE_FACTOR = 0.98, 0.999, 5


@dataclass(frozen=True)
class Update:
    """A new baseline, with the messages to print."""

    baseline: Baseline
    lines: Sequence[str]
    warnings: Sequence[str] = ()
    policy_yaml: str | None = None
    conversion: Conversion | None = None
    """The conversion of the most complete run."""


def init_files(
    runs: Paths, *, options: ConvertOptions = DEFAULT_OPTIONS, plugins: Plugins | None = None
) -> Update:
    """Run `evalforge init`."""
    reader = InputReader(options, plugins)
    artifacts, conversion = _read_runs(reader, runs, None)
    try:
        initial = starter(artifacts, build_stored_options(options, conversion.artifact, None))
    except InputError as error:
        error.fix = next(iter(reader.warnings), error.fix)
        raise
    lines = initial.reach.describe() if initial.reach else []
    return Update(
        initial.baseline,
        lines,
        [*initial.warnings, *dict.fromkeys(reader.warnings)],
        initial.policy_yaml,
        conversion,
    )


def refresh_files(
    runs: Paths,
    baseline: StrPath = DEFAULT_BASELINE,
    policy: StrPath | None = None,
    *,
    add: bool = False,
    force: bool = False,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
) -> Update:
    """Rebuild `baseline` from `runs` or, if `add`, append them to its history."""
    reader = InputReader(options, plugins)
    reader.keeps_variants = add
    rules = reader.read_policy(policy)[0] if policy else None
    old = None
    if add or Path(baseline).exists():
        try:
            old = reader.read_stored_baseline(baseline)
        except InputError as error:
            if add or not force:
                flags = f"{Flag.REFRESH} {Flag.FORCE}"
                error.fix = f"{error.fix}. To replace the file anyway, use {flags}"
                raise
    try:
        artifacts, conversion = _read_runs(reader, runs, old)
    except InputError:
        if add or not (force and old and options.adapter is None):
            raise
        # The runs may be from another evaluator than the old baseline.
        artifacts, conversion = _read_runs(reader, runs, old := None)
    options_to_store = build_stored_options(options, conversion.artifact, old, keeps_ids=add)
    warnings = list_run_warnings(artifacts)
    with wrap_read_errors(str(baseline)):
        if add and old:
            validate_case_overlap([old, *artifacts])
            if not force and (new_runs := [r for r in artifacts if not is_baseline_run(r, old)]):
                artifacts = new_runs  # A history's latest runs overlap with those added earlier.
            warnings += _validate_added_runs(old, artifacts, force)
            new = add_runs(old, artifacts, options_to_store)
        else:
            new = build_initial_baseline(artifacts, options_to_store)
            if old and not force:
                validate_replacement(old, new)
    lines = (
        [*format_case_diff(diff_cases(old, new)), *format_metric_changes(old, new)] if old else []
    )
    if power := estimate_detection_power(new, rules or builtin_policy(new, new)):
        lines += power.describe()
    warnings += stale_checks(rules, new) if rules else []
    return Update(new, lines, warnings, None, conversion)


def _read_runs(
    reader: InputReader, paths: Paths, baseline: Artifact | None
) -> tuple[list[Artifact], Conversion]:
    """Return the runs in `paths`, and the conversion of the most complete one."""
    files = reader.list_runs(to_path_list(paths))
    runs = reader.read_together(
        files, lambda path, mapping: reader.read_candidate(path, baseline, mapping)
    )
    for file, run in zip(files[1:], runs[1:], strict=True):
        with wrap_read_errors(str(file)):
            validate_not_appended(run, runs[0], reader.options)
        if column := find_pairing_column(run, runs[0]):
            reader.warnings.append(format_pairing_advice(column, runs[0]))
    reader.collect_notes()
    best = most_complete(runs)
    best_file = next(file for file, run in zip(files, runs, strict=True) if run is best)
    return runs, replace(reader.conversions[str(best_file)], artifact=best)


def _validate_added_runs(baseline: Artifact, runs: Sequence[Artifact], force: bool) -> list[str]:
    """Raise or return warnings if `runs` regress: their broken cases would count as flaky."""
    broken: dict[str, None] = {}
    for run in runs:
        validate_no_outliers(run)
        if is_baseline_run(run, baseline) and not force:
            fix = f"add only new runs, or add {Flag.FORCE} if this is an identical rerun"
            raise InputError("it already contains this run", fix=fix)
        checks = [
            _relax_check(c, baseline) for c in builtin_policy(run, baseline).checks if not c.by
        ]
        result = evaluate_policy(GateInputs(run, baseline), Policy(name="", checks=checks))
        findings = CaseClassifier(result.verdicts, result.runs, lists_all=True)
        is_worse = any(map(_is_clear_change, result.verdicts))
        if not force and (is_worse or "rescored" in findings.count_statuses()):
            reason = "clearly differs from the baseline" if is_worse else "is scored differently"
            raise InputError(
                f"a run {reason}, so it is no rerun of it",
                fix=f"record an intended change with `evalforge accept RUN`, or add {Flag.FORCE}",
            )
        broken |= dict.fromkeys(
            case.label
            for case in build_case_results(findings)
            if case.status in ("broken", "suspect")
        )
    if not broken:
        return []
    return [
        f"{counted(len(broken), 'case')} did worse than ever before: "
        f"{quote_all(broken, 5)}. If one really broke, do not commit this."
    ]


def _relax_check(check: Check, baseline: Artifact) -> Check:
    """Return `check` relaxed to fail only on a clear change. A short history understates noise."""
    column = baseline.get_column(check.metric)
    if not (check.confidence and column):
        factor = _TOLERANCE_FACTOR if check.op in ("no_regression", "no_change") else 1
        return check.model_copy(update={"value": check.value * factor})
    confidence = _SHORT_HISTORY_CONFIDENCE if len(get_row_history(column, 0)) < 3 else _CONFIDENCE
    return check.model_copy(update={"confidence": confidence})


def _is_clear_change(verdict: Verdict) -> bool:
    is_rescaled = any(
        error.kind in ("off_scale", "new_scale") for error in verdict.measurement.errors
    )
    is_changed = verdict.outcome == "fail" or verdict.error == "no_direction" or is_rescaled
    return is_changed and not verdict.missing
