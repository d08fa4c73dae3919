"""Classification of recorded properties as metrics, fields or text."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Set
from functools import lru_cache
from sys import intern
from typing import Literal

from evalforge_core.kit import (
    Export,
    InputError,
    MetricSpec,
    column_use,
    loose,
    metric_spec,
    quote,
    read_score,
    suggests_harm,
)

_Kind = Literal["metric", "field", "text"]

_VERDICT_NAME = re.compile(r"(score|rating|grade|verdict|judge?ment|result|outcome)$")
_MAX_NAMES = 2_000
# Long enough for a slice value or a label.
_MAX_VALUE_LENGTH = 256
_MAX_SCORE_LENGTH = 64


class PropertyParser:
    """Parses properties. Call `build_metric_specs` only after parsing those of every test."""

    def __init__(self, export: Export) -> None:
        options = export.options
        fields = [*options.slice_by, *options.optional_slices]
        fields += (options.id_column or "", options.label_from or "")
        metrics = (*options.metrics, *options.higher, *options.lower, *options.baseline_metrics)
        self._export = export
        self._requested_fields = set(map(loose, filter(None, fields)))
        self._requested_metrics = set(map(loose, metrics))
        self._kinds: dict[str, _Kind] = {}
        self._numeric_surplus: Counter[str] = Counter()
        """For each name, the count of numeric values minus the count of text values."""
        self._numeric_names: set[str] = set()
        self._unread_names: set[str] = set()
        """The names of the kind "text" that have a numeric value."""
        self._read_score = lru_cache(maxsize=4096)(read_score)

    def parse(
        self, properties: list[tuple[str, str]]
    ) -> tuple[dict[str, float | None], dict[str, str]]:
        """Return the candidate scores and the fields in one test's `properties`."""
        scores: dict[str, float | None] = {}
        repeats: dict[str, list[float | None]] = {}
        fields = {}
        for name, text in properties:
            kind = self._kinds.get(name) or self._register_name(name)
            if kind == "field":
                fields[intern(name)] = text
            elif kind == "text":
                if len(text) <= _MAX_SCORE_LENGTH and isinstance(self._read_score(text), float):
                    self._unread_names.add(name)
            elif kind == "metric":
                name, score = intern(name), self._read_score(text[:_MAX_VALUE_LENGTH])
                if isinstance(score, str):
                    fields[name], score = score, None
                    self._numeric_surplus[name] -= 1
                elif score is not None:
                    self._numeric_surplus[name] += 1
                    self._numeric_names.add(name)
                if name in scores:
                    repeats.setdefault(name, [scores[name]]).append(score)
                scores[name] = score
        for name, values in repeats.items():
            numbers = [value for value in values if value is not None and abs(value) < math.inf]
            scores[name] = sum(numbers) / len(numbers) if len(numbers) == len(values) else None
        return scores, fields

    def build_metric_specs(self, test_names: Iterable[str]) -> dict[str, MetricSpec]:
        """Return the specs of the metrics. A text value, such as `timed out`, counts as missing."""
        # In adversarial tests, `success` may mean that the attack succeeded.
        is_attack_suite = any(map(suggests_harm, (*self._kinds, *test_names)))
        specs = {
            name: metric_spec(name, is_attack_suite=is_attack_suite) for name in self._numeric_names
        }
        metrics = {
            name: spec
            for name, spec in specs.items()
            if self._numeric_surplus[name] >= 0
            or spec.direction != "neutral"
            or loose(name) in self._requested_metrics
        }
        self._report_unread_names(metrics.keys())
        return metrics

    def _report_unread_names(self, metrics: Set[str]) -> None:
        """Add a note for each property that may be a score, but is not in `metrics`."""
        for name in sorted(self._unread_names):
            self._export.notes.append(
                f"The property {quote(name)} is not named like a score, so it is not read. "
                "If it is one, name it with --higher or --lower."
            )
        for name in sorted(self._numeric_surplus.keys() - metrics):
            has_score_name = metric_spec(name).direction != "neutral" or suggests_harm(name)
            if name in self._numeric_names or has_score_name or _VERDICT_NAME.search(loose(name)):
                self._export.notes.append(
                    f"The property {quote(name)} holds text, so it is not read as a score. "
                    "If it is one, record a number, a boolean or pass/fail."
                )

    def _register_name(self, name: str) -> _Kind:
        if len(self._kinds) >= _MAX_NAMES:
            cause = f"it exceeds the limit of {_MAX_NAMES:,} property names"
            raise InputError(cause, fix="give properties fixed names, not one for each test")
        kind = self._kinds[name] = self._classify_name(name)
        return kind

    def _classify_name(self, name: str) -> _Kind:
        spec, use = metric_spec(name), column_use(name)
        if loose(name) in self._requested_metrics:
            return "metric"
        if loose(name) in self._requested_fields or use == "id":
            return "field"
        if spec.direction != "neutral" or spec.unit == "tokens":
            return "metric"
        return "text" if use or spec.role != "score" else "metric"
