"""Ranks runs by the gate's verdicts under the built-in policy, with each run as a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations, product
from statistics import fmean
from typing import Literal

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.alignment.scales import find_aggregate_scale_error, find_scale_error
from evalforge_core.comparison.matrix import MetricMatrix
from evalforge_core.engine.evaluate import evaluate_policy
from evalforge_core.engine.verdicts import compute_verdicts
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.base import Direction
from evalforge_core.models.comparison import Standing
from evalforge_core.policy.defaults import CONFIDENCE, builtin_policy

MAX_FINALISTS = 8
"""Only this many runs are gated against each other, which keeps the work linear in the runs."""

type Outcome = Literal["error", "fail", "significant"]
"""A failure is "significant" if it holds after the correction for the number of pairs."""

type Blocks = dict[tuple[int, int], dict[str, Outcome]]
"""For each (candidate, baseline) pair of finalists, the outcome of each metric that blocks."""


@dataclass
class Ranking:
    matrix: MetricMatrix
    behind: dict[int, list[int]] = field(default_factory=dict)
    inconclusive: dict[int, list[int]] = field(default_factory=dict)
    """For each run, the baselines against which the gate's outcome is "error"."""
    blocked_by: dict[int, list[int]] = field(default_factory=dict)
    """For each run, the baselines against which it fails without being behind."""
    finalists: set[int] = field(default_factory=set)

    @cached_property
    def direction(self) -> Direction:
        metrics = [variant.run.metrics.get(self.matrix.metric) for variant in self.matrix.variants]
        directions = {metric.direction for metric in metrics if metric} - {"neutral"}
        return directions.pop() if len(directions) == 1 else "neutral"

    @property
    def sign(self) -> int:
        return {"higher": 1, "lower": -1, "neutral": 0}[self.direction]

    @cached_property
    def scales_differ(self) -> bool:
        matrix = self.matrix
        runs = list(
            {v.source: v.original for v in matrix.variants if v.get_column(matrix.metric)}.values()
        )
        ranges = {
            tuple(c.range) for run in runs if (c := run.get_column(matrix.metric)) and c.range
        }
        if len(ranges) > 1:
            return True
        if len(matrix.scored_runs) < len(matrix.variants):
            values = [value for value in matrix.values if value is not None]
            if values and find_aggregate_scale_error(max(values), min(values), 1):
                return True
        pairs = (pair for run in runs[1:] for pair in permutations((runs[0], run)))
        return any(find_scale_error(new, old, matrix.metric, 1) for new, old in pairs)

    @cached_property
    def is_ranked(self) -> bool:
        return bool(self.sign and self.matrix.shared) and not self.scales_differ

    @cached_property
    def order(self) -> list[int]:
        """The indexes of the ranked runs, from the best mean to the worst."""
        runs = self.matrix.shared if self.is_ranked else ()
        return sorted(runs, key=lambda run: (-self.get_mean(run), self.matrix.count_missing(run)))

    def get_mean(self, run: int) -> float:
        """Return the mean of `run` times `sign`, so that higher is better."""
        return self.sign * (self.matrix.values[run] or 0)

    def get_standing(self, run: int) -> Standing:
        if run in self.behind:
            return "behind"
        if self._has_error(run) or self._has_too_few_cases(run):
            return "incomplete"
        if self._is_blocked(run):
            return "unclear"
        if not (self.is_ranked and run in self.matrix.shared and run in self.finalists):
            return "untested"
        others = [n for n in self.order if n != run and n not in self.behind]
        if not others:
            return "best"
        return "unclear" if all(map(self._is_blocked, others)) else "tied"

    def record_outcome(self, run: int, other: int, outcomes: dict[str, Outcome]) -> None:
        """Record the gate's `outcomes` for the candidate `run` and the baseline `other`."""
        outcome = outcomes.get(self.matrix.metric)
        if not (outcome and run in self.matrix.shared and other in self.matrix.shared):
            return
        if outcome == "error":
            self.inconclusive.setdefault(run, []).append(other)
        else:
            is_behind = outcome == "significant" and self._has_lead(other, run)
            (self.behind if is_behind else self.blocked_by).setdefault(run, []).append(other)

    def _is_blocked(self, run: int) -> bool:
        """Return whether `run` fails against a run that is not behind and has no error."""
        others = self.blocked_by.get(run, ())
        return any(n not in self.behind and not self._has_error(n) for n in others)

    def _has_error(self, run: int) -> bool:
        return any(run not in self.behind.get(n, ()) for n in self.inconclusive.get(run, ()))

    def _has_lead(self, run: int, other: int) -> bool:
        """Return whether `run` has the better mean with its missing scores imputed as the worst."""
        table = self.matrix.build_missing_table(run, other)
        assert table.baseline is not None
        scores = (table.score_range or ())[:2] or table.candidate.means + table.baseline.means
        table = table.impute_worst((min if self.sign > 0 else max)(scores, default=0.0))
        return bool(table.changes) and self.sign * fmean(table.changes.values()) > 1e-12

    def _has_too_few_cases(self, run: int) -> bool:
        matrix = self.matrix
        if matrix.values[run] is None:
            # A metric that only a summary reports does not count as missing in other runs.
            return bool(matrix.scored_runs and matrix.variants[run].side)
        if run in matrix.shared or not matrix.shared or run not in matrix.scored_runs:
            return False
        return 2 * matrix.get_table(run).size < matrix.get_table(matrix.anchor).size


