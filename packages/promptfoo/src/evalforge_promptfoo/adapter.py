"""Detect, validate and open promptfoo's export formats."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, ClassVar

from evalforge_core.kit import (
    Adapter,
    CaseDetails,
    Export,
    InputError,
    LaunchCommand,
    LaunchRequest,
    Raw,
    Result,
    Rows,
    Source,
    column_names,
    quote,
    read_halves,
)
lazy from evalforge_promptfoo.details import extract_details
lazy from evalforge_promptfoo.launch import build_command
lazy from evalforge_promptfoo.results import RunReader
lazy from evalforge_promptfoo.schema import OutputFile, Row, Summary

_ROW_KEYS = {"gradingResult", "promptIdx", "namedScores", "testCase"}
_EXPORT_FIX = "run `promptfoo eval -o results.json` with a current promptfoo"


class PromptfooAdapter(Adapter):
    name = evaluator = "promptfoo"
    formats = "JSON and JSON Lines, results schema 3"
    options: ClassVar[Mapping[str, str]] = {
        "base-path": "the config's directory, so that file:// vars in JSON Lines match JSON's"
    }

    def recognises(self, source: Source) -> bool:
        if not source.is_json:
            return _is_results_csv(source)
        preview = source.preview
        if not isinstance(preview, dict):
            return _is_row_list(preview)
        config = preview.get("config")
        has_config = isinstance(config, dict) and config.keys() >= {"providers", "prompts"}
        has_summary = _is_summary(preview) or _is_summary(preview.get("results"))
        return "evalId" in preview or has_config or _is_row(preview) or has_summary

    def read(self, export: Export) -> Iterable[Result] | Rows:
        source = export.source
        if not source.is_json:
            raise InputError(
                "promptfoo's CSV rounds its scores and has no assertions, cost or latency"
                if _is_results_csv(source)
                else "it is not promptfoo's JSON or JSON Lines",
                fix=f"{_EXPORT_FIX}, or `promptfoo export eval latest -o results.json`",
            )
        if isinstance(source.preview, list):
            return _read_rows(export, RunReader(export), export.json(list[Raw]))
        if _is_json_lines(source):
            reader = RunReader(export)
            return chain(reader.convert_rows(export.json_lines(Row)), reader.finalize())
        file, rows_path = _load_document(export)
        export.run_id = file.eval_id
        export.producer_version = file.metadata.promptfoo_version if file.metadata else None
        reader = RunReader(export, file.config)
        rows = _read_rows(export, reader, file.results.results, rows_path)
        _validate_counts(file.results, reader.accumulator.pass_count)
        reader.record_column_aggregates(file.results.prompts)
        return rows

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        return build_command(request)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        rows: Iterable[Raw]
        if isinstance(export.source.preview, list):
            rows = export.json(list[Raw])
        elif _is_json_lines(export.source):
            rows = export.json_lines(Raw)
        else:
            rows = _load_document(export)[0].results.results
        rows = islice(rows, max(wanted, default=-1) + 1)
        return {index: extract_details(row) for index, row in enumerate(rows) if index in wanted}


def _read_rows(export: Export, reader: RunReader, rows: list[Raw], rows_path: str = "") -> Rows:
    def read_range(indexes: range) -> Iterator[Result]:
        return reader.convert_rows(export.each(rows, Row, rows_path, indexes), indexes.start)

    return read_halves(
        export, len(rows), read_range, reader.accumulator, trailing_results=reader.finalize()
    )


def _load_document(export: Export) -> tuple[OutputFile, str]:
    """Return the output file, which wraps a bare summary, and the JSON path of its rows."""
    preview = export.source.preview or {}
    is_wrapped = isinstance(preview.get("results"), dict) or not _is_summary(preview)
    summary = preview.get("results") if is_wrapped else preview
    # Validate before decoding, where another version would fail with a less useful error.
    if isinstance(summary, dict) and "version" in summary:
        _validate_version(summary["version"])
    file = export.json(OutputFile) if is_wrapped else OutputFile(results=export.json(Summary))
    _validate_version(file.results.version)
    return file, "results.results" if is_wrapped else "results"


def _is_json_lines(source: Source) -> bool:
    has_results = isinstance(source.preview, dict) and "results" in source.preview
    return _is_row(source.preview) or (source.is_json_lines and not has_results)


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and len(value.keys() & _ROW_KEYS) >= 2


def _is_row_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _is_row(value[0])


def _is_summary(value: Any) -> bool:
    match value:
        case {"version": int(), "prompts": [*_]} | {"version": int(), "results": [*_], "stats": _}:
            return True
    return isinstance(value, dict) and _is_row_list(value.get("results"))


def _is_results_csv(source: Source) -> bool:
    if not re.search(rb"\] .*(Grader Reason|Named Scores)|\[(PASS|FAIL)\]", source.head[:20_000]):
        return False
    return any(re.match(r"\[.+\] ", name) for name in column_names(source))


def _validate_version(version: Any) -> None:
    if version != 3:
        cause = f"its results schema version is {quote(repr(version))}, and only version 3 is read"
        raise InputError(cause, place="results.version", fix=_EXPORT_FIX)


def _validate_counts(summary: Summary, pass_count: int) -> None:
    """Raise InputError if `summary` reports another row count, or another `pass_count`."""
    if stats := summary.stats:
        reported_passes = stats.successes
        reported_rows = stats.successes + stats.failures + (stats.errors or 0)
    elif columns := [column.metrics for column in summary.prompts if column.metrics]:
        reported_passes = sum(column.test_pass_count for column in columns)
        reported_rows = sum(column.row_count for column in columns)
    else:
        return
    row_count = len(summary.results)
    if (reported_passes, reported_rows) == (pass_count, row_count):
        return
    cause = (
        f"promptfoo counts {reported_rows} results ({reported_passes} passed), but the file has "
        f"{row_count} rows ({pass_count} passed)"
    )
    fix = "export the run again, unedited"
    if reported_rows < row_count:
        cause = f"the run stopped early: {cause}"
        fix = "see the last row's error, such as a target that returns 401 or 404, and run it again"
    elif reported_rows > row_count:
        fix = "run it again; promptfoo drops a row that it cannot save, such as one with a NaN cost"
    raise InputError(cause, place="results.stats", fix=fix)
