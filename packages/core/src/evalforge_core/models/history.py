"""The results of `history`, `cases` and `bisect`. Sentences enclose user text in backticks."""

from datetime import datetime
from typing import Literal

from evalforge_core.models.base import Direction, Model


class Result(Model):
    format: Literal["evalforge.history.v1"] = "evalforge.history.v1"


class RunStamp(Model):
    file: str
    time: datetime
    revision: str | None
    models: dict[str, list[str]] = {}


class Trend(Model):
    """A metric's figure in each run. None where a run lacks it."""

    metric: str
    variant: str | None = None
    unit: str
    direction: Direction
    is_score: bool
    range: list[float] | None = None
    values: list[float | None]


class CaseShift(Model):
    id: str
    label: str
    before: float
    after: float


class ChangePoint(Model):
    """`run` indexes the first run that differs, and `end_run` the last one of a slide."""

    metric: str
    variant: str | None = None
    kind: Literal["step", "slide"]
    revision: str | None
    previous_revision: str | None
    end_revision: str | None
    time: datetime
    run: int
    end_run: int
    before: float
    after: float
    is_worse: bool | None
    cases: list[CaseShift] = []
    """The largest of `case_count` changes."""
    case_count: int = 0
    causes: list[str] = []
    """A sentence for each change of model, judge or scoring at that point."""
    description: str


class CaseTimeline(Model):
    """One case on one metric. `scores` covers the latest runs, and is None where it has none."""

    id: str
    label: str
    variant: str | None = None
    metric: str
    scores: list[float | None] = []
    run: int | None = None
    """For a failing case, the index of the first run of its streak."""
    description: str = ""


class History(Result):
    headline: str
    case: str | None = None
    """The label of the one case that the trends are about."""
    runs: list[RunStamp]
    trends: list[Trend]
    change_points: list[ChangePoint]
    failing: list[CaseTimeline] = []
    """The cases that used to pass, and have failed in every run since."""
    recent_run: int | None = None
    """The first run of a fall that is too recent to be a change point."""
    grid: list[CaseTimeline] = []


class CaseHealth(Model):
    """`value` is a flip rate, a number of runs, milliseconds or dollars, according to its list."""

    id: str
    label: str
    variant: str | None = None
    value: float
    description: str


class SuiteHealth(Result):
    case_count: int
    run_count: int
    flaky: list[CaseHealth]
    always_failing: list[CaseHealth]
    short_history: list[CaseHealth]
    slowest: list[CaseHealth]
    most_expensive: list[CaseHealth]


class BisectResult(Result):
    outcome: Literal["found", "uncertain", "outside_repository", "not_broken"]
    headline: str
    commits: list[str] = []
    """The first bad commit, or each commit that may be it."""
    subjects: list[str] = []
    probability: float | None = None
    skipped: dict[str, str] = {}
    """Why each skipped commit could not run."""
    evaluation_count: int
