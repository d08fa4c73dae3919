"""Decodes ADK's files, which have keys in snake case, or in camel case from its web API."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from evalforge_core import ConvertOptions
from evalforge_core.kit import Export, InputError, Raw, decode, open_source
from evalforge_google_adk.schema import CaseResult

_UNUSED_KEYS = {"session_details", "app_details", "function_response", "tool_responses"}
# ADK generates this id for an eval set in its old format, anew in each run.
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FIX = "give the file that `adk eval` writes to AGENT/.adk/eval_history"


class ResultFile:
    """An `EvalSetResult`, or a list of `EvalCaseResult`."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self.run_id: str | None = None
        if export.source.head.lstrip().startswith(b"["):
            self._rows: list[Raw] = export.json(list[Raw])
            return
        if export.source.head.lstrip().startswith(b'"'):
            document = decode(export.json(str).encode(errors="replace"), dict[str, Raw])
        else:
            document = export.json(dict[str, Raw])
        document = {_to_snake_case(key): value for key, value in document.items()}
        if "eval_case_results" not in document:
            raise InputError("it has no `eval_case_results`", fix=_FIX)
        self._rows = decode(document["eval_case_results"], list[Raw])
        if "eval_set_result_id" in document:
            self.run_id = decode(document["eval_set_result_id"], str | None)

    def iter_cases(self) -> Iterator[CaseResult]:
        for index in range(len(self._rows)):
            self._export.advance(index / len(self._rows))
            yield self.load_case(index)

    def load_case(self, index: int) -> CaseResult:
        try:
            row = _normalize_keys(decode(self._rows[index]))
            if isinstance(row, dict) and not row.get("overall_eval_metric_results"):
                row["overall_eval_metric_results"] = _merge_metric_pairs(row)
            case = msgspec.convert(row, CaseResult)
        except (msgspec.ValidationError, RecursionError) as error:
            # A message about an invalid status quotes the value, which may be case text.
            detail = re.sub(r"(?s)^Invalid enum value .*( - at )", r"Unknown status\1", str(error))
            cause = f"it is not an ADK result: {detail}"
            raise InputError(cause, place=f"eval_case_results[{index}]", fix=_FIX) from None
        if _GENERATED_ID.fullmatch(case.eval_set_id):
            case.eval_set_id = ""
        return case


def is_one_run(files: Sequence[Path]) -> bool:
    """Return whether no case is in two of `files`. ADK adds a file for each eval set that runs."""
    seen: set[tuple[str, str]] = set()
    for path in files:
        with open_source(path) as source:
            cases = ResultFile(Export(source, ConvertOptions())).iter_cases()
            keys = {(case.eval_set_id, case.eval_id) for case in cases}
        if not seen.isdisjoint(keys):
            return False
        seen |= keys
    return True


def _merge_metric_pairs(row: dict[str, Any]) -> Any:
    """Convert the deprecated `eval_metric_results`, a list of (metric, result) pairs."""
    pairs = msgspec.convert(
        row.get("eval_metric_results", []), list[tuple[dict[str, Any], dict[str, Any]]]
    )
    return [metric | result for metric, result in pairs]


def _normalize_keys(value: Any) -> Any:
    """Return `value` with keys in snake case and no nulls. A tool's `args` stay as they are."""
    if isinstance(value, list):
        return list(map(_normalize_keys, value))
    if not isinstance(value, dict):
        return value
    return {
        name: item if name == "args" else _normalize_keys(item)
        for key, item in value.items()
        if item is not None and (name := _to_snake_case(key)) not in _UNUSED_KEYS
    }


@lru_cache(maxsize=1024)
def _to_snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", key).lower()
