"""Detect and open a pydantic-evals report, and extract its cases' text."""

from collections.abc import Collection, Iterator, Mapping

from evalforge_core.kit import Adapter, CaseDetails, Export, Raw, Result, Source, decode, readable
lazy from evalforge_pydantic_evals.results import RunReader
lazy from evalforge_pydantic_evals.schema import Case, CaseText, Report


class PydanticEvalsAdapter(Adapter):
    name = "pydantic-evals"
    formats = "EvaluationReport JSON"

    def recognises(self, source: Source) -> bool:
        match source.preview:
            case {"cases": [{"inputs": _, "assertions": _, "scores": _}, *_]}:
                return True
            case {"cases": [], "failures": _}:
                return True
        return False

    def read(self, export: Export) -> Iterator[Result]:
        report = export.json(Report)
        cases = export.each(report.cases, Case, "cases")
        failures = export.each(report.failures, Case, "failures")
        return RunReader(export).convert_cases(cases, failures)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        report = export.json(Report)
        rows = report.cases + report.failures
        return {index: _extract_details(rows[index]) for index in wanted}


def _extract_details(row: Raw) -> CaseDetails:
    case = decode(row, CaseText)
    assertions = case.assertions or {}
    outcomes = assertions | (case.scores or {})
    failures = [f"{item.name}: {item.error_message}" for item in case.evaluator_failures or ()]
    return CaseDetails(
        input=readable(case.inputs),
        expected=readable(case.expected_output),
        actual=readable(case.output),
        failed_assertions=[name for name, outcome in assertions.items() if not outcome.value],
        reasons=[f"{name}: {item.reason}" for name, item in outcomes.items() if item.reason],
        error=case.error_message or "\n".join(failures) or None,
    )
