"""Convert promptfoo's rows to results."""

import math
import re
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from evalforge_core.kit import Export, MetricSpec, Result, decode, fingerprint
from evalforge_promptfoo.identity import (
    REDACTED,
    Scoring,
    build_case_key,
    build_recheck_id,
    disambiguate_case,
    format_prompt_name,
    format_provider_name,
    hash_scoring,
    list_model_ids,
)
from evalforge_promptfoo.schema import NULL, Column, Config, Grading, Response, Row, TestCase, Usage

PASS_RATE = "promptfoo_pass_rate"
MEAN_SCORE = "promptfoo_mean_score"
CACHED = "promptfoo_cached_rate"
GRADER_ERRORS = "promptfoo_grader_error_rate"

_BUILT_IN_METRICS = {
    PASS_RATE: MetricSpec(direction="higher", unit="ratio"),
    MEAN_SCORE: MetricSpec(direction="higher"),
    CACHED: MetricSpec(unit="ratio", role="measure"),
    GRADER_ERRORS: MetricSpec(direction="lower", unit="ratio", role="measure"),
}
_PROBE_KEYS = {"strategyId", "severity", "pluginConfig", "purpose", "goal"}
_NO_TEST, _NO_RESPONSE, _NO_USAGE, _NO_GRADING = TestCase(), Response(), Usage(), Grading()
# Only the stack shows that a grader threw. Other assertions can throw on a bad output.
_GRADER_FRAME = re.compile(rb"\\n +at (async )?(callGradingProvider|matches[A-Z])")


class ColumnStats:
    """Statistics of one provider with one prompt, both taken from the first `row`."""

    def __init__(self, row: Row) -> None:
        self.key = str(row.prompt_idx)
        self.provider, self.prompt = bytes(row.provider), bytes(row.prompt)
        self.latencies = array("d")
        self.has_response = self.has_timed_response = self.lacks_weights = False
        self.models: set[str] = set()


class Accumulator:
    """State across rows, which `read_halves` merges between processes."""

    def __init__(self) -> None:
        self.pass_count = 0
        self.columns: dict[int, ColumnStats] = {}
        self.score_names: set[str] = set()
        self.judges: set[str] = set()
        self.former_scoring: dict[Hashable, Hashable] = {}
        # Scores that a script or template names, rather than an assertion.
        self.dynamic_names: set[str] = set()
        # The group id and position of each repeated row.
        self.repeats: list[tuple[str, int]] = []
        # Results that depend on other rows, with their scoring if they errored, and their group id.
        self.deferred: list[tuple[Result, Scoring | None, str | None]] = []

    def update(self, later: Accumulator) -> None:
        for index, other in later.columns.items():
            if (column := self.columns.setdefault(index, other)) is not other:
                column.latencies += other.latencies
                column.has_response |= other.has_response
                column.has_timed_response |= other.has_timed_response
                column.lacks_weights |= other.lacks_weights
                column.models |= other.models
        self.pass_count += later.pass_count
        self.score_names |= later.score_names
        self.judges |= later.judges
        self.former_scoring |= later.former_scoring
        self.dynamic_names |= later.dynamic_names
        self.repeats += later.repeats
        self.deferred += later.deferred


