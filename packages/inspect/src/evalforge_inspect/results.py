"""Convert Inspect's samples to results. Epochs are repeats, unless a reducer combines them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import dropwhile, product, takewhile
from typing import Any

from evalforge_core.kit import NOT_APPLICABLE, Cell, Export, MetricSpec, Result, decode, quote
from evalforge_inspect.schema import Event, Log, Output, Reduction, Sample, Usage
from evalforge_inspect.scorers import GRADES, Scorers, parse_score

CACHED = "inspect_cached_rate"
GRADER_ERRORS = "inspect_grader_error_rate"

_MEASURES = {
    CACHED: MetricSpec(unit="ratio", role="measure"),
    GRADER_ERRORS: MetricSpec(direction="lower", unit="ratio", role="measure"),
}
_LETTER_COUNT = 26


class RunReader:
    def __init__(self, export: Export, log: Log) -> None:
        self._export = export
        self._log = log
        self._scorers = Scorers(log)
        sample_ids = map(str, log.eval.dataset.sample_ids or ())
        self._positions = {sample_id: row for row, sample_id in enumerate(sample_ids, 1)}
        # Each metric's scorer, and its key if that scorer returns a dict.
        self._sources: dict[str, tuple[str, str | None]] = {}
        self._letter_graded: set[str] = set()
        self._list_valued: set[str] = set()
        self._text_valued: set[str] = set()
        self._has_read_judges = False

    def convert_samples(
        self, samples: Iterable[Sample], load_reductions: Callable[[], list[Reduction]]
    ) -> list[Result]:
        results = list(map(self._convert_sample, samples))
        reduced = self._parse_reductions(load_reductions()) if self._scorers.reducer else {}
        scoring = self._register_metrics(is_reduced=bool(reduced))
        # Every scorer runs on every sample, so an absent score is missing.
        missing = dict.fromkeys(self._sources)
        for result in results:
            result.scores, result.scoring = {**missing, **result.scores}, scoring
        if reduced:
            self._apply_reduced_scores(results, reduced)
        self._record_reduced_aggregates()
        return results

    def _convert_sample(self, sample: Sample) -> Result:
        values = {scorer: score.value for scorer, score in (sample.scores or {}).items()}
        scores = self._parse_scores({} if sample.invalidation else values)
        grader_failed = sample.error is not None and _has_failed_in_scoring(sample)
        usages, metadata = sample.model_usage.values(), sample.metadata or {}
        costs = [usage.total_cost for usage in usages if usage.total_cost is not None]
        case_key, legacy_key = (
            _build_case_key(sample),
            (sample.input, sample.target, sample.choices),
        )
        task, sample_id = self._log.eval, str(sample.id)
        if sample.error is None:
            self._record_models(sample)
        return Result(
            case=case_key,
            own_id=sample_id,
            recheck_id=f"{task.task}:{sample_id}",
            former=None if case_key == legacy_key else (legacy_key, sample_id),
            label=sample_id if isinstance(sample.id, str) else f"sample {sample_id}",
            row=self._positions.get(sample_id),
            variant=task.model,
            scores=scores | {CACHED: _is_cached(sample), GRADER_ERRORS: grader_failed},
            fields={"id": sample.id, "task": task.task, "metadata": metadata, **metadata},
            errored=sample.error is not None and not grader_failed,
            latency_ms=None if sample.error else sample.total_time and sample.total_time * 1000,
            cost_usd=sum(costs) if costs and len(costs) == len(usages) else None,
            input_tokens=sum(map(_count_input_tokens, usages)) if usages else None,
            output_tokens=sum(usage.output_tokens for usage in usages) if usages else None,
        )

    def _record_models(self, sample: Sample) -> None:
        """Record the ids that the providers returned. Only one sample's events are decoded."""
        outputs = [("model", sample.output)]
        if not self._has_read_judges:
            self._has_read_judges = True
            events = decode(sample.events, list[Event] | None) or ()
            for event in dropwhile(lambda event: not _is_scoring_start(event), events):
                if event.event == "model":
                    outputs.append(("judge", decode(event.output, Output | None)))
        for role, output in outputs:
            if output and output.model:
                self._export.models[role].add(str(output.model))

    def _parse_scores(self, values: Mapping[str, Any]) -> dict[str, Cell]:
        scores: dict[str, Cell] = {}
        for scorer, score in values.items():
            for key, value in score.items() if isinstance(score, dict) else [(None, score)]:
                name = scorer if key is None else f"{scorer}.{key}"
                if isinstance(value, list):
                    self._list_valued.add(name)
                elif (number := parse_score(value)) is not None:
                    scores[name], self._sources[name] = number, (scorer, key)
                    if isinstance(value, str) and value in GRADES:
                        self._letter_graded.add(name)
                elif key is not None and value is not None:
                    self._text_valued.add(name)
        return scores

    def _register_metrics(self, *, is_reduced: bool) -> dict[str, str]:
        """Register every metric, and return the scoring hashes of those that have scores."""
        export, scorers, scoring = self._export, self._scorers, {}
        export.former_scoring = {}
        for name, (scorer, _) in self._sources.items():
            scoring[name] = scorers.hash_scoring(scorer, is_reduced=is_reduced)
            # The first release always averaged epochs, so reduced scores are not comparable.
            if not is_reduced:
                export.former_scoring[scoring[name]] = scorers.hash_options(scorer)
        seen = {*(scorer for scorer, _ in self._sources.values()), *self._list_valued}
        self._sources |= {name: (name, None) for name in scorers.by_name if name not in seen}
        for name, (scorer, key) in self._sources.items():
            is_higher = name in self._letter_graded or scorers.is_higher_better(scorer, key)
            spec = MetricSpec(direction="higher" if is_higher else "neutral", average="cases")
            export.metrics[name] = spec
        export.metrics |= _MEASURES
        for name in sorted(self._list_valued):
            export.notes.append(f"Left out {quote(name)}: its scores are lists.")
        for name in sorted(self._text_valued - self._sources.keys()):
            export.notes.append(f"Left out {quote(name)}: its values are not scores.")
        return scoring

    def _parse_reductions(self, reductions: list[Reduction]) -> dict[str, dict[str, Cell]]:
        """Return the reducer's scores by sample id."""
        values: dict[str, dict[str, Any]] = defaultdict(dict)
        for reduction in reductions:
            if reduction.reducer == self._scorers.reducer:
                for sample in reduction.samples:
                    values[str(sample.sample_id)][reduction.scorer] = sample.value
        reduced = {sample_id: self._parse_scores(scores) for sample_id, scores in values.items()}
        return reduced if any(reduced.values()) else {}

    def _apply_reduced_scores(
        self, results: list[Result], reduced: dict[str, dict[str, Cell]]
    ) -> None:
        """Assign each `reduced` score to its lowest epoch only, whose details explain a failure."""
        epochs: dict[tuple[str, str], list[Result]] = defaultdict(list)
        for result, name in product(results, self._sources):
            if result.scores[name] is not None:
                epochs[str(result.own_id), name].append(result)
        for (sample_id, name), scored in epochs.items():
            lowest = min(scored, key=lambda result: float(result.scores[name] or 0))
            for result in scored:
                score = reduced.get(sample_id, {}).get(name) if result is lowest else NOT_APPLICABLE
                result.scores = {**result.scores, name: score}

    def _record_reduced_aggregates(self) -> None:
        """Record the log's aggregate for each metric whose reducer is not the mean."""
        entries = self._log.results.scores if self._log.results else []
        averaged = {entry.name for entry in entries if entry.reducer in (None, "mean")}
        for entry in reversed(entries):
            name = entry.name if entry.name in self._sources else f"{entry.scorer}.{entry.name}"
            statistic = entry.metrics.get("accuracy") or entry.metrics.get("mean")
            if statistic and entry.name not in averaged:
                self._export.state_figure(
                    name, statistic.value, weight=entry.scored_samples, variant=self._log.eval.model
                )


