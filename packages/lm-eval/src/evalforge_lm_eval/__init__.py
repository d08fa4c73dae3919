"""EvalForge's adapter for lm-evaluation-harness. Recognition does not import the readers."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from evalforge_core.kit import (
    Adapter,
    CaseDetails,
    Export,
    InputError,
    LaunchCommand,
    LaunchRequest,
    Result,
    Source,
    hookimpl,
    quote,
)
lazy from evalforge_lm_eval.details import read_details
lazy from evalforge_lm_eval.launch import build_command
lazy from evalforge_lm_eval.reader import read_filters_as_variants, read_run
lazy from evalforge_lm_eval.run import open_run

_RESULTS_NAME_PATTERN = r".+_(\d{4}-\d\d-\d\dT[\d.-]+)\.json"
_OPTION_VALUES = {"samples": "ignore", "filters": "variants"}


class LmEvalAdapter(Adapter):
    name = evaluator = "lm-eval"
    formats = "a run's directory, results_*.json or samples_*.jsonl"
    options: ClassVar[Mapping[str, str]] = {
        "filter": "read only this answer filter's scores",
        "filters": "`variants` reads a samples file's filters as variants of one metric",
        "samples": "`ignore` reads only the aggregates of a results file",
    }

    def recognises(self, source: Source) -> bool:
        return _is_samples_file(source) or _is_results_file(source)

    def run_files(self, folder: Path) -> Sequence[Path]:
        names = (
            re.fullmatch(_RESULTS_NAME_PATTERN, path.name) for path in folder.glob("*_*T*.json")
        )
        timestamps = {name[0]: name[1] for name in names if name}
        if not any(
            any(folder.glob(f"samples_*_{timestamp}.jsonl")) for timestamp in timestamps.values()
        ):
            return ()
        if len(timestamps) > 1:
            raise InputError(
                f"the directory contains {len(timestamps)} runs of lm-eval, "
                f"the last {quote(max(timestamps))}",
                fix="name a results file, or give each run an --output_path of its own",
            )
        return [folder / name for name in timestamps]

    def read(self, export: Export) -> Iterator[Result]:
        for name, allowed in _OPTION_VALUES.items():
            if export.option(name) not in (None, allowed):
                cause = f"the option {quote(name)} takes only {quote(allowed)}"
                raise InputError(cause, fix="correct it, or leave it out")
        is_samples_file = _is_samples_file(export.source)
        tasks, sample_sets = open_run(export, is_samples_file=is_samples_file)
        if is_samples_file and (export.option("filters") or _has_bare_baseline_names(export)):
            return read_filters_as_variants(export, sample_sets[0])
        if export.option("filters"):
            raise InputError("`filters=variants` needs a samples file", fix="give one")
        return read_run(export, tasks, sample_sets)

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        return build_command(request)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        _, sample_sets = open_run(export, is_samples_file=_is_samples_file(export.source))
        return read_details(sample_sets, wanted)


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [LmEvalAdapter()]


def _has_bare_baseline_names(export: Export) -> bool:
    """Return whether the baseline's metric names lack a filter, as the example plugin's did."""
    names = _get_first_row(export.source).get("metrics")
    return isinstance(names, list) and any(str(n) in export.options.baseline_metrics for n in names)


def _get_first_row(source: Source) -> dict[str, Any]:
    preview = source.preview
    row = preview[0] if isinstance(preview, list) and preview else preview
    return row if isinstance(row, dict) else {}


def _is_samples_file(source: Source) -> bool:
    row = _get_first_row(source)
    if not row.keys() >= {"doc_id", "doc"}:
        return False
    # A long `doc` may push `resps` out of the preview.
    return "resps" in row or (len(source.head) < source.size and b"\n" not in source.head)


def _is_results_file(source: Source) -> bool:
    preview = source.preview
    tasks = preview.get("results") if isinstance(preview, dict) else None
    if not isinstance(tasks, dict):
        return False
    marker_keys = preview.keys() & {"n-shot", "n-samples", "group_subtasks", "lm_eval_version"}
    keys = [key for task in tasks.values() if isinstance(task, dict) for key in task]
    has_stderr = any(key.endswith("_stderr") for key in keys)
    is_early_version = preview.keys() >= {"versions", "config"} and has_stderr
    return bool(marker_keys) or is_early_version or any("_stderr," in key for key in keys)
