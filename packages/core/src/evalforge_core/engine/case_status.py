"""Decides each case's status, over all the scores that were checked."""

import heapq
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, get_args

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.call_outcomes import find_crashes
from evalforge_core.alignment.paired_scores import CaseScores, PairedScores
from evalforge_core.engine.case_test import CONFIRMED_FACTOR, CaseTest
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.verdicts import Verdict
from evalforge_core.models.baseline import get_row_history
from evalforge_core.models.report import CaseStatus

CASES_PER_LIST = 500
STATUS_RANKS: dict[CaseStatus, int] = {status: n for n, status in enumerate(get_args(CaseStatus))}

type CaseKey = tuple[str | None, str]
"""A case's variant and id."""


class ClassifiedCase(NamedTuple):
    """A case's status, and the metric that shows it best: at `location` in that metric's table."""

    status: CaseStatus
    source: Measurement
    location: int | CaseScores
    worse_by: float = 0.0

    @property
    def scores(self) -> PairedScores:
        assert self.source.variant_scores is not None
        return self.source.variant_scores

    @property
    def case(self) -> CaseScores:
        return (
            self.scores.get_case(self.location) if isinstance(self.location, int) else self.location
        )


class CaseClassifier:
    """Each case's most severe status. Unless `lists_all`, flaky and unchanged cases are capped."""

    def __init__(
        self, verdicts: Sequence[Verdict], runs: AlignedRuns, *, lists_all: bool = False
    ) -> None:
        self._runs = runs
        self.crashed_rows = {row for row, _ in find_crashes(runs.outcome_view.candidate)}
        self.sources = _select_sources(verdicts, runs)
        self.cases: dict[CaseKey, ClassifiedCase] = {}
        self._max_listed = sys.maxsize if lists_all else CASES_PER_LIST
        self._unlisted: Counter[CaseStatus] = Counter()
        for verdict in verdicts:
            source = self.sources.get(_get_source_key(verdict.measurement))
            if source and (test := verdict.measurement.case_test):
                self._add_blamed(verdict, test, source)
        for source in self.sources.values():
            self._add_unpaired(source)
            if source.variant_test:
                self._add_changed(source, source.variant_test)
        for source in self.sources.values():
            self._add_retired(source)
        self._join_edited()
        if any(verdict.outcome == "error" for verdict in verdicts):
            self._mark_failed_calls()
        for variant in dict.fromkeys(name for name, _ in self.sources):
            self._add_remaining([item for key, item in self.sources.items() if key[0] == variant])

    def count_statuses(self) -> dict[CaseStatus, int]:
        counts = Counter(classified.status for classified in self.cases.values()) + self._unlisted
        return {status: counts[status] for status in STATUS_RANKS if counts[status]}

    def select_listed(self) -> list[CaseKey]:
        """Return every broken case, and the largest changes of each other status."""
        by_status = defaultdict(list)
        for key, classified in self.cases.items():
            by_status[classified.status].append(key)
        return [
            key
            for status, status_keys in by_status.items()
            for max_count in [len(status_keys) if status == "broken" else CASES_PER_LIST]
            for key in heapq.nlargest(
                max_count, status_keys, key=lambda key: abs(self.cases[key].worse_by)
            )
        ]

    def _record(
        self, status: CaseStatus, source: Measurement, location: int | CaseScores, loss: float = 0.0
    ) -> None:
        classified = ClassifiedCase(status, source, location, loss)
        key = classified.scores.scope.variant, classified.scores.get_identity(classified.case)[0]
        old = self.cases.get(key)
        if not old or (STATUS_RANKS[status], -abs(loss)) < (
            STATUS_RANKS[old.status],
            -abs(old.worse_by),
        ):
            self.cases[key] = classified

    def _add_blamed(self, verdict: Verdict, test: CaseTest, source: Measurement) -> None:
        """Record the cases behind a result that misses its limit."""
        measurement, table = verdict.measurement, test.table
        is_met = measurement.meets_limit and verdict.reason == "estimate"
        if is_met or verdict.outcome == "pass" or verdict.reason in ("noise", "near", "shared"):
            return
        worse = [index for index, size in table.changes.items() if size * measurement.sign < 0]
        broken = test.broken
        if measurement.rule.counts_cases:
            broken = test.suspects if measurement.check.confidence else worse
        status: CaseStatus = "broken" if broken else "worse"
        inherited = set(test.inherited)
        for index in broken or (n for n in worse if n not in inherited):
            self._record(status, source, table.get_case(index), _compute_loss(test, index))

    def _add_changed(self, source: Measurement, test: CaseTest) -> None:
        """Record the cases that moved, whether or not a result blames them."""
        inverse = test.inverse
        # An improvement is real if the evidence says so, or if nothing in the suite suggests noise.
        is_clear = inverse.evidence >= CONFIRMED_FACTOR
        is_clear |= not test.suspects and test.table.has_repeats
        fixed = {
            n
            for n in inverse.suspects
            if is_clear or inverse.factors[n] >= inverse.case_count * CONFIRMED_FACTOR
        }
        # Without a direction, a move either way may be the bad one.
        better: CaseStatus = "better" if source.direction else "suspect"
        statuses: dict[int, CaseStatus] = {
            index: "fixed" if index in fixed and source.direction else better
            for index in inverse.suspects
        }
        statuses |= dict.fromkeys(test.suspects, "suspect")
        statuses |= dict.fromkeys(test.shared_falls, "inherited")
        for index, status in statuses.items():
            self._record(status, source, index, _compute_loss(test, index))

    def _add_unpaired(self, source: Measurement) -> None:
        assert source.variant_scores is not None
        table = source.variant_scores
        for case in (*table.missing, *table.added):
            assert case.status != "paired"
            # A score that only the candidate has does not make an old case a new one.
            if case.status != "added" or not self._is_in_baseline(source, case):
                self._record(case.status, source, case)
        for index in table.missing_fractions:
            self._record("missing", source, index)

    def _mark_failed_calls(self) -> None:
        """In a run that lost too many scores, a failed call is one of them, and not a suspect."""
        for key, classified in self.cases.items():
            if (
                classified.status == "suspect"
                and classified.case.candidate_row in self.crashed_rows
            ):
                self.cases[key] = classified._replace(status="missing")

    def _is_in_baseline(self, source: Measurement, case: CaseScores) -> bool:
        table = source.variant_scores
        side = table.scope.baseline if table else None
        return bool(
            table
            and side
            and (case_id := table.get_identity(case)[0]) in side.distinct_ids
            and case_id not in self._runs.always_crashed_ids
        )

    def _add_retired(self, source: Measurement) -> None:
        side = source.scope.baseline if source.scope else None
        column = side.cases.columns.get(source.check.metric) if side else None
        if not (source.scope and side and column):
            return
        for row in sorted(self._runs.retired_rows):
            if side.cases.get_variant_name(row) == side.variant:
                case = CaseScores("gone", None, row, (), get_row_history(column, row))
                key = source.scope.variant, side.cases.id[row]
                old = self.cases.setdefault(key, ClassifiedCase("retired", source, case))
                if old.status in ("added", "rescored"):
                    self.cases[key] = old._replace(
                        status="edited", location=_join_scores(old.case, case)
                    )

    def _join_edited(self) -> None:
        """A case that is gone and one that is new are one edited case if they share a name."""
        by_name = defaultdict(list)
        for key, classified in self.cases.items():
            if classified.status in ("gone", "retired", "added"):
                by_name[key[0], classified.scores.get_identity(classified.case)[1]].append(key)
        for keys in by_name.values():
            added = [key for key in keys if self.cases[key].status == "added"]
            if len(keys) == 2 and len(added) == 1:
                keys.remove(added[0])
                new, old = self.cases[added[0]], self.cases.pop(keys[0])
                self.cases[added[0]] = new._replace(
                    status="edited", location=_join_scores(new.case, old.case)
                )

    def _add_remaining(self, sources: list[Measurement]) -> None:
        """One variant's other cases: flaky if their scores lie far apart, and else unchanged."""
        tables = [
            (item, item.variant_test, _list_paired_ids(item))
            for item in sources
            if item.variant_test
        ]
        variant = _get_source_key(sources[0])[0]
        seen = {case for name, case in self.cases if name == variant}
        statuses: tuple[CaseStatus, ...] = "flaky", "unchanged"
        for status in statuses:
            capacity = self._max_listed
            for source, test, ids in tables:
                if len(seen) >= len(ids) and seen.issuperset(ids):
                    continue
                indexes = test.flaky if status == "flaky" else range(len(ids))
                new = islice((index for index in indexes if ids[index] not in seen), capacity)
                listed = {
                    (variant, ids[n]): ClassifiedCase(
                        status, source, n, _compute_loss(test, n) * (status == "flaky")
                    )
                    for n in new
                }
                count = len(seen)
                seen.update(map(ids.__getitem__, indexes))
                self.cases |= listed
                capacity -= len(listed)
                self._unlisted[status] += len(seen) - count - len(listed)


