"""Finds where the level of a series changed beyond its noise. See docs/statistics.md."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise
from operator import mul
from statistics import fmean, median, stdev
from typing import NamedTuple

MIN_RUNS = 3
"""A level must hold this long, so that one bad night is no change."""
_Z_MARGIN = 1.6
_MAX_CORRELATION = 0.5
_MIN_SLIDE_RUNS = 8
_STEP_PENALTY = 6.0
_GRID_SIZE = 30


class Change(NamedTuple):
    """The level is `before` up to index `start`, and `after` from `end`: equal in a step."""

    start: int
    end: int
    before: float
    after: float


class _Series:
    def __init__(self, values: Sequence[float]) -> None:
        self.values, self.center = values, median(values)
        centered = [value - self.center for value in values]
        self._sums = [0.0, *accumulate(centered)]
        self._moments = [0.0, *accumulate(map(mul, centered, count()))]

    def get_sum(self, start: int, end: int) -> float:
        return self._sums[end] - self._sums[start]

    def get_mean(self, start: int, end: int) -> float:
        return self.center + self.get_sum(start, end) / (end - start)

    def get_gain(self, start: int, split: int, end: int) -> float:
        """Return the sum of squares that a step at `split` explains."""
        left, right, sums = split - start, end - split, self._sums
        step = (sums[end] - sums[split]) / right - (sums[split] - sums[start]) / left
        return step * step * left * right / (left + right)

    def find_split(self, start: int, end: int) -> tuple[float, int]:
        splits = range(start + MIN_RUNS, end - MIN_RUNS + 1)
        return max((self.get_gain(start, split, end), split) for split in splits)

    def fit_slide(self, start: int, end: int, first: int, last: int) -> tuple[float, Change]:
        """Fit a level that moves evenly from `first` to `last`, and return its gain."""
        size, length, tail = end - start, last - first, end - last
        sum_x = (length - 1) / 2 + tail
        sum_squares = (length - 1) * (2 * length - 1) / (6 * length) + tail
        moment = self._moments[last] - self._moments[first] - first * self.get_sum(first, last)
        covariance = moment / length + self.get_sum(last, end)
        covariance -= sum_x * self.get_sum(start, end) / size
        slope = covariance / (sum_squares - sum_x * sum_x / size)
        before = self.get_mean(start, end) - slope * sum_x / size
        return slope * covariance, Change(first + 1, last, before, before + slope)


def find_changes(values: Sequence[float], series_count: int = 1) -> list[Change]:
    """Return the steps and slides of `values`, one of `series_count` that are searched."""
    if len(values) < 2 * MIN_RUNS or min(values) == max(values):
        return []
    series = _Series(values)
    variance = math.fsum((b - a) ** 2 for a, b in pairwise(values)) / (2 * len(values) - 2)
    z = math.sqrt(2 * math.log(len(values) * series_count)) + _Z_MARGIN
    # A large step inflates the first estimate of the noise, so search again without it.
    for is_final in (False, True):
        bounds = _find_bounds(series, z * z * variance / (1 if is_final else 2))
        if not is_final:
            rounding = (1e-6 * (max(values) - min(values))) ** 2
            variance = max(_estimate_variance(series, bounds), rounding)
    return list(_merge_slides(series, bounds, variance))


def find_recent_change(values: Sequence[float], series_count: int = 1) -> Change | None:
    """Return a step in the last runs of one level, which has not yet held for `MIN_RUNS`."""
    for start in range(len(values) - MIN_RUNS + 1, len(values)):
        if start >= MIN_RUNS:
            level, deviation, recent = fmean(values[:start]), stdev(values[:start]), values[start:]
            z = (math.sqrt(2 * math.log(series_count + 1)) + 3) * (1 + 4 / start)
            if min(recent) > level + z * deviation or max(recent) < level - z * deviation:
                return Change(start, start, level, fmean(recent))
    return None


def find_split(values: Sequence[float]) -> int:
    """Return the index at which one step fits `values` best."""
    series = _Series(values)
    return max(range(1, len(values)), key=lambda split: series.get_gain(0, split, len(values)))


def _find_bounds(series: _Series, min_gain: float) -> list[int]:
    """Seeded binary segmentation: take the best split of overlapping intervals of every scale."""
    size, candidates = len(series.values), []
    length = size
    while length >= 2 * MIN_RUNS:
        for start in {*range(0, size - length, length // 2), size - length}:
            gain, split = series.find_split(start, start + length)
            if gain > min_gain:
                candidates.append((gain, split, start, start + length))
        length //= 2
    bounds = [0, size]
    for _, split, start, end in sorted(candidates, reverse=True):
        if bounds[bisect_left(bounds, start + 1)] >= end:
            insort(bounds, split)
    index = 1
    while index < len(bounds) - 1:
        start, end = bounds[index - 1], bounds[index + 1]
        gain, split = series.find_split(start, end)
        if gain > min_gain and _is_sustained(series, start, split, end):
            bounds[index] = split
            index += 1
        else:
            del bounds[index]
            index = max(index - 1, 1)
    return bounds


def _is_sustained(series: _Series, start: int, split: int, end: int) -> bool:
    """Return whether the medians moved too. An outlier moves only the mean of a short segment."""
    if min(split - start, end - split) > 3 * MIN_RUNS:
        return True
    step = series.get_mean(split, end) - series.get_mean(start, split)
    return (median(series.values[split:end]) - median(series.values[start:split])) / step > 0.5


def _estimate_variance(series: _Series, bounds: list[int]) -> float:
    """Return the variance within segments, raised where neighbouring runs resemble each other."""
    residuals = [
        value - mean
        for start, end in pairwise(bounds)
        for mean in [series.get_mean(start, end)]
        for value in series.values[start:end]
    ]
    squares, degrees = math.sumprod(residuals, residuals), len(residuals) - 2 * len(bounds) + 3
    correlation = math.sumprod(residuals[1:], residuals[:-1]) / squares if squares else 0.0
    correlation = min(max(correlation, 0.0), _MAX_CORRELATION)
    # Few runs leave the variance uncertain, as in Student's t.
    return squares / degrees * (1 + correlation) / (1 - correlation) * (1 + 8 / degrees)


def _merge_slides(series: _Series, bounds: list[int], variance: float) -> Iterator[Change]:
    """Replace consecutive steps in one direction with a slide, where that fits better."""
    means = [series.get_mean(*segment) for segment in pairwise(bounds)]
    steps = [Change(n, n, *pair) for n, pair in zip(bounds[1:], pairwise(means), strict=False)]
    first = 0
    while first < len(steps):
        last, is_rise = first + 1, steps[first].after > steps[first].before
        while last < len(steps) and (steps[last].after > steps[last].before) == is_rise:
            last += 1
        start, end = bounds[first], bounds[last + 1]
        step_gain = math.fsum(
            series.get_gain(start, *bounds[n + 1 : n + 3]) for n in range(first, last)
        )
        grid = sorted({*range(start, end, (end - start) // _GRID_SIZE + 1), end - 1})
        fits = (
            series.fit_slide(start, end, a, b)
            for a in grid
            for b in grid
            if b - a >= _MIN_SLIDE_RUNS
        )
        gain, slide = max(fits, default=(-math.inf, steps[first]))
        extra_parameters = 2 * (last - first) - 3
        is_slide = gain > step_gain - _STEP_PENALTY * variance * extra_parameters / 2
        yield from [slide] if is_slide else steps[first:last]
        first = last
