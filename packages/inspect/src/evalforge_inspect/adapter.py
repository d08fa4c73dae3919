"""Detect, validate and open Inspect's logs, and select those of one run in a directory."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evalforge_core.kit import (
    Adapter,
    Archive,
    CaseDetails,
    Export,
    InputError,
    LaunchCommand,
    LaunchRequest,
    Result,
    Source,
    decode,
    open_source,
    quote,
)
lazy from evalforge_inspect.details import SampleText, extract_details
lazy from evalforge_inspect.launch import build_command
lazy from evalforge_inspect.results import RunReader
lazy from evalforge_inspect.schema import Log, Reduction, Sample

_HEADERS = ("header.json", "_journal/start.json")
_RETRY_FIX = "finish the run with `inspect eval-retry`, or run it again"


class InspectAdapter(Adapter):
    name = evaluator = "inspect"
    formats = ".eval and .json logs, and log directories"

    def recognises(self, source: Source) -> bool:
        if source.is_zip:
            return not Archive(source).sizes.keys().isdisjoint(_HEADERS)
        task = source.preview.get("eval") if isinstance(source.preview, dict) else None
        return isinstance(task, dict) and "task" in task

    def read(self, export: Export) -> list[Result]:
        file = _LogFile(export)
        log, totals = file.log, file.log.results
        if log.status != "success":
            cause = f"the log is unfinished: its status is {quote(log.status)}"
            raise InputError(cause, fix=_RETRY_FIX)
        if totals and file.sample_count < totals.total_samples and not totals.early_stopping:
            cause = f"the log counts {totals.total_samples} samples but holds {file.sample_count}"
            raise InputError(cause, fix="run it again without --no-log-samples")
        export.run_id = log.eval.eval_id
        export.producer_version = log.eval.packages.get("inspect_ai")
        export.slice_keys = ["task"]
        return RunReader(export, log).convert_samples(file.iter_samples(), file.load_reductions)

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        return build_command(request)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        file = _LogFile(export)
        return {index: extract_details(file.load_sample_text(index)) for index in wanted}

    def run_files(self, folder: Path) -> Sequence[Path]:
        """Return the last attempt at each task and model, or none if a task ran more than once."""
        files = sorted(file for file in folder.iterdir() if file.suffix in (".eval", ".json"))
        tasks = {file: task for file in files if file.is_file() and (task := self._read_task(file))}
        # A task that no `--sample-id TASK:ID` names runs no sample, but writes a log.
        tasks = {file: task for file, task in tasks.items() if not _is_deselected(task)}
        by_time = sorted(tasks, key=lambda file: str(tasks[file].get("created")))
        # A retry has the `task_id` of its first attempt.
        latest = {str(tasks[file].get("task_id") or file): file for file in by_time}.values()
        groups = defaultdict(list)
        for task in (tasks[file] for file in latest):
            groups[str(task.get("task")), str(task.get("model"))].append(task)
        return sorted(latest) if all(map(_is_one_run, groups.values())) else []

    def _read_task(self, file: Path) -> dict[str, Any] | None:
        """Return the log's `eval`. A corrupt .eval `file` raises, or the run would lack a task."""
        try:
            with open_source(file) as source:
                if not self.recognises(source):
                    return None
                if not source.is_zip:
                    return dict(source.preview["eval"])
                archive = Archive(source)
                name = next(name for name in _HEADERS if name in archive.sizes)
                task = archive.json(name, dict[str, Any]).get("eval")
                return task if isinstance(task, dict) else None
        except InputError:
            if file.suffix == ".eval":
                raise
            return None


def _is_deselected(task: dict[str, Any]) -> bool:
    return isinstance(config := task.get("config"), dict) and config.get("sample_id") == []


def _is_one_run(tasks: list[dict[str, Any]]) -> bool:
    """Return whether `tasks` were launched together, each with distinct arguments."""
    launch_ids = {str(task.get("eval_set_id") or task.get("run_id")) for task in tasks}
    return len(launch_ids) == 1 and len({str(t.get("task_args")) for t in tasks}) == len(tasks)


class _LogFile:
    """A JSON log, or a ZIP archive with one member per sample."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._archive = archive = Archive(export.source) if export.source.is_zip else None
        if archive and "header.json" not in archive.sizes:
            raise InputError("the log is unfinished: it has no header.json", fix=_RETRY_FIX)
        self.log = archive.json("header.json", Log) if archive else export.json(Log)
        self._rows = self.log.samples or []
        members = archive.sizes if archive else ()
        self._members = [m for m in members if m.startswith("samples/") and m.endswith(".json")]
        self.sample_count = len(self._members if archive else self._rows)

    def iter_samples(self) -> Iterator[Sample]:
        if not self._archive:
            yield from self._export.each(self._rows, Sample, "samples")
            return
        for index, name in enumerate(self._members):
            self._export.advance(index / self.sample_count)
            yield self._archive.json(name, Sample)

    def load_reductions(self) -> list[Reduction]:
        if not self._archive:
            return decode(self.log.reductions, list[Reduction] | None) or []
        name = "reductions.json"
        return self._archive.json(name, list[Reduction]) if name in self._archive.sizes else []

    def load_sample_text(self, index: int) -> SampleText:
        if self._archive:
            return self._archive.json(self._members[index], SampleText)
        sample: SampleText = decode(self._rows[index], SampleText)
        return sample
