"""The mapping of a table: the role of each column that is read."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from evalforge_core.models.base import Direction, Model

LAST_ROWS = "last"
"""As `TableMapping.run`: no column names the run, so each case's last row is read."""
OLDEST_FIRST, NEWEST_FIRST = "oldest-first", "newest-first"
"""The values of the adapter option `order`."""


class CaseKey(NamedTuple):
    """The columns that identify a case. With none, cases pair by position."""

    key: tuple[str, ...] = ()
    input: tuple[str, ...] = ()


class TableMapping(Model):
    """The role of each column of a table. `key` and `input` identify a case."""

    rows: str | None = None
    """The path to the rows in a JSON document."""
    metric: str | None = None
    """In long form, the column that names each row's metric."""
    aggregates: bool = False
    """Whether each row holds the aggregates of a variant instead of a case."""
    key: list[str] = []
    input: list[str] = []
    variant: list[str] = []
    run: str | None = None
    """In a log of runs, the column that names the run. Only the latest is read."""
    first_run: str | None = None
    """A hash of the first row's `run` value. It is unchanged in a log that is appended to."""
    judge: list[str] = []
    error: list[str] = []
    statuses: list[str] = []
    """The statuses of rows that ran. They decide whether `failed` is a crash or a verdict."""
    scores: dict[str, Direction] = {}
    measures: list[str] = []
    ignore: list[str] = []

    @property
    def case_key(self) -> CaseKey:
        return CaseKey(tuple(self.key), tuple(self.input))

    @cached_property
    def former_key(self) -> CaseKey | None:
        """The key that an earlier release chose, if it differs. Not serialized."""
        return None


class Choice(NamedTuple):
    label: str
    arguments: Sequence[str]


class Question(NamedTuple):
    """An uncertain part of an inferred mapping. The first choice is the proposal."""

    text: str
    choices: Sequence[Choice]
    is_blocking: bool = False
    """Whether leaving it unanswered could pass a regression."""


class TableProfile(NamedTuple):
    """A table's mapping, and the evidence for comparing it with another run. Never stored."""

    mapping: TableMapping
    questions: Sequence[Question] = ()
    unique_values: Mapping[str, frozenset[str]] = {}
    """The first rows' values, for each column in which they are distinct."""
    verdict_counts: Mapping[str, Mapping[str, int]] = {}
    """The word counts of each unscored column that may contain verdicts."""
    stamp_ranges: Mapping[str, tuple[str, str]] = {}
    """The first and last value of each date or run id column."""
