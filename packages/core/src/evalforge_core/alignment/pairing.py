"""Groups the rows of two runs by case, and pairs them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from evalforge_core.alignment.case_matching import build_pairing_keys
from evalforge_core.alignment.paired_scores import CaseScores, PairedScores, RunScores
from evalforge_core.alignment.scopes import RunView, Scope
from evalforge_core.models.baseline import HistoryColumn
from evalforge_core.models.cases import NOT_APPLICABLE, Cell, Column, filter_scores, merge_repeats
from evalforge_core.stats.intervals import ScoreRange


class PairingOptions(NamedTuple):
    """The pairing options of a check."""

    paired: bool
    """If not, the result has the candidate's cases and its missing ones."""
    summed: bool
    """A case's rows are added up, as for cost. Against a baseline, that is for one run of it."""
    ignore_scoring: bool = False
    free_repeats: bool = False
    """A case may have any number of rows."""


def build_paired_scores(scope: Scope, metric: str, options: PairingOptions) -> PairedScores:
    sides = [
        side for side in (scope.candidate, scope.baseline) if side and _has_scores(side, metric)
    ]
    columns = [side.cases.columns[metric] for side in sides]
    keys = (
        [side.ids for side in sides]
        if options.ignore_scoring
        else build_pairing_keys(sides, columns)
    )
    (new_keys, candidate), *rest = (
        _group_by_case(*each, options) for each in zip(sides, columns, keys, strict=True)
    )
    if not rest:
        return _build_unpaired(scope, columns[0], candidate, {})
    [(old_keys, baseline)] = rest
    indexes: Sequence[int | None] = range(len(new_keys))
    if new_keys != old_keys:
        indexes = list(map({key: n for n, key in enumerate(new_keys)}.get, old_keys))
    expected_counts = (
        {}
        if options.free_repeats
        else _compute_expected_counts(candidate, baseline, indexes, columns[1])
    )
    table = _build_paired(scope, columns, candidate, baseline, indexes, expected_counts)
    if options.paired:
        return table
    unpaired_table = _build_unpaired(scope, columns[0], candidate, expected_counts)
    removed = [c for c in table.missing if c.status != "rescored" and c.candidate_row is None]
    return replace(unpaired_table, missing=unpaired_table.missing + removed)


def _has_scores(side: RunView, metric: str) -> bool:
    return metric in side.cases.columns and bool(side.cases.columns[metric].values)


def _group_by_case(
    side: RunView, column: Column, keys: list[Any], options: PairingOptions
) -> tuple[list[Any], RunScores]:
    cells = side.select_cells(column.values or [])
    history, has_only_scores = None, column.is_fully_scored
    if isinstance(column, HistoryColumn):
        history, has_only_scores = side.select_cells(column.history), column.has_only_scores
        history = history if any(len(scores) > 1 for scores in history) else None
    if side.case_count == len(side.rows):
        return keys, RunScores(side.rows, cells, history, has_only_scores)
    groups: dict[Any, list[Cell]] = defaultdict(list)
    for key, row_cells in zip(keys, history or zip(cells), strict=True):
        groups[key] += row_cells
    first_rows = dict(zip(reversed(keys), reversed(side.rows), strict=True))
    means = list(map(merge_repeats, groups.values()))
    if options.summed:
        totals = _sum_by_case(side, keys, cells, per_run=options.paired)
        means = [totals.get(key, mean) for key, mean in zip(groups, means, strict=True)]
    rows = [first_rows[key] for key in groups]
    return list(groups), RunScores(rows, means, list(groups.values()), has_only_scores)


def _sum_by_case(
    side: RunView, keys: list[Any], cells: list[Cell], *, per_run: bool
) -> dict[Any, float]:
    """Sum each case over its variants. With `per_run`, average its repeats first."""
    parts = defaultdict(list)
    for key, row, cell in zip(keys, side.rows, cells, strict=True):
        if isinstance(cell, float):
            parts[key, side.cases.get_variant_name(row)].append(cell)
    totals: dict[Any, float] = defaultdict(float)
    for (key, _), history in parts.items():
        totals[key] += math.fsum(history) / (len(history) if per_run else 1)
    return totals


def _build_unpaired(
    scope: Scope, column: Column, candidate: RunScores, expected_counts: dict[int, int]
) -> PairedScores:
    selected: Sequence[int] = range(len(candidate.means))
    missing = []
    if not column.is_fully_scored:
        missing = [
            CaseScores("missing", candidate.rows[n], None, candidate.get_cells(n))
            for n in selected
            if candidate.means[n] is None
        ]
        selected = [n for n in selected if type(candidate.means[n]) is float]
    gaps = _compute_missing_fractions(candidate, selected, expected_counts)
    return PairedScores(
        scope,
        _merge_ranges([column]),
        candidate.select(selected),
        missing=missing,
        missing_fractions=gaps,
    )


