"""The decoded fields: snake_case in an EvaluationResult, and camelCase in a test run."""

from typing import Any

from evalforge_core.kit import Raw, Struct

NULL = Raw(b"null")


class BaseStruct(Struct, kw_only=True, gc=False):
    pass


class Opaque(BaseStruct):
    """An object of which only the presence is read."""


class Condition(Struct, frozen=True, order=True, gc=False):
    kind: str = ""
    condition: str = ""


class Expectations(BaseStruct):
    score: float | None = None
    success: bool | None = None
    evaluationModel: str | None = None
    verdicts: list[Condition] = []

    def to_metric(self) -> MetricData:
        """Return a test run's expectations as the metric that an EvaluationResult contains."""
        return MetricData(
            name="Expectations",
            score=self.score,
            threshold=1.0,
            success=self.success,
            strict_mode=True,
            evaluation_model=self.evaluationModel,
            expectations_data=self,
        )


class MetricData(BaseStruct, kw_only=True):
    name: str
    score: float | bool | None = None
    threshold: float | None = None
    success: bool | None = None
    flaky: bool | None = None
    strict_mode: bool | None = None
    strictMode: bool | None = None
    evaluation_model: str | None = None
    evaluationModel: str | None = None
    verbose_logs: Raw = Raw()
    verboseLogs: Raw = Raw()
    expectations_data: Expectations | None = None
    expectationsData: Expectations | None = None


class Classification(BaseStruct, kw_only=True):
    name: str
    success: bool | None = None
    expected_label: Any = None
    evaluation_model: str | None = None


class Turn(BaseStruct):
    role: str | None = None
    content: Any = None


class Span(BaseStruct, rename="camel"):
    metrics_data: list[MetricData] | None = None


class Trace(BaseStruct, rename="camel"):
    status: str | None = None
    base_spans: list[Span] | None = None
    agent_spans: list[Span] | None = None
    llm_spans: list[Span] | None = None
    retriever_spans: list[Span] | None = None
    tool_spans: list[Span] | None = None

    def list_metrics(self) -> list[MetricData]:
        kinds = (
            self.base_spans,
            self.agent_spans,
            self.llm_spans,
            self.retriever_spans,
            self.tool_spans,
        )
        return [data for spans in kinds for span in spans or () for data in span.metrics_data or ()]


class Case(BaseStruct):
    name: str | None = None
    success: bool | None = None
    input: Any = None
    expected_output: Any = None
    context: Any = None
    turns: list[Turn] | None = None
    metrics_data: list[MetricData] | None = None
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None


class ResultCase(Case):
    index: int | None = None
    actual_output: Raw = NULL
    conversational: bool | None = None
    multimodal: bool | None = None
    classifications: list[Classification] | None = None

    @property
    def may_be_span(self) -> bool:
        return self.multimodal is None and not self.conversational

    def is_span_of(self, preceding_case: ResultCase) -> bool:
        """Spans follow their case in the same list, and never set `multimodal`."""
        return self.may_be_span and preceding_case.multimodal is not None


class RunCase(Case, rename="camel"):
    # Inherited fields keep their spelling unless they are declared again.
    expected_output: Any = None
    metrics_data: list[MetricData] | None = None
    additional_metadata: dict[str, Any] | None = None
    order: int | None = None
    tags: list[str] | None = None
    expected_tools: Any = None
    scenario: Any = None
    expected_outcome: Any = None
    token_cost: float | None = None
    completion_time: float | None = None
    trace: Trace | None = None
    expectations_data: Expectations | None = None
    images_mapping: dict[str, Opaque] | None = None


class TestRun(BaseStruct, rename="camel"):
    test_cases: list[Raw] | None = None
    conversational_test_cases: list[Raw] | None = None
    hyperparameters: Any = None


class File(TestRun, rename={"test_run_data": "testRunData"}):
    """Every kind of file: an EvaluationResult, a test run, or a test run in its wrapper."""

    test_results: list[Raw] | None = None
    test_run_data: TestRun | None = None
