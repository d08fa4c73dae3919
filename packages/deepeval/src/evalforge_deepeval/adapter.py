"""Detect and open DeepEval's export formats, which have no version field."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
lazy import shutil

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
    decode,
    read_halves,
)
lazy from evalforge_deepeval.details import extract_details
lazy from evalforge_deepeval.results import RunReader
lazy from evalforge_deepeval.schema import File, ResultCase, RunCase

_FILE_KEYS = {
    "testRunData",
    "testRunLink",
    "conversationalTestCases",
    "metricsScores",
    "confident_link",
}
_CASE_KEYS = {"metrics_data", "metricsData", "actualOutput", "conversational"}


class DeepEvalAdapter(Adapter):
    name = evaluator = "deepeval"
    formats = "EvaluationResult JSON and test-run files, versions 3 and 4"

    def recognises(self, source: Source) -> bool:
        preview = source.preview
        if not isinstance(preview, dict):
            return _is_case_list(preview)
        has_cases = any(_is_case_list(preview.get(key)) for key in ("test_results", "testCases"))
        return has_cases or bool(preview.keys() & _FILE_KEYS)

    def read(self, export: Export) -> Rows:
        results, cases, conversations = _load_rows(export)
        reader = RunReader(export)

        def read_range(indexes: range) -> Iterator[Result]:
            if results:
                rows = export.each(results, ResultCase, "test_results", indexes)
                return reader.convert_results(rows, indexes.start)
            run_cases = export.each(cases, RunCase, "testCases", indexes)
            return reader.convert_run(run_cases, indexes.start)

        def is_case_start(index: int) -> bool:
            rows = export.each(results, ResultCase, "test_results", range(index, index + 1))
            return not results or not next(rows).may_be_span

        trailing = export.each([] if results else conversations, RunCase, "conversationalTestCases")
        row_count, then = len(results or cases), reader.convert_run(trailing, len(cases))
        rows = read_halves(
            export,
            row_count,
            read_range,
            reader.accumulator,
            trailing_results=then,
            can_split_at=is_case_start,
        )
        reader.register_metrics()
        return rows

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        plugin = request.output_directory / "evalforge_pytest_plugin.py"
        shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), plugin)
        python_path = filter(None, (os.environ.get("PYTHONPATH"), str(plugin.parent)))
        results = request.output_directory / "results"
        arguments = [a for a in request.arguments if a not in ("-c", "--use-cache")]
        paths = (request.working_directory / a.partition("::")[0] for a in arguments)
        if all(a.startswith("-") for a in arguments[:1]) and not any(map(os.path.exists, paths)):
            arguments.insert(0, os.curdir)
        arguments += ["--ignore-errors", "--maxfail=0", "-p", plugin.stem]
        variables = {
            "PYTHONPATH": os.pathsep.join(python_path),
            "DEEPEVAL_RESULTS_FOLDER": str(results),
            "DEEPEVAL_LOCAL_STORE": "json",
        }
        return LaunchCommand(["deepeval", "test", "run", *arguments], results, variables)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        results, cases, conversations = _load_rows(export)
        rows = results or cases + conversations
        return {
            index: extract_details(rows[index], _iter_spans(results, index)) for index in wanted
        }

    def run_files(self, folder: Path) -> Sequence[Path]:
        """Return the latest run in `.deepeval`. Only the first name is written on every run."""
        files = (folder / name for name in (".latest_run_full.json", ".latest_test_run.json"))
        return [file for file in files if file.is_file()][:1]


def _load_rows(export: Export) -> tuple[list[Raw], list[Raw], list[Raw]]:
    """Return an EvaluationResult's rows, and a test run's single-turn and conversational cases."""
    document = export.json(File | list[Raw])
    file = File(test_results=document) if isinstance(document, list) else document
    run = file.test_run_data or file
    match run.hyperparameters:
        case {"model": str(model)}:
            export.models["model"].add(model)
    if (file.test_results, run.test_cases, run.conversational_test_cases) == (None, None, None):
        raise InputError(
            "it contains no DeepEval test cases; after an upload, .latest_test_run.json "
            "has only a link",
            fix="set DEEPEVAL_RESULTS_FOLDER, or save `evaluate(...).model_dump_json()`",
        )
    return file.test_results or [], run.test_cases or [], run.conversational_test_cases or []


def _iter_spans(results: list[Raw], case_index: int) -> Iterator[Raw]:
    for index in range(case_index + 1, len(results)):
        row, case = decode(results[index], ResultCase), decode(results[case_index], ResultCase)
        if not row.is_span_of(case):
            return
        yield results[index]


def _is_case_list(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and bool(first.keys() & _CASE_KEYS)
