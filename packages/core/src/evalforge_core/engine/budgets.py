"""Cost and latency, which are monitored even where no check names them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.scopes import get_aggregate

COST, LATENCY = "total_cost_usd", "latency_ms"
_WARNING_RATIOS = {COST: 1.25, LATENCY: 2.0}
# A local stub that takes 3 ms for 1 has not become slow.
_MIN_DELAY_MS = 50


class Budget(NamedTuple):
    """The cost or latency of one run of the cases that both runs have."""

    metric: str
    variant: str | None
    baseline: float
    candidate: float

    @property
    def is_notable(self) -> bool:
        is_perceptible = self.metric == COST or self.candidate - self.baseline >= _MIN_DELAY_MS
        return is_perceptible and self.candidate >= _WARNING_RATIOS[self.metric] * self.baseline * (
            1 - 1e-9
        )


def measure_budgets(runs: AlignedRuns) -> Iterator[Budget]:
    baseline = runs.baseline
    for metric in _WARNING_RATIOS if baseline else ():
        assert baseline is not None
        if metric not in runs.candidate.metrics or metric not in baseline.metrics:
            continue
        has_cases = all(
            (column := run.get_column(metric)) and column.values
            for run in (runs.candidate, baseline)
        )
        for scope in runs.scopes.variants:
            old, new = (
                get_aggregate(baseline, scope.baseline, metric),
                get_aggregate(runs.candidate, scope.candidate, metric),
            )
            table = (
                runs.pair_scores(scope, metric, paired=True) if has_cases and old and new else None
            )
            if table and table.baseline and table.size:
                divisor = 1 if metric == COST else table.size
                old, new = (
                    math.fsum(run.means) / divisor for run in (table.baseline, table.candidate)
                )
            if old and old > 0 and new is not None:
                yield Budget(metric, scope.variant, old, new)
