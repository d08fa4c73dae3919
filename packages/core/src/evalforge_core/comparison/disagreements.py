"""The cases on which the runs disagree."""

import heapq
from collections.abc import Iterator
from operator import sub

from evalforge_core.alignment.paired_scores import ROUNDING
from evalforge_core.comparison.ranking import Ranking
from evalforge_core.engine.case_test import LARGE_CHANGE
from evalforge_core.models.cases import filter_scores
from evalforge_core.models.comparison import DifferingCase
from evalforge_core.report.messages import describe_scores
from evalforge_core.text import quote, quote_all

_MAX_CASES = 500


def find_differing_cases(
    rankings: list[Ranking], choice: int | None
) -> tuple[int, list[DifferingCase]]:
    """Return the count and the top cases: first where `choice` differs from the best other run."""
    keys: dict[str, tuple[int, float, int, str, int, tuple[int, ...]]] = {}
    for order, ranking in enumerate(rankings):
        if not (shared := ranking.matrix.shared) or ranking.scales_differ:
            continue
        groups = [tuple(shared)]
        if choice is not None and choice in ranking.order:
            groups.append((choice, next(run for run in ranking.order if run != choice)))
        for is_choice, runs in enumerate(groups):
            first, second = (shared[run].means for run in runs[:2])
            for case_id, index, spread in _iter_spreads(ranking, runs):
                is_loss = is_choice and ranking.sign * (first[index] - second[index]) < 0
                key = -is_choice - is_loss, -spread, order, case_id, index, runs
                keys[case_id] = min(key, keys.get(case_id, key))
    top, show_metric = heapq.nsmallest(_MAX_CASES, keys.values()), len(rankings) > 1
    return len(keys), [
        _build_case(rankings[order], index, runs, show_metric=show_metric)
        for _, _, order, _, index, runs in top
    ]


def _iter_spreads(ranking: Ranking, runs: tuple[int, ...]) -> Iterator[tuple[str, int, float]]:
    """Yield the id, index and spread of each case on which `runs` differ by `LARGE_CHANGE`."""
    matrix = ranking.matrix
    table, rows = matrix.get_table(matrix.anchor), matrix.shared[matrix.anchor].rows
    assert table.scope.candidate is not None
    ids, scale = table.scope.candidate.cases.id, table.scale or 1.0
    columns = [matrix.shared[run].means for run in runs]
    min_spread = (LARGE_CHANGE + ROUNDING) * scale
    highs, lows = map(max, *columns, strict=False), map(min, *columns, strict=False)
    for index, spread in enumerate(map(sub, highs, lows, strict=False)):
        if spread > min_spread:
            yield ids[rows[index]], index, round(spread / scale, 9)


def _build_case(
    ranking: Ranking, index: int, compared: tuple[int, ...], *, show_metric: bool
) -> DifferingCase:
    matrix, shared = ranking.matrix, ranking.matrix.shared
    table, runs = matrix.get_table(matrix.anchor), range(len(matrix.variants))
    is_pass_fail = ranking.sign and all(matrix.get_table(run).is_pass_fail for run in shared)
    passing = (
        table.score_range.get_worst(-ranking.sign) if table.score_range and is_pass_fail else None
    )
    means = {run: scores.means[index] for run, scores in shared.items()}
    texts = {
        run: describe_scores(filter_scores(shared[run].get_cells(index)), passing) for run in shared
    }
    sign = ranking.sign or 1
    worst, best = (select(compared, key=lambda run: sign * means[run]) for select in (min, max))
    worst_runs = dict.fromkeys([worst, *(run for run in means if texts[run] == texts[worst])])
    worst_names = [matrix.variants[run].name for run in worst_runs]
    result = texts[worst]
    if passing is None:
        result = f"{quote(matrix.metric)} {result} (best: {texts[best]})"
    elif show_metric:
        result = f"{quote(matrix.metric)} {result}"
    assert table.scope.candidate is not None
    cases, row = table.scope.candidate.cases, shared[matrix.anchor].rows[index]
    return DifferingCase(
        id=cases.id[row],
        label=cases.label[row],
        metric=matrix.metric,
        story=f"{result} with {quote_all(worst_names, 2)}",
        values=list(map(means.get, runs)),
        results=[texts.get(run, "") for run in runs],
    )
