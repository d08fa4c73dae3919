"""EvalForge's adapter for Ragas, whose exports are tables."""

import re
from typing import Any

from evalforge_core.kit import (
    Adapter,
    MetricSpec,
    Source,
    TableAdapter,
    Vocabulary,
    column_names,
    generic_metric,
    hookimpl,
    loose,
)

_SIGNATURE_COLUMNS = ({"user_input"}, {"retrieved_contexts"}, {"question", "contexts"})
_HIGHER = MetricSpec(direction="higher")
_LOWER = MetricSpec(direction="lower")
_RUBRIC = MetricSpec(direction="higher", range=(1, 5))

_METRICS = {
    r"faithfulness(_with_hhem)?|faithful_rate|relevance_rate|(answer|response)_relevancy"
    r"|answer_(similarity|accuracy)|semantic_similarity|factual_correctness|summary_score"
    r"|(llm_|non_llm_|id_based_)?context_(precision|recall)(_with(out)?_reference)?"
    r"|context_(entity_recall|utilization|relevancy|relevance)|response_groundedness"
    r"|nv_(accuracy|context_relevance|response_groundedness)|multi_?modal_(faithfulness|relevance)"
    r"|(bleu|rouge|chrf)_score|string_present|non_llm_string_similarity|quoted_spans_alignment"
    r"|tool_call_(accuracy|f1)|agent_goal_accuracy(_with(out)?_reference)?|topic_adherence"
    r"|data_compare_score|(llm_)?sql_(semantic_)?equivalence(_with_reference)?": _HIGHER,
    r"noise_sensitivity(_relevant|_irrelevant)?|harmfulness|maliciousness": _LOWER,
    r"(domain_specific|instance_specific|instance)_rubrics|rubrics_score(_with(out)?_reference)?"
    r"|(labelled|reference_free)_rubrics_score": _RUBRIC,
}
# Other evaluators use these names too, so they do not identify a Ragas export.
_COMMON_METRICS = dict.fromkeys(
    ("answer_correctness", "exact_match", "correctness", "coherence", "conciseness"), _HIGHER
)
_MODE = re.compile(r"_?\(mode=.*\)")
_METRIC_RESULT = re.compile(r"""MetricResult\(value=['"]?(.*?)['"]?(?:, reason=.*)?\)""", re.DOTALL)


def _find_ragas_spec(name: str) -> MetricSpec | None:
    base_name = _MODE.sub("", name)
    return next(
        (spec for pattern, spec in _METRICS.items() if re.fullmatch(pattern, base_name)), None
    )


def _find_spec(name: str) -> MetricSpec | None:
    return _find_ragas_spec(name) or generic_metric(name) or _COMMON_METRICS.get(name)


def _extract_human_turns(user_input: Any) -> Any:
    """Drop a conversation's `ai` and `tool` turns, which are the system's output."""
    if not isinstance(user_input, list) or not all(isinstance(turn, dict) for turn in user_input):
        return user_input
    return [turn.get("content") for turn in user_input if turn.get("type") not in ("ai", "tool")]


def _unwrap_metric_result(cell: str) -> str:
    match = _METRIC_RESULT.fullmatch(cell)
    return match[1] if match else cell


VOCABULARY = Vocabulary(
    references=frozenset(
        {
            *("reference_contexts", "reference_context_ids", "reference_tool_calls"),
            *("reference_topics", "rubrics", "persona_name", "query_style", "query_length"),
        }
    ),
    outputs=frozenset(
        {"multi_responses", "retrieved_contexts", "retrieved_context_ids", "contexts"}
    ),
    metric=_find_spec,
    stable_part={"user_input": _extract_human_turns},
    unwrap=_unwrap_metric_result,
)


class RagasAdapter(TableAdapter):
    name = "ragas"
    formats = "JSON records or columns, JSON Lines, CSV, .xlsx"
    vocabulary = VOCABULARY

    def recognises(self, source: Source) -> bool:
        names = set(map(loose, column_names(source)))
        return (
            any(names >= columns for columns in _SIGNATURE_COLUMNS)
            or any(map(_find_ragas_spec, names))
            or (bool(names) and b"MetricResult(value=" in source.head)
        )


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [RagasAdapter()]
