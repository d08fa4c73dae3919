"""The slices section: grids of slices and variants against checks, worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from evalforge_core import CaseResult, CheckResult, Report
from evalforge_core import reporting as view

_MAX_GRIDS = 12
_MAX_ROWS = 40
_MAX_COLUMNS = 12

Keys = tuple[str | None, ...]
"""The slice keys that a grid groups by. None represents the suite and variant."""
Values = tuple[str, ...]


@dataclass
class Scope:
    name: str
    checks: dict[str, CheckResult] = field(default_factory=dict)
    broken_count: int = 0
    id: int | None = None
    """The value for the page's filter, or None if the scope has no row."""


class Grid(NamedTuple):
    title: str
    columns: dict[str, str]
    """The heading of each check's column, by its id."""
    rows: list[Scope]
    row_count: int
    column_count: int


class Slices:
    def __init__(self, report: Report) -> None:
        self._scopes: dict[Keys, dict[Values, Scope]] = defaultdict(dict)
        checks = view.gravest_first(report.checks)
        for check in checks:
            variant = _format_variant(check)
            parts = ({None: variant} if variant else {}) | check.slice
            if parts:
                self._get_or_create_scope(tuple(parts), tuple(parts.values())).checks[check.id] = (
                    check
                )
        cases = view.cases_of(report)
        for key in dict.fromkeys(key for case in cases for key in case.slices):
            self._scopes.setdefault((key,), {})
        self.grid_count = len(self._scopes)
        self.has_keys = any(key is not None for keys in self._scopes for key in keys)
        self._scopes = dict(list(self._scopes.items())[:_MAX_GRIDS])
        for case in cases:
            for keys, values in self._iter_memberships(case):
                self._get_or_create_scope(keys, values).broken_count += case.status == "broken"
        name = "suite" if report.suites else "variant"
        self.grids = [
            _build_grid(keys, [*rows.values()], name) for keys, rows in self._scopes.items()
        ]
        for index, scope in enumerate(scope for grid in self.grids for scope in grid.rows):
            scope.id = index

    def find_scope_ids(self, case: CaseResult) -> list[int]:
        """Return the ids of the grid rows that contain `case`."""
        scopes = (self._scopes[keys][values] for keys, values in self._iter_memberships(case))
        return [scope.id for scope in scopes if scope.id is not None]

    def _get_or_create_scope(self, keys: Keys, values: Values) -> Scope:
        rows = self._scopes[keys]
        if values not in rows:
            rows[values] = Scope(", ".join(values))
        return rows[values]

    def _iter_memberships(self, case: CaseResult) -> Iterator[tuple[Keys, Values]]:
        variant = list(filter(None, [_format_variant(case)]))
        for keys in self._scopes:
            choices = (variant if key is None else case.slices.get(key, []) for key in keys)
            yield from ((keys, values) for values in product(*choices))


def _format_variant(part: CheckResult | CaseResult) -> str:
    return ", ".join(filter(None, [part.suite, part.variant]))


def _build_grid(keys: Keys, scopes: list[Scope], variant_title: str) -> Grid:
    checks = view.gravest_first(check for scope in scopes for check in scope.checks.values())
    magnitudes: dict[str, float] = defaultdict(float)
    for check in checks:
        values = [1] if check.relative else [check.baseline, check.actual, check.observed]
        magnitudes[check.id] = max(magnitudes[check.id], *(abs(value or 0) for value in values))

    def compute_severity(scope: Scope) -> tuple[bool, bool, int, float]:
        results = scope.checks.values()
        # Metrics have different scales, so each is normalized by its magnitude.
        loss = sum(_compute_excess(check) / (magnitudes[check.id] or 1) for check in results)
        is_warned = any(view.outcome_label(check) != "PASS" for check in results)
        return any(check.blocks for check in results), is_warned, scope.broken_count, loss

    subjects = {check.id: view.measured(check) for check in checks}
    subject_counts = Counter(subjects.values())
    columns = [
        (name, text if subject_counts[text] == 1 else name) for name, text in subjects.items()
    ]
    return Grid(
        ", ".join(variant_title if key is None else key for key in keys),
        dict(columns[:_MAX_COLUMNS]),
        sorted(scopes, key=compute_severity, reverse=True)[:_MAX_ROWS],
        len(scopes),
        len(columns),
    )


def _compute_excess(check: CheckResult) -> float:
    """Return the distance by which `check` exceeds its limit; negative if it is within it."""
    if check.observed is None:
        return 0
    return max((sign * (limit - check.observed) for limit, sign in view.limits(check)), default=0)
