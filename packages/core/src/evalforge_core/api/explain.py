"""The `explain` command: finds one case and collects its results in two runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalforge_core.alignment.case_lookup import find_case_id
from evalforge_core.alignment.case_matching import align_case_ids, find_position_error
from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_OPTIONS
from evalforge_core.api.stored_options import like_baseline
from evalforge_core.errors import InputError
from evalforge_core.ingest.convert import convert, refuse_unused
from evalforge_core.ingest.details import find_worst_row, read_row_details
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.cases import NOT_APPLICABLE, Cases, SliceCell
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.options import ConvertOptions
from evalforge_core.plugins.manager import Plugins
from evalforge_core.redaction import public_name
from evalforge_core.storage.source import StrPath, wrap_read_errors


@dataclass(frozen=True)
class CaseRun:
    """One case in one run."""

    file: str
    row: int | None
    """The dataset position of the row that `details` is from; None in a stored run."""
    scores: Mapping[str, Sequence[float | None]]
    """Each score over the case's repeats; None is missing."""
    repeats: int
    details: CaseDetails | None
    """Of the worst repeat. None if the file contains no text, or its adapter returns none."""


@dataclass(frozen=True)
class Explanation:
    """One case under one variant."""

    id: str
    label: str
    variant: str
    slices: Mapping[str, SliceCell]
    candidate: CaseRun
    baseline: CaseRun | None
    """None if no baseline was given, or it lacks the case."""


def explain_case(
    run: StrPath,
    case: str,
    baseline: StrPath | None = None,
    *,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
) -> list[Explanation]:
    """Run `evalforge explain`. Return one explanation for each variant that ran `case`."""
    plugins = plugins or Plugins()
    lenient = replace(options, allow_absent=True, source_revision=None)
    conversions = [convert(baseline, options=lenient, plugins=plugins)] if baseline else []
    baseline_run = conversions[0].artifact if conversions else None
    if not baseline_run and DEFAULT_BASELINE.is_file():
        # The labels in the gate's report depend on this baseline's stored options.
        baseline_run = convert(DEFAULT_BASELINE, plugins=plugins).artifact
    run_options = like_baseline(options, baseline_run)
    conversion = convert(run, options=run_options, plugins=plugins)
    refuse_unused([*conversions, conversion], options)
    cases = conversion.artifact.cases
    with wrap_read_errors(str(run)):
        if cases is None:
            raise InputError("it has aggregates, but no cases", fix="give the evaluator's export")
        groups = _group_rows_by_variant(cases, {find_case_id(cases, case)})
    candidate_results = _build_case_runs(conversion.artifact, groups, run, run_options, plugins)
    baseline_results = {}
    if baseline and baseline_run and baseline_run.cases:
        matches = _match_baseline_rows(cases, groups, baseline_run.cases)
        baseline_results = _build_case_runs(baseline_run, matches, baseline, lenient, plugins)
    return [
        Explanation(
            id=cases.id[row],
            label=cases.label[row],
            variant=variant,
            slices={key: cells[row] for key, cells in cases.slices.items() if cells[row]},
            candidate=candidate_results[variant],
            baseline=baseline_results.get(variant),
        )
        for variant, [row, *_] in groups.items()
    ]


def _group_rows_by_variant(cases: Cases, ids: set[str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row, case_id in enumerate(cases.id):
        if case_id in ids:
            groups[public_name(cases.get_variant_name(row))].append(row)
    return groups


def _match_baseline_rows(
    cases: Cases, groups: dict[str, list[int]], baseline: Cases
) -> dict[str, list[int]]:
    """Return the rows of the same case in `baseline`, for each variant in `groups`."""
    aligned = align_case_ids(cases, baseline)
    if problem := find_position_error(aligned, baseline):
        raise InputError("the case cannot be found in the baseline", fix=problem)
    ids = {aligned.id[row] for rows in groups.values() for row in rows}
    matches = _group_rows_by_variant(baseline, ids)
    added, removed = groups.keys() - matches.keys(), matches.keys() - groups.keys()
    if len(added) == len(removed) == 1:
        matches[added.pop()] = matches.pop(removed.pop())
    return {variant: rows for variant, rows in matches.items() if variant in groups}


def _build_case_runs(
    run: Artifact,
    groups: dict[str, list[int]],
    path: StrPath,
    options: ConvertOptions,
    plugins: Plugins,
) -> dict[str, CaseRun]:
    assert run.cases is not None
    origins = run.cases.origins
    worst_rows = {variant: find_worst_row(run, rows) for variant, rows in groups.items()}
    details = read_row_details(run, worst_rows, options, plugins)
    return {
        variant: CaseRun(
            file=origins.file[row] if origins else str(path),
            row=origins.row[row] if origins else None,
            scores=_collect_scores(run.cases, groups[variant]),
            repeats=len(groups[variant]),
            details=details.get(variant),
        )
        for variant, row in worst_rows.items()
    }


def _collect_scores(cases: Cases, rows: list[int]) -> dict[str, list[float | None]]:
    scores = {
        name: [cell for row in rows if (cell := column.values[row]) != NOT_APPLICABLE]
        for name, column in cases.columns.items()
        if column.role == "score" and column.values
    }
    return {name: cells for name, cells in scores.items() if cells}
