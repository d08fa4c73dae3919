"""A history as a self-contained page. In its charts, x is in percent and y in pixels."""

from collections import defaultdict
from typing import NamedTuple

from evalforge_ci.reporters.history.terminal import format_trend_name
from evalforge_ci.reporters.html.axes import compute_ticks, create_scale
from evalforge_ci.reporters.html.page import read_asset, render_template
from evalforge_core import CaseTimeline, ChangePoint, History, Trend
from evalforge_core.reporting import number

_MAX_CHARTS, _MAX_CHANGES, _MAX_FAILING = 60, 100, 200
_CHART_HEIGHT = 150
_MAX_DOTS = 60
# In percent of a chart's width at 320 pixels, where a label such as "▼12" is relatively widest.
_MIN_LABEL_GAP = 15
_LABEL_BASELINES = (-8, -22)
_MAGNITUDES = {"T": 1e12, "B": 1e9, "M": 1e6, "k": 1e3}


class Change(NamedTuple):
    number: int
    point: ChangePoint
    trend: Trend


class Marker(NamedTuple):
    """`label_y` is None if the label would overlap another."""

    change: Change
    start_x: float
    end_x: float
    label_x: float
    label_y: int | None


class Chart(NamedTuple):
    trend: Trend
    latest: float
    points: str
    dots: str
    y_ticks: list[tuple[float, str]]
    markers: list[Marker]


class Grid(NamedTuple):
    """A bar is shortest at the score `best`, and tallest at `worst`."""

    trend: Trend
    best: float
    worst: float
    rows: list[tuple[str, str]]
    """Each case's label and comma-separated scores."""
    changed_runs: list[int]


def render(history: History) -> str:
    trends = {(trend.metric, trend.variant): trend for trend in history.trends}
    changes = [
        Change(index, point, trends[point.metric, point.variant])
        for index, point in enumerate(history.change_points, 1)
    ]
    cases = defaultdict(list)
    for case in history.grid:
        cases[case.metric, case.variant].append(case)
    grid_start = len(history.runs) - max((len(case.scores) for case in history.grid), default=0)
    return render_template(
        "history.html",
        history=history,
        charts=[_build_chart(trend, changes) for trend in history.trends[:_MAX_CHARTS]],
        chart_height=_CHART_HEIGHT,
        changes=changes[::-1][:_MAX_CHANGES],
        failing=history.failing[:_MAX_FAILING],
        grids=[_build_grid(trends[key], cases[key], changes, grid_start) for key in cases],
        grid_runs=history.runs[grid_start:],
        format_name=format_trend_name,
        format_revision=_format_revision,
        format_value=_format_value,
        style=read_asset("report.css") + read_asset("comparison.css") + read_asset("history.css"),
        script=read_asset("history.js"),
    )


def _build_chart(trend: Trend, changes: list[Change]) -> Chart:
    values = {run: value for run, value in enumerate(trend.values) if value is not None}
    ticks = compute_ticks(min(values.values()), max(values.values()))
    to_y = create_scale(ticks[0], ticks[-1], _CHART_HEIGHT, 0)
    last_run = len(trend.values) - 1
    to_x = create_scale(0, last_run, 0, 100) if last_run else create_scale(-1, 1, 0, 100)
    points = [f"{to_x(run):g},{to_y(value):.1f}" for run, value in values.items()]
    markers, label_xs = [], dict.fromkeys(_LABEL_BASELINES, -100.0)
    for change in (change for change in changes if change.trend is trend):
        start, end = to_x(change.point.run), to_x(change.point.end_run)
        x = round((start + end) / 2, 2)
        y = next((y for y, previous in label_xs.items() if x - previous >= _MIN_LABEL_GAP), None)
        if y is not None:
            label_xs[y] = x
        markers.append(Marker(change, start, end, x, y))
    dots = "".join(f"M{point}h0" for point in (points[-1:] if points[_MAX_DOTS:] else points))
    y_ticks = [(to_y(tick), _format_value(trend, tick)) for tick in ticks]
    return Chart(trend, values[max(values)], " ".join(points), dots, y_ticks, markers)


def _build_grid(trend: Trend, cases: list[CaseTimeline], changes: list[Change], start: int) -> Grid:
    """`start` is the index of the first run that `cases` have scores for."""
    scores = {score for case in cases for score in case.scores if score is not None}
    bounds = [*scores, *(trend.range or ())]
    low, high = min(bounds, default=0), max(bounds, default=0)
    best, worst = (high, low) if trend.direction == "higher" else (low, high)
    texts = {score: "" if score is None else number(score) for score in (*scores, None)}
    rows = [(case.label, ",".join(texts[score] for score in case.scores)) for case in cases]
    runs = [c.point.run - start for c in changes if c.trend is trend and c.point.run > start]
    return Grid(trend, best, worst, rows, runs)


def _format_revision(revision: str | None) -> str:
    return revision[:7] if revision and len(revision) in (40, 64) else revision or ""


def _format_value(trend: Trend, value: float) -> str:
    """Format `value` in the unit of `trend`, briefly enough for an axis."""
    prefix, suffix = "$" * (trend.unit == "usd"), ""
    if trend.unit == "ms":
        value, suffix = (value / 1000, " s") if value >= 999.5 else (value, " ms")
    if prefix and 0.1 <= value < 100:
        return f"{prefix}{value:.2f}"
    if prefix and 1e-6 <= value < 1e-4:  # `number` would use an exponent.
        return prefix + f"{value:.7f}".rstrip("0")
    for symbol, magnitude in _MAGNITUDES.items():
        if magnitude <= abs(value) < 1000 * magnitude and abs(value) >= 10_000:
            return f"{prefix}{number(value / magnitude, 3)}{symbol}{suffix}"
    return f"{prefix}{number(value, 3)}{suffix}"
