"""Formats the scores, costs and latencies of a comparison."""

from evalforge_core.models.comparison import ComparedMeasure, ComparedScore
from evalforge_core.text import number

_NO_VALUE = "-"


def format_score_values(score: ComparedScore) -> list[str]:
    """Format `score.values` with the fewest digits, from 2 to 4, that keep them distinct."""
    values = {float(number(value, 9)) for value in score.values if value is not None}
    options = (n for n in (2, 3) if len({format_score(score, v, n) for v in values}) == len(values))
    digits = next(options, 4)
    return [_NO_VALUE if v is None else format_score(score, v, digits) for v in score.values]


def format_score(score: ComparedScore, value: float, digits: int) -> str:
    if not score.is_share:
        return number(value, digits)
    # Never round 99.6% up to 100%.
    return number(100 * value, max(digits, 4) if 0.995 <= value < 1 else digits) + "%"


def format_measure_values(measure: ComparedMeasure) -> list[str]:
    return [_NO_VALUE if v is None else format_measure(measure, v) for v in measure.values]


def format_measure(measure: ComparedMeasure, value: float) -> str:
    if measure.unit == "ms":
        return f"{number(value / 1000, 2)} s" if value >= 999.5 else f"{number(value, 2)} ms"
    if measure.unit != "usd":
        return number(value, 3)
    if value >= 0.1:
        return f"${value:,.2f}"
    return "$" + f"{float(number(value, 2)):.12f}".rstrip("0").rstrip(".")


def format_measure_title(measure: ComparedMeasure) -> str:
    if measure.unit == "ms":
        return "latency"
    return "cost per case" if measure.unit and measure.per_case else measure.name
