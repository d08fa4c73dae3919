"""One metric's scores in both runs, paired by case. Every check is decided on these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count, repeat
from operator import gt, lt, sub
from typing import Any, Literal, NamedTuple

from evalforge_core.alignment.scopes import Scope
from evalforge_core.models.cases import NOT_APPLICABLE, Cell, compute_mean_score, filter_scores
from evalforge_core.stats.intervals import ScoreRange

ROUNDING = 1e-9
"""Differences below this fraction of the range are rounding, such as pandas applies to JSON."""

Status = Literal["paired", "added", "gone", "rescored", "missing"]
Source = Literal["noise", "recheck", "complete_recheck", "control", "complete_control"]
"""Where a further observation comes from: the baseline's added runs, the candidate's revision or
the base revision. A complete run's observations are listed under both of their sources."""


class RunScores(NamedTuple):
    """One run's scores in columns, with an entry for each case."""

    rows: Sequence[int]
    means: list[Any]
    repeats: Sequence[Sequence[Cell]] | None = None
    """None if each case has one row, so that a million cases need no million tuples."""
    has_only_scores: bool = False
    """Whether it is known that none of the repeats is missing."""

    def get_cells(self, index: int) -> Sequence[Cell]:
        return self.repeats[index] if self.repeats else (self.means[index],)

    def list_scores(self) -> Sequence[Sequence[float]]:
        """Each case's scores, without those that are missing."""
        repeats: Sequence[Any] = self.repeats or list(zip(self.means))
        return (
            list(map(filter_scores, repeats))
            if self.repeats and not self.has_only_scores
            else repeats
        )

    def select(self, indexes: Sequence[int]) -> RunScores:
        if indexes == range(len(self.means)):
            return self
        repeats = self.repeats and [self.repeats[n] for n in indexes]
        rows, means = [self.rows[n] for n in indexes], [self.means[n] for n in indexes]
        return RunScores(rows, means, repeats, self.has_only_scores)

    def append_cases(self, histories: list[Sequence[Cell]]) -> RunScores:
        """Return a copy with a case for each of `histories`. These have no row."""
        repeats = self.repeats and [*self.repeats, *histories]
        return RunScores(self.rows, self.means + list(map(compute_mean_score, histories)), repeats)


class CaseScores(NamedTuple):
    """One case's scores. A run that lacks the case has no row and no scores."""

    status: Status
    candidate_row: int | None
    baseline_row: int | None = None
    candidate: Sequence[Cell] = ()
    baseline: Sequence[Cell] = ()


