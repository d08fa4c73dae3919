"""Adds the inputs and answers of broken cases to a report, from the exports."""

from evalforge_core.alignment.normalize import Normalizer
from evalforge_core.flags import Flag
from evalforge_core.ingest.details import case_details, truncate_answers
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.report import CaseResult, Report
from evalforge_core.plugins.manager import Plugins

_MAX_CASES = 500
_MAX_INPUTS = 3_000
_EXPLAINED_STATUSES = "broken", "worse", "missing", "suspect", "inherited", "edited", "rescored"

type _Key = tuple[str, str | None]


def add_details(
    report: Report,
    candidate: Artifact,
    baseline: Artifact,
    old_export: Artifact | None,
    options: ConvertOptions,
    plugins: Plugins,
) -> Report:
    """`old_export` is one of the baseline's runs that was given as an export."""
    explained = [(c.id, c.variant) for c in report.cases if c.status in _EXPLAINED_STATUSES]
    explained = explained[:_MAX_CASES]
    keys = [(case.id, case.variant) for case in report.cases][:_MAX_INPUTS]
    if not keys:
        return report

    def read(run: Artifact | None, keys: list[_Key]) -> dict[_Key, CaseDetails]:
        aligned = run and Normalizer.from_runs([run], baseline).align_run(run)
        return case_details(aligned, options, keys, plugins, full_answers=True) if aligned else {}

    candidate_details, baseline_details = read(candidate, keys), read(old_export, explained)
    for key in candidate_details.keys() - set(explained):  # The question identifies the case.
        candidate_details[key] = CaseDetails(input=candidate_details[key].input)
    if not candidate_details and report.summary:
        remarks = [
            *report.summary.remarks,
            f"{Flag.DETAILS} found no text: it needs the evaluator's export.",
        ]
        summary = report.summary.model_copy(update={"remarks": remarks})
        return report.model_copy(update={"summary": summary})
    cases = [
        _attach_details(case, candidate_details[key], baseline_details.get(key))
        if (key := (case.id, case.variant)) in candidate_details
        else case
        for case in report.cases
    ]
    return report.model_copy(update={"cases": cases})


def _attach_details(case: CaseResult, *pair: CaseDetails | None) -> CaseResult:
    details, baseline_details = truncate_answers(*pair)
    return case.model_copy(update={"details": details, "baseline_details": baseline_details})
