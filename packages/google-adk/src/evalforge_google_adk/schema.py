"""The fields of ADK's `EvalCaseResult` that the adapter decodes, in snake case."""

from typing import Any, Literal

from evalforge_core.kit import Struct

PASSED, FAILED, NOT_EVALUATED, INFORMATIONAL = 1, 2, 3, 4

type Status = Literal[1, 2, 3, 4]


class RubricScore(Struct):
    rubric_id: str = ""
    rationale: str | None = None
    score: float | None = None


class TokenUsage(Struct):
    input_tokens: float | None = None
    output_tokens: float | None = None


class MetricDetails(Struct):
    rubric_scores: list[RubricScore] = []
    token_usage_details: TokenUsage | None = None


class MetricResult(Struct):
    metric_name: str
    eval_status: Status
    score: float | None = None
    threshold: float | None = None
    criterion: dict[str, Any] = {}
    judge_model_options: dict[str, Any] = {}
    """Only in versions that have no `criterion`."""
    custom_function_path: str | None = None
    details: MetricDetails | None = None

    def get_threshold(self) -> float | None:
        threshold = self.criterion.get("threshold")
        return threshold if isinstance(threshold, int | float) else self.threshold


class ToolCall(Struct):
    name: str = ""
    args: Any = None


class Part(Struct):
    text: str = ""
    thought: bool = False
    function_call: ToolCall | None = None


class Content(Struct):
    parts: list[Part] = []


class Event(Struct):
    content: Content | None = None
    model_version: str | None = None


class IntermediateData(Struct):
    tool_uses: list[ToolCall] = []
    invocation_events: list[Event] = []


class Invocation(Struct):
    """One turn of a conversation."""

    user_content: Content | None = None
    final_response: Content | None = None
    intermediate_data: IntermediateData | None = None
    duration: float | None = None

    def list_events(self) -> list[Event]:
        return self.intermediate_data.invocation_events if self.intermediate_data else []

    def list_tool_calls(self) -> list[ToolCall]:
        parts = (p for event in self.list_events() if event.content for p in event.content.parts)
        calls = [part.function_call for part in parts if part.function_call]
        return calls + (self.intermediate_data.tool_uses if self.intermediate_data else [])


class InvocationResult(Struct):
    actual_invocation: Invocation
    expected_invocation: Invocation | None = None
    eval_metric_results: list[MetricResult] = []


class CaseResult(Struct):
    """One run of one case."""

    eval_id: str
    final_eval_status: Status
    eval_set_id: str = ""
    overall_eval_metric_results: list[MetricResult] = []
    eval_metric_result_per_invocation: list[InvocationResult] = []

    @property
    def has_crashed(self) -> bool:
        """Whether inference raised, which ADK writes as a failure with no metric."""
        return self.final_eval_status == FAILED and not self.overall_eval_metric_results


def extract_text(content: Content | None) -> str:
    parts = content.parts if content else []
    return "\n".join(part.text for part in parts if part.text and not part.thought)
