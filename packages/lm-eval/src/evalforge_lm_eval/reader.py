"""Conversion of samples to one result for each document, and of a run's aggregates."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from evalforge_core.kit import Cell, Export, InputError, MetricSpec, Raw, Result, decode, quote
from evalforge_lm_eval.metrics import (
    Mean,
    create_accumulator,
    infer_direction,
    is_number,
    parse_number,
)
from evalforge_lm_eval.run import SampleSet, Task
from evalforge_lm_eval.schema import Sample

_NON_METRIC_KEYS = {
    *("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"),
    *("doc_hash", "prompt_hash", "target_hash"),
}
_SINGLE_RUN_FIX = "give the files of one run, as lm_eval wrote them"


def read_run(export: Export, tasks: list[Task], sample_sets: list[SampleSet]) -> Iterator[Result]:
    for task in tasks:
        for key, aggregate in task.aggregates.items():
            if _is_selected(export, key.partition(",")[2]):
                # A group is not checked, because each of its tasks is.
                _record_aggregate(export, task, key, aggregate, is_derived=task.is_group)
    if sample_count := sum(task.sample_count or 0 for task in tasks if not task.is_group):
        # Without cases, only this metric reveals a run that --limit truncated.
        export.metrics["n_samples"] = MetricSpec(unit="count", role="derived")
        export.state_figure("n_samples", sample_count, weight=None)
    for samples in sample_sets:
        yield from _TaskReader(export, samples).read_results()
    if export.metrics.keys() <= {"n_samples"} and (filter_name := export.option("filter")):
        raise InputError(f"no task has the filter {quote(filter_name)}", fix="correct its name")


def read_filters_as_variants(export: Export, samples: SampleSet) -> Iterator[Result]:
    """Yield one result for each row, with the filter as its variant and not in metric names."""
    indexes: dict[int, int] = {}
    for raw in samples.iter_rows(Raw):
        sample, row = decode(raw, Sample), decode(raw)
        index = indexes.setdefault(sample.doc_id, len(indexes))
        if _is_selected(export, sample.filter or "none"):
            scores = {name: row[name] for name in _list_metrics(row) if is_number(row.get(name))}
            for name in scores.keys() - export.metrics.keys():
                # The value logged for `perplexity` is a log-likelihood.
                direction = "higher" if name == "perplexity" else infer_direction(name)
                export.metrics[name] = MetricSpec(direction=direction)
            result = _build_result(samples.task, sample, scores)
            result.variant, result.index = sample.filter or "none", index
            yield result


class _TaskReader:
    """Reads scores, then texts in a second pass: a document's rows (one per filter) are apart."""

    def __init__(self, export: Export, samples: SampleSet) -> None:
        self._export, self._samples, self._task = export, samples, samples.task
        self._columns: dict[tuple[str, str], tuple[str, Mean | None]] = {}
        """The output metric's name and accumulator for each logged metric and filter."""
        self._scores: dict[int, dict[str, Cell]] = defaultdict(dict)
        self._weights: dict[int, dict[str, float]] = defaultdict(dict)
        self._metric_counts: Counter[tuple[str, str]] = Counter()
        """The number of documents that logged each metric under each filter."""
        self._scoring: dict[str, str | None] = {}
        self._subject = (
            f"the samples of {quote(samples.task.name)}" if samples.task.name else "the samples"
        )

    def read_results(self) -> Iterator[Result]:
        self._validate_document_counts(self._read_scores())
        self._validate_metrics_logged()
        for (metric, filter_name), (_, accumulator) in self._columns.items():
            self._verify_aggregate(f"{metric},{filter_name}", accumulator)
        for sample in self._samples.iter_rows(Sample):
            if (scores := self._scores.pop(sample.doc_id, None)) is not None:
                result = _build_result(self._task, sample, scores)
                result.scoring, result.weights = self._scoring, self._weights.pop(sample.doc_id, {})
                yield result
            if not self._scores:
                break

    def _read_scores(self) -> dict[str, set[int]]:
        """Accumulate all scores, and return the document ids for each filter."""
        doc_ids: dict[str, set[int]] = defaultdict(set)
        filters = self._task.list_filters()
        for row in self._samples.iter_rows(dict[str, Any]):
            doc_id, name = parse_number(row.get("doc_id")), row.get("filter")
            if not is_number(doc_id) or not isinstance(name, str | None):
                raise InputError("a row is not a sample: it has no `doc_id`", fix=_SINGLE_RUN_FIX)
            if name is None:  # Early versions wrote the filters in sequence, without names.
                name = next((f for f in filters if doc_id not in doc_ids[f]), filters[0])
            if doc_id in doc_ids[name]:
                cause = f"{self._subject} contain document {doc_id} twice under one filter"
                raise InputError(cause, fix=_SINGLE_RUN_FIX)
            doc_ids[name].add(doc_id)
            scores = self._scores[doc_id]
            metrics = _list_metrics(row)
            self._metric_counts.update((metric, name) for metric in metrics)
            for metric in metrics if _is_selected(self._export, name) else ():
                logged = parse_number(row.get(metric))
                if (metric, name) not in self._columns:
                    self._add_column(metric, name, logged)
                key, accumulator = self._columns[metric, name]
                if accumulator:
                    scores[key], weight = accumulator.add(logged)
                    if weight != 1:
                        self._weights[doc_id][key] = weight
        return doc_ids

    def _add_column(self, metric: str, filter_name: str, logged: Any) -> None:
        task, export = self._task, self._export
        mean = create_accumulator(metric, task.get_settings(metric).get("aggregation"), logged)
        key = f"{task.prefix}{mean.prefix if mean else ''}{metric},{filter_name}"
        if mean:
            direction = task.get_direction(metric)
            export.metrics[key] = MetricSpec(direction=direction, range=mean.bounds)
            export.reported_aggregates.pop((key, ""), None)
            self._scoring[key] = task.hash_scoring(metric, filter_name)
        self._columns[metric, filter_name] = key, mean

    def _validate_document_counts(self, doc_ids: dict[str, set[int]]) -> None:
        expected_count = self._task.sample_count or len(self._scores)
        # If documents log different metrics, `sample_count` is the count of one metric.
        if expected_count in self._metric_counts.values():
            expected_count = len(self._scores)
        for name in self._task.list_filters() if self._task.aggregates else list(doc_ids):
            if (count := len(doc_ids[name])) != expected_count or not count:
                cause = f"{self._subject} contain {count} of {expected_count} documents"
                raise InputError(f"{cause} for the filter {quote(name)}", fix=_SINGLE_RUN_FIX)

    def _validate_metrics_logged(self) -> None:
        """Refuse samples that lack every document of a metric that the results file reports."""
        for key, aggregate in self._task.aggregates.items():
            metric, _, filter_name = key.partition(",")
            is_mean = self._task.get_settings(metric).get("aggregation") == "mean"
            is_logged = (metric, filter_name or "none") in self._metric_counts
            if is_mean and aggregate is not None and not is_logged:
                cause = f"{self._subject} contain no document with {quote(key)}"
                raise InputError(cause, fix=_SINGLE_RUN_FIX)

    def _verify_aggregate(self, key: str, accumulator: Mean | None) -> None:
        """Check `accumulator` against the results file; record an aggregate on another scale."""
        task, selected = self._task, self._export.options.metrics
        if accumulator is None:
            if not task.aggregates and (not selected or key in selected):
                raise InputError(
                    f"{quote(key)} is computed over the whole task, and the samples lack it",
                    fix="give the run's results file or directory, or choose others with --metric",
                )
            return
        actual, reported = accumulator.compute_aggregate(), task.aggregates.get(key)
        if reported is None:
            reported = actual
        elif not math.isclose(reported, actual or 0, rel_tol=1e-4, abs_tol=1e-6):
            raise InputError(
                f"{self._subject} give {actual or 0:.6g} for {quote(key)}, "
                f"but the results file has {reported:.6g}",
                fix=f"{_SINGLE_RUN_FIX}, or compare aggregates with `--option samples=ignore`",
            )
        if accumulator.prefix:
            _record_aggregate(self._export, task, key, reported, is_derived=True)


