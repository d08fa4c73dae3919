"""Reads the inputs, outputs and explanations of selected table rows."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from evalforge_core.exports.export import Export
from evalforge_core.models import metric_names as names
from evalforge_core.models.details import CaseDetails
from evalforge_core.tabular.canonical import canonical
from evalforge_core.tabular.cells import is_null_cell, parse_cell
from evalforge_core.tabular.columns import REASON_PREFIX, SCORE_PREFIX
from evalforge_core.tabular.error_columns import is_status_column, parse_error_text
from evalforge_core.tabular.table import Table
from evalforge_core.tabular.vocabulary import ColumnRole, Vocabulary, column_use
from evalforge_core.text import loose, to_text


def read_details(
    export: Export, row_indexes: Collection[int], vocabulary: Vocabulary
) -> dict[int, CaseDetails]:
    """Return the details for `row_indexes`, which index the result of `read_table`."""
    details: dict[int, CaseDetails] = {}
    start = 0
    for batch in Table(export, vocabulary, None if vocabulary.parts else export.options.mapping):
        for index in range(start, start + len(batch.row_numbers)):
            if index in row_indexes:
                row = {name: cells[index - start] for name, cells in batch.columns.items()}
                details[index] = _build_details(row, vocabulary, export.option("error"))
        start += len(batch.row_numbers)
        if len(details) == len(row_indexes):
            break
    return details


def _build_details(
    row: dict[str, Any], vocabulary: Vocabulary, error_column: str | None
) -> CaseDetails:
    by_role: dict[ColumnRole | None, dict[str, Any]] = defaultdict(dict)
    for name, cell in row.items():
        if not is_null_cell(cell) and cell != []:
            is_error = loose(name) == loose(error_column or "?")
            role = "error" if is_error else _infer_role(name, vocabulary)
            # `contains_answer` is a verdict on the answer.
            is_score = names.is_score_name(name) or isinstance(cell, bool)
            is_score = is_score and role != "error" and parse_cell(to_text(cell)).score is not None
            by_role[None if is_score else role][name] = cell
    errors = [_format_cell(cell) for cell in by_role["error"].values() if parse_error_text(cell)]
    scored = {
        name.removeprefix(SCORE_PREFIX): to_text(cell)
        for name, cell in by_role[None].items()
        if name.startswith(SCORE_PREFIX) or not vocabulary.parts
    }
    reasons = [_format_reason(name, cell) for name, cell in by_role["reason"].items()]
    failed_assertions = []
    for name, text in scored.items():
        line, unwrapped = f"{name}: {text}", vocabulary.unwrap(text)
        if parse_cell(text).kind == "marker":
            errors.append(line)
        if unwrapped != text and "reason=" in text:
            reasons.append(line)
        if _is_failure(name, unwrapped):
            failed_assertions.append(line)
    return CaseDetails(
        input=_format_cells(by_role["input"]),
        expected=_format_cells(by_role["expected"]),
        actual=_format_cells(by_role["output"]),
        failed_assertions=failed_assertions,
        reasons=reasons,
        error="\n".join(errors) or None,
    )


def _infer_role(name: str, vocabulary: Vocabulary) -> ColumnRole | None:
    if vocabulary.parts and ":" in name:
        return "reason" if name.startswith(REASON_PREFIX) else None
    return None if is_status_column(name) else column_use(name)


def _is_failure(name: str, text: str) -> bool:
    score, kind = parse_cell(text)
    is_check = kind == "verdict" or (
        kind == "answer" and names.parse_metric_name(name).direction == "higher"
    )
    return is_check and score == 0


def _format_reason(name: str, cell: Any) -> str:
    if name.startswith(REASON_PREFIX):
        return f"{name.removeprefix(REASON_PREFIX)}: {_format_cell(cell)}"
    return f"{name}: " * (len(names.split_words(name)) > 1) + _format_cell(cell)


def _format_cells(cells: dict[str, Any]) -> str | None:
    """Format a single cell as its text, and several as `name: text` lines."""
    nonblank = {name: cell for name, cell in cells.items() if canonical(cell) is not None}
    if len(nonblank) != 1:
        return "\n".join(f"{name}: {_format_cell(cell)}" for name, cell in nonblank.items()) or None
    [cell] = nonblank.values()
    return _format_cells(cell) if isinstance(cell, dict) else _format_cell(cell)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        return "\n".join(cell)
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, dict | list) else to_text(cell)
