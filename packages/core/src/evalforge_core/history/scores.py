"""Applies the gate's case test to scores from a history or a bisection."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from evalforge_core.models.artifact import Metric
from evalforge_core.stats.sequential import LevelModel, RateModel


class ScoreScale(NamedTuple):
    """Maps a metric's scores to fractions of its range, with higher as better."""

    worst: float
    width: float

    @classmethod
    def from_metric(cls, metric: Metric, score_range: Sequence[float] | None) -> ScoreScale:
        low, high = score_range or (0.0, abs(metric.value) or 1.0)
        return cls(high, low - high) if metric.direction == "lower" else cls(low, high - low)

    def normalize(self, scores: Iterable[float]) -> list[float]:
        return [(score - self.worst) / self.width + 0.0 for score in scores]


def is_pass_fail(scores: Iterable[float]) -> bool:
    return set(scores) <= {0, 1}


def fit_model(cases: Collection[Sequence[float]]) -> RateModel | LevelModel:
    return RateModel.fit(cases) if all(map(is_pass_fail, cases)) else LevelModel.fit(cases)
