"""Aligns recorded runs, so that each case and variant can be followed through them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from evalforge_core.alignment.case_matching import align_case_ids
from evalforge_core.alignment.scales import infer_ranges
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.errors import InputError
from evalforge_core.history.records import Record, read_records, read_run
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.cases import NOT_APPLICABLE, Cases, compute_mean_score, filter_scores
from evalforge_core.models.history import RunStamp
from evalforge_core.stats.change_points import MIN_RUNS
from evalforge_core.storage.source import StrPath

_MAX_PARTIAL_RUNS = 10
WHOLE_RUN = ""
"""The case id under which a metric without per-case scores is kept."""

type Values = list[Any]
"""A float or None for each case."""


@dataclass(eq=False)
class Layout:
    """The distinct cases of one variant, shared by consecutive runs."""

    ids: list[str]
    rows: list[list[int]] | None = None
    """Each case's rows; None if the run has one row for each case, and no other."""

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {case: index for index, case in enumerate(self.ids)}


class Sample(NamedTuple):
    run: int
    layout: Layout
    values: Values
    cells: Values | None = None
    """The run's rows, if a case may have several."""


@dataclass
class Series:
    """One metric of one variant, in each run that has it."""

    metric: str
    variant: str | None
    samples: list[Sample] = field(default_factory=list)

    def get_case(self, case: str, start: int = 0, end: int | None = None) -> dict[int, float]:
        """Return the scores of `case` by run, within `samples[start:end]`."""
        return {
            run: value
            for run, layout, values, _ in self.samples[start:end]
            if (index := layout.indexes.get(case)) is not None
            and (value := values[index]) is not None
        }

    def collect_cases(self, start: int, end: int | None) -> dict[str, list[float]]:
        """Return the scores of every case within `samples[start:end]`."""
        scores: dict[str, list[float]] = defaultdict(list)
        for layout, rows in self.iter_blocks(start, end):
            for case, column in zip(layout.ids, zip(*rows, strict=True), strict=True):
                scores[case] += [v for v in column if v is not None] if None in column else column
        return {case: values for case, values in scores.items() if values}

    def iter_blocks(
        self, start: int = 0, end: int | None = None
    ) -> Iterator[tuple[Layout, list[Values]]]:
        for layout, samples in groupby(self.samples[start:end], key=lambda sample: sample.layout):
            yield layout, [sample.values for sample in samples]

    def compute_figures(self, *, is_total: bool) -> dict[int, float]:
        """Return the total or mean of each run."""
        return {
            run: sum(filter(None, values)) / (1 if is_total else len(values) - values.count(None))
            for run, _, values, _ in self.samples
        }

    def compute_levels(self) -> list[float]:
        """Return each run's mean, less what the presence of easy or hard cases adds to it."""
        effects: dict[str, float] = {}
        levels: list[float] = []
        for layout, rows in self.iter_blocks():
            gaps = [
                [n for n, v in enumerate(row) if v is None] if None in row else () for row in rows
            ]
            if len(rows) == len(self.samples) and not any(gaps):
                return [sum(row) / len(row) for row in rows]
            means = {
                case: sum(filter(None, column)) / count
                for case, column in zip(layout.ids, zip(*rows, strict=True), strict=True)
                if (count := len(column) - column.count(None))
            }
            known = [mean - effects[case] for case, mean in means.items() if case in effects]
            offset = math.fsum(known) / len(known) if known else levels[-1] if levels else 0.0
            effects |= {case: means[case] - offset for case in means.keys() - effects.keys()}
            block_effects = [effects.get(case, 0.0) for case in layout.ids]
            total = math.fsum(block_effects)
            for row, missing in zip(rows, gaps, strict=True):
                expected = total - sum(block_effects[index] for index in missing)
                levels.append((sum(filter(None, row)) - expected) / (len(row) - len(missing)))
        latest = compute_mean_score(self.samples[-1].values) or 0.0
        return [level + latest - levels[-1] for level in levels]