def format_choice(index: int) -> str:
    return chr(ord("A") + index) if index < _LETTER_COUNT else str(index - _LETTER_COUNT + 1)


def _build_case_key(sample: Sample) -> tuple[Any, Any, Any]:
    """Return the input, target and sorted choices, so that shuffling does not change the id."""
    if not sample.choices:
        return sample.input, sample.target, sample.choices
    choices = sorted(sample.choices)
    letters = {
        format_choice(index): format_choice(choices.index(choice))
        for index, choice in enumerate(sample.choices)
    }
    if isinstance(sample.target, str):
        return sample.input, letters.get(sample.target, sample.target), choices
    return sample.input, sorted(letters.get(target, target) for target in sample.target), choices


def _count_input_tokens(usage: Usage) -> float:
    """Add the provider's cache reads and writes, unless `usage.input_tokens` includes them."""
    if usage.total_tokens == usage.input_tokens + usage.output_tokens:
        return usage.input_tokens
    cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return usage.input_tokens + cached


def _has_failed_in_scoring(sample: Sample) -> bool:
    events = decode(sample.events, list[Event] | None) or ()
    return any(map(_is_scoring_start, takewhile(lambda event: event.event != "error", events)))


def _is_cached(sample: Sample) -> bool:
    """Return whether the cache served every model call of the solver."""
    if b'"read"' not in bytes(sample.events):
        return False
    events = decode(sample.events, list[Event] | None) or ()
    solver_events = takewhile(lambda event: not _is_scoring_start(event), events)
    return {event.cache == "read" for event in solver_events if event.event == "model"} == {True}


def _is_scoring_start(event: Event) -> bool:
    return event.event in ("span_begin", "step") and event.type in ("scorers", "scorer")
