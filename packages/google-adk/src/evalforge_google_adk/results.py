"""Converts each run of a case to a result. Directions of custom metrics come from verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from evalforge_core.kit import (
    Cell,
    Direction,
    Export,
    InputError,
    MetricSpec,
    Result,
    fingerprint,
    metric_spec,
    quote,
)
from evalforge_google_adk.schema import (
    FAILED,
    INFORMATIONAL,
    NOT_EVALUATED,
    PASSED,
    CaseResult,
    MetricResult,
    extract_text,
)

PASS_RATE = "adk_pass_rate"

_QUALITY = MetricSpec(direction="higher", average="cases")
_EFFICIENCY = MetricSpec(direction="lower", unit="count", role="measure", range=None)
_BUILT_IN_METRICS = {
    # Higher is better for `hallucinations_v1` too: it is the share of supported sentences.
    **dict.fromkeys(
        (
            *("tool_trajectory_avg_score", "tool_parameter_match", "response_match_score"),
            *("final_response_match_v2", "safety_v1", "hallucinations_v1"),
            *("rubric_based_final_response_quality_v1", "rubric_based_tool_use_quality_v1"),
            *("rubric_based_multi_turn_trajectory_quality_v1", "multi_turn_task_success_v1"),
            *("multi_turn_trajectory_quality_v1", "multi_turn_tool_use_quality_v1"),
            "per_turn_user_simulator_quality_v1",
        ),
        _QUALITY,
    ),
    "response_evaluation_score": replace(_QUALITY, range=(1, 5)),
    "tool_call_count_v1": _EFFICIENCY,
    "inference_call_count_v1": _EFFICIENCY,
    "token_usage_v1": replace(_EFFICIENCY, unit="tokens"),
    "invocation_duration_v1": replace(_EFFICIENCY, unit="s"),
}
_STATUS_SCORES: dict[int, Cell] = {PASSED: 1.0, FAILED: 0.0}
_NON_SCORING_KEYS = {"threshold", "parallelism_limit"}


class RunReader:
    def __init__(self, export: Export) -> None:
        self._export = export
        self._directions: dict[str, set[Direction]] = defaultdict(set)
        """For each metric, the directions that its verdicts show."""
        self._has_verdicts = False

    def convert_cases(self, cases: Iterable[CaseResult]) -> Iterator[Result]:
        yield from map(self._convert_case, cases)
        self._export.metrics |= {name: self._build_spec(name) for name in self._directions}
        if self._has_verdicts:
            self._export.metrics[PASS_RATE] = replace(_QUALITY, unit="ratio")

    def _convert_case(self, case: CaseResult) -> Result:
        metrics, turns = case.overall_eval_metric_results, case.eval_metric_result_per_invocation
        scores: dict[str, Cell] = {}
        scoring, thresholds = {}, {}
        for metric in metrics:
            if (name := metric.metric_name) in scores or name == PASS_RATE:
                cause = f"the case {quote(case.eval_id)} has two metrics named {quote(name)}"
                raise InputError(cause, fix="give each metric its own name")
            scores[name] = None if metric.eval_status == NOT_EVALUATED else metric.score
            scoring[name] = self._hash_scoring(metric)
            self._record_direction(metric)
            if (threshold := metric.get_threshold()) is not None:
                thresholds[name] = scoring[name], float(threshold)
        if thresholds or case.final_eval_status in _STATUS_SCORES:
            self._has_verdicts = True
            scores[PASS_RATE] = _STATUS_SCORES.get(case.final_eval_status)
        if thresholds:
            scoring[PASS_RATE] = fingerprint(sorted(thresholds.items()))
        events = (event for turn in turns for event in turn.actual_invocation.list_events())
        self._export.models["model"].update(filter(None, (e.model_version for e in events)))
        usages = [
            metric.details.token_usage_details
            for turn in turns
            for metric in turn.eval_metric_results
            if metric.details and metric.details.token_usage_details
        ]
        seconds = _sum_known([turn.actual_invocation.duration for turn in turns])
        return Result(
            # A run that crashed holds nothing of the conversation, so only the ids identify it.
            case=(case.eval_set_id, case.eval_id),
            label=case.eval_id,
            recheck_id=case.eval_id,
            scores=scores,
            scoring=scoring,
            reference=_build_reference(case),
            fields={"eval_id": case.eval_id, "eval_set_id": case.eval_set_id or None},
            unscored=not metrics,
            errored=case.has_crashed,
            latency_ms=seconds and seconds * 1000,
            input_tokens=_sum_known([usage.input_tokens for usage in usages]),
            output_tokens=_sum_known([usage.output_tokens for usage in usages]),
        )

    def _hash_scoring(self, metric: MetricResult) -> str:
        """Hash what decides the score of `metric`, and record its judge."""
        settings = {"judge_model_options": metric.judge_model_options} | metric.criterion
        match settings["judge_model_options"]:
            case {"judge_model": str(judge)}:
                self._export.models["judge"].add(judge)
        return fingerprint([_strip_defaults(settings), metric.custom_function_path])

    def _record_direction(self, metric: MetricResult) -> None:
        directions = self._directions[metric.metric_name]
        score, threshold, status = metric.score, metric.get_threshold(), metric.eval_status
        if score is None or threshold is None or status in (NOT_EVALUATED, INFORMATIONAL):
            return
        if score > threshold or score < threshold:  # Neither holds for NaN.
            directions.add("higher" if (score > threshold) == (status == PASSED) else "lower")

    def _build_spec(self, name: str) -> MetricSpec:
        if spec := _BUILT_IN_METRICS.get(name):
            return spec
        directions = self._directions[name] or {metric_spec(name).direction}
        return replace(_QUALITY, direction=min(directions) if len(directions) == 1 else "neutral")


def _strip_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Omit the unset options in `settings`, to which each version of ADK adds."""
    nested = {k: _strip_defaults(v) if isinstance(v, dict) else v for k, v in settings.items()}
    return {key: value for key, value in nested.items() if value and key not in _NON_SCORING_KEYS}


def _build_reference(case: CaseResult) -> Any:
    """Return the expected conversation, or None if it is simulated or the run crashed."""
    turns = (turn.expected_invocation for turn in case.eval_metric_result_per_invocation)
    return [
        [
            extract_text(turn.user_content),
            extract_text(turn.final_response),
            [[call.name, call.args] for call in turn.list_tool_calls()],
        ]
        for turn in turns
        if turn
    ] or None


def _sum_known(values: list[float | None]) -> float | None:
    return sum(filter(None, values)) if values and None not in values else None
