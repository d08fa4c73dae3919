"""Matches the rows of a recheck to the candidate's, and collects their scores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalforge_core.alignment.call_outcomes import (
    find_cached_rows,
    find_crashes,
    get_score_columns,
    get_worst_scores,
    replace_columns,
    replace_histories,
)
from evalforge_core.alignment.case_matching import (
    align_case_ids,
    build_signature_getter,
    find_position_error,
    is_compatible,
)
from evalforge_core.alignment.variants import pair_variants
from evalforge_core.errors import InputError
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import History, get_row_history
from evalforge_core.models.cases import NOT_APPLICABLE, Cell, filter_scores
from evalforge_core.text import quote

type ScoresByRow = dict[str, dict[int, list[Cell]]]
"""For each metric and candidate row, the cells that later runs gave its case."""


class MatchedRun(NamedTuple):
    run: Artifact
    matches: dict[int, list[int]]
    """For each uncached row of `run`, the candidate's rows with the same case and scoring."""
    is_complete: bool
    """Whether it has every case, so that no selection biases its scores."""


def match_run(run: Artifact, candidate: Artifact, *, is_control: bool = False) -> MatchedRun:
    if not (run.cases and candidate.cases):
        raise InputError("a recheck needs a score for each case", fix="give the evaluator's export")
    if run.producer.name != candidate.producer.name:
        cause = f"the recheck is from {quote(run.producer.name)}, unlike the candidate"
        raise InputError(cause, fix="export it as the candidate was")
    cases, run_cases = candidate.cases, align_case_ids(run.cases, candidate.cases)
    if problem := find_position_error(run_cases, cases):
        raise InputError(f"a recheck must hold all the rows. {problem}")
    run_ids, rows_by_id = set(run_cases.id), defaultdict(list)
    for row, case in enumerate(cases.id):
        if case in run_ids:
            rows_by_id[case].append(row)
    cached, get_signature, get_run_signature = (
        find_cached_rows(run),
        *map(build_signature_getter, (cases, run_cases)),
    )
    matches = {}
    # The provider may have renamed the control's model since the baseline.
    pairs = pair_variants(run_cases.variants, cases.variants) if is_control else []
    renames = {new: old for new, old, _ in pairs if old}
    for row, case in enumerate(run_cases.id):
        variant = run_cases.get_variant_name(row)
        variant = renames.get(variant, variant)
        # Another model's rerun is no evidence, but a run need not name its only variant.
        is_unnamed = len(cases.variants) < 2 and not (variant and cases.variants)
        rows = [
            n
            for n in rows_by_id.get(case, ())
            if is_unnamed or cases.get_variant_name(n) == variant
        ]
        rows = [n for n in rows if is_compatible(get_signature(n), get_run_signature(row))]
        if rows and row not in cached:
            matches[row] = rows
    return MatchedRun(run, matches, len(set().union(*matches.values())) == len(cases.id))


def collect_scores(runs: Iterable[MatchedRun]) -> ScoresByRow:
    scores: ScoresByRow = defaultdict(lambda: defaultdict(list))
    for run, matches, _ in runs:
        for name, column in run.cases.columns.items() if run.cases else ():
            low, high = column.range or (-math.inf, math.inf)  # Out of range is no evidence.
            for row, candidate_rows in matches.items():
                cells = [
                    c
                    for c in get_row_history(column, row)
                    if type(c) is not float or low <= c <= high
                ]
                for candidate_row in candidate_rows:
                    scores[name][candidate_row] += cells
    return {name: dict(rows) for name, rows in scores.items()}


def impute_missing_scores(candidate: Artifact, recheck_scores: ScoresByRow) -> Artifact:
    """Return `candidate` with each missing score replaced by the case's worst recheck score.

    Removes the scores that it uses from `recheck_scores`.
    """
    columns = {}
    for name, column in get_score_columns(candidate).items():
        is_lower = name in candidate.metrics and candidate.metrics[name].direction == "lower"
        rows: dict[int, History] = {}
        for row, cells in recheck_scores.get(name, {}).items():
            if (scores := filter_scores(cells)) and get_row_history(column, row) == [None]:
                rows[row] = [max(scores) if is_lower else min(scores)]
                cells.remove(rows[row][0])
        if rows:
            columns[name] = replace_histories(column, rows)
    return replace_columns(candidate, columns)


def find_repaired_rows(candidate: Artifact, recheck_scores: ScoresByRow) -> set[int]:
    """Return the crashed rows whose rechecks show a transient failure: most of them succeeded."""
    errors = recheck_scores.get("error_rate", {})
    rows = {row for row, _ in find_crashes(candidate)}
    return {row for row in rows if errors.get(row, []).count(0) > errors.get(row, []).count(1)}


def fail_persistent_crashes(candidate: Artifact, recheck_scores: ScoresByRow) -> Artifact:
    """Score the rows that crashed in every try as failures, even where calls fail at random.

    Their rechecks in `recheck_scores` become failures too.
    """
    errors = recheck_scores.get("error_rate", {})
    rows = [
        row
        for row, _ in find_crashes(candidate)
        if len(errors.get(row, ())) > 1 and 0 not in errors[row]
    ]
    columns = {}
    for name, worst in get_worst_scores(candidate).items() if rows else ():
        column = get_score_columns(candidate)[name]
        edits: dict[int, History] = {
            n: [worst] for n in rows if get_row_history(column, n) != [NOT_APPLICABLE]
        }
        columns[name] = replace_histories(column, edits)
        for row in edits:
            recheck_scores.setdefault(name, {})[row] = [worst] * len(errors[row])
    return replace_columns(candidate, columns)


def has_failure(run: Artifact, rows: Sequence[int]) -> bool:
    """Return whether one of `rows` crashed, lacks a score or fails a pass/fail metric."""
    if not {row for row, _ in find_crashes(run)}.isdisjoint(rows):
        return True
    for name, column in get_score_columns(run).items():
        metric = run.metrics.get(name)
        best = column.range and column.range[not metric or metric.direction != "lower"]
        cells = {cell for row in rows for cell in get_row_history(column, row)}
        scores = set(filter_scores(list(cells)))
        is_pass_fail = column.range and scores <= set(column.range)
        if None in cells or (is_pass_fail and scores - {best}):
            return True
    return False
