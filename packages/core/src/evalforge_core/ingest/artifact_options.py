"""Applies conversion options to an already converted run: an artifact or a flat summary."""

from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.slices import CONVENTIONAL_KEYS
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.base import Direction
from evalforge_core.models.cases import Cases
from evalforge_core.models.options import OPTION_FLAGS, ConvertOptions
from evalforge_core.models.redaction import map_strings
from evalforge_core.text import quote

_EXPORT_ONLY_OPTIONS = ("adapter", "adapter_options", "id_column", "label_from")


def apply_options(run: Artifact, options: ConvertOptions) -> Artifact:
    """Return `run` as if its export had been converted with `options`."""
    slice_keys = {*(run.cases.slices if run.cases else ()), *options.optional_slices}
    if not options.allow_absent and (absent := set(options.slice_by) - slice_keys):
        cause = f"{Flag.SLICE_BY} names {quote(min(absent))}, which this artifact does not store"
        raise InputError(cause, fix="convert its export again with that option")
    available = [*run.metrics, *(run.unmeasured or ())]
    selected, directions = (
        options.select_metrics(available) | set(COUNT_METRICS),
        options.resolve_directions(available),
    )
    changes = _build_identity_changes(run, options)
    changes["metrics"] = {
        name: metric.model_copy(update={"direction": directions.get(name, metric.direction)})
        for name, metric in _select_keys(run.metrics, selected).items()
    }
    if run.unmeasured:
        changes["unmeasured"] = _select_keys(run.unmeasured, selected)
    if run.cases:
        overrides = {
            name: direction
            for name, direction in directions.items()
            if name not in run.metrics or run.metrics[name].direction != direction
        }
        changes["cases"] = _update_cases(run.cases, options, selected, overrides)
    return run.model_copy(update=changes)


def list_export_flags(options: ConvertOptions) -> list[str]:
    """Return the flags of the `options` that are set and apply only to an export's rows."""
    return [OPTION_FLAGS[name] for name in _EXPORT_ONLY_OPTIONS if getattr(options, name)]


def list_unused_flags(run: Artifact, options: ConvertOptions) -> list[str]:
    """Return the export-only flags that `run` does not show it was converted with."""
    is_applied: dict[str, object] = {
        Flag.ADAPTER: options.adapter == run.producer.name,
        Flag.ID_COLUMN: run.cases and run.cases.id_column == options.id_column,
    }
    return [flag for flag in list_export_flags(options) if not is_applied.get(flag)]


def _select_keys[V](mapping: dict[str, V], keys: set[str]) -> dict[str, V]:
    return {key: value for key, value in mapping.items() if key in keys}


def _build_identity_changes(run: Artifact, options: ConvertOptions) -> dict[str, Any]:
    """Never replace an identity that `run` declares: that would hide that two runs differ."""
    is_baseline = options.allow_absent
    derived = run.cases.derived if run.cases else ()
    metadata = dict(run.metadata)
    for field, value in options.identities.items():
        declared = run.metadata.get(field)
        if field in derived or declared in (None, ""):
            metadata[field] = value
        elif map_strings(declared) != map_strings(value) and not is_baseline:
            cause = f"it states the {field} {quote(declared)}, and the option gives {quote(value)}"
            raise InputError(cause, fix="correct one of them, or convert its export again")
    changes: dict[str, Any] = {"metadata": metadata}
    if options.producer_version and (not is_baseline or run.producer.version == "unknown"):
        changes["producer"] = run.producer.model_copy(update={"version": options.producer_version})
    if options.source_revision:
        changes["run"] = run.run.model_copy(update={"source_revision": options.source_revision})
    return changes


def _update_cases(
    cases: Cases, options: ConvertOptions, metrics: set[str], directions: dict[str, Direction]
) -> Cases:
    changes: dict[str, Any] = {"derived": [f for f in cases.derived if f not in options.identities]}
    if directions:
        changes["directions"] = dict(sorted(((cases.directions or {}) | directions).items()))
    if options.metrics:
        changes["columns"] = _select_keys(cases.columns, metrics)
    if not options.default_slices:
        requested = {*options.slice_by, *options.optional_slices, *(cases.drawn_by or ())}
        retained = cases.slices.keys() - CONVENTIONAL_KEYS | requested
        changes["slices"] = _select_keys(cases.slices, retained)
    return cases.model_copy(update=changes)
