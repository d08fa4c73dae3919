"""The conversion options that a baseline stores, so that later runs are read identically."""

from dataclasses import replace
from typing import Any

from evalforge_core.ingest.artifact_options import apply_options
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import ConvertOptions, StoredOptions
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.storage.validation import translate_validation_errors


def like_baseline(options: ConvertOptions, baseline: Artifact | None) -> ConvertOptions:
    """Return `options`, completed with those that `baseline` was converted with."""
    if baseline is None:
        return options
    stored, cases = _read_stored_options(baseline), baseline.cases
    directions: dict[str, Any] = dict.fromkeys(stored["higher"], "higher")
    directions |= dict.fromkeys(stored["lower"], "lower") | ((cases and cases.directions) or {})
    is_same_adapter = options.adapter in (None, stored["adapter"])
    adapter_options = stored["adapter_options"] if is_same_adapter else {}
    slices = [*options.optional_slices, *stored["slice_by"], *(cases.slices if cases else ())]
    mapping = options.mapping or (get_mapping(baseline) if is_same_adapter else None)
    inherited = ("adapter", "metrics", "id_column", "label_from")
    return replace(
        options,
        **{name: getattr(options, name) or stored[name] for name in inherited},
        adapter_options={**adapter_options, **options.adapter_options},
        default_slices=options.default_slices and stored["default_slices"],
        optional_slices=slices,
        optional_directions=directions,
        baseline_metrics=tuple(baseline.metrics),
        baseline_variants=() if mapping else _list_variants(baseline),
        mapping=mapping,
    )


def _list_variants(run: Artifact) -> tuple[str, ...]:
    """Without cases, a variant's name is the prefix of its metrics."""
    names = run.cases.variants if run.cases else (n.rpartition(".")[0] for n in run.metrics)
    return tuple(filter(str.strip, names))


def get_mapping(run: Artifact) -> TableMapping | None:
    """Return the mapping that `run` stores or was read by."""
    if isinstance(run, Baseline):
        sources = [] if any(not source.table for source in run.sources) else run.sources
        return run.stored.options.mapping or next(map(get_mapping, sources), None)
    source = run.table or _read_recorded_options(run)
    return source.mapping if source else None


def apply_stored_identities(run: Artifact, baseline: Artifact | None) -> Artifact:
    """Return `run` with the identities stored in `baseline`, where it declares none.

    A run without cases inherits none, since nothing in it could show that they are stale.
    """
    if not (run.cases and isinstance(baseline, Baseline)):
        return run
    names = {"producer_version", "dataset_fingerprint", "metric_version"}
    stored = baseline.stored.options.model_dump(include=names, exclude_none=True)
    return apply_options(run, ConvertOptions(**stored, allow_absent=True)) if stored else run


def build_stored_options(
    options: ConvertOptions,
    run: Artifact,
    old_baseline: Artifact | None,
    *,
    keeps_ids: bool = False,
) -> StoredOptions:
    """Return the options to store with `run`; `options` override those of `old_baseline`.

    With `keeps_ids`, a baseline without a mapping gets none: its ids may be from another key.
    """
    previous, inferred = _read_stored_options(old_baseline or run), _read_stored_options(run)
    values = {name: getattr(options, name) or previous[name] or inferred[name] for name in previous}
    values["default_slices"] = options.default_slices and previous["default_slices"]
    values["adapter"] = run.producer.name if run.cases else values["adapter"]
    values["adapter_options"] = previous["adapter_options"] | dict(options.adapter_options)
    values["slice_by"] = sorted({*previous["slice_by"], *options.slice_by})
    values["metrics"] = list(values["metrics"])
    overridden = {*previous["higher"], *previous["lower"], *inferred["higher"], *inferred["lower"]}
    overridden |= replace(options, allow_absent=True).resolve_directions(run.metrics).keys()
    names = sorted(overridden & run.metrics.keys())
    for direction in ("higher", "lower"):
        values[direction] = [name for name in names if run.metrics[name].direction == direction]
    old_mapping = get_mapping(old_baseline) if old_baseline else None
    values["mapping"] = (get_mapping(run) or old_mapping) if old_mapping or not keeps_ids else None
    return StoredOptions.model_validate(values)


def _read_recorded_options(run: Artifact) -> StoredOptions | None:
    """Return the options that `evalforge record` read `run` with."""
    match run.metadata:
        case {"record": {"options": options}}:
            with translate_validation_errors(StoredOptions, "artifact"):
                return StoredOptions.model_validate(options)
    return None


def _read_stored_options(baseline: Artifact) -> dict[str, Any]:
    if isinstance(baseline, Baseline):
        return baseline.stored.options.model_dump(exclude={"mapping"})
    if recorded := _read_recorded_options(baseline):
        return recorded.model_dump(exclude={"mapping"})
    # A format that `table` read may have gained an adapter since, which would change its ids.
    is_table = baseline.cases and baseline.producer.name == "table" and not baseline.cases.origins
    return StoredOptions.from_cases(baseline.cases, "table" if is_table else None).model_dump(
        exclude={"mapping"}
    )
