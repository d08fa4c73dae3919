"""Whether a run lost more scores than its baseline usually does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.call_outcomes import find_crashes
from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.alignment.scopes import RunView
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import get_row_history
from evalforge_core.stats.intervals import compute_binomial_pmf

_MAX_MISSING_FRACTION = 0.25
_ALPHA = 0.01
# A baseline that never lost a score is held to more.
_CLEAN_BASELINE_ALPHA = 0.07
_CLEAN_BASELINE_FRACTION = 0.07
_MIN_CASES_FOR_ALLOWANCE = 5
_PERSISTENT_MISSING_COUNT = 2


class MissingCases(NamedTuple):
    """Which kinds of missing cases one variant has too many of."""

    too_many_unscored: bool = False
    too_many_changed: bool = False
    """Cases that are gone, edited or scored differently."""

    def __bool__(self) -> bool:
        return self.too_many_unscored or self.too_many_changed


def classify_missing_cases(tables: dict[str, PairedScores], runs: AlignedRuns) -> MissingCases:
    """`tables` are one variant's, by metric. A case counts once, however many scores it lost."""
    scope = next(iter(tables.values())).scope
    if not (scope.candidate and scope.baseline and runs.baseline):
        return MissingCases()
    unscored: dict[str, int] = {}
    changed, is_persistent = set(), False
    for table in tables.values():
        for case in table.missing:
            if case.status != "missing":
                changed.add(table.get_identity(case)[0])
                continue
            unscored[table.get_identity(case)[0]] = max(1, len(case.candidate))
            recheck_cells = table.get_rechecks(case)
            is_usual = 2 * case.baseline.count(None) >= len(case.baseline)
            is_persistent |= recheck_cells.count(None) >= _PERSISTENT_MISSING_COUNT and not is_usual
        for index, fraction in table.missing_fractions.items():
            case = table.get_case(index)
            if table.is_sparse(index):
                continue
            count = max(
                1,
                case.candidate.count(None)
                or round(len(case.candidate) * fraction / (1 - fraction)),
            )
            unscored[table.get_identity(case)[0]] = max(
                count, unscored.get(table.get_identity(case)[0], 0)
            )
    candidate_rows, rescores = set(scope.candidate.rows), runs.recheck_scores.get("error_rate", {})
    crashed = [row for row, _ in find_crashes(runs.candidate) if row in candidate_rows]
    crashed = [n for n in crashed if scope.candidate.cases.id[n] not in runs.always_crashed_ids]
    missing_count = sum(unscored.values()) + sum(
        scope.candidate.cases.id[row] not in unscored and 0 not in rescores.get(row, ())
        for row in crashed
    )
    has_spare = scope.baseline.case_count >= _MIN_CASES_FOR_ALLOWANCE
    too_many = missing_count > has_spare and _is_unusual(
        missing_count,
        len(candidate_rows),
        *_count_baseline_missing(runs.baseline, scope.baseline, list(tables)),
    )
    too_many |= _has_many_blank_cases(tables, runs.baseline, scope.baseline)
    may_change = has_spare and not runs.inputs.is_trusted
    return MissingCases(too_many or is_persistent, len(changed) > may_change)


def _has_many_blank_cases(
    tables: dict[str, PairedScores], baseline: Artifact, side: RunView
) -> bool:
    """Return whether more cases lack every score than did in the baseline, beyond chance."""
    unscored = [
        {c.candidate_row for c in t.missing if c.status == "missing"} for t in tables.values()
    ]
    if len(tables) < 2 or (count := len(set.intersection(*unscored))) < 2:
        return False
    columns = list(filter(None, map(baseline.get_column, tables)))
    runs = [*zip(*(get_row_history(c, row) for c in columns), strict=False) for row in side.rows]
    blank_count = sum(cells.count(None) == len(cells) for cells in runs)
    return _compute_excess_p_value(count, side.case_count, blank_count, len(runs)) < _ALPHA


def _compute_excess_p_value(
    count: int, rows: int, baseline_count: int, baseline_rows: int
) -> float:
    """If both runs lose scores at one rate, losses fall on each in proportion to its rows."""
    fraction, total = rows / (rows + baseline_rows), count + baseline_count
    return math.fsum(compute_binomial_pmf(n, total, fraction) for n in range(count, total + 1))


def _count_baseline_missing(
    baseline: Artifact, side: RunView, metrics: Sequence[str]
) -> tuple[int, int]:
    """Count the baseline's rows that lack a score, and all of its rows, over all its runs."""
    rows = set(side.rows)
    missing = {(row, index) for row, index in find_crashes(baseline) if row in rows}
    sizes = dict.fromkeys(rows, 1)
    for column in filter(None, map(baseline.get_column, metrics)):
        for row in rows:
            cells = get_row_history(column, row)
            sizes[row] = max(sizes[row], len(cells))
            # A case that never has this score is not losing it.
            if None in cells and (len(cells) == 1 or cells.count(None) < len(cells)):
                missing.update((row, index) for index, cell in enumerate(cells) if cell is None)
    return len(missing), sum(sizes.values())


def _is_unusual(missing_count: int, rows: int, baseline_missing: int, baseline_rows: int) -> bool:
    if missing_count > _MAX_MISSING_FRACTION * rows:
        return True
    if baseline_missing > _MAX_MISSING_FRACTION * baseline_rows:  # An outage is no allowance.
        baseline_missing = 0
    p_value = _compute_excess_p_value(missing_count, rows, baseline_missing, baseline_rows)
    if baseline_missing:
        return p_value < _ALPHA
    return p_value < _CLEAN_BASELINE_ALPHA or (
        missing_count > 2 and missing_count > _CLEAN_BASELINE_FRACTION * rows
    )
