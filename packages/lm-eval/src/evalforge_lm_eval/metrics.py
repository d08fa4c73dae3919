"""Accumulators that convert logged values to case scores and reproduce lm-eval's aggregates."""

import math
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from evalforge_core.kit import Direction, metric_spec
from evalforge_lm_eval import bleu

_LOWER_IS_BETTER = {
    "perplexity",
    "word_perplexity",
    "byte_perplexity",
    "bits_per_byte",
    "brier_score",
    "ter",
}
_HIGHER_IS_BETTER = {
    *("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "acc_all", "exact_match", "em", "f1"),
    *("mcc", "bleu", "chrf", "chrf++", "likelihood", "math_verify"),
    *("prompt_level_strict_acc", "prompt_level_loose_acc"),
}


def infer_direction(metric: str) -> Direction:
    if metric in _LOWER_IS_BETTER:
        return "lower"
    return "higher" if metric in _HIGHER_IS_BETTER else metric_spec(metric).direction


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e100


def parse_number(value: Any) -> Any:
    """Convert `value` if it is a numeric string, as early versions saved NumPy scalars."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float({"True": "1", "False": "0"}.get(value, value))
    return value


class Mean:
    """Accumulates the weighted mean of case scores."""

    prefix = ""
    """The prefix of the case scores' metric name, if their scale differs from the aggregate's."""
    bounds: tuple[float, float] | None = (0.0, 1.0)

    def __init__(self) -> None:
        self._total = self._weight = 0.0

    def add(self, logged: Any) -> tuple[float | None, float]:
        """Accumulate `logged`, and return its score (None if unparsable) and weight."""
        try:
            score, weight = self._parse_score(logged)
        except TypeError, ValueError, LookupError, ArithmeticError, AttributeError:
            return None, 1.0
        if not (is_number(score) and is_number(weight) and weight > 0):
            return None, 1.0
        self._total += score * weight
        self._weight += weight
        return score, weight

    def compute_aggregate(self) -> float | None:
        return self._total / self._weight if self._weight else None

    def _parse_score(self, logged: Any) -> tuple[float, float]:
        return logged, 1.0


class Perplexity(Mean):
    """A sample logs its log-likelihood, optionally with its length in words or bytes."""

    prefix = "log_"
    bounds = None

    def compute_aggregate(self) -> float | None:
        mean = super().compute_aggregate()
        return math.exp(mean) if mean is not None and mean < math.log(1e100) else None

    def _parse_score(self, logged: Any) -> tuple[float, float]:
        likelihood, length = logged if isinstance(logged, list) else (logged, 1.0)
        return -likelihood / length, length


class BitsPerByte(Mean):
    bounds = None

    def _parse_score(self, logged: Any) -> tuple[float, float]:
        likelihood, length = logged
        return -likelihood / length / math.log(2), length


class Brier(Mean):
    bounds = (0.0, 2.0)

    def _parse_score(self, logged: Any) -> tuple[float, float]:
        gold, probabilities = logged
        if isinstance(probabilities, str):  # A NumPy array, serialized with str().
            probabilities = map(float, probabilities.strip("[]").split())
        return sum((p - (index == gold)) ** 2 for index, p in enumerate(probabilities)), 1.0


class Bleu(Mean):
    prefix = "sentence_"
    bounds = (0.0, 100.0)

    def __init__(self) -> None:
        super().__init__()
        self._statistics: list[int] = []

    def compute_aggregate(self) -> float | None:
        return bleu.compute_score(self._statistics) if self._statistics else None

    def _parse_score(self, logged: Any) -> tuple[float, float]:
        references, output = ([text] if isinstance(text, str) else text for text in logged)
        statistics = bleu.compute_statistics(output[0], references)
        self._statistics = list(map(sum, zip_longest(self._statistics, statistics, fillvalue=0)))
        return bleu.compute_score(statistics, is_sentence=True), 1.0


_ACCUMULATORS: dict[str, type[Mean]] = {
    "mean": Mean,
    "nanmean": Mean,
    "perplexity": Perplexity,
    "weighted_perplexity": Perplexity,
    "bits_per_byte": BitsPerByte,
    "brier_score": Brier,
    "bleu": Bleu,
}
# For metrics that log a structure and not a number, in tasks that state no aggregation.
_ACCUMULATORS_BY_METRIC: dict[str, type[Mean]] = {
    "word_perplexity": Perplexity,
    "byte_perplexity": Perplexity,
    **{name: _ACCUMULATORS[name] for name in ("bits_per_byte", "brier_score", "bleu")},
}


def create_accumulator(metric: str, aggregation: Any, logged: Any) -> Mean | None:
    """Return the accumulator for `aggregation`, or else infer one from `metric` and `logged`.

    Return None if the metric has no per-case scores."""
    if aggregation is not None:
        kind = _ACCUMULATORS.get(str(aggregation))
    elif isinstance(logged, list | dict | str):
        kind = _ACCUMULATORS_BY_METRIC.get(metric)
    else:
        is_likelihood = metric == "perplexity" and not (is_number(logged) and logged > 0)
        kind = Perplexity if is_likelihood else Mean
    return kind() if kind and (logged is None or kind().add(logged)[0] is not None) else None
