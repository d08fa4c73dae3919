"""The fields of lm-eval's files that the adapter decodes."""

from typing import Any

from msgspec import field

from evalforge_core.kit import Raw, Struct


class TaskConfig(Struct):
    metric_list: list[dict[str, Any]] | None = None
    filter_list: list[dict[str, Any]] | None = None


class SampleCount(Struct):
    effective: int | None = None


class Results(Struct):
    """A results file."""

    results: dict[str, dict[str, Any]]
    group_subtasks: dict[str, list[str]] = {}
    configs: dict[str, TaskConfig] = {}
    versions: dict[str, Any] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    counts: dict[str, SampleCount] = field(default={}, name="n-samples")
    task_hashes: dict[str, Any] = {}
    """Empty unless samples were logged."""
    samples: dict[str, list[Raw]] = {}
    """Only in a saved result of `simple_evaluate`."""
    config: Any = None
    model_name: Any = None
    lm_eval_version: str | None = None


class Sample(Struct, gc=False):
    """One document under one filter. Its scores are under the keys that `metrics` names."""

    doc_id: int
    doc: dict[str, Any]
    resps: list[Any]
    filter: str | None = None
    metrics: list[str] | None = None
    target: Any = None


class FullSample(Sample):
    """A sample with the additional fields that case details need."""

    arguments: dict[str, dict[str, Any]] | list[list[Any]] = []
    filtered_resps: list[Any] = []