def _build_paired(
    scope: Scope,
    columns: list[Column],
    candidate: RunScores,
    baseline: RunScores,
    indexes: Sequence[Any],
    expected_counts: dict[int, int],
) -> PairedScores:
    """`indexes` maps each baseline case to its index in `candidate`, or to None."""
    selected: Sequence[int] = range(len(indexes))
    missing: list[CaseScores] = []
    unpaired = defaultdict(list)
    if indexes != range(len(candidate.means)) or not all(c.is_fully_scored for c in columns):
        assert scope.candidate is not None
        assert scope.baseline is not None
        usable = {n for n, mean in enumerate(candidate.means) if type(mean) is float}
        expected = [n for n, mean in enumerate(baseline.means) if type(mean) is float]
        selected = [n for n in expected if indexes[n] in usable]
        for candidate_index in sorted(usable.difference(indexes[n] for n in selected)):
            row = candidate.rows[candidate_index]
            unpaired[scope.candidate.cases.id[row]].append(
                CaseScores("added", row, None, candidate.get_cells(candidate_index))
            )
        unscored_rows = {
            scope.candidate.cases.id[row]: row
            for row, mean in zip(candidate.rows, candidate.means, strict=True)
            if mean is None
        }
        for index in (n for n in expected if indexes[n] not in usable):
            candidate_index, row = indexes[index], baseline.rows[index]
            case = CaseScores(
                "gone" if candidate_index is None else "missing",
                None,
                row,
                (),
                baseline.get_cells(index),
            )
            if candidate_index is not None and candidate.means[candidate_index] is None:
                case = case._replace(
                    candidate_row=candidate.rows[candidate_index],
                    candidate=candidate.get_cells(candidate_index),
                )
            elif rescored := unpaired.get(scope.baseline.cases.id[row]):
                case = rescored.pop()._replace(
                    status="rescored", baseline_row=row, baseline=case[-1]
                )
            elif (new_row := unscored_rows.get(scope.baseline.cases.id[row])) is not None:
                case = case._replace(status="rescored", candidate_row=new_row, candidate=[None])
            missing.append(case)
        indexes = [indexes[n] for n in selected]
    added = [case for cases in unpaired.values() for case in cases]
    runs = candidate.select(indexes), baseline.select(selected)
    return PairedScores(
        scope,
        _merge_ranges(columns),
        *runs,
        missing,
        added,
        _compute_missing_fractions(candidate, indexes, expected_counts),
    )


def _count_rows(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count(NOT_APPLICABLE)


def _compute_expected_counts(
    candidate: RunScores, baseline: RunScores, indexes: Sequence[int | None], stored: Column
) -> dict[int, int]:
    """Return each case's expected row count, so that dropping a failed repeat does not help.

    A run may be repeated more or less often than its baseline, so the commonest ratio between
    their counts is taken as intended. A history's length also depends on the case's age, so there
    no case is due more rows than the candidate commonly has.
    """
    has_history = isinstance(stored, HistoryColumn)
    if not (candidate.repeats or (baseline.repeats and not has_history)):
        return {}
    if has_history and len(set(map(_count_rows, candidate.repeats or ()))) == 1:
        return {}
    counts = {
        candidate_index: (
            _count_rows(candidate.get_cells(candidate_index)),
            _count_rows(baseline.get_cells(index)),
        )
        for index, candidate_index in enumerate(indexes)
        if candidate_index is not None
    }
    common_ratio = _find_mode(new / old for new, old in counts.values() if new and old)
    max_count = _find_mode(new for new, _ in counts.values() if new) if has_history else math.inf
    return {
        candidate_index: int(min(old * common_ratio + 1e-9, max_count))
        for candidate_index, (_, old) in counts.items()
    }


def _find_mode(values: Iterable[float]) -> float:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=1)


def _compute_missing_fractions(
    candidate: RunScores, indexes: Sequence[int], expected_counts: dict[int, int]
) -> dict[int, float]:
    gaps: dict[int, float] = {}
    if candidate.has_only_scores and not expected_counts:
        return gaps
    for index, candidate_index in enumerate(
        indexes if expected_counts or candidate.repeats else ()
    ):
        cells = candidate.get_cells(candidate_index)
        if not (expected_counts or None in cells):
            continue
        if (
            fraction := 1
            - len(filter_scores(cells))
            / max(_count_rows(cells), expected_counts.get(candidate_index, 0))
        ) > 0:
            gaps[index] = fraction
    return gaps


def _merge_ranges(columns: list[Column]) -> ScoreRange | None:
    ends = [end for column in columns for end in column.range or ()]
    return ScoreRange(min(ends), max(ends)) if all(column.range for column in columns) else None
