"""The result of comparing runs. Each list of values has one entry per run."""

from typing import Literal

from evalforge_core.models.base import Direction, Model

Standing = Literal["best", "tied", "unclear", "behind", "incomplete", "untested"]


class ComparedRun(Model):
    """A run, or one variant of it."""

    name: str
    source: str
    variant: str | None
    cases: int | None
    sha256: str


class ComparedScore(Model):
    name: str
    direction: Direction
    is_share: bool
    scale: float
    """The width of the range or, without one, the magnitude of the values."""
    shared_cases: int
    """The number of cases common to all runs. If 0, each value covers all cases of its run."""
    values: list[float | None]
    missing: list[int]
    """For each run, the number of unscored cases that another run scored."""
    standings: list[Standing]
    behind: list[list[str]]
    """For each run, the tested runs that are significantly better."""


class ComparedMeasure(Model):
    """Cost or latency."""

    name: str
    unit: str
    per_case: bool
    values: list[float | None]


class DifferingCase(Model):
    id: str
    label: str
    metric: str
    story: str
    values: list[float | None]
    results: list[str]
    """Each value in words, such as "passed 2 of 3"."""


class SideBySide(Model):
    """What `evalforge compare` finds. In sentences, users' text stands between backticks."""

    comparison_version: Literal[1] = 1
    digest_format: str
    answer: str
    choice: str | None
    """The best run, or the cheapest or fastest of those that are tied."""
    leaders: list[str]
    remarks: list[str]
    warnings: list[str]
    runs: list[ComparedRun]
    scores: list[ComparedScore]
    cost: ComparedMeasure | None
    latency: ComparedMeasure | None
    differing_count: int
    differing_cases: list[DifferingCase]