class Timeline:
    """The runs of a history. It follows the metrics and variants of the latest complete one."""

    def __init__(self, directory: StrPath) -> None:
        records = read_records(directory)
        self.paths, self.records = [path for path, _ in records], [r for _, r in records]
        self.runs = [
            RunStamp(
                file=path.name,
                time=record.metadata.record.time,
                revision=record.run.source_revision,
                models=record.metadata.record.models,
            )
            for path, record in records
        ]
        self.partial_count = _count_partial_runs(self.records[-_MAX_PARTIAL_RUNS:])
        """The number of latest runs that have at most half of the usual scores."""
        self._latest_run = len(records) - 1 - self.partial_count
        self.latest: Artifact = read_run(self.paths[self._latest_run])
        self.ranges = infer_ranges([self.latest])
        self.labels: dict[str, str] = {}
        self._series: dict[tuple[str, str], Series] = {}
        self._cases: Cases | None = self.latest.cases
        self._variants = {name: name for name in get_variant_names(self.latest.cases)}
        self._layouts: dict[str, Layout] = {}
        self._whole_run = Layout([WHOLE_RUN])
        shape = None
        for run in reversed(range(len(records))):  # Older runs take the newer ids and names.
            cases = self.records[run].cases
            if cases and shape != (
                shape := (bytes(cases.id), bytes(cases.variant), cases.variants)
            ):
                self._align(self.latest if run == self._latest_run else read_run(self.paths[run]))
            self._add_run(run, self.records[run], self.paths[run])
        self.series = list(self._series.values())
        for series in self.series:
            series.samples.reverse()

    def get_latest(self, series: Series) -> Sample:
        """Return the latest sample of `series` that is not from a partial run."""
        samples = (sample for sample in reversed(series.samples) if sample.run <= self._latest_run)
        return next(samples, series.samples[-1])

    def is_score(self, metric: str) -> bool:
        column = self.latest.get_column(metric)
        return (
            column.role == "score"
            if column
            else self.latest.metrics[metric].unit in ("score", "ratio")
        )

    def _align(self, run: Artifact) -> None:
        if not (cases := run.cases):
            return
        if self._cases:
            cases = align_case_ids(cases, self._cases)
            pairs = pair_variants(get_variant_names(cases), get_variant_names(self._cases))
            names = {old: old for old in get_variant_names(self.latest.cases)} | self._variants
            self._variants = {
                new: names[key]
                for new, old, _ in pairs
                if new is not None and (key := new if old is None else old) in names
            }
        self._cases, self._layouts = cases, {}
        self.labels = dict(zip(cases.id, cases.label, strict=True)) | self.labels
        if not cases.variant and len(set(cases.id)) == len(cases.id):
            self._layouts = {name: Layout(cases.id) for name in self._variants.values()}
            return
        groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, case in enumerate(cases.id):
            if (name := self._variants.get(cases.get_variant_name(row))) is not None:
                groups[name][case].append(row)
        self._layouts = {name: Layout([*rows], [*rows.values()]) for name, rows in groups.items()}

    def _add_run(self, run: int, record: Record, path: Path) -> None:
        has_variants = len(get_variant_names(self.latest.cases)) > 1
        for metric in self.latest.metrics:
            column = self.latest.get_column(metric)
            if not (column and column.values):
                if metric in record.metrics and metric not in COUNT_METRICS:
                    sample = Sample(run, self._whole_run, [record.metrics[metric].value])
                    self._series.setdefault((metric, ""), Series(metric, None)).samples.append(
                        sample
                    )
                continue
            stored = record.cases and record.cases.columns.get(metric)
            if not (stored and stored.values and self._cases):
                continue
            if len(stored.values) != len(self._cases.id):
                raise InputError("its columns differ in length", file=str(path), fix="remove it")
            for variant, layout in self._layouts.items():
                values = _select_values(stored.values, layout)
                if values[0] is not None or values.count(None) < len(values):
                    series = Series(metric, variant if has_variants else None)
                    series = self._series.setdefault((metric, variant), series)
                    series.samples.append(
                        Sample(run, layout, values, layout.rows and stored.values)
                    )


def _count_partial_runs(records: Sequence[Record]) -> int:
    """An outage or a subset must not hide the other cases. A lasting reduction is neither."""
    counts = list(map(_count_cells, reversed(records)))
    count = next((n for n, cells in enumerate(counts) if 2 * cells > max(counts)), 0)
    is_lasting = count >= MIN_RUNS and len(set(counts[:MIN_RUNS])) == 1 and counts[0]
    return 0 if is_lasting else count


def _count_cells(record: Record) -> int:
    columns = record.cases.columns.values() if record.cases else ()
    scores = [*column.values for column in columns if column.values and column.role == "score"]
    return len(filter_scores(scores))


def _select_values(cells: Sequence[Any], layout: Layout) -> Values:
    if layout.rows:
        return [compute_mean_score([cells[row] for row in rows]) for rows in layout.rows]
    try:
        sum(cells)  # The fastest test that every cell is a number.
    except TypeError:
        return [None if cell == NOT_APPLICABLE else cell for cell in cells]
    return list(cells)
