"""The `gate` command: reads the runs and the policy, from disk or git, and builds the report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evalforge_core.api.gate import build_no_checks_error, gate
from evalforge_core.api.inputs import (
    DEFAULT_BASELINE,
    DEFAULT_OPTIONS,
    DEFAULT_POLICY,
    InputReader,
    Paths,
    format_defaults_remark,
    is_export,
    to_path_list,
    to_repository_path,
)
from evalforge_core.api.proposal import (
    GateFiles,
    find_working_defaults,
    list_changed_roles,
    read_proposal,
)
from evalforge_core.api.rechecks import NO_RECHECKS, Rechecks
from evalforge_core.api.repair import allow_repair
from evalforge_core.api.stored_options import like_baseline
from evalforge_core.baseline.merge import merge_baselines
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.policy import Policy
from evalforge_core.models.redaction import redact_report
from evalforge_core.models.report import Evidence, KeptExports, Location, Report
from evalforge_core.plugins.manager import Plugins
from evalforge_core.report.next_steps import NO_BASE, BaseRevision, Invocation, Refusal
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote
lazy from evalforge_core.alignment.subset import Subset
lazy from evalforge_core.api.details import add_details
lazy from evalforge_core.baseline.validation import validate_no_outage, validate_replacement


@allow_repair
def gate_files(
    candidate: StrPath,
    baseline: Paths = None,
    policy: StrPath | Policy | None = None,
    *,
    options: ConvertOptions = DEFAULT_OPTIONS,
    trusted_ref: str | None = None,
    rechecks: Rechecks = NO_RECHECKS,
    accept_changes: bool = False,
    details: bool = False,
    plugins: Plugins | None = None,
    on_note: Callable[[str], None] = lambda _: None,
    subset: Subset | None = None,
    suite_arguments: Sequence[str] = (),
    run_arguments: Sequence[str] = (),
    base_runs: Sequence[StrPath] = (),
    working_files: GateFiles | None = None,
) -> Report:
    """Run `evalforge gate` without writing files. `on_note` receives each conversion note.

    `suite_arguments` and `run_arguments` are for the commands that the report suggests.
    `base_runs` are fresh exports of the base revision, which serve if there is no baseline.
    `working_files` are the change's own, if it names others than `baseline` and `policy`.
    """
    reader = InputReader(options, plugins, trusted_ref)
    trusted, paths, remarks = reader.trusted, to_path_list(baseline), []
    defaults: list[str] = []
    rules, policy_path = (policy, None) if isinstance(policy, Policy) else (None, policy)
    baseline_arguments = [a for path in paths for a in (Flag.BASELINE_SHORT, os.fspath(path))]
    policy_arguments = [Flag.POLICY_SHORT, os.fspath(policy_path)] if policy_path else []
    if subset:
        reader.options = replace(
            reader.options, optional_slices=[*options.optional_slices, *subset.only]
        )
    is_default = not paths and policy is None and not suite_arguments
    if base_runs and trusted and not is_default:  # The change may be the first to add its files.
        working_files, paths = working_files or GateFiles(paths, policy_path), []
        policy_path = policy_path if policy_path and trusted.exists(policy_path) else None
    if is_default:
        default_baseline, policy_path = reader.find_defaults(is_optional=bool(base_runs))
        paths = to_path_list(default_baseline)
        if paths or policy_path:
            defaults = [format_defaults_remark(default_baseline, policy_path)]
        elif not base_runs:
            raise build_no_checks_error()
        working_files = find_working_defaults(GateFiles(paths, policy_path))
    elif policy is None and [*map(Path, paths)] == [DEFAULT_BASELINE] and reader.find_defaults()[1]:
        advice = f"leave out {Flag.BASELINE_SHORT} to use {DEFAULT_POLICY}"
        remarks.append(f"Using the built-in policy; {advice}.")
    if accept_changes and not (base_runs or trusted):
        cause = f"{Flag.ACCEPT_CHANGES} needs {Flag.TRUSTED_REF}"
        raise InputError(cause, fix="without a trusted ref, `evalforge accept RUN` is enough")
    line_numbers: dict[str, int] = {}
    if policy_path is not None:
        rules, line_numbers = reader.read_policy(policy_path)
    runs = reader.read_baselines(paths) or reader.read_baselines(base_runs, use_ref=False)
    pooled = merge_baselines(runs) if runs else None
    reference = pooled if len(runs) == 1 else min(runs, key=is_export, default=None)
    files = GateFiles(paths, policy_path)
    has_base = bool(base_runs or (rechecks.session and rechecks.session.base_commit))
    changed_roles = list_changed_roles(reader, files, working_files or files)
    proposal = read_proposal(
        reader, working_files or files, changed_roles, candidate, reference, has_base=has_base
    )
    run = reader.read_candidate(candidate, reference)
    # With no stored baseline, the run itself is what the next change is compared with.
    proposed = proposal.baseline or (run if base_runs else None)
    proposal = replace(proposal, baseline=proposed, is_approved=accept_changes)
    loaded = rechecks.load(reader, candidate, run, pooled)
    warnings = [*loaded.warnings, *reader.compare_tables(candidate, run, reference)]
    for note in reader.collect_notes():
        on_note(note)

    export = next(filter(is_export, runs if base_runs else reversed(runs)), None)
    origins = export.cases.origins if export and export.cases else None
    session = rechecks.session
    is_stored = all(type(item) in (Artifact, Baseline) for item in runs)
    is_implied = session and trusted_ref == session.base_commit
    invocation = Invocation(
        os.fspath(candidate),
        baseline_arguments,
        policy_arguments,
        flags=options.to_arguments(),
        can_accept=len(runs) == len(paths) == 1 and not export and is_stored,
        find_refusal=partial(_find_refusal, run, pooled),
        trusted=[Flag.TRUSTED_REF, trusted.ref] if trusted and not is_implied else [],
        is_trusted=bool(trusted or base_runs),
        existing_files=[path.exists() for path in (DEFAULT_BASELINE, DEFAULT_POLICY)],
        rechecks=rechecks.to_arguments(),
        suite=suite_arguments,
        run=["run", *run_arguments] if session else [],
        base=BaseRevision(quote(session.base_name), bool(base_runs))
        if session and has_base
        else NO_BASE,
        old_export=origins.file[0] if origins and (base_runs or not trusted) else None,
    )
    ref_notices = []
    if trusted and (roles := ["policy"] * bool(policy_path) + ["baseline"] * bool(paths)):
        origin = f"{quote(trusted.ref)} ({quote(trusted.commit[:12])})"
        ref_notices = [f"Read from the trusted ref {origin}: the {' and the '.join(roles)}."]
    report = gate(
        run,
        pooled,
        rules,
        rechecks=loaded.rechecks,
        rerun=loaded.rerun,
        control=loaded.control,
        controls=loaded.controls,
        recheck_budget=rechecks.budget,
        subset=subset,
        proposal=proposal,
        invocation=invocation,
    )
    if details and pooled:
        detail_options = like_baseline(reader.options, pooled)
        report = add_details(report, run, pooled, export, detail_options, reader.plugins)
    change_remarks = [
        f"The working tree's {role} differs from the trusted one; it applies once merged."
        for role in changed_roles
    ]
    assert report.summary is not None
    messages = {
        "warnings": [*report.summary.warnings, *warnings],
        "remarks": [*report.summary.remarks, *remarks, *change_remarks],
    }
    locate = partial(Location, path=to_repository_path(policy_path or candidate))
    exports = session and KeptExports(
        candidate=os.fspath(candidate),
        base=list(map(str, base_runs)),
        trusted_ref=trusted.commit if trusted else None,
        rechecks=list(map(str, [*rechecks.files, *session.exports.get("recheck", ())])),
        controls=list(map(str, [*rechecks.control_files, *session.exports.get("control", ())])),
    )
    update = {
        "evidence": report.evidence.model_copy(update={"exports": exports}),
        "summary": report.summary.model_copy(update=messages),
        "notices": [*defaults, *remarks, *warnings, *ref_notices, *change_remarks, *report.notices],
        "checks": [
            check.model_copy(update={"location": locate(line=line_numbers.get(check.id, 1))})
            for check in report.checks
        ],
    }
    return redact_report(report.model_copy(update=update))


def _find_refusal(run: Artifact, baseline: Artifact | None) -> Refusal:
    refusal: Refusal = "outage"
    try:
        validate_no_outage(run)
        refusal = "loss"
        validate_replacement(baseline or run, run)
    except InputError:
        return refusal
    return None


def replay_gate(
    evidence: Evidence,
    candidate: StrPath | None,
    baseline: Paths,
    policy: StrPath | None,
    *,
    rechecks: Rechecks,
    **keywords: Any,
) -> Report:
    """Repeat the gate behind `evidence`, with its subset and the exports that `run` kept."""
    if evidence.only or evidence.only_cases:
        keywords["subset"] = Subset(evidence.only, evidence.only_cases)
    if exports := evidence.exports:
        files, controls = (
            rechecks.files or exports.rechecks,
            rechecks.control_files or exports.controls,
        )
        rechecks = replace(rechecks, files=files, control_files=controls)
        candidate, keywords["base_runs"] = candidate or exports.candidate, exports.base
        keywords["trusted_ref"] = keywords.get("trusted_ref") or exports.trusted_ref
    return gate_files(candidate or "", baseline, policy, rechecks=rechecks, **keywords)
