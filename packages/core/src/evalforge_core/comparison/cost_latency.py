"""The cost and latency of one call in each compared run."""

from collections import Counter

from evalforge_core.comparison.matrix import MetricMatrix
from evalforge_core.comparison.variants import ComparedVariant
from evalforge_core.engine.budgets import COST, LATENCY
from evalforge_core.models import metric_names as names
from evalforge_core.models.comparison import ComparedMeasure

_GRADER_WORDS = names.build_word_set(
    "judge judges grader grading evaluation evaluator eval assertion"
)
_AVERAGE_WORDS = names.build_word_set("mean avg average per")


def compute_cost(variants: list[ComparedVariant]) -> ComparedMeasure | None:
    if not (metric := _find_metric(variants, COST, "usd")):
        return None
    values = MetricMatrix(variants, metric, ignore_scoring=True).values
    is_average = not _AVERAGE_WORDS.isdisjoint(names.split_words(metric))
    calls = [1 if is_average or v.get_column(metric) else _count_calls(v) for v in variants]
    per_case = any(count and value is not None for value, count in zip(values, calls, strict=True))
    if per_case:
        values = [
            value / count if count and value is not None else None
            for value, count in zip(values, calls, strict=True)
        ]
    unit = "usd" if "usd" in names.split_words(metric) else ""
    return ComparedMeasure(name=metric, unit=unit, per_case=per_case, values=values)


def compute_latency(variants: list[ComparedVariant]) -> ComparedMeasure | None:
    if not (metric := _find_metric(variants, LATENCY, "time")):
        return None
    matrix = MetricMatrix(variants, metric, ignore_scoring=True)
    unit = "ms" if metric == LATENCY else ""
    per_case = bool(unit or matrix.scored_runs)
    return ComparedMeasure(name=metric, unit=unit, per_case=per_case, values=matrix.values)


def _find_metric(variants: list[ComparedVariant], standard: str, unit: str) -> str | None:
    """Return the most common metric measured in `unit`. `standard` wins a tie."""
    counts = Counter(
        name
        for variant in variants
        for name in variant.run.metrics
        if name == standard or names.parse_metric_name(name)[::2] == ("measure", unit)
        if _GRADER_WORDS.isdisjoint(names.split_words(name))
    )
    return min(counts, key=lambda name: (-counts[name], name != standard, name), default=None)


def _count_calls(variant: ComparedVariant) -> float | None:
    """Return the number of calls that a reported total covers."""
    rows = variant.run.metrics.get("result_rows")
    if side := variant.side:
        return len(side.rows) * (rows.value / len(side.cases.id) if rows else 1)
    return rows.value if rows else variant.size
