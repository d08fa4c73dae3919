"""The results of `history`, `cases` and `bisect` as lines of text."""

from collections.abc import Iterator, Sequence
from itertools import batched, groupby

from evalforge_core import BisectResult, CaseHealth, CaseTimeline, History, SuiteHealth, Trend
from evalforge_core.reporting import counted, number, plain_sentence, shorten

_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 40
_LABEL_WIDTH = 60
_MAX_CHANGES = 10
_MAX_FAILING = 20


def render_history(history: History) -> Iterator[str]:
    yield plain_sentence(history.headline)
    yield ""
    yield from _align([(format_trend_name(t), _format_trend(t)) for t in history.trends])
    changes = [list(points) for _, points in groupby(history.change_points, lambda p: p.run)]
    if (hidden := len(changes) - _MAX_CHANGES) > 0:
        yield from ("", f"{counted(hidden, 'earlier change')}: see --html or --json.")
    for points in changes[-_MAX_CHANGES:]:
        yield ""
        yield from (plain_sentence(f"{p.time:%Y-%m-%d}  {p.description}") for p in points)
        causes = dict.fromkeys([*point.causes for point in points])
        yield from (f"  {plain_sentence(cause)}" for cause in causes)
        if not history.case and (point := next((p for p in points if p.cases), None)):
            labels = (f'"{shorten(case.label, _LABEL_WIDTH)}"' for case in point.cases[:3])
            more = f" and {point.case_count - 3} more" * (point.case_count > 3)
            yield f"  Behind it: {', '.join(labels)}{more}."
    if history.failing and not history.case:
        yield from ("", f"{counted(len(history.failing), 'case')} got worse, and stayed so:")
        yield from _list_cases(history.failing[:_MAX_FAILING])
        if history.failing[_MAX_FAILING:]:
            yield "  See --html or --json for the rest."


def render_health(health: SuiteHealth) -> Iterator[str]:
    sections = {
        "Flaky, most often first": health.flaky,
        "Always failing, so they defend nothing": health.always_failing,
        "Too little history": health.short_history,
        "Slowest": health.slowest,
        "Most expensive": health.most_expensive,
    }
    yield (
        f"{counted(health.case_count, 'case')}: {len(health.flaky):,} flaky, "
        f"{len(health.always_failing):,} always failing, "
        f"{len(health.short_history):,} with too little history."
    )
    for title, cases in sections.items():
        if cases:
            yield from ("", f"{title}:", *_list_cases(cases))


def render_bisection(result: BisectResult) -> Iterator[str]:
    yield plain_sentence(result.headline)
    for commit, subject in zip(result.commits, result.subjects, strict=True):
        yield f"  {commit}  {shorten(subject, 100)}"
    for commit, cause in result.skipped.items():
        yield plain_sentence(f"Skipped {commit[:7]}: {shorten(cause.rstrip('.'), 200)}.")
    yield f"Spent {counted(result.evaluation_count, 'evaluation')}."


def format_trend_name(trend: Trend) -> str:
    return trend.metric + (f" [{trend.variant}]" if trend.variant else "")


def _format_trend(trend: Trend) -> str:
    values = [value for value in trend.values if value is not None]
    groups = batched(values, -(-len(values) // _SPARKLINE_WIDTH), strict=False)
    means = [sum(group) / len(group) for group in groups]
    low, high = (
        (min(means), max(means)) if max(means) > min(means) else trend.range or (0, 2 * means[0])
    )
    low, width = min(low, *means), (max(high, *means) - min(low, *means)) or 1
    bars = "".join(_BARS[round((mean - low) / width * (len(_BARS) - 1))] for mean in means)
    return f"{bars}  first {number(values[0], 3)}, latest {number(values[-1], 3)}"


def _list_cases(cases: Sequence[CaseHealth | CaseTimeline]) -> Iterator[str]:
    return _align(
        [
            (
                case.label,
                plain_sentence(case.description) + (f" [{case.variant}]" if case.variant else ""),
            )
            for case in cases
        ]
    )


def _align(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = min(max((len(label) for label, _ in rows), default=0), _LABEL_WIDTH)
    return (f"  {shorten(label, _LABEL_WIDTH):<{width}}  {text}" for label, text in rows)
