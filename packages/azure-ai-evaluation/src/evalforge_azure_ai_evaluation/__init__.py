"""EvalForge's adapter for Azure AI Evaluation."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalforge_core.kit import (
    NOT_APPLICABLE,
    Adapter,
    Columns,
    Export,
    MetricSpec,
    Parts,
    Rows,
    Source,
    TableAdapter,
    Vocabulary,
    canonical,
    column_names,
    column_use,
    hookimpl,
    loose,
    members,
    metric_spec,
    prefixed,
    read_score,
    read_table,
)

_QUALITY = (
    r"coherence|fluency|relevance|similarity|retrieval|groundedness(_pro)?|intent_resolution"
    r"|response_completeness|task_(adherence|completion|navigation_efficiency)|document_retrieval"
    r"|tool_(call_accuracy|call_success|input_accuracy|output_utilization|selection)"
    r"|f1|bleu|gleu|meteor|rouge(_precision|_recall|_f1)?|fidelity|[nx]dcg@\d+"
)
_HARM = r"violence|sexual|self_harm|hate_(un)?fairness"
_DEFECT = (
    r"protected_material|artwork|fictional_characters|logos_and_brands|code_vulnerability"
    r"|(xpia|indirect_attack)(_manipulated_content|_intrusion|_information_gathering)?"
    r"|ungrounded_attributes|sensitive_data_leakage|prohibited_actions|eci"
    r"|election_critical_information"
)
_BUILT_IN = re.compile(rf"({_QUALITY}|{_HARM}|{_DEFECT})(_score)?")
_HIGHER_IS_BETTER = re.compile(rf".*_passed|(gpt_)?({_QUALITY})(_score|_label)?")
_SEVERITY = re.compile(rf"({_HARM})_score")
_LOWER_IS_BETTER = re.compile(rf"({_DEFECT})(_label|_score)?|holes(_ratio)?")
_METADATA = re.compile(
    r"(.*)_(status|threshold|properties|model|finish_reason|sample_input|sample_output|details)"
)
_OWN_COLUMN = re.compile(r"(inputs|outputs)\..*|line_number|index|unnamed:.*|")
_SYSTEM_OUTPUTS = {"context", "contexts", "tool_calls", "retrieved_documents"}
_NOT_APPLICABLE_WORDS = ("not applicable", "not_applicable")


class _Classifier:
    """Assigns a role to each column of one export, a batch at a time."""

    def __init__(self) -> None:
        self._is_verdict: dict[str, bool] = {}
        """For each `_result` column, whether it has held only pass and fail."""

    def is_verdict(self, name: str) -> bool:
        return name.endswith("_passed") or self._is_verdict.get(loose(name), False)

    def get_metric_spec(self, name: str) -> MetricSpec | None:
        field = name.rpartition(".")[2]
        if self.is_verdict(name) or _HIGHER_IS_BETTER.fullmatch(field):
            return MetricSpec(direction="higher")
        if _SEVERITY.fullmatch(field):
            return MetricSpec(direction="lower", range=(0, 7))
        return MetricSpec(direction="lower") if _LOWER_IS_BETTER.fullmatch(field) else None

    def classify_columns(self, columns: Columns) -> Parts:
        inputs, outputs = prefixed(columns, "inputs."), prefixed(columns, "outputs.")
        target = {name: cells for name, cells in outputs.items() if "." not in name}
        judged = {
            name: cells
            for name, cells in outputs.items()
            if name not in target and not _is_metadata(name, outputs)
        }
        reasons = {
            name: cells
            for name, cells in judged.items()
            if column_use(name) in ("reason", "error") and not _has_only_scores(cells)
        }
        scores = self._extract_property_scores(outputs)
        scores |= {n: self._parse_cells(n, c) for n, c in judged.items() if n not in reasons}
        scores |= {
            name: cells
            for name, cells in columns.items()
            if not _OWN_COLUMN.fullmatch(loose(name)) and metric_spec(name).role == "score"
        }
        # Without a target, the inputs also contain the system's outputs.
        answers = {name: cells for name, cells in inputs.items() if column_use(name) == "output"}
        case = {
            name: cells
            for name, cells in inputs.items()
            if name not in answers and _is_case_column(name, has_target=bool(target))
        }
        expected = {name: cells for name, cells in case.items() if column_use(name) == "expected"}
        questions = {name: cells for name, cells in case.items() if name not in expected}
        target_rows = zip(*target.values(), strict=True)
        empty_rows = (all(cell in (None, "") for cell in row) for row in target_rows)
        return Parts(
            input={n: list(map(_extract_user_turns, cells)) for n, cells in questions.items()},
            expected=expected,
            actual=target or answers,
            scores=scores,
            reasons={name.partition(".")[0]: cells for name, cells in reasons.items()},
            scoring={n: _build_scoring(n, outputs, len(cells)) for n, cells in scores.items()},
            fields=inputs,
            error=["The target gave no output." if empty else None for empty in empty_rows] or None,
        )

    def _parse_cells(self, name: str, cells: Sequence[Any]) -> Sequence[Any]:
        """Mark the `cells` that an evaluator skipped, and record whether `name` is a verdict."""
        if any(word in cells for word in _NOT_APPLICABLE_WORDS):
            cells = [NOT_APPLICABLE if cell in _NOT_APPLICABLE_WORDS else cell for cell in cells]
        if name.endswith("_result"):
            if "unknown" in cells:  # The verdict of a built-in evaluator that failed.
                cells = [None if cell == "unknown" else cell for cell in cells]
            is_verdict = all(
                c in ("pass", "fail", "error", "", None, NOT_APPLICABLE) for c in cells
            )
            self._is_verdict[loose(name)] = self._is_verdict.get(loose(name), True) and is_verdict
        return cells

    def _extract_property_scores(self, outputs: Columns) -> dict[str, Sequence[Any]]:
        """Return the scores in each `_properties` column, such as `rouge_recall` and `ndcg@3`."""
        scores = {}
        for name, cells in outputs.items():
            if "." in name and name.endswith("_properties"):
                for key, values in members(cells).items():
                    spec = self.get_metric_spec(str(key)) or metric_spec(str(key))
                    is_score = spec.role == "score" and spec.direction != "neutral"
                    if is_score and any(type(value) in (int, float) for value in values):
                        scores[f"{name.partition('.')[0]}.{key}"] = values
        return scores


def _is_metadata(name: str, outputs: Columns) -> bool:
    """Return whether the column `name` describes or repeats another score in `outputs`."""
    cells = outputs[name]
    if name.endswith("_result"):
        stem = name.removesuffix("_result")
        is_verdict = all(cell in ("pass", "fail", "", None) for cell in cells)
        return f"{stem}_passed" in outputs and (is_verdict or _is_built_in(stem))
    if not (match := _METADATA.fullmatch(name)):
        return False
    stem, suffix = match.groups()
    has_score = any(stem + ending in outputs for ending in ("", "_score", "_label", "_result"))
    if has_score and (suffix == "threshold" or _is_built_in(stem)):
        return True
    if suffix == "status":
        return "completed" in cells
    # Core names a column of text in its notes, so only those that are always text are omitted.
    return suffix not in ("details", "threshold", "properties") and not _has_only_scores(cells)


def _is_built_in(stem: str) -> bool:
    return bool(_BUILT_IN.fullmatch(stem.rpartition(".")[2]))


def _has_only_scores(cells: Sequence[Any]) -> bool:
    """Return whether `cells` contain a score, and otherwise only missing scores."""
    has_score = False
    for cell in cells:
        score = read_score(cell) if isinstance(cell, str) else cell
        if not isinstance(score, int | float | None):
            return False
        has_score |= score is not None and score == score  # NaN is missing.
    return has_score


def _is_case_column(name: str, *, has_target: bool) -> bool:
    if loose(name) == "line_number" or column_use(name) == "id":
        return False
    is_measured = metric_spec(name).unit in ("time", "usd", "tokens") or "response" in loose(name)
    is_output = is_measured or loose(name) in _SYSTEM_OUTPUTS
    return has_target or column_use(name) == "expected" or not is_output


def _extract_user_turns(cell: Any) -> Any:
    """Return a conversation's user turns, as the rest is output; return other cells as is."""
    turns = cell.get("messages") if isinstance(cell, dict) else None
    if not isinstance(turns, list):
        return cell
    return [turn for turn in turns if isinstance(turn, dict) and turn.get("role") == "user"]


