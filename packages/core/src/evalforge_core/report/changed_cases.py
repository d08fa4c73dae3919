"""Counts and lists of the cases whose scores changed."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from evalforge_core.alignment.paired_scores import CaseScores, PairedScores
from evalforge_core.engine.case_status import CASES_PER_LIST
from evalforge_core.engine.measurement import Measurement
from evalforge_core.models.cases import compute_mean_score
from evalforge_core.models.report import CaseChanges, CaseScore, ChangeKind

_CASES_PER_RESULT = 5


def count_changes(table: PairedScores, direction: int) -> dict[ChangeKind, int]:
    paired_counts = {
        kind: table.count_changes(sign) if sign else len(table.changes)
        for kind, sign in _get_change_signs(table, direction).items()
    }
    return paired_counts | Counter(kind for kind, _ in _iter_unpaired_cases(table))


def find_worst_cases(table: PairedScores, sign: int) -> list[CaseScore]:
    """Return the worst cases for a check that requires high (`sign` 1) or low (-1) values."""
    if table.baseline:
        return _find_largest_changes(table, -sign, _CASES_PER_RESULT)
    means = table.candidate.means
    worst = heapq.nsmallest(_CASES_PER_RESULT, range(table.size), key=lambda n: sign * means[n])
    best_score = (
        table.score_range.get_worst(-sign)
        if table.score_range
        else (max if sign > 0 else min)(means)
    )
    return [_to_case_score(table, table.get_case(n)) for n in worst if means[n] != best_score]


def list_case_changes(measurements: Iterable[Measurement]) -> Iterator[CaseChanges]:
    """Yield the lists for each metric and variant, paired if any check pairs them."""
    tables: dict[tuple[str, str | None], tuple[PairedScores, int]] = {}
    for measurement in measurements:
        if table := measurement.variant_scores:
            key = measurement.check.metric, table.scope.variant
            if table.baseline or key not in tables:
                tables[key] = table, measurement.direction
    for (metric, variant), (table, direction) in tables.items():
        signs, totals = _get_change_signs(table, direction), count_changes(table, direction)
        lists = {kind: _find_largest_changes(table, signs[kind], CASES_PER_LIST) for kind in signs}
        unpaired = defaultdict(list)
        for kind, case in _iter_unpaired_cases(table):
            unpaired[kind].append(case)
        for kind, cases in sorted(unpaired.items()):
            case_scores = (_to_case_score(table, case) for case in cases[:CASES_PER_LIST])
            lists[kind] = sorted(case_scores, key=lambda case: case.label)
        for kind, listed in lists.items():
            if listed:
                yield CaseChanges(
                    metric=metric, variant=variant, kind=kind, total=totals[kind], cases=listed
                )


def _get_change_signs(table: PairedScores, direction: int) -> dict[ChangeKind, int]:
    if not (table.baseline and table.size):
        return {}
    return {"worse": -direction, "better": direction} if direction else {"changed": 0}


def _iter_unpaired_cases(table: PairedScores) -> Iterator[tuple[ChangeKind, CaseScores]]:
    kinds: dict[str, ChangeKind] = {"gone": "removed", "rescored": "rescored", "added": "added"}
    incomplete = (
        CaseScores("missing", table.candidate.rows[index]) for index in table.missing_fractions
    )
    return (
        (kinds.get(c.status, "missing"), c) for c in (*table.missing, *incomplete, *table.added)
    )


def _find_largest_changes(table: PairedScores, sign: int, limit: int) -> list[CaseScore]:
    """Return up to `limit` cases by increase (`sign` 1), decrease (-1) or absolute change (0)."""
    changes = table.changes if sign else {n: abs(size) for n, size in table.changes.items()}
    top = (heapq.nsmallest if sign < 0 else heapq.nlargest)(limit, changes, key=changes.__getitem__)
    cases = {n: _to_case_score(table, table.get_case(n)) for n in top if changes[n] * sign >= 0}
    order = sorted(cases, key=lambda n: (-round(abs(changes[n]), 9), cases[n].label))
    return [cases[n] for n in order]


def _to_case_score(table: PairedScores, case: CaseScores) -> CaseScore:
    case_id, label = table.get_identity(case)
    baseline, candidate = compute_mean_score(case.baseline), compute_mean_score(case.candidate)
    return CaseScore(id=case_id, label=label, baseline=baseline, candidate=candidate)
