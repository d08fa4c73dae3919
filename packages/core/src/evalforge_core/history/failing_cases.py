"""Finds the cases that used to do well, and have done badly in every run since."""

from collections.abc import Iterator
from datetime import UTC, datetime

from evalforge_core.engine.case_test import CONFIRMED_FACTOR, LARGE_CHANGE, SUSPECT_FACTOR
from evalforge_core.history.change_points import format_revision
from evalforge_core.history.scores import ScoreScale, fit_model, is_pass_fail
from evalforge_core.history.timeline import Series, Timeline
from evalforge_core.models.history import CaseTimeline, RunStamp
from evalforge_core.text import counted, quote

_COMPARED_RUNS = 20
_AGE_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60}


def find_failing_cases(timeline: Timeline, series: Series) -> Iterator[CaseTimeline]:
    metric, (_, layout, values, _) = (
        timeline.latest.metrics[series.metric],
        timeline.get_latest(series),
    )
    if metric.direction == "neutral":
        return
    scale = ScoreScale.from_metric(metric, timeline.ranges.get(series.metric))
    step = len(series.samples) // _COMPARED_RUNS + 1
    usual = Series(series.metric, series.variant, series.samples[::step]).collect_cases(0, None)
    min_factor = max(CONFIRMED_FACTOR, len(values)) if values[1:] else SUSPECT_FACTOR
    for case, value in zip(layout.ids, values, strict=True):
        if value is None or case not in usual:
            continue
        latest, *scores = scale.normalize([value, *usual[case]])
        is_graded = not is_pass_fail([latest, *scores])
        level = sorted(scores)[len(scores) * 3 // 4] if is_graded else max(scores)
        if latest >= level - LARGE_CHANGE:
            continue
        earlier, recent = _split_streak(series, case, scale, (level + latest) / 2)
        new = list(recent.values())
        if earlier and new and fit_model([earlier, new]).compute_factor(earlier, new) >= min_factor:
            first = timeline.runs[min(recent)]
            state = f"worse on {quote(series.metric)}" if is_graded else "failing"
            yield CaseTimeline(
                id=case,
                label=timeline.labels[case],
                variant=series.variant,
                metric=series.metric,
                run=min(recent),
                description=f"{state} since {format_revision(first)}, {format_age(first)}",
            )


def format_age(run: RunStamp) -> str:
    seconds = (datetime.now(UTC) - run.time).total_seconds()
    for unit, length in _AGE_UNITS.items():
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def _split_streak(
    series: Series, case: str, scale: ScoreScale, threshold: float
) -> tuple[list[float], dict[int, float]]:
    """Return the scores before the latest streak under `threshold`, and the streak's by run."""
    earlier, recent = list[float](), {}
    for run, layout, values, _ in reversed(series.samples):
        if (index := layout.indexes.get(case)) is None or values[index] is None:
            continue
        score = (values[index] - scale.worst) / scale.width + 0.0
        if score < threshold and not earlier:
            recent[run] = score
        elif len(earlier) < _COMPARED_RUNS:
            earlier.append(score)
        else:
            break
    return earlier, recent
