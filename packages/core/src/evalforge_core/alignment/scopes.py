"""Splits runs into scopes: the rows of one variant, and optionally of one slice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.cases import Cases, SliceCell
from evalforge_core.models.policy import Check
from evalforge_core.text import to_text

VARIANT = "variant"
NO_VALUE = "(none)"


@dataclass(frozen=True)
class RunView:
    """Some rows of one run."""

    cases: Cases
    rows: Sequence[int]
    variant: str | None = None
    may_repeat: bool = True
    """False if the rows are known to be different cases."""

    def select_cells[T](self, column: list[T]) -> list[T]:
        if len(self.rows) == len(column):
            return column
        if len(self.rows) < 2:
            return [column[row] for row in self.rows]
        return list(itemgetter(*self.rows)(column))

    def select_rows(self, rows: Sequence[int]) -> RunView:
        return replace(self, rows=rows, may_repeat=self.case_count < len(self.rows))

    @cached_property
    def ids(self) -> list[str]:
        return self.select_cells(self.cases.id)

    @cached_property
    def distinct_ids(self) -> set[str]:
        return set(self.ids)

    @property
    def case_count(self) -> int:
        return len(self.distinct_ids if self.may_repeat else self.rows)


@dataclass(frozen=True)
class Scope:
    """The matching rows of both runs. A side is None if that run has no cases to offer."""

    candidate: RunView | None = field(compare=False)
    baseline: RunView | None = field(compare=False)
    variant: str | None = None
    slice: tuple[tuple[str, str], ...] = ()
    parent: Scope | None = field(default=None, compare=False)

    @property
    def whole(self) -> Scope:
        return self.parent or self


def get_aggregate(run: Artifact, side: RunView | None, metric: str) -> float | None:
    """Return the evaluator's aggregate of `metric` for the variant of `side`, if any."""
    column = run.get_column(metric)
    if side and metric in COUNT_METRICS and len(side.rows) < len(side.cases.id):
        return float(side.case_count if metric == "test_cases" else len(side.rows))
    if metric not in run.metrics or (side and not side.rows):
        return None
    if side and side.variant is not None and column and column.by_variant is not None:
        return column.by_variant.get(side.variant)
    return run.metrics[metric].value


class Scopes:
    """The scopes of a pair of runs."""

    def __init__(self, candidate: Cases | None, baseline: Cases | None, retired: set[int]) -> None:
        self._runs = candidate, baseline
        self._retired = retired
        self._parts: dict[tuple[Scope, str], dict[str, Scope]] = {}
        self.pairs = pair_variants(get_variant_names(candidate), get_variant_names(baseline))
        has_several = max(len(get_variant_names(run)) for run in self._runs) > 1
        self.variants = [
            Scope(
                _select_variant(candidate, new),
                self._exclude_retired(_select_variant(baseline, old)),
                name if has_several else None,
            )
            for new, old, _ in self.pairs
            for name in [old if new is None else new]
        ] or [Scope(None, None)]

    def select(self, check: Check, *, pool_variants: bool) -> list[Scope]:
        where = {key: to_text(value) for key, value in (check.where or {}).items()}
        scopes = self.variants
        if VARIANT in where:
            scopes = [self._find_variant(where.pop(VARIANT))]
        elif pool_variants and check.by != VARIANT and len(scopes) > 1:
            new, old = (RunView(run, range(len(run.id))) if run else None for run in self._runs)
            scopes = [Scope(new, self._exclude_retired(old))]
        for key, value in where.items():
            parts = [self._split(scope, key) for scope in scopes]
            scopes = [part[value] for part in parts if value in part]
            if not scopes:
                names = {name for part in parts for name in part}
                raise CheckError("no_such_value", key=key, value=value, near=(value, names))
        if check.by and check.by != VARIANT:
            scopes = [part for scope in scopes for part in self._split(scope, check.by).values()]
        return scopes

    def _exclude_retired(self, side: RunView | None) -> RunView | None:
        if not (side and self._retired):
            return side
        return replace(side, rows=[row for row in side.rows if row not in self._retired])

    def _find_variant(self, name: str) -> Scope:
        names = {
            side.variant: scope
            for scope in self.variants
            for side in (scope.baseline, scope.candidate)
            if side and side.variant
        }
        if name not in names:
            raise CheckError("no_such_variant", name=name, near=(name, names))
        return names[name]

    def _split(self, scope: Scope, key: str) -> dict[str, Scope]:
        if (scope, key) not in self._parts:
            sides = scope.candidate, scope.baseline
            new, old = map(
                _group_rows_by_value, sides, align_slice_values(*self._runs, key), strict=False
            )
            self._parts[scope, key] = {
                value: Scope(
                    scope.candidate and scope.candidate.select_rows(new[value]),
                    scope.baseline and scope.baseline.select_rows(old[value]),
                    scope.variant,
                    (*scope.slice, (key, value)),
                    scope.whole,
                )
                for value in sorted(new.keys() | old.keys())
            }
        return self._parts[scope, key]


def align_slice_values(
    candidate: Cases | None, baseline: Cases | None, key: str
) -> tuple[list[SliceCell], list[SliceCell]]:
    """Return each run's values of `key`. The baseline's win, so retagging hides nothing."""
    new, old = (run.slices.get(key, []) if run else [] for run in (candidate, baseline))
    if not (new or old):
        names = candidate.slices if candidate else ()
        raise CheckError("no_such_slice", key=key, near=(key, names) if names else None)
    if not (candidate and baseline):
        return new, old
    if old:
        return _copy_slice_values(candidate, new, baseline, old), old
    if not set(baseline.id) <= set(candidate.id):
        raise CheckError("unsliced_baseline", key=key)
    return new, _copy_slice_values(baseline, old, candidate, new)


def _select_variant(cases: Cases | None, name: str | None) -> RunView | None:
    if cases is None or name is None:
        return RunView(cases, [], name) if cases else None
    if cases.variant is None:
        return RunView(cases, range(len(cases.id)), name)
    number = cases.variants.index(name)
    return RunView(
        cases, [row for row, row_variant in enumerate(cases.variant) if row_variant == number], name
    )


def _group_rows_by_value(side: RunView | None, cells: list[SliceCell]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row in side.rows if side else ():
        cell = cells[row] or NO_VALUE
        for value in set(cell) if isinstance(cell, list) else (cell,):
            groups[value].append(row)
    return groups


def _copy_slice_values(
    cases: Cases, values: list[SliceCell], source: Cases, source_values: list[SliceCell]
) -> list[SliceCell]:
    """Return `values`, overridden by `source_values` for cases with a single one."""
    if cases.id == source.id and values == source_values:
        return source_values
    by_id = dict(zip(source.id, source_values, strict=True))
    ambiguous = {
        case for case, cell in zip(source.id, source_values, strict=True) if by_id[case] != cell
    }
    by_id = {case: cell for case, cell in by_id.items() if case not in ambiguous}
    return list(map(by_id.get, cases.id, values or [None] * len(cases.id), strict=False))
