"""The flat summary: a JSON object of aggregate metrics, read as an artifact."""

import math
from typing import Any, Self

from pydantic import Field

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.digest import compute_digest
from evalforge_core.models.json_metrics import JsonMetric, compute_list_means, extract_metrics

_ARTIFACT_MARKERS = frozenset({"schema_version", "producer", "metrics"})
IGNORED_VALUES_KEY = "unread_figures"
"""The `metadata` key for the values of a flat summary that are not converted to metrics."""

ARTIFACT_KEYS = {field.alias or name for name, field in Artifact.model_fields.items()}
_IDENTITIES = ("dataset_fingerprint", "metric_version")
_TYPE_NAMES = {
    str: "text",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class FlatSummary(Artifact):
    """An artifact whose digest covers only top-level numbers, as in format version 1.0."""

    skipped_types: dict[str, str] = Field(default={}, exclude=True)
    inferred_directions: dict[str, str] = Field(default={}, exclude=True)
    """The directions inferred from metric names."""
    undigested_keys: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The metrics and identities that are nested, formatted as strings, or outside `summary`."""

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        summary = document.get("summary")
        fields = summary if isinstance(summary, dict) else document
        metadata = extract_identities(document)
        digested_keys = {
            key for key, v in fields.items() if type(v) in (int, float) or key in metadata
        }
        entries = {n: e for n, e in extract_metrics(document).items() if n not in _IDENTITIES}
        entries |= {
            key: JsonMetric((key,), value, value)
            for key, value in fields.items()
            if type(value) in (int, float) and key not in _IDENTITIES
        }
        has_numeric_score = any(
            type(fields.get(name)) in (int, float) and names.parse_metric_name(name).is_quality
            for name in entries
        )
        ignored = {
            name: entries.pop(name).value
            for name, entry in list(entries.items())
            if has_numeric_score and _is_excluded(name, entry)
        }
        is_attack_suite = names.has_attack_words([*entries, *document])
        metrics = {
            name: {
                "value": entry.value,
                "unit": meaning.unit if name in names.FIXED_METRICS else "score",
                "direction": meaning.direction,
            }
            for name, entry in entries.items()
            if isinstance(entry.value, int) or math.isfinite(entry.value)
            for meaning in [names.parse_metric_name(name, is_attack_suite=is_attack_suite)]
        }
        if entries and not metrics:
            raise InputError("every metric is NaN or infinite", fix="run the evaluation again")
        if not metrics:
            raise InputError(
                "it is not an artifact, a summary with numbers, or an export that is recognised",
                fix="pass an artifact or an object of numbers; for an export, name its format "
                f"with {Flag.ADAPTER} (see `evalforge plugins`)",
            )
        unmeasured = {name: "the summary gives NaN" for name in entries if name not in metrics}
        ignored |= compute_list_means(fields)
        ignored = {name: value for name, value in ignored.items() if math.isfinite(value)}
        return cls.model_validate(
            {
                "schema_version": "1.1" if unmeasured else "1.0",
                "producer": {"name": "external", "version": "unknown"},
                "metrics": metrics,
                "metadata": metadata | ({IGNORED_VALUES_KEY: ignored} if ignored else {}),
                "unmeasured": unmeasured or None,
                "skipped_types": {
                    key: _TYPE_NAMES[type(value)]
                    for key, value in fields.items()
                    if type(value) in _TYPE_NAMES and key not in (*entries, *_IDENTITIES)
                },
                "inferred_directions": {
                    n: m["direction"] for n, m in metrics.items() if n not in names.FIXED_METRICS
                },
                "undigested_keys": frozenset({*metrics, *metadata} - digested_keys),
            }
        )

    def get_unmeasured_reason(self, metric: str) -> str | None:
        type_name = self.skipped_types.get(metric)
        return (
            f"the summary gives {type_name} for it, not a number"
            if type_name
            else super().get_unmeasured_reason(metric)
        )

    def digest(self) -> str:
        document = self.to_document()
        if self.metrics.keys() - self.undigested_keys and not self.unmeasured:
            for name in self.undigested_keys:
                document["metadata" if name in _IDENTITIES else "metrics"].pop(name, None)
        document["metadata"].pop(IGNORED_VALUES_KEY, None)
        for name, metric in document["metrics"].items():
            if metric["direction"] == self.inferred_directions.get(name):
                metric["direction"] = "neutral"
        return self.stored_digest or compute_digest(document)


def extract_identities(document: dict[str, Any]) -> dict[str, Any]:
    """Return `dataset_fingerprint` and `metric_version` from `summary` or the top level."""
    summary = document.get("summary")
    fields = document | summary if isinstance(summary, dict) else document
    return {key: fields[key] for key in _IDENTITIES if key in fields}


def _is_excluded(name: str, entry: JsonMetric) -> bool:
    """Match `"0.9"`, `{"mean": 0.9}` and `by_topic`: not metrics if a numeric score exists."""
    if names.is_score_name(name) or not names.parse_metric_name(name).is_quality:
        return False
    if isinstance(entry.raw_value, str):
        return len(entry.path) == 1 and entry.raw_value.replace(".", "", 1).isdigit()
    return entry.is_breakdown or entry.path == (name, "mean")


def is_artifact(document: dict[str, Any]) -> bool:
    """Distinguish an artifact from a summary, which may have a `metrics` key too."""
    if document.keys() & _ARTIFACT_MARKERS != {"metrics"}:
        return bool(document.keys() & _ARTIFACT_MARKERS)
    metrics = document["metrics"]
    values = metrics.values() if isinstance(metrics, dict) else ()
    return (
        document.keys() <= ARTIFACT_KEYS
        and all(isinstance(metric, dict) and "value" in metric for metric in values)
        and not isinstance(metrics, list)
    )


def contains_rows(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(contains_rows, value.values()))
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