def _record_aggregate(
    export: Export, task: Task, key: str, value: float | None, *, is_derived: bool
) -> None:
    direction, name = task.get_direction(key.partition(",")[0]), task.prefix + key
    export.metrics[name] = MetricSpec(
        direction=direction, role="derived" if is_derived else "score"
    )
    export.state_figure(name, value, weight=None)


def _build_result(task: Task, sample: Sample, scores: dict[str, Any]) -> Result:
    return Result(
        # The same document may belong to several tasks.
        case=[task.name, sample.doc] if task.prefix else sample.doc,
        scores=scores,
        label=f"{task.name} doc {sample.doc_id}" if task.prefix else f"doc {sample.doc_id}",
        recheck_id=f"{task.name}:{sample.doc_id}",
        fields=sample.doc,
        errored=is_unanswered(sample),
    )


def is_unanswered(sample: Sample) -> bool:
    """Return whether the generation is empty, which is lm-eval's only sign of a failed call."""
    answers = sample.resps[0] if len(sample.resps) == 1 else None
    is_empty = isinstance(answers, list) and all(answer in ("", None) for answer in answers)
    return is_empty and sample.target != ""


def _list_metrics(row: dict[str, Any]) -> list[str]:
    names = row.get("metrics")
    if not isinstance(names, list):  # Early versions did not list them.
        return [key for key in row if key not in _NON_METRIC_KEYS]
    return list(map(str, names))


def _is_selected(export: Export, filter_name: str) -> bool:
    return export.option("filter") in (None, filter_name)
