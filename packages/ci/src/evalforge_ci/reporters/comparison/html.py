"""A comparison as a self-contained page. In its plots, x is in percent and y in pixels."""

import math
from collections.abc import Callable
from typing import NamedTuple

from evalforge_ci.reporters.comparison.table import build_table
from evalforge_ci.reporters.html.axes import compute_ticks, create_scale
from evalforge_ci.reporters.html.page import read_asset, render_template
from evalforge_ci.reporters.terminal import truncate_middle
from evalforge_core import SideBySide
from evalforge_core.formatting.comparison import (
    format_measure,
    format_measure_title,
    format_score,
    format_score_values,
)
from evalforge_core.models.comparison import ComparedMeasure, ComparedScore

_MAX_SCORES, _MAX_PLOTS, _MAX_LABELS = 200, 6, 10
_CHARACTERS_PER_PERCENT = 0.36  # Of the width of a plot on a 390 px screen.
_AXIS_HEIGHT, _LINE_HEIGHT, _MAX_TICK_LENGTH = 220, 16, 7
_LOG_SCALE_RATIO = 30
_RANKED_STANDINGS = frozenset({"best", "tied", "unclear", "behind"})


class Point(NamedTuple):
    x: float
    y: float
    label_y: float | None
    label: str
    title: str
    standing: str


class Plot(NamedTuple):
    score: ComparedScore
    x_title: str
    height: int
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    omitted: list[str]


def render(comparison: SideBySide) -> str:
    table = build_table(comparison, _MAX_SCORES)
    # The x axis is cost or, unless two runs have one, latency.
    measures = filter(None, (comparison.cost, comparison.latency))
    measure = next((m for m in measures if len(m.values) - m.values.count(None) > 1), None)
    scores = comparison.scores[:_MAX_PLOTS]
    return render_template(
        "comparison.html",
        comparison=comparison,
        score_table=table,
        max_scores=_MAX_SCORES,
        plots=[plot for s in scores if (plot := _build_plot(comparison, s, measure, table.order))],
        x_quantity=measure and ("cost" if measure is comparison.cost else "latency"),
        digests={run.source: run.sha256 for run in comparison.runs},
        style=read_asset("report.css") + read_asset("comparison.css"),
    )


def _build_plot(
    comparison: SideBySide, score: ComparedScore, measure: ComparedMeasure | None, order: list[int]
) -> Plot | None:
    is_ranked = not _RANKED_STANDINGS.isdisjoint(score.standings)
    values = {
        run: (x, y)
        for index, run in enumerate(order)
        if (x := measure.values[run] if measure else index) is not None
        and (y := score.values[run]) is not None
        # An unranked run's value covers other cases, so it does not belong on the same axis.
        and (score.standings[run] in _RANKED_STANDINGS or not is_ranked)
    }
    if not values:
        return None
    xs, ys = ([point[axis] for point in values.values()] for axis in (0, 1))
    ticks = compute_ticks(min(ys), max(ys))
    to_y = create_scale(ticks[0], ticks[-1], _AXIS_HEIGHT, 0)
    to_x, x_ticks, x_title = _build_x_axis(measure, xs)
    if any(len(text) > _MAX_TICK_LENGTH for _, text in x_ticks):
        x_ticks = x_ticks[::2]
    markers = {run: (to_x(x), to_y(y)) for run, (x, y) in values.items()}
    texts, points, label_ys = format_score_values(score), [], _position_labels(markers)
    for run, (x, _) in values.items():
        name = comparison.runs[run].name
        title = f"{name}: {texts[run]}" + (f", {format_measure(measure, x)}" if measure else "")
        label = truncate_middle(name, int(max(to_x(x), 100 - to_x(x)) * _CHARACTERS_PER_PERCENT))
        points.append(Point(*markers[run], label_ys.get(run), label, title, score.standings[run]))
    height = math.ceil(max(_AXIS_HEIGHT, *label_ys.values()))
    y_ticks = [(to_y(tick), format_score(score, tick, 6)) for tick in ticks]
    omitted = [comparison.runs[run].name for run in order if run not in values]
    return Plot(score, x_title, height, points, x_ticks, y_ticks, omitted)


def _position_labels(markers: dict[int, tuple[float, float]]) -> dict[int, float]:
    """Return a y for the labels of the first runs, clear of each other and of all `markers`."""
    label_ys: dict[int, float] = {}
    for run in sorted(list(markers)[:_MAX_LABELS], key=lambda run: markers[run][1]):
        x, y = markers[run]
        # A label extends from its marker toward the center of the plot.
        obstacles = [my for mx, my in markers.values() if (mx < x if x > 50 else mx > x)]
        for obstacle in sorted([*obstacles, *label_ys.values()]):
            y = obstacle + _LINE_HEIGHT if abs(y - obstacle) < _LINE_HEIGHT else y
        label_ys[run] = round(y, 2)
    return label_ys


def _build_x_axis(
    measure: ComparedMeasure | None, xs: list[float]
) -> tuple[Callable[[float], float], list[tuple[float, str]], str]:
    if not measure:
        return create_scale(-0.5, max(xs) + 0.5, 0, 100), [], ""
    title = format_measure_title(measure)
    if min(xs) > 0 and max(xs) > _LOG_SCALE_RATIO * min(xs):
        low, high = math.floor(math.log10(min(xs))), math.ceil(math.log10(max(xs)))
        linear = create_scale(low, high, 0, 100)
        powers = range(low, high + 1, math.ceil((high - low) / 3))
        ticks = [(linear(n), format_measure(measure, 10.0**n)) for n in powers]
        return lambda x: linear(math.log10(x)), ticks, f"{title} (log scale)"
    steps = compute_ticks(min(0, *xs), max(xs))
    to_x = create_scale(steps[0], steps[-1], 0, 100)
    return to_x, [(to_x(step), format_measure(measure, step)) for step in steps], title
