"""One metric across all runs: the cases that each pair shares, and those that all share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from evalforge_core.alignment.paired_scores import CaseScores, PairedScores, RunScores
from evalforge_core.alignment.pairing import PairingOptions, build_paired_scores
from evalforge_core.alignment.scopes import Scope, get_aggregate
from evalforge_core.comparison.variants import ComparedVariant, can_pair
from evalforge_core.models.cases import filter_scores

_MIN_OVERLAP = 0.5
"""A run below this fraction of the largest overlap is excluded, to keep the others' cases."""
_MAX_REFERENCE_RUNS = 3
"""Each run is paired only with this many runs: those that have the most scored cases."""


class MetricMatrix:
    """Identifies each run by its index in `variants`."""

    def __init__(
        self, variants: list[ComparedVariant], metric: str, *, ignore_scoring: bool = False
    ) -> None:
        self.variants, self.metric = variants, metric
        self._options = PairingOptions(paired=True, summed=False, ignore_scoring=ignore_scoring)
        self._tables: dict[tuple[int, int | None], PairedScores] = {}
        self.scored_runs = [
            run for run, variant in enumerate(variants) if variant.get_column(metric)
        ]
        by_size = sorted(self.scored_runs, key=lambda run: -self.get_table(run).size)
        self.pairs = [
            (min(first, second), max(first, second))
            for index, first in enumerate(by_size[:_MAX_REFERENCE_RUNS])
            for second in by_size[index + 1 :]
            if can_pair(variants[first], variants[second])
        ]
        self._partners: dict[int, list[int]] = {}
        for first, second in self.pairs:
            self._partners.setdefault(first, []).append(second)
            self._partners.setdefault(second, []).append(first)

    def get_table(self, run: int, other: int | None = None) -> PairedScores:
        """Return the paired scores with `run` as the candidate and `other` as the baseline."""
        if (run, other) not in self._tables:
            sides = self.variants[run].side, None if other is None else self.variants[other].side
            self._tables[run, other] = build_paired_scores(
                Scope(*sides), self.metric, self._options
            )
        return self._tables[run, other]

    @cached_property
    def anchor(self) -> int:
        """The run that shares the most cases with the others."""
        overlaps = dict.fromkeys(self.scored_runs, 0)
        for pair in self.pairs:
            for run in pair:
                overlaps[run] += self.get_table(*pair).size
        return max(overlaps, key=overlaps.__getitem__, default=0)

    @cached_property
    def shared(self) -> dict[int, RunScores]:
        """The scores of each included run, on the same cases in the same order."""
        paired = []
        for first, second in (pair for pair in self.pairs if self.anchor in pair):
            table = self.get_table(first, second)
            assert table.baseline is not None
            paired.append({first: table.candidate, second: table.baseline})
        min_size = _MIN_OVERLAP * max((len(pair[self.anchor].rows) for pair in paired), default=0)
        paired = [pair for pair in paired if len(pair[self.anchor].rows) >= min_size]
        rows = _intersect_rows([pair[self.anchor].rows for pair in paired])
        shared: dict[int, RunScores] = {}
        for pair in paired if rows else ():
            indexes = _find_indexes(rows, pair[self.anchor].rows)
            shared |= {run: scores.select(indexes) for run, scores in pair.items()}
        return dict(sorted(shared.items()))

    @property
    def size(self) -> int:
        return len(self.shared[self.anchor].rows) if self.shared else 0

    @cached_property
    def values(self) -> list[float | None]:
        """Each run's mean on the shared cases or, if it is excluded, on all its cases."""
        return list(map(self._compute_value, range(len(self.variants))))

    def count_missing(self, run: int) -> int:
        """Return the largest number of scores that `run` lacks against a run paired with it."""
        return max((table.missing_count for table in self.build_missing_tables(run)), default=0)

    def build_missing_tables(self, run: int) -> list[PairedScores]:
        return [self.build_missing_table(run, other) for other in self._partners.get(run, ())]

    def build_missing_table(self, run: int, other: int) -> PairedScores:
        """Return the table of what `run` lacks against `other`. Rescored cases do not count."""
        if run > other and not (mirror := self.get_table(other, run)).has_repeats:
            # Pairing in this direction too would double the work and find the same cases.
            assert mirror.baseline is not None
            cases = [
                CaseScores("missing", None, c.candidate_row, (), c.candidate) for c in mirror.added
            ]
            return PairedScores(
                mirror.scope, mirror.score_range, mirror.baseline, mirror.candidate, cases
            )
        table = self.get_table(run, other)
        cases = [case for case in table.missing if case.status != "rescored"]
        # Against a run that dropped many repeats, a complete run can appear to lack some.
        repeats = table.candidate.repeats if table.missing_fractions else None
        counts = [len(filter_scores(cells)) for cells in repeats or ()]
        max_count = max(counts, default=1)
        missing_fractions = {
            index: fraction
            for index, fraction in table.missing_fractions.items()
            if None in table.candidate.get_cells(index) or (counts and counts[index] < max_count)
        }
        return replace(table, missing=cases, missing_fractions=missing_fractions)

    def _compute_value(self, run: int) -> float | None:
        if run not in self.scored_runs:
            return get_aggregate(self.variants[run].run, self.variants[run].side, self.metric)
        means = (self.shared.get(run) or self.get_table(run).candidate).means
        return fmean(means) if means else None


def _intersect_rows(row_lists: list[Sequence[int]]) -> Sequence[int]:
    if all(rows == row_lists[0] for rows in row_lists):
        return row_lists[0] if row_lists else ()
    return sorted(set(row_lists[0]).intersection(*row_lists[1:]))


def _find_indexes(selected: Sequence[int], rows: Sequence[int]) -> Sequence[int]:
    if selected == rows:
        return range(len(rows))
    return list(map({row: index for index, row in enumerate(rows)}.__getitem__, selected))