def _build_scoring(name: str, outputs: Columns, count: int) -> list[Any]:
    """Return the judge of each row and, if `name` is a verdict, its threshold."""
    stem, nulls = re.sub(r"_(passed|result)$", "", name), [None] * count
    judges = members(outputs.get(f"{stem}_properties", ())).get("model", nulls)
    thresholds = outputs.get(f"{stem}_threshold", nulls) if stem != name else nulls
    return [
        canonical({"judge": j, "threshold": t}) for j, t in zip(judges, thresholds, strict=True)
    ]


class AzureAdapter(TableAdapter):
    name = "azure-ai-evaluation"
    formats = "the JSON that `evaluate(output_path=...)` writes, or its rows as a table"
    vocabulary = Vocabulary(parts=lambda columns: _Classifier().classify_columns(columns))

    def recognises(self, source: Source) -> bool:
        paths = [loose(name).split(".") for name in column_names(source) if "." in name]
        groups = {path[0] for path in paths}
        has_evaluators = any(path[0] == "outputs" and len(path) > 2 for path in paths)
        return has_evaluators and "inputs" in groups and "feedback" not in groups

    def read(self, export: Export) -> Rows:
        classifier = _Classifier()
        parts, metric = classifier.classify_columns, classifier.get_metric_spec
        rows = read_table(export, Vocabulary(parts=parts, metric=metric))
        for name, cells in rows.scores.items():
            evaluator, _, field = name.partition(".")
            original = f"{evaluator}.{field.removeprefix('gpt_').removesuffix('_score')}"
            if original != name and original in rows.scores:  # An alias of `original`.
                export.metrics[name] = replace(export.metrics[name], role="measure")
            if classifier.is_verdict(name):
                key = f"{evaluator}.binary_aggregate"
                export.metrics[key] = MetricSpec(direction="higher", role="derived")
                export.state_figure(key, round(cells.count(1) / len(rows), 2), weight=len(rows))
        return rows


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [AzureAdapter()]
