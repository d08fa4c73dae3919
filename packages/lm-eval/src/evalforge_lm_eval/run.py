"""The tasks of a run, with their aggregates and configuration, and the samples of each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalforge_core.kit import Direction, Export, InputError, Raw, fingerprint, quote
from evalforge_lm_eval.metrics import infer_direction, is_number, parse_number
from evalforge_lm_eval.schema import Results, TaskConfig

_SAMPLES_NAME = re.compile(r"samples_(.+)_\d{4}-[\dT.-]+\.jsonl")
_METADATA_KEY = re.compile(r"alias|name|samples|sample_len|sample_count|.*_stderr(,.*)?|\s*")
_FUNCTION_REPR = re.compile(r"<function (\S+) at 0x\w+>")


@dataclass
class Task:
    """A task or a group. A samples file without its results file provides only `name`."""

    name: str
    prefix: str = ""
    aggregates: dict[str, float | None] = field(default_factory=dict)
    """Keyed by lm-eval's `metric,filter`."""
    is_group: bool = False
    sample_count: int | None = None
    version: Any = None
    config: TaskConfig = field(default_factory=TaskConfig)
    higher_is_better: dict[str, bool | None] = field(default_factory=dict)

    def list_filters(self) -> list[str]:
        """Return the filter names in the order in which lm-eval writes their samples."""
        return list(dict.fromkeys(key.partition(",")[2] for key in self.aggregates)) or ["none"]

    def get_direction(self, metric: str) -> Direction:
        flag = self.higher_is_better.get(metric, self.get_settings(metric).get("higher_is_better"))
        if not isinstance(flag, bool):
            return infer_direction(metric)
        return "higher" if flag else "lower"

    def get_settings(self, metric: str) -> dict[str, Any]:
        return next((m for m in self.config.metric_list or () if m.get("metric") == metric), {})

    def hash_scoring(self, metric: str, filter_name: str) -> str | None:
        if not self.aggregates:
            return None
        steps = [step for step in self.config.filter_list or () if step.get("name") == filter_name]
        return fingerprint(_strip_addresses([str(self.version), self.get_settings(metric), steps]))


@dataclass
class SampleSet:
    """The rows of one task: in `export` itself, in a sibling file, or in an embedded list."""

    export: Export
    task: Task
    location: Path | list[Raw] | None = None

    def iter_rows[T](self, shape: type[T]) -> Iterator[T]:
        if isinstance(self.location, list):
            yield from self.export.each(self.location, shape, f"samples.{self.task.name}")
        elif self.location:
            with self.export.beside(self.location) as sibling:
                yield from SampleSet(sibling, self.task).iter_rows(shape)
        elif self.export.source.head.lstrip().startswith(b"["):
            yield from self.export.each(self.export.json(list[Raw]), shape)
        else:
            yield from self.export.json_lines(shape)


def open_run(export: Export, *, is_samples_file: bool) -> tuple[list[Task], list[SampleSet]]:
    """Return the tasks and groups that have aggregates, and the samples of all tasks or none."""
    path = Path(export.source.name)
    if is_samples_file:
        match = _SAMPLES_NAME.fullmatch(path.name)
        return [], [SampleSet(export, Task(match[1] if match else ""))]
    results = export.json(Results)
    export.producer_version = results.lm_eval_version
    # lm-eval generates a random `model_name` if `model_args` has none.
    if results.model_name and str(results.model_name) in str(results.config):
        export.models["model"].add(str(results.model_name))
    tasks = [task for name in results.results if (task := _build_task(results, name)).aggregates]
    if export.option("samples") == "ignore":
        return tasks, []
    leaf_tasks = [task for task in tasks if not task.is_group]
    if results.samples:
        return tasks, [SampleSet(export, t, results.samples.get(t.name, [])) for t in leaf_tasks]
    if results.task_hashes and export.source.stamp is None:
        raise InputError(
            "its samples are in sibling files, which cannot be read from a git ref or a pipe",
            fix="give the file that `evalforge init` makes of the run's directory, "
            "or compare only the aggregates with `--option samples=ignore`",
        )
    timestamp = path.stem.rpartition("_")[2]
    # Task names come from the file, so replace path separators to prevent traversal.
    names = [re.sub(r"[/\\\0]", "_", f"samples_{t.name}_{timestamp}.jsonl") for t in leaf_tasks]
    missing_names = [name for name in names if not path.with_name(name).is_file()]
    if len(missing_names) == len(names):
        advice = "Keep the run's files together, under their own names,"
        export.notes.append(
            "No samples are beside it, so only its figures are compared. "
            f"{advice if results.task_hashes else 'Run lm_eval with --log_samples'} "
            "to compare cases."
        )
        return tasks, []
    if missing_names:
        raise InputError(
            f"the run is incomplete: {quote(missing_names[0])} is not in the same directory",
            fix="keep all of the run's files together, or run lm_eval again",
        )
    pairs = zip(leaf_tasks, names, strict=True)
    return tasks, [SampleSet(export, task, path.with_name(name)) for task, name in pairs]


def _build_task(results: Results, name: str) -> Task:
    return Task(
        name,
        prefix=f"{name}/",
        aggregates={
            key: number if is_number(number := parse_number(value)) else None
            for key, value in results.results[name].items()
            if not _METADATA_KEY.fullmatch(key)
        },
        is_group=bool(results.group_subtasks.get(name)),
        sample_count=results.counts[name].effective if name in results.counts else None,
        version=results.versions.get(name),
        config=results.configs.get(name, TaskConfig()),
        higher_is_better=results.higher_is_better.get(name, {}),
    )


def _strip_addresses(value: Any) -> Any:
    """Remove the memory addresses, which differ in each run, from function reprs in `value`."""
    if isinstance(value, dict):
        return {key: _strip_addresses(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strip_addresses, value))
    return _FUNCTION_REPR.sub(r"\1", value) if isinstance(value, str) else value
