"""EvalForge's adapter for Google ADK's evaluation results. Recognition imports no reader."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from evalforge_core.kit import Adapter, CaseDetails, Export, Result, Source, hookimpl
lazy from evalforge_google_adk.details import extract_details
lazy from evalforge_google_adk.files import ResultFile, is_one_run
lazy from evalforge_google_adk.results import RunReader

# Early versions wrote the document as a JSON string.
_ENCODED_DOCUMENT = rb'(?s)\s*"\{.{0,2000}?\\"eval(_case_r|CaseR)esults\\"'


class GoogleAdkAdapter(Adapter):
    name = "google-adk"
    formats = "*.evalset_result.json, and a directory with one for each eval set"

    def recognises(self, source: Source) -> bool:
        match source.preview:
            case {"eval_case_results": list()} | {"evalCaseResults": list()}:
                return True
            case [{"final_eval_status": _, "overall_eval_metric_results": list()}, *_]:
                return True
            case [{"finalEvalStatus": _, "overallEvalMetricResults": list()}, *_]:
                return True
        return source.head.lstrip()[:2] == b'"{' and bool(re.match(_ENCODED_DOCUMENT, source.head))

    def read(self, export: Export) -> Iterator[Result]:
        file = ResultFile(export)
        export.run_id, export.slice_keys = file.run_id, ["eval_set_id"]
        return RunReader(export).convert_cases(file.iter_cases())

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        file = ResultFile(export)
        return {index: extract_details(file.load_case(index)) for index in wanted}

    def run_files(self, folder: Path) -> Sequence[Path]:
        files = sorted(file for file in folder.glob("*.evalset_result.json") if file.is_file())
        return files if len(files) > 1 and is_one_run(files) else ()


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [GoogleAdkAdapter()]
