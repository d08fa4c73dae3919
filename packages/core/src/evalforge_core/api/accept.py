"""The `accept` command: returns the updated baseline without writing it."""

from collections.abc import Sequence
from pathlib import Path

from evalforge_core.api.init import Update
from evalforge_core.api.inputs import (
    DEFAULT_BASELINE,
    DEFAULT_OPTIONS,
    InputReader,
    format_defaults_remark,
)
from evalforge_core.api.rechecks import NO_RECHECKS, Rechecks
from evalforge_core.api.stored_options import build_stored_options
from evalforge_core.baseline.accept import Acceptance, accept
from evalforge_core.baseline.messages import (
    format_acceptance,
    format_skipped_cases,
)
from evalforge_core.baseline.starter import stale_checks
from evalforge_core.errors import InputError
from evalforge_core.models.options import ConvertOptions
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import StrPath, wrap_read_errors


def accept_files(
    run: StrPath,
    baseline: StrPath | None = None,
    policy: StrPath | None = None,
    *,
    cases: Sequence[str] = (),
    rechecks: Rechecks = NO_RECHECKS,
    force: bool = False,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
) -> tuple[Update, Acceptance]:
    """Run `evalforge accept`."""
    reader, remarks = InputReader(options, plugins), []
    if baseline is None and policy is None:
        policy = reader.find_defaults()[1]
        remarks.append(format_defaults_remark(DEFAULT_BASELINE, policy))
    baseline = baseline or DEFAULT_BASELINE
    if not Path(baseline).exists():
        fix = "write one with `evalforge init RUN`"
        raise InputError("there is no baseline to change", file=str(baseline), fix=fix)
    rules = reader.read_policy(policy)[0] if policy else None
    previous = reader.read_stored_baseline(baseline)
    candidate = reader.read_candidate(run, previous)
    recheck_runs, evaluator, _, _, warnings = rechecks.load(reader, run, candidate, previous)
    reader.collect_notes()
    options_to_store = build_stored_options(options, candidate, previous, keeps_ids=True)
    with wrap_read_errors(str(run)):
        acceptance = accept(
            candidate,
            previous,
            rules,
            cases=cases,
            rechecks=recheck_runs,
            rerun=evaluator,
            recheck_budget=rechecks.budget,
            options=options_to_store,
            force=force,
        )
    warnings += stale_checks(rules, acceptance.baseline) if rules and not cases else []
    skipped_lines = format_skipped_cases(acceptance, is_rechecked=bool(evaluator))
    lines = [*format_acceptance(acceptance, previous), *skipped_lines, *remarks]
    return Update(acceptance.baseline, lines, warnings), acceptance
