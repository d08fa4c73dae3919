"""Infers the range of a score that declares none, and detects values outside it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from evalforge_core.alignment.call_outcomes import get_score_columns, replace_columns
from evalforge_core.alignment.check_error import CheckError
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.cases import Cell, Column, filter_scores

Scale = tuple[float, float]

_SCALES: tuple[Scale, ...] = ((1, 5), (0, 5), (1, 10), (0, 10), (0, 100))
# A scale that was only guessed may be a little too small.
_RANGE_MARGIN = 0.25
_MAX_OUTLIER_FRACTION = 0.1
# A long tail has values in between, and a unit error does not.
_OUTLIER_FACTOR = 3


def infer_ranges(runs: Iterable[Artifact]) -> dict[str, Scale]:
    """Return each score's range, as `runs` declare it or as their values suggest."""
    columns = defaultdict(list)
    for name, column in chain.from_iterable(get_score_columns(run).items() for run in runs):
        columns[name].append(column)
    return {name: scale for name, group in columns.items() if (scale := _infer_range(*group))}


def apply_ranges(run: Artifact, ranges: dict[str, Scale]) -> Artifact:
    """Return `run` with `ranges`. An outlier keeps its value, and does not widen the range."""
    columns = {
        name: column.model_copy(update={"range": list(map(float, ranges[name]))})
        for name, column in get_score_columns(run).items()
        if name in ranges and tuple(column.range or ()) != ranges[name]
    }
    return replace_columns(run, columns)


def find_scale_error(
    candidate: Artifact, baseline: Artifact | None, metric: str, sign: int
) -> CheckError | None:
    """Return an error if an out-of-range value or a changed range favors `candidate`."""
    new, old = candidate.get_column(metric), baseline.get_column(metric) if baseline else None
    if not (new and new.values and new.role == "score"):
        return None
    old = old if old and old.values else None
    if new.range and (not old or new.range == old.range):
        return None
    scores, baseline_scores = new.score_counts.keys(), old.score_counts.keys() if old else ()
    scale = (
        _infer_range(old)
        if old
        else _infer_range_without_outliers(Counter(filter_scores(new.values)))
    )
    if not (scale and scores):
        return None
    low, high = scale
    margin = (0.01 if sign < 0 or (old and old.range) else _RANGE_MARGIN) * (high - low)
    low = low if old and old.range else 0  # A scale that seemed to start at 1 may start at 0.
    best = max(scores) if sign > 0 else min(scores)
    if best > high + margin if sign > 0 else best < low - margin:
        # What the same cases had in the baseline is no gain. Ranks and counts have such tails.
        is_as_before = old and _find_out_of_range(new, low, high) == _find_out_of_range(
            old, low, high
        )
        return (
            None if is_as_before else CheckError("off_scale", value=best, low=scale[0], high=high)
        )
    top = (new.range or _find_enclosing_range(scores) or scale)[1]
    has_fractions = any(0 < score < 1 for score in scores)
    is_smaller = math.fsum(baseline_scores) > 2 * top * len(baseline_scores) or (
        scale[0] == top and has_fractions
    )
    if sign < 0 and (has_fractions or max(scores) > scale[0]) and top < high and is_smaller:
        return CheckError("new_scale", value=max(scores), low=scale[0], high=high)
    return None


def find_aggregate_scale_error(candidate: float, baseline: float, sign: int) -> CheckError | None:
    """Return an error if a fraction is compared with a percentage in `candidate`'s favor."""
    if sign > 0 and 0 < baseline <= 1 and candidate > 1 + _RANGE_MARGIN:
        return CheckError("off_scale", value=candidate, low=0, high=1)
    if sign < 0 and 0 < candidate < 1 and 20 * candidate < baseline <= 100 and baseline > 2:
        return CheckError("new_scale", value=candidate, low=0, high=100)
    return None


def _find_out_of_range(column: Column, low: float, high: float) -> list[tuple[int, Cell]]:
    cells = enumerate(column.values or ())
    return [(n, c) for n, c in cells if isinstance(c, int | float) and not low <= c <= high]


def _infer_range(*columns: Column) -> Scale | None:
    if all(column.range for column in columns):
        ends = [end for column in columns for end in column.range or ()]
        return min(ends), max(ends)
    scores = Counter[float]()
    for column in columns:
        scores.update(column.score_counts)
    return _infer_range_without_outliers(scores) or _find_enclosing_range(scores)


def _find_enclosing_range(scores: Collection[float]) -> Scale | None:
    minimum, maximum = min(scores, default=0), max(scores, default=0)
    return next((s for s in _SCALES if maximum > 1 and s[0] <= minimum <= maximum <= s[1]), None)


def _infer_range_without_outliers(counts: Counter[float]) -> Scale | None:
    """Return the range of all scores except a few outliers far above it."""
    for _, top in ((0, 1), *_SCALES):
        outliers = [score for score in counts if score > top]
        if outliers and min(outliers) > _OUTLIER_FACTOR * top:
            outlier_count, total = sum(counts[score] for score in outliers), counts.total()
            bulk = [score for score in counts if score <= top]
            is_few = (
                outlier_count <= max(1, _MAX_OUTLIER_FRACTION * total) and total > 3 * outlier_count
            )
            if is_few and min(bulk) >= 0 and max(bulk) > 0:
                return _find_enclosing_range(bulk) or (0, 1)
    return None
