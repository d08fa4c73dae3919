"""The decoded fields of results schema 3. All others are skipped unparsed."""

from typing import Any

from evalforge_core.kit import Raw, Struct, decode

NULL = Raw(b"null")
_FAILURE_REASON_ERROR = 2


class CamelStruct(Struct, rename="camel", kw_only=True, gc=False):
    pass


class Usage(CamelStruct):
    prompt: float | None = None
    completion: float | None = None


class Response(CamelStruct):
    cost: float | None = None
    cached: bool | None = None
    latency_ms: float | None = None
    token_usage: Usage | None = None
    metadata: Raw = NULL


class Grading(CamelStruct):
    named_score_weights: dict[str, float] | None = None
    component_results: Raw = NULL


class TestCase(CamelStruct, rename={"assertions": "assert"}):
    description: Any = None
    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[Raw] | None = None
    options: Raw = NULL
    threshold: float | None = None
    assertScoringFunction: Any = None


class Provider(CamelStruct):
    id: str | None = None
    label: str | None = None


class Prompt(CamelStruct):
    raw: Any = None
    label: str | None = None


class Row(CamelStruct, kw_only=True):
    success: bool
    score: float | None
    prompt_idx: int = 0
    test_idx: int | None = None
    repeat_group_id: str | None = None
    test_case: TestCase | None = None
    vars: Raw = NULL
    named_scores: dict[str, float | bool | None] | None = None
    grading_result: Grading | None = None
    response: Response | None = None
    failure_reason: int | None = None
    error: Raw = NULL
    cost: float | None = None
    latency_ms: float | None = None
    provider: Raw = NULL
    prompt: Raw = NULL

    @property
    def variables(self) -> dict[str, Any]:
        if self.test_case and self.test_case.vars:
            return self.test_case.vars
        return decode(self.vars, dict | None) or {}

    @property
    def errored(self) -> bool:
        if self.failure_reason is not None:
            return self.failure_reason == _FAILURE_REASON_ERROR
        # Before failureReason existed, an error was a failure that was never graded.
        return not (self.success or self.grading_result or self.named_scores) and self.error != NULL


class ColumnMetrics(CamelStruct):
    test_pass_count: int = 0
    test_fail_count: int = 0
    test_error_count: int = 0
    named_scores: dict[str, float | bool | None] = {}
    named_scores_count: dict[str, float] = {}
    named_score_weights: dict[str, float] = {}

    @property
    def row_count(self) -> int:
        return self.test_pass_count + self.test_fail_count + self.test_error_count


class Column(CamelStruct):
    metrics: ColumnMetrics | None = None


class Stats(CamelStruct):
    successes: int
    failures: int
    errors: int | None = None


class Summary(CamelStruct):
    version: Any = None
    results: list[Raw] = []
    prompts: list[Column] = []
    stats: Stats | None = None


class Config(CamelStruct):
    base_path: str | None = None
    redteam: Raw = NULL


class Metadata(CamelStruct):
    promptfoo_version: str | None = None


class OutputFile(CamelStruct):
    results: Summary
    eval_id: str | None = None
    config: Config | None = None
    metadata: Metadata | None = None