def _get_source_key(measurement: Measurement) -> tuple[str | None, str]:
    return measurement.scope.variant if measurement.scope else None, measurement.check.metric


def _select_sources(
    verdicts: Iterable[Verdict], runs: AlignedRuns
) -> dict[tuple[str | None, str], Measurement]:
    """For each variant and score, a measurement of it: one that pairs its cases, if any does."""
    sources: dict[tuple[str | None, str], Measurement] = {}
    for measurement in (verdict.measurement for verdict in verdicts):
        column, old = (
            runs.candidate.get_column(measurement.check.metric),
            sources.get(_get_source_key(measurement)),
        )
        is_better = not old or _rank_source(measurement) > _rank_source(old)
        if measurement.variant_scores and column and column.role == "score" and is_better:
            sources[_get_source_key(measurement)] = measurement
    return sources


def _rank_source(measurement: Measurement) -> tuple[bool, bool, bool]:
    is_directed = measurement.sign == measurement.direction
    return bool(measurement.variant_test), measurement.check.tracks_cases, is_directed


def _list_paired_ids(source: Measurement) -> list[str]:
    """The id of each paired case."""
    table = source.variant_scores
    assert table is not None
    assert table.scope.candidate is not None
    side, rows = table.scope.candidate, table.candidate.rows
    return side.ids if rows is side.rows else [side.cases.id[row] for row in rows]


def _compute_loss(test: CaseTest, index: int) -> float:
    loss = -test.sign * test.table.changes.get(index, 0.0) / test.scale + 0.0
    return loss if math.isfinite(loss) else 0.0


def _join_scores(new: CaseScores, old: CaseScores) -> CaseScores:
    return new._replace(baseline_row=old.baseline_row, baseline=old.baseline)
