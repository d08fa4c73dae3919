"""Finds a series' change points, with the cases behind each and what else changed there."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from evalforge_core.alignment.case_matching import find_absent_rows
from evalforge_core.engine.case_test import CONFIRMED_FACTOR
from evalforge_core.engine.operators import DIRECTION_SIGNS
from evalforge_core.history.records import read_run
from evalforge_core.history.scores import ScoreScale, fit_model
from evalforge_core.history.timeline import WHOLE_RUN, Series, Timeline
from evalforge_core.models.history import CaseShift, ChangePoint, RunStamp
from evalforge_core.report.messages import format_pair
from evalforge_core.stats.change_points import MIN_RUNS, Change, find_changes, find_split
from evalforge_core.text import counted, quote, quote_all

_WINDOW_RUNS = 20
_MAX_LISTED_CASES = 20
_MIN_MEASURE_CHANGE = 0.05


def find_change_points(
    timeline: Timeline, series: Series, levels: Sequence[float], *, is_total: bool
) -> Iterator[ChangePoint]:
    """Detect on `levels`, and report the figures of the cases on both sides of each change."""
    changes = find_changes(levels, len(timeline.series))
    for index, detected in enumerate(changes):
        change = detected
        step = change.after - change.before
        if not timeline.is_score(series.metric) and abs(step) < _MIN_MEASURE_CHANGE * abs(
            change.before
        ):
            continue
        first = max(changes[index - 1].end if index else 0, change.start - _WINDOW_RUNS)
        last = changes[index + 1].start if changes[index + 1 :] else len(levels)
        before = series.collect_cases(min(first, change.start - 1), change.start)
        start = min(change.end, last - MIN_RUNS)
        after = series.collect_cases(start, min(last, start + _WINDOW_RUNS))
        pairs = {case: (before[case], after[case]) for case in before.keys() & after.keys()}
        # The cases on both sides must show it, so that adding or removing some is no change.
        if pairs and fmean(fmean(new) - fmean(old) for old, new in pairs.values()) / step > 0.5:
            shifts = _find_shifts(timeline, series.metric, pairs, step)
            if change.start == change.end and 0 < 2 * len(shifts) < len(pairs):
                split = _locate_step(series, shifts, first, min(last, start + _WINDOW_RUNS))
                change = change._replace(start=split, end=split)
            if change.start == change.end or len(pairs) < len(before | after):
                old, new = (
                    sum(map(fmean, side)) / len(pairs) for side in zip(*pairs.values(), strict=True)
                )
                change = change._replace(before=old, after=new)
            yield _build_change_point(
                timeline, series, change, shifts, len(pairs) if is_total else 1
            )


def format_revision(run: RunStamp) -> str:
    revision = run.revision or f"{run.time:%Y-%m-%dT%H:%M}"
    return quote(revision[:7] if len(revision) in (40, 64) else revision)


def _locate_step(series: Series, shifts: list[CaseShift], start: int, end: int) -> int:
    """Locate a step by the cases behind it, without the noise of the others."""
    cases = [series.get_case(shift.id, start, end) for shift in shifts]
    means = {
        index: fmean(scores)
        for index in range(start, end)
        if (scores := [case[run] for case in cases if (run := series.samples[index].run) in case])
    }
    return list(means)[find_split(list(means.values()))]


def _find_shifts(
    timeline: Timeline, metric: str, pairs: dict[str, tuple[list[float], list[float]]], step: float
) -> list[CaseShift]:
    """Return the cases that moved with `step` beyond noise, largest change first."""
    changes = {case: (fmean(new) - fmean(old)) / step for case, (old, new) in pairs.items()}
    moved = [case for case in changes if case != WHOLE_RUN and changes[case] > 0]
    if timeline.is_score(metric):
        scale = ScoreScale.from_metric(timeline.latest.metrics[metric], timeline.ranges.get(metric))
        scores = {case: list(map(scale.normalize, pair)) for case, pair in pairs.items()}
        model, is_fall = fit_model([*sides for sides in scores.values()]), step * scale.width < 0
        moved = [
            case
            for case in moved
            if model.compute_factor(*scores[case][:: 1 if is_fall else -1]) >= CONFIRMED_FACTOR
        ]
    else:
        moved = [case for case in moved if changes[case] > 2]
    return [
        CaseShift(id=case, label=timeline.labels[case], before=fmean(old), after=fmean(new))
        for case in sorted(moved, key=lambda case: (-changes[case], case))
        for old, new in [pairs[case]]
    ]


def _build_change_point(
    timeline: Timeline, series: Series, change: Change, shifts: list[CaseShift], factor: float
) -> ChangePoint:
    previous, run, end = (
        series.samples[n].run for n in (change.start - 1, change.start, change.end)
    )
    stamps, before, after = timeline.runs, change.before * factor, change.after * factor
    sign = DIRECTION_SIGNS[timeline.latest.metrics[series.metric].direction]
    old, new = format_pair(before, after, as_percent=False)
    subject = quote(series.metric) + (f" for {quote(series.variant)}" if series.variant else "")
    verb = "rose" if after > before else "fell"
    revision, earlier = format_revision(stamps[run]), format_revision(stamps[previous])
    if run != end:
        when = f"slowly, between {earlier} and {format_revision(stamps[end])}"
    elif revision == earlier:
        when = f"between two runs of {revision}, so no commit caused it"
    else:
        when = f"at {revision}, after {earlier}"
    return ChangePoint(
        metric=series.metric,
        variant=series.variant,
        kind="step" if run == end else "slide",
        revision=stamps[run].revision,
        previous_revision=stamps[previous].revision,
        end_revision=stamps[end].revision,
        time=stamps[run].time,
        run=run,
        end_run=end,
        before=before,
        after=after,
        is_worse=sign * (after - before) < 0 if sign else None,
        cases=shifts[:_MAX_LISTED_CASES],
        case_count=len(shifts),
        causes=list(_iter_causes(timeline, previous, end)),
        description=f"{subject} {verb} from {old} to {new} {when}.",
    )


def _iter_causes(timeline: Timeline, previous: int, current: int) -> Iterator[str]:
    old, new = (
        {"model": record.cases.variants if record.cases else []} | record.metadata.record.models
        for record in (timeline.records[previous], timeline.records[current])
    )
    for role in sorted(old.keys() & new.keys(), reverse=True):
        if old[role] and new[role] and old[role] != new[role]:
            yield f"The {role} became {quote_all(new[role], 3)} (was {quote_all(old[role], 3)})."
    before, after = (read_run(timeline.paths[run]).cases for run in (previous, current))
    if before and after:
        edited = {before.id[row] for row in find_absent_rows(before, after)} & set(after.id)
        if edited:
            yield f"The text or scoring of {counted(len(edited), 'case')} changed there."
