"""The table that all formats share, with one row for each run, best first."""

from typing import NamedTuple

from evalforge_core import SideBySide
from evalforge_core.formatting.comparison import (
    format_measure_title,
    format_measure_values,
    format_score_values,
)


class Cell(NamedTuple):
    text: str
    standing: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.standing}".strip()


class Table(NamedTuple):
    order: list[int]
    """The index in `runs` of each row."""
    names: list[str]
    columns: list[tuple[str, list[Cell]]]

    @property
    def rows(self) -> list[tuple[str, list[Cell]]]:
        return [(name, [c[n] for _, c in self.columns]) for n, name in enumerate(self.names)]


def build_table(comparison: SideBySide, max_scores: int) -> Table:
    order = sorted(range(len(comparison.runs)), key=lambda run: _compute_sort_key(comparison, run))
    columns = []
    for score in comparison.scores[:max_scores]:
        texts = format_score_values(score)
        standings = [
            "" if standing == "untested" or value is None else standing
            for standing, value in zip(score.standings, score.values, strict=True)
        ]
        columns.append((score.name, [Cell(texts[run], standings[run]) for run in order]))
    for measure in filter(None, (comparison.cost, comparison.latency)):
        texts = list(format_measure_values(measure))
        columns.append((format_measure_title(measure), [Cell(texts[run]) for run in order]))
    return Table(order, [comparison.runs[run].name for run in order], columns)


def _compute_sort_key(comparison: SideBySide, run: int) -> tuple[object, ...]:
    name, scores = comparison.runs[run].name, comparison.scores
    standings = [score.standings[run] for score in scores]
    uncertainty = "incomplete" in standings, standings.count("untested")
    missing, value = sum(score.missing[run] for score in scores), 0.0
    if scores and (scores[0].shared_cases or len({r.cases for r in comparison.runs}) == 1):
        sign = {"higher": -1, "lower": 1, "neutral": 0}[scores[0].direction]
        value = sign * (scores[0].values[run] or 0)
    leader_rank = name != comparison.choice, name not in comparison.leaders
    return leader_rank, uncertainty, standings.count("behind"), missing, value