class RunReader:
    def __init__(self, export: Export, config: Config | None = None) -> None:
        self.accumulator = Accumulator()
        self._export = export
        self._base_path = (config and config.base_path) or export.option("base-path")
        self._is_red_team = config is not None and config.redteam != NULL

    def convert_rows(self, rows: Iterable[Row], start: int = 0) -> Iterator[Result]:
        """Yield the results that depend on no other row, and defer the rest to `finalize`."""
        for index, row in enumerate(rows, start):
            scoring = hash_scoring(row.test_case or _NO_TEST, self._base_path)
            if scoring.unjudged:
                self._exclude_judge(scoring, row)
            errored, group_id = row.errored, row.repeat_group_id
            result = self._convert_row(row, scoring, index, errored)
            if group_id and result.row is not None:
                self.accumulator.repeats.append((group_id, result.row))
            if errored or result.case is None:
                self.accumulator.deferred.append((result, scoring if errored else None, group_id))
            else:
                yield result

    def finalize(self) -> Iterator[Result]:
        """Yield the deferred results, then declare the run's metrics and variants."""
        export, state = self._export, self.accumulator
        first_positions = dict(sorted(state.repeats, reverse=True))
        repeat_positions = sorted({row for _, row in state.repeats} - {*first_positions.values()})
        for result, scoring, group_id in state.deferred:
            if scoring:
                self._add_missing_scores(result, scoring)
            # promptfoo numbers each repeat, but a positional id needs the position of the test.
            if result.case is None and result.row is not None:
                first = first_positions[group_id] if group_id else result.row
                if (position := first - bisect(repeat_positions, first)) != result.row:
                    result.former = result.former or (["position", result.row], None)
                    result.row = position
            yield result
        export.metrics |= dict.fromkeys(state.score_names, MetricSpec(direction="higher"))
        export.metrics |= _BUILT_IN_METRICS
        export.models["judge"] |= state.judges
        export.former_scoring = state.former_scoring or None
        name_counts: Counter[str] = Counter()
        for _, column in sorted(state.columns.items()):
            provider = format_provider_name(column.provider)
            name = f"{provider} / {format_prompt_name(column.prompt)}"
            name_counts[name] += 1
            count = name_counts[name]
            export.variants[column.key] = name if count == 1 else f"{name} ({count})"
            if column.has_response:
                configured = list_model_ids(b'{"provider":%b}' % column.provider)
                export.models["model"].update(column.models or configured)
            # If every call failed, the times measure the outage and not the provider.
            if column.has_timed_response and (times := column.latencies):
                mean = math.fsum(time / len(times) for time in times)
                export.state_figure("latency_ms", mean, weight=len(times), variant=column.key)

    def record_column_aggregates(self, columns: list[Column]) -> None:
        """Record derived metrics, and the means of named scores whose rows lack weights."""
        export, state = self._export, self.accumulator
        for index, column in enumerate(columns):
            stats, metrics = state.columns.get(index), column.metrics
            if metrics is None or stats is None:
                continue
            lacks_weights = stats.lacks_weights and metrics.row_count == len(stats.latencies)
            for name, total in metrics.named_scores.items():
                weight = metrics.named_score_weights.get(name)
                weight = weight or metrics.named_scores_count.get(name)
                if not weight and name not in state.score_names and name not in _BUILT_IN_METRICS:
                    export.metrics[name] = MetricSpec(role="derived", range=None)
                    export.state_figure(name, total, weight=None, variant=stats.key)
                elif weight and total is not None and lacks_weights:
                    export.state_figure(name, total / weight, weight=weight, variant=stats.key)

    def _exclude_judge(self, scoring: Scoring, row: Row) -> None:
        """Let a deterministic score pair across a change of judge. Earlier baselines hash it in."""
        # The case makes the hash unique, so that it maps back to exactly one former hash.
        case = fingerprint(build_case_key(row.variables, None, self._base_path))
        for name, digest in scoring.unjudged.items():
            self.accumulator.former_scoring[digest + case] = scoring.by_metric[name]
            scoring.by_metric[name] = digest + case

    def _add_missing_scores(self, result: Result, scoring: Scoring) -> None:
        """Mark the assertions' scores and all dynamic scores missing in an errored `result`."""
        static = {name: digest for name, digest in scoring.by_metric.items() if "{{" not in name}
        self.accumulator.score_names.update(static)
        missing = dict.fromkeys(static.keys() | self.accumulator.dynamic_names)
        result.scores, result.scoring = {**missing, **result.scores}, {**static, **result.scoring}

    def _convert_row(self, row: Row, scoring: Scoring, index: int, errored: bool) -> Result:
        test, response = row.test_case or _NO_TEST, row.response or _NO_RESPONSE
        grading, state = row.grading_result or _NO_GRADING, self.accumulator
        if (column := state.columns.get(row.prompt_idx)) is None:
            column = state.columns[row.prompt_idx] = ColumnStats(row)
        state.pass_count += row.success
        column.has_response |= not errored
        # A cache hit that lacks the original call's latency measures only the lookup.
        is_lookup = response.cached and response.latency_ms is None
        column.has_timed_response |= not errored and not is_lookup
        if row.latency_ms is not None and not is_lookup:
            column.latencies.append(row.latency_ms)
        if b'"model"' in bytes(response.metadata):
            match decode(response.metadata):
                case {"model": str(model)}:
                    column.models.add(model)
        for raw in map(bytes, (test.options, *(test.assertions or ()))):
            if b'"provider"' in raw:
                state.judges.update(list_model_ids(raw))

        scores: dict[str, Any] = row.named_scores or {}
        state.score_names.update(scores)
        digests = scoring.by_metric
        if digests.keys() != scores.keys():
            state.dynamic_names |= scores.keys() - digests.keys()
            digests = {name: digests.get(name, scoring.overall) for name in scores}
        if scores and not grading.named_score_weights:
            column.lacks_weights = True
        grader_failed = _has_grader_error(row, grading, errored)
        scores[PASS_RATE], scores[MEAN_SCORE] = row.success, row.score
        scores[CACHED], scores[GRADER_ERRORS] = bool(response.cached), grader_failed

        variables, metadata, label = row.variables, test.metadata or {}, test.description
        fields = {"description": label, "vars": variables, "metadata": metadata}
        fields |= variables | metadata
        if "pluginId" in metadata and (self._is_red_team or metadata.keys() & _PROBE_KEYS):
            self._export.drawn_by = ("plugin", "strategy")
            fields["plugin"] = metadata["pluginId"]
            fields["strategy"] = metadata.get("strategyId") or "basic"
        usage = response.token_usage or _NO_USAGE
        has_tokens = usage.prompt or usage.completion
        # `row.cost` is 0 for a free call, but also for an unreported cost or a cache hit.
        has_cost = row.cost or (response.cost is not None and not response.cached)
        is_timed = not errored and not is_lookup
        uses_id_column = self._export.options.id_column
        result = Result(
            case=build_case_key(variables, label, self._base_path),
            recheck_id=None if uses_id_column and not label else build_recheck_id(variables, label),
            index=index,
            scores=scores,
            scoring={**digests, PASS_RATE: scoring.overall, MEAN_SCORE: scoring.overall},
            weights=grading.named_score_weights or {},
            label=label,
            row=(index if row.test_idx is None else row.test_idx) + 1,
            variant=column.key,
            fields=fields,
            errored=errored and not grader_failed,
            latency_ms=row.latency_ms if is_timed else None,
            cost_usd=(row.cost or response.cost) if has_cost else None,
            input_tokens=(usage.prompt or 0) if has_tokens else None,
            output_tokens=(usage.completion or 0) if has_tokens else None,
        )
        if REDACTED in variables.values() or "originalText" in metadata:
            disambiguate_case(result, row, metadata)
        return result


def _has_grader_error(row: Row, grading: Grading, errored: bool) -> bool:
    """Return whether a grader threw the error of `row`, or reported an error in `grading`."""
    if errored:
        return _GRADER_FRAME.search(bytes(row.error)) is not None
    if b'"graderError"' not in bytes(grading.component_results):
        return False
    components = decode(grading.component_results, list[dict[str, Any] | None])
    metadata = ((component or {}).get("metadata") for component in components)
    return any(isinstance(entry, dict) and entry.get("graderError") for entry in metadata)
