"""Extracts the conversation and the verdicts of one run of a case."""

from evalforge_core.kit import CaseDetails, readable
from evalforge_google_adk.schema import (
    FAILED,
    NOT_EVALUATED,
    CaseResult,
    Invocation,
    MetricResult,
    extract_text,
)


def extract_details(case: CaseResult) -> CaseDetails:
    if case.has_crashed:
        return CaseDetails(error="The agent raised. ADK writes the error only to its log.")
    metrics, turns = case.overall_eval_metric_results, case.eval_metric_result_per_invocation
    actual = [turn.actual_invocation for turn in turns]
    expected = [turn.expected_invocation for turn in turns if turn.expected_invocation]
    # An overall rubric score has no rationale of its own if the turns have theirs.
    turn_metrics = [metric for turn in turns for metric in turn.eval_metric_results]
    unevaluated = [m.metric_name for m in metrics if m.eval_status == NOT_EVALUATED]
    return CaseDetails(
        input="\n".join(extract_text(turn.user_content) for turn in actual) or None,
        expected=_format_responses(expected),
        actual=_format_responses(actual),
        failed_assertions=[
            f"{metric.metric_name}: {metric.score} (threshold {metric.get_threshold()})"
            for metric in metrics
            if metric.eval_status == FAILED
        ],
        reasons=_list_rationales(turn_metrics) or _list_rationales(metrics),
        error=f"Not evaluated: {', '.join(unevaluated)}" if unevaluated else None,
    )


def _format_responses(turns: list[Invocation]) -> str | None:
    lines = []
    for turn in turns:
        lines += [f"{call.name}({readable(call.args) or ''})" for call in turn.list_tool_calls()]
        lines.append(extract_text(turn.final_response))
    return "\n".join(filter(None, lines)) or None


def _list_rationales(metrics: list[MetricResult]) -> list[str]:
    rubrics = [r for metric in metrics if metric.details for r in metric.details.rubric_scores]
    rubrics.sort(key=lambda rubric: rubric.score or 0)
    return [f"{r.rubric_id} ({r.score}): {r.rationale}" for r in rubrics if r.rationale]