def rank_runs(rankings: list[Ranking], costs: Sequence[float | None]) -> Blocks:
    """Gate every run against the best on each score, and then the finalists against each other."""
    ranked = [ranking for ranking in rankings if ranking.is_ranked]
    variants = {run: r.matrix.variants[run] for r in ranked for run in r.order}
    runs = {run: variant.extract_artifact() for run, variant in variants.items()}
    best_runs, pair_count = {ranking.order[0] for ranking in ranked}, len(runs) * (len(runs) - 1)
    for ranking in ranked if len(runs) > MAX_FINALISTS else ():
        best, test_count = ranking.order[0], pair_count * len(ranked)
        for run in ranking.order[1:]:
            outcomes = _gate_pair(runs[run], runs[best], test_count, ranking.matrix.metric)
            ranking.record_outcome(run, best, outcomes)

    def get_priority(run: int) -> tuple[bool, int, bool, float]:
        loss_count = sum(ranking.get_standing(run) != "untested" for ranking in ranked)
        return run not in best_runs, loss_count, costs[run] is None, costs[run] or 0

    finalists = sorted(sorted(runs, key=get_priority)[: max(MAX_FINALISTS, len(best_runs))])
    blocks = {
        (a, b): _gate_pair(runs[a], runs[b], pair_count) for a, b in permutations(finalists, 2)
    }
    for ranking in ranked:
        ranking.finalists = set(finalists)
        for records, run in product((ranking.behind, ranking.blocked_by), finalists):
            records.pop(run, None)  # The outcomes of the whole policy replace those of one score.
        for pair, outcomes in blocks.items():
            ranking.record_outcome(*pair, outcomes)
    return blocks


def _gate_pair(
    candidate: Artifact, baseline: Artifact, test_count: int, metric: str | None = None
) -> dict[str, Outcome]:
    """Gate on `metric` or else on all. Decide failures again with alpha divided by `test_count`."""
    policy = builtin_policy(candidate, baseline)
    checks = [check for check in policy.checks if metric in (None, check.metric)]
    inputs = GateInputs(candidate, baseline)
    decision = evaluate_policy(inputs, policy.model_copy(update={"checks": checks}))
    failures = [verdict for verdict in decision.verdicts if verdict.outcome == "fail"]
    outcomes: dict[str, Outcome] = {
        v.measurement.check.metric: "error" for v in decision.verdicts if v.blocks
    }
    outcomes |= {verdict.measurement.check.metric: "fail" for verdict in failures}
    if failures:
        update = {"confidence": 1 - (1 - CONFIDENCE) / test_count}
        tests = [replace(m, check=m.check.model_copy(update=update)) for m in decision.measurements]
        # A collapse fails at any confidence, and among many pairs one occurs by chance.
        verdicts = compute_verdicts(tests, decision.runs)
        failures = [v for v in verdicts if v.outcome == "fail" and v.reason != "collapse"]
    return outcomes | {verdict.measurement.check.metric: "significant" for verdict in failures}
