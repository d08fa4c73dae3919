"""Ranks a suite's cases by flakiness, usefulness and cost."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from statistics import fmean

from evalforge_core.alignment.scales import infer_ranges
from evalforge_core.engine.budgets import COST, LATENCY
from evalforge_core.history.scores import ScoreScale, is_pass_fail
from evalforge_core.history.timeline import WHOLE_RUN, Timeline
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import HistoryColumn, list_histories
from evalforge_core.models.cases import filter_scores
from evalforge_core.models.history import CaseHealth, SuiteHealth
from evalforge_core.report.messages import describe_scores
from evalforge_core.text import counted, number, quote

_RECENT_RUNS = 100
_MIN_SCORES = 3
_MIN_FLIP = 0.3
"""Of the range: more than one step of a rating from 1 to 5."""
_MAX_RANKED = 10

type _Key = tuple[str | None, str]
"""A case's variant and id."""
type _Scores = dict[_Key, dict[str, list[float]]]


def assess_baseline(baseline: Artifact) -> SuiteHealth:
    cases, scores = baseline.cases, defaultdict[_Key, dict[str, list[float]]](dict)
    assert cases is not None
    for metric, column in cases.columns.items():
        noise = column.noise if isinstance(column, HistoryColumn) else {}
        for row, history in enumerate(list_histories(column)):
            key = cases.get_variant_name(row) if cases.variant else None, cases.id[row]
            scores[key].setdefault(metric, []).extend(
                filter_scores([*history, *noise.get(row, ())])
            )
    # All of a baseline's runs are of one system, so one flip already shows noise.
    return _assess(baseline, scores, dict(zip(cases.id, cases.label, strict=True)), min_flips=1)


def assess_timeline(timeline: Timeline) -> SuiteHealth:
    scores = defaultdict[_Key, dict[str, list[float]]](dict)
    for series in timeline.series:
        recent = defaultdict[str, list[float]](list)
        for _, layout, values, cells in series.samples[-_RECENT_RUNS:]:
            for index, case in enumerate(layout.ids):
                repeats = (
                    [cells[n] for n in layout.rows[index]]
                    if cells and layout.rows
                    else [values[index]]
                )
                recent[case] += filter_scores(repeats)
        for case in timeline.get_latest(series).layout.indexes.keys() - {WHOLE_RUN}:
            scores[series.variant, case][series.metric] = recent.get(case, [])
    return _assess(timeline.latest, scores, timeline.labels, min_flips=2)


def _assess(run: Artifact, scores: _Scores, labels: dict[str, str], min_flips: int) -> SuiteHealth:
    def build_entry(key: _Key, value: float, description: str) -> CaseHealth:
        return CaseHealth(
            id=key[1], label=labels[key[1]], variant=key[0], value=value, description=description
        )

    def rank_measure(metric: str, describe: Callable[[float], str]) -> list[CaseHealth]:
        means = {key: fmean(values) for key in scores if (values := scores[key].get(metric))}
        ranked = sorted(means, key=lambda key: (-means[key], labels[key[1]]))[:_MAX_RANKED]
        return [build_entry(key, means[key], describe(means[key])) for key in ranked if means[key]]

    ranges = infer_ranges([run])
    scales = {
        name: ScoreScale.from_metric(metric, ranges.get(name))
        for name, metric in run.metrics.items()
        if (column := run.get_column(name)) and column.role == "score"
    }
    directed = {name for name in scales if run.metrics[name].direction != "neutral"}
    # Where there is a pass/fail metric, it says whether a case fails.
    verdicts = {
        name
        for name in directed
        if is_pass_fail(scales[name].normalize({*item.get(name, ()) for item in scores.values()}))
    } or directed
    flaky, failing, short, run_count = [], [], [], 0
    for key, by_metric in sorted(scores.items(), key=lambda item: labels[item[0][1]]):
        histories = {m: scales[m].normalize(by_metric[m]) for m in scales if by_metric.get(m)}
        count = max(map(len, histories.values()), default=0)
        run_count = max(run_count, count)
        flips = {
            metric: sum(abs(b - a) > _MIN_FLIP for a, b in pairwise(history))
            for metric, history in histories.items()
        }
        if count < _MIN_SCORES:
            short.append(build_entry(key, count, counted(count, "score")))
        deciding = [histories[metric] for metric in histories if metric in verdicts]
        if deciding and all(max(history) <= 0 for history in deciding):
            failing.append(build_entry(key, count, f"failed {count} of {count}"))
        elif flips and flips[metric := max(flips, key=flips.__getitem__)] >= min_flips:
            history, scale = histories[metric], scales[metric]
            if (
                len(history) < 2 * _MIN_SCORES
                or min_flips == 1
                or _is_noise(history, flips[metric])
            ):
                passing = scale.worst + scale.width if set(history) <= {0, 1} else None
                text = describe_scores(by_metric[metric], passing)
                text = f"{quote(metric)} {text}" if passing is None else text
                description = f"{counted(flips[metric], 'flip')}, {text}"
                flaky.append(build_entry(key, flips[metric] / (len(history) - 1), description))
    return SuiteHealth(
        case_count=len({case for _, case in scores}),
        run_count=run_count,
        flaky=sorted(flaky, key=lambda case: -case.value),
        always_failing=failing,
        short_history=short,
        slowest=rank_measure(LATENCY, lambda value: f"{number(value, 3)} ms"),
        most_expensive=rank_measure(COST, lambda value: f"${number(value, 2)}"),
    )


def _is_noise(history: list[float], flip_count: int) -> bool:
    """Two flips with several runs between them are a break and its fix."""
    flips = [n for n, (a, b) in enumerate(pairwise(history)) if abs(b - a) > _MIN_FLIP]
    return flip_count > 2 or flips[-1] - flips[0] < _MIN_SCORES
