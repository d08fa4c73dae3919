"""Extracts the aggregate metrics of a JSON document, at any depth."""

import math
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from evalforge_core.models import metric_names as names
from evalforge_core.redaction import public_name

# Container keys that are omitted from metric names.
_WRAPPERS = names.build_word_set(
    "summary metrics scores results stats statistics aggregate aggregates aggregated overall"
    " aggregated_metrics aggregate_metrics overall_metrics averages means mean average avg totals"
)
_AVERAGE_KEYS = ("mean", "avg", "average", "score", "value")
_CONFIG_WORDS = names.build_word_set(
    "config configuration settings params parameters hyperparameters args meta metadata"
    " environment env"
)
_NEVER_SCORES = names.build_word_set("thresholds targets weights distribution confusion histogram")
_NUMBER = r"[-+]?\d{1,30}(?:\.\d*)?(?:e[-+]?\d{1,2})?"
_FORMATTED_NUMBER = re.compile(
    rf"\s*({_NUMBER})\s*(?:(%)|/\s*({_NUMBER}))?(?:\s*(?:\(.*\)|±.*))?\s*"
)
_VERDICTS = {"pass": 1.0, "passed": 1.0, "fail": 0.0, "failed": 0.0}


class JsonMetric(NamedTuple):
    path: tuple[str, ...]
    value: float
    """NaN if the value in the document is not finite."""
    raw_value: Any

    @property
    def is_breakdown(self) -> bool:
        """Whether it is the value for one group, as under `by_topic`."""
        return any({"by", "per", "breakdown"} & {*names.split_words(key)} for key in self.path[:-1])


def extract_metrics(document: dict[str, Any]) -> dict[str, JsonMetric]:
    """Return the metrics of `document` by dotted path, shortened where that is unambiguous."""
    metrics: dict[str, JsonMetric] = {}
    entries = _iter_metrics(document, ())
    for entry in sorted(entries, key=lambda e: (e.path[0] != "summary", len(e.path))):
        *parents, last = path = [
            key if entry.path in ((key,), ("summary", key)) else _sanitize_key(key)
            for key in entry.path
        ]
        prefix = [key for key in parents if key.lower() not in _WRAPPERS]
        name = ".".join(prefix if prefix and last in _AVERAGE_KEYS else [*prefix, last])
        if name not in metrics:
            metrics[name] = entry
        elif metrics[name].value != entry.value or len(entry.path) > 1:
            full_name = ".".join(path)
            metrics[f"top.{full_name}" if full_name in metrics else full_name] = entry
    return metrics


def compute_list_means(members: dict[str, Any]) -> dict[str, float]:
    """Return the mean of the scores in the lists under each key of `members`."""
    lists = {key: list(_iter_list_scores(key, value)) for key, value in members.items()}
    return {key: sum(scores) / len(scores) for key, scores in lists.items() if scores}


def _iter_list_scores(key: str, value: Any, *, in_list: bool = False) -> Iterator[float]:
    if isinstance(value, dict) and not _is_config_key(key):
        for name, member in value.items():
            yield from _iter_list_scores(name, member, in_list=in_list)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_list_scores(key, item, in_list=True)
    elif in_list and names.parse_metric_name(key).is_quality:
        is_score = isinstance(value, float) or names.is_score_name(key)
        if is_score and (number := _parse_number(key, value)) is not None and math.isfinite(number):
            yield number


def _sanitize_key(key: str) -> str:
    """Hash a `key` that may be case text, and strip credentials from any other."""
    if names.is_sentence(key):
        return sha256(key.encode(errors="replace")).hexdigest()[:8]
    return public_name(key)


def _iter_metrics(members: dict[str, Any], path: tuple[str, ...]) -> Iterator[JsonMetric]:
    for key, value in members.items():
        if isinstance(value, dict) and _NEVER_SCORES.isdisjoint(names.split_words(key)):
            nested = _iter_metrics(value, (*path, key))
            yield from filter(_is_unambiguous_score, nested) if _is_config_key(key) else nested
        elif (number := _parse_number(key, value)) is not None:
            yield JsonMetric((*path, key), number if math.isfinite(number) else math.nan, value)


def _is_config_key(key: str) -> bool:
    return not _CONFIG_WORDS.isdisjoint(names.split_words(key)[-1:])


def _is_unambiguous_score(entry: JsonMetric) -> bool:
    return (
        type(entry.raw_value) is float
        and names.parse_metric_name(entry.path[-1]).direction == "higher"
    )


def _parse_number(key: str, value: Any) -> float | None:
    if isinstance(value, bool):
        return float(value) if names.is_score_name(key) else None
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e308 else math.nan
    if not isinstance(value, str) or names.parse_metric_name(key).kind in ("stamp", "setting"):
        return None
    if not (match := _FORMATTED_NUMBER.fullmatch(value[:100])):
        return _VERDICTS.get(value.strip().lower())
    denominator = 100 if match[2] else float(match[3] or 1)
    return float(match[1]) / denominator if denominator else None