@dataclass(frozen=True)
class PairedScores:
    """The paired cases are held in columns; without a baseline, the candidate's scored ones."""

    scope: Scope
    score_range: ScoreRange | None
    candidate: RunScores
    baseline: RunScores | None = None
    missing: list[CaseScores] = field(default_factory=list)
    """The missing, gone and rescored cases."""
    added: list[CaseScores] = field(default_factory=list)
    missing_fractions: dict[int, float] = field(default_factory=dict)
    """For a paired case that lost only some of its repeats, the missing fraction."""
    observations: Mapping[Source, Mapping[int, Sequence[Cell]]] = field(default_factory=dict)
    """By the candidate's row for rechecks, and otherwise by the baseline's. No source is empty."""

    @property
    def size(self) -> int:
        return len(self.candidate.means)

    @property
    def has_repeats(self) -> bool:
        return bool(self.candidate.repeats or (self.baseline and self.baseline.repeats))

    @cached_property
    def is_pass_fail(self) -> bool:
        """Whether every score is at one end of the range."""
        ends = {*(self.score_range or ())[:2], None, NOT_APPLICABLE}
        runs = [run for run in (self.candidate, self.baseline) if run]
        cells = (chain.from_iterable(run.repeats) if run.repeats else run.means for run in runs)
        return bool(self.score_range) and all(map(ends.__contains__, chain.from_iterable(cells)))

    def get_case(self, index: int) -> CaseScores:
        """Return the paired case at `index`. Larger indexes are the imputed missing cases."""
        new, old = self.candidate, self.baseline
        if index >= len(new.rows):
            return self.missing[index - len(new.rows)]
        row, scores = (old.rows[index], old.get_cells(index)) if old else (None, ())
        return CaseScores("paired", new.rows[index], row, new.get_cells(index), scores)

    def get_rechecks(self, case: CaseScores) -> Sequence[Cell]:
        row = case.candidate_row
        return () if row is None else self.observations.get("recheck", {}).get(row, ())

    def get_observed(self, source: Source, index: int) -> Sequence[Cell]:
        column = self._observed_columns.get(source, ())
        return column[index] if index < len(column) else ()

    def list_observed(self, source: Source) -> list[int]:
        """Return the indexes of the paired cases that have an observation from `source`."""
        return list(compress(count(), self._observed_columns.get(source, ())))

    @cached_property
    def _observed_columns(self) -> dict[Source, list[Sequence[Cell]]]:
        """Each source's observations, by the index of the paired case."""
        return {
            source: list(map(by_row.get, self._get_rows(source), repeat(())))
            for source, by_row in self.observations.items()
        }

    def _get_rows(self, source: Source) -> Sequence[int]:
        run = self.candidate if source.endswith("recheck") else self.baseline
        return run.rows if run else ()

    @cached_property
    def spreads(self) -> dict[int, float]:
        """For each case whose scores vary within the baseline or the candidate, their range."""
        spreads: dict[int, float] = {}
        for run in (self.baseline, self.candidate):
            ordered = map(sorted, run.list_scores()) if run and run.repeats else ()
            for index, scores in enumerate(ordered):
                if (spread := scores[-1] - scores[0]) > spreads.get(index, 0.0):
                    spreads[index] = spread
        return spreads

    def get_identity(self, case: CaseScores) -> tuple[str, str]:
        """Return the id and label of `case`."""
        side, row = self.scope.candidate, case.candidate_row
        if row is None:
            side, row = self.scope.baseline, case.baseline_row
        assert side is not None
        assert row is not None
        return side.cases.id[row], side.cases.label[row]

    @property
    def missing_count(self) -> int:
        return len(self.missing) + len(self.missing_fractions)

    @property
    def missing_fraction(self) -> float:
        missing = len(self.missing) + math.fsum(self.missing_fractions.values())
        return missing and missing / (self.size + len(self.missing))

    def is_sparse(self, index: int) -> bool:
        """Return whether only some repeats have this score, and in the baseline as few or fewer."""
        case = self.get_case(index)
        usual_fraction = case.baseline.count(None) / (len(case.baseline) or 1)
        return len(case.candidate) > 1 and self.missing_fractions[index] <= usual_fraction + 1e-9

    def is_missing_at_most(self, fraction: float) -> bool:
        """Return whether at most `fraction` of the cases is missing, allowing for rounding."""
        return self.missing_fraction <= fraction * (1 + 1e-12)

    @cached_property
    def scale(self) -> float:
        """The range's width or, for an unbounded metric, the size of the baseline's mean."""
        if self.score_range:
            return self.score_range.high - self.score_range.low
        return abs(math.fsum((self.baseline or self.candidate).means)) / (self.size or 1)

    @cached_property
    def changes(self) -> dict[int, float]:
        """The cases whose mean changed, and by how much."""
        if not (self.baseline and self.size):
            return {}
        min_change = ROUNDING * self.scale
        sizes = enumerate(map(sub, self.candidate.means, self.baseline.means, strict=False))
        return {index: size for index, size in sizes if size and abs(size) >= min_change}

    def count_changes(self, sign: int) -> int:
        """Count the cases that rose (`sign` 1) or fell (-1)."""
        return sum(map(gt if sign > 0 else lt, self.changes.values(), repeat(0.0)))

    def impute_worst(self, worst: float) -> PairedScores:
        """Return a copy in which every missing score is `worst`."""
        candidate = self.candidate.append_cases([[worst]] * len(self.missing))
        for index, fraction in self.missing_fractions.items():
            candidate.means[index] += (worst - candidate.means[index]) * fraction
            if isinstance(candidate.repeats, list):
                scores = filter_scores(candidate.repeats[index])
                candidate.repeats[index] = scores + [worst] * round(
                    len(scores) * fraction / (1 - fraction)
                )
        baseline_histories = [case.baseline for case in self.missing]
        baseline = self.baseline.append_cases(baseline_histories) if self.baseline else None
        return replace(self, candidate=candidate, baseline=baseline)
