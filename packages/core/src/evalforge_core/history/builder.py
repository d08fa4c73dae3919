"""Builds the `History` of a suite or of one case."""

from collections.abc import Iterator

from evalforge_core.history.change_points import find_change_points, format_revision
from evalforge_core.history.failing_cases import find_failing_cases, format_age
from evalforge_core.history.scores import ScoreScale
from evalforge_core.history.timeline import WHOLE_RUN, Layout, Sample, Series, Timeline
from evalforge_core.models.history import CaseTimeline, ChangePoint, History, Trend
from evalforge_core.stats.change_points import MIN_RUNS, find_recent_change
from evalforge_core.text import counted, quote

GRID_RUNS = 100
_MIN_RECENT_FALL = 0.05


def build_history(
    timeline: Timeline, case: str | None = None, *, has_grid: bool = False
) -> History:
    """With `case`, an id, follow that case alone."""
    trends, points, recent_runs = [], list[ChangePoint](), list[int]()
    failing, grid = list[CaseTimeline](), list[CaseTimeline]()
    for whole in timeline.series:
        series = _select_case(whole, case) if case else whole
        if not series.samples or _is_copy_of_total(timeline, series.metric):
            continue
        column, metric = (
            timeline.latest.get_column(series.metric),
            timeline.latest.metrics[series.metric],
        )
        levels, is_score = series.compute_levels(), timeline.is_score(series.metric)
        if not (is_score or any(levels)):  # Such as an error rate that was always zero.
            continue
        is_total = bool(column and column.role == "total")
        by_run = series.compute_figures(is_total=is_total)
        score_range = timeline.ranges.get(series.metric)
        trends.append(
            Trend(
                metric=series.metric,
                variant=series.variant,
                unit=metric.unit,
                direction=metric.direction,
                is_score=is_score,
                range=list(map(float, score_range)) if score_range else None,
                values=list(map(by_run.get, range(len(timeline.runs)))),
            )
        )
        series_points = list(find_change_points(timeline, series, levels, is_total=is_total))
        points += series_points
        if is_score:
            start = series_points[-1].end_run if series_points else 0
            recent_runs += _find_recent_fall(timeline, series, levels, start)
        if is_score and WHOLE_RUN not in series.samples[-1].layout.indexes:
            failing += find_failing_cases(timeline, series)
            grid += _build_grid(timeline, series) if has_grid else []
    points.sort(key=lambda point: point.run)
    failing = list({(item.variant, item.id): item for item in reversed(failing)}.values())
    failing.sort(key=lambda item: (-(item.run or 0), item.label))
    recent_run = min(recent_runs, default=None)
    return History(
        headline=" ".join(_iter_headline(timeline, case, trends, points, failing, recent_run)),
        recent_run=recent_run,
        case=timeline.labels[case] if case else None,
        runs=timeline.runs,
        trends=sorted(trends, key=lambda trend: not trend.is_score),
        change_points=points,
        failing=failing,
        grid=grid,
    )


def _is_copy_of_total(timeline: Timeline, metric: str) -> bool:
    """Return whether a total has the same values, as `total_cost_usd` has for `cost_usd`."""
    cases, column = timeline.latest.cases, timeline.latest.get_column(metric)
    if not (cases and column and column.values and column.role == "measure"):
        return False
    unit = timeline.latest.metrics[metric].unit
    return any(
        other.role == "total"
        and other.values == column.values
        and timeline.latest.metrics[name].unit == unit
        for name, other in cases.columns.items()
    )


def _select_case(series: Series, case: str) -> Series:
    layout = Layout([case])
    samples = [Sample(run, layout, [score]) for run, score in series.get_case(case).items()]
    return Series(series.metric, series.variant, samples)


def _build_grid(timeline: Timeline, series: Series) -> Iterator[CaseTimeline]:
    runs = range(len(timeline.runs))[-GRID_RUNS:]
    for case in timeline.get_latest(series).layout.ids:
        scores = series.get_case(case, -GRID_RUNS)
        yield CaseTimeline(
            id=case,
            label=timeline.labels[case],
            variant=series.variant,
            metric=series.metric,
            scores=list(map(scores.get, runs)),
        )


def _find_recent_fall(
    timeline: Timeline, series: Series, levels: list[float], start: int
) -> list[int]:
    """Return the first run, if any, of a fall after `start` that is too recent to confirm."""
    runs = [sample.run for sample in series.samples if sample.run >= start]
    metric = timeline.latest.metrics[series.metric]
    if not (change := find_recent_change(levels[-len(runs) :], len(timeline.series))):
        return []
    scale = ScoreScale.from_metric(metric, timeline.ranges.get(series.metric))
    fall = (change.before - change.after) / scale.width
    is_large = (abs(fall) if metric.direction == "neutral" else fall) > _MIN_RECENT_FALL
    return [runs[change.start]] * is_large


def _iter_headline(
    timeline: Timeline,
    case: str | None,
    trends: list[Trend],
    points: list[ChangePoint],
    failing: list[CaseTimeline],
    recent_run: int | None,
) -> Iterator[str]:
    runs, label = counted(len(timeline.runs), "run"), quote(timeline.labels[case]) if case else ""
    if case and failing:
        yield f"{label} is {failing[0].description}."
        return
    if case and any(map(_is_always_worst, trends)):
        yield f"{label} has failed in every recorded run."
        return
    if case:
        yield f"{label}:"
    if recent_run is not None:
        revision = format_revision(timeline.runs[recent_run])
        yield f"The scores got worse at {revision}, too recently to be sure."
    if points:
        changes = counted(len({point.run for point in points}), "change")
        yield f"{changes} in {runs}, the latest {format_age(timeline.runs[points[-1].run])}."
    elif len(timeline.runs) < 2 * MIN_RUNS:
        yield f"{runs} so far. Finding a change takes at least {2 * MIN_RUNS}."
    elif recent_run is None:
        yield f"No change{' in the means' * bool(failing)} beyond noise in {runs}."
    if count := timeline.partial_count:
        subject = "The latest run lacks" if count == 1 else f"The latest {count} runs lack"
        yield f"{subject} most scores, as in an outage or a subset."


def _is_always_worst(trend: Trend) -> bool:
    if not (trend.is_score and trend.range and trend.direction != "neutral"):
        return False
    return set(trend.values) <= {None, trend.range[trend.direction == "lower"]}
