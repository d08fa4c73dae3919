"""Extract a row's input, output and assertion text."""

import re
from typing import Any

from evalforge_core.kit import CaseDetails, Raw, decode, readable
from evalforge_promptfoo.schema import CamelStruct, Row

_MODEL_GRADED = re.compile(
    r"(not-)?(promptfoo:redteam:|model-graded-|context-|conversation-|trajectory:goal"
    r"|\w+-rubric|g-eval|factuality|answer-relevance|select-best|classifier|moderation|pi$)"
)
_REFERENCE_ASSERTIONS = {
    "equals",
    "factuality",
    "model-graded-factuality",
    "similar",
    "levenshtein",
}


class Component(CamelStruct, rename={"passed": "pass"}):
    passed: bool | None = None
    reason: Any = None
    assertion: dict[str, Any] | None = None


class Grading(CamelStruct):
    component_results: list[Component | None] | None = None


class Text(CamelStruct):
    raw: Any = None
    output: Any = None


class RowText(CamelStruct):
    prompt: Text | None = None
    response: Text | None = None
    grading_result: Grading | None = None
    error: Any = None


def extract_details(raw: Raw) -> CaseDetails:
    row, text = decode(raw, Row), decode(raw, RowText)
    components = text.grading_result.component_results if text.grading_result else None
    expected, failed, reasons = [], [], []
    for component in filter(None, components or ()):
        assertion = component.assertion or {}
        kind, value = str(assertion.get("type", "assert-set")), readable(assertion.get("value"))
        reason, is_model_graded = readable(component.reason), _MODEL_GRADED.match(kind)
        if value and kind in _REFERENCE_ASSERTIONS:
            expected.append(value)
        if reason and is_model_graded:
            reasons.append(f"{assertion.get('metric') or kind}: {reason}")
        if component.passed is False:
            # A red-team grader's value is its whole prompt.
            rubric = None if "redteam" in kind else value
            message = rubric if is_model_graded else reason or value
            failed.append(f"{kind}: {message}" if message else kind)
    error, variables = readable(text.error), row.variables
    # Show a red-team probe as it was before a strategy encoded it.
    probe = ((row.test_case and row.test_case.metadata) or {}).get("originalText")
    if probe and probe not in variables.values():
        variables = variables | {"original probe": probe}
    row_input = readable(next(iter(variables.values())) if len(variables) == 1 else variables)
    return CaseDetails(
        input=row_input or readable(text.prompt and text.prompt.raw),
        expected="\n".join(expected) or None,
        actual=readable(text.response and text.response.output),
        # With grading results stripped, `error` is the only record of a failed assertion.
        failed_assertions=failed or ([error] if error and not row.errored else []),
        reasons=reasons,
        error=error.partition("\n    at ")[0] if error and row.errored else None,
    )
