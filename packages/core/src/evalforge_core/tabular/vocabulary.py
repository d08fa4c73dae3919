"""Column roles by name. `models.metric_names` classifies metric names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from evalforge_core.exports.result import MetricSpec
from evalforge_core.models import metric_names as names
from evalforge_core.tabular.columns import Columns, Parts
from evalforge_core.text import loose

ColumnRole = Literal["input", "expected", "output", "reason", "error", "id"]

# Normalized names. They are hashed into case ids, so a change breaks pairing with baselines.
INPUTS = {
    **dict.fromkeys(("input", "inputs", "user_input", "question", "query"), "input"),
    "prompt": "prompt",
}
REFERENCES = dict.fromkeys(
    (
        *("reference", "references", "reference_answer", "ground_truth", "ground_truths"),
        *("expected", "expected_answer", "expected_output", "expected_response"),
        *("target", "gold", "gold_answer"),
    ),
    "reference",
)
CASE_ID_COLUMNS = (
    *("id", "case_id", "test_id", "test_case_id", "example_id", "sample_id", "question_id"),
    *("query_id", "task_id", "item_id", "qid", "case", "test_case", "case_name", "test_name"),
)
ID_COLUMN = re.compile(r"(.+_)?(id|ids|uuid|uid)")
NON_CASE_ID = re.compile(
    r".*(run|trace|span|request|session|response|experiment|model|eval|label|class|categor|topic).*"
)

OUTPUTS = frozenset({"response", "answer", "output", "actual_output", "prediction"})
VARIANT_COLUMNS = ("variant", "model", "model_name", "provider")
LABEL_COLUMNS = ("name", "description")
INDEX_COLUMN = re.compile(
    r"|unnamed:_?\d+(\.\d+)?|index|[ií]ndice|idx|level_0|row|row_(no|num|number|index)|#"
    r"|(s[lr]?\.?_?)?no\.?|nr\.?"
)
STANDARD_COLUMNS = {
    "latency_ms": "latency_ms",
    "total_cost_usd": "cost_usd",
    "cost_usd": "cost_usd",
    "input_tokens": "input_tokens",
    "prompt_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "completion_tokens": "output_tokens",
}
"""Maps a column name to its `Result` field."""

SYSTEM_WORDS = names.build_word_set(
    "variant model llm provider system method approach strategy config configuration pipeline"
    " retriever arm mode setting condition experiment engine backend agent"
)
JUDGE_WORDS = names.build_word_set("judge grader grading eval evaluator evaluation scorer scoring")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TURN_NAME = re.compile(r"(turn|step)(_?(id|idx|index|no|num|number))?")
_REVISION_NAME = re.compile(r"(git_?)?(commit|sha|revision|rev)(_?(id|sha|hash))?")
_RUN_ID_NAME = re.compile(r"(eval_?)?(run|experiment|build)_?id")
_VERDICT_LABEL_WORDS = names.build_word_set(
    "label verdict judgement judgment result outcome decision assessment evaluation judge check"
)
_INPUT_WORDS = names.build_word_set(
    "input inputs question query prompt instruction request problem"
)
_EXPECTED_WORDS = names.build_word_set("expected reference gold truth target ideal")
_OUTPUT_WORDS = names.build_word_set(
    "response answer output outputs prediction predicted completion reply generation actual"
)
_REASON_WORDS = names.build_word_set(
    "reason reasons reasoning explanation rationale justification critique comment comments note"
    " notes feedback"
)
_ERROR_WORDS = names.build_word_set("error errors err exception traceback")
_TEXT_WORDS = names.build_word_set("text message msg preview str type info")
_CASE_METADATA_WORDS = names.build_word_set(
    "metadata meta tags vars config params case item sample example"
)
# Matching names are stored in lower case, regardless of the header's spelling.
_CONVENTIONAL_MEASURE = (
    r"(.+_)?tokens|(.+_)?token_count|(total_|.+_)?cost_usd|(total_)?cost"
    r"|(.+_)?(latency|duration|elapsed|time)(_\(?(ms|s|sec|seconds)\)?)?"
)


@lru_cache(maxsize=4096)
def column_use(name: str) -> ColumnRole | None:
    """Return the role of a text column called `name`, or None if the name implies none."""
    if loose(name) in CASE_ID_COLUMNS:
        return "id"
    words = names.split_words(name)
    last = next((word for word in reversed(words) if word not in _TEXT_WORDS), None)
    if last is None:
        return "input" if words in (("text",), ("message",)) else None
    if last in _ERROR_WORDS or last in _REASON_WORDS:
        return "error" if last in _ERROR_WORDS else "reason"
    if words[-1] == "type" or "per" in words:  # `seconds_per_question` is not an input.
        return None
    if words[0] in _EXPECTED_WORDS or last in _EXPECTED_WORDS or words == ("correct", "answer"):
        return "expected"
    return "output" if last in _OUTPUT_WORDS else "input" if last in _INPUT_WORDS else None


def is_case_id_name(name: str) -> bool:
    key = loose(name)
    return key in CASE_ID_COLUMNS or bool(ID_COLUMN.fullmatch(key) and not NON_CASE_ID.match(key))


def is_turn_name(name: str) -> bool:
    return bool(_TURN_NAME.fullmatch(loose(name)))


def is_revision_name(name: str) -> bool:
    return bool(_REVISION_NAME.fullmatch(loose(name)))


def is_run_stamp(name: str, cell: Any) -> bool:
    """Return whether `cell` of the column `name` dates or names the run that wrote its row."""
    if not isinstance(cell, str) or column_use(name):
        return False
    return bool(ISO_DATE.match(cell) or (len(cell) > 7 and _RUN_ID_NAME.fullmatch(loose(name))))


def is_system_column(name: str) -> bool:
    parts = set(names.split_words(name))
    return bool(parts & {*SYSTEM_WORDS, "prompt"}) and not parts & {"judge", "grader"}


def is_verdict_label_name(name: str) -> bool:
    words = names.split_words(name)
    is_reference = not {"true", "correct", "class", "run"}.isdisjoint(words[:-1])
    return not (_VERDICT_LABEL_WORDS.isdisjoint(words[-1:]) or is_reference or column_use(name))


def is_case_metadata(group: str) -> bool:
    """Return whether the object called `group` describes the case instead of scoring it."""
    return not _CASE_METADATA_WORDS.isdisjoint(names.split_words(group))


def metric_spec(name: str, *, is_attack_suite: bool = False) -> MetricSpec:
    """Return the default spec for `name`. Metrics that are not scores get the role "measure"."""
    meaning = names.parse_metric_name(name, is_attack_suite=is_attack_suite)
    if meaning.is_quality:
        return MetricSpec(direction=meaning.direction, unit=meaning.unit)
    unit = "time" if meaning.unit == "ms" else meaning.unit
    return MetricSpec(direction=meaning.direction, unit=unit, role="measure", range=None)


def generic_metric(name: str) -> MetricSpec | None:
    """Return the spec if `name` is a conventional time, cost, token count or ratio, else None."""
    spec = metric_spec(name)
    is_measure = spec.role == "measure" and re.fullmatch(_CONVENTIONAL_MEASURE, name)
    return spec if is_measure or spec.unit == "ratio" else None


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """An evaluator's column names, in addition to the conventional ones."""

    references: frozenset[str] = frozenset()
    """Additional dataset columns, which are hashed into the case id."""
    outputs: frozenset[str] = frozenset()
    """Additional columns that the system under test wrote."""
    metric: Callable[[str], MetricSpec | None] = generic_metric
    """Returns the spec for a score column's name, or None if it is unknown."""
    stable_part: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """For a dataset column that also contains output, extracts the part of a cell to hash."""
    unwrap: Callable[[str], str] = str
    """Extracts the score from a cell's text."""
    parts: Callable[[Columns], Parts] | None = None
    """Assigns a role to each column of a batch, which disables inference from names."""
