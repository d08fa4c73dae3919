"""The decoded fields of an EvaluationReport."""

from typing import Any

from evalforge_core.kit import Raw, Struct


class Evaluator(Struct, gc=False):
    name: str
    arguments: Any = None


class Outcome(Struct, gc=False):
    value: float | bool | None = None
    source: Evaluator | None = None
    evaluator_version: str | None = None


class EvaluatorFailure(Struct, gc=False):
    name: str
    source: Evaluator | None = None


class Case(Struct, gc=False):
    """A case, or a task failure, which has only the first five fields."""

    name: str
    inputs: Any
    expected_output: Any = None
    metadata: Any = None
    source_case_name: str | None = None
    scores: dict[str, Outcome] = {}
    assertions: dict[str, Outcome] = {}
    labels: dict[str, Raw] = {}
    metrics: dict[str, float | None] = {}
    evaluator_failures: list[EvaluatorFailure] = []
    task_duration: float | None = None


class Report(Struct):
    cases: list[Raw]
    failures: list[Raw] = []


class OutcomeText(Struct):
    value: Any = None
    reason: str | None = None


class FailureText(Struct):
    name: str = ""
    error_message: str = ""


class CaseText(FailureText):
    inputs: Any = None
    expected_output: Any = None
    output: Any = None
    assertions: dict[str, OutcomeText] | None = None
    scores: dict[str, OutcomeText] | None = None
    evaluator_failures: list[FailureText] | None = None
