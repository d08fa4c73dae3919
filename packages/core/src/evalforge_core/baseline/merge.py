"""Merges reruns of one suite into a baseline."""

from collections.abc import Sequence
from typing import Any

from evalforge_core.alignment.call_outcomes import (
    compute_missing_fraction,
    find_cached_rows,
    find_outage_rows,
)
from evalforge_core.alignment.case_matching import align_case_ids, find_position_error
from evalforge_core.alignment.identity import find_identity_mismatch
from evalforge_core.alignment.normalize import match_name_spelling
from evalforge_core.alignment.run_identity import hash_run
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.errors import InputError
from evalforge_core.gc_control import disable_gc
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.baseline import Baseline, BaselineFile, StoredMetric
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.redaction import map_strings
from evalforge_core.text import quote, quote_all
lazy from evalforge_core.baseline.records import CaseRecordSet
lazy from evalforge_core.storage.baseline_codec import build_baseline

APPROVED_RUNS = 5
"""Until a case has this many runs, an added run joins the scores that set its level."""
_MAX_ADDED_RUNS = 10
_MAX_RUN_HASHES = 100


def pool(runs: Sequence[Artifact], options: StoredOptions | None = None) -> Baseline:
    """Return a baseline with every score of `runs`, which are oldest first."""
    return _record_runs(_merge_runs(runs, options), runs)


def add_runs(old: Artifact, runs: Sequence[Artifact], options: StoredOptions | None) -> Baseline:
    """Return `old` with `runs` as evidence of noise. The level that it defends stays."""
    old = old if isinstance(old, Baseline) else pool([old])
    return _record_runs(_merge_runs([old, *runs], options, old), [old, *runs])


def _record_runs(baseline: Baseline, runs: Sequence[Artifact]) -> Baseline:
    hashes = [*(run.stored.runs if isinstance(run, Baseline) else [hash_run(run)]) for run in runs]
    changes = {"baseline_version": 2, "runs": hashes[-_MAX_RUN_HASHES:], "models": runs[-1].models}
    stored = baseline.stored.model_copy(update=changes)
    return baseline.model_copy(update={"stored": stored, "models": stored.models})


@disable_gc()
def _merge_runs(
    runs: Sequence[Artifact], options: StoredOptions | None, approved: Baseline | None = None
) -> Baseline:
    """Pool `runs`. If the first is `approved`, the others' surplus scores become its noise."""
    # Ids and hashes can be converted to those of an earlier release, but not the reverse.
    anchor = min(runs, key=lambda run: (not isinstance(run, Baseline), _has_current_format(run)))
    default_name = next((name for run in runs for name in get_variant_names(run.cases) if name), "")
    runs = [align_to_anchor(run, anchor) for run in runs]
    median_missing = sorted(map(compute_missing_fraction, runs))[(len(runs) - 1) // 2]
    variants = {name: name or default_name for run in runs for name in get_variant_names(run.cases)}
    header = build_header(runs, anchor, options)
    records, deferred = CaseRecordSet([], []), []
    if approved:
        records = CaseRecordSet(approved.stored.cases, get_variant_names(approved.cases))
    for run in runs[bool(approved) :]:
        if cases := run.cases:
            is_export = not isinstance(run, Baseline)
            excluded = (
                find_cached_rows(run) | find_outage_rows(run, median_missing)
                if is_export
                else set()
            )
            rows = [row for row in range(len(cases.id)) if row not in excluded]
            records.add_rows(cases, rows)
            deferred.append((cases, sorted(excluded)))
    # Cached and outage rows are not independent reruns: use them only for cases with no other row.
    for cases, rows in deferred:
        new_rows = [
            row for row in rows if not records.has_case(cases.get_variant_name(row), cases.id[row])
        ]
        records.add_rows(cases, new_rows)
    if approved:
        repeats = header["repeats"]
        records.move_surplus_to_noise(APPROVED_RUNS * repeats, _MAX_ADDED_RUNS * repeats)
        for name, metric in approved.stored.metrics.items():
            if len(metric.figures or ()) >= APPROVED_RUNS:
                header["metrics"][name] = metric
    return assemble_baseline(header, records, variants)


def merge_baselines(runs: Sequence[Artifact]) -> Artifact:
    """Pool `runs` in a canonical order, for one gate."""
    if len(runs) == 1:
        return runs[0]
    has_ties = len(set(map(_format_aggregates, runs))) < len(runs)
    # `Artifact.digest`, since the override in FlatSummary omits some metrics.
    sort_key = Artifact.digest if has_ties else _format_aggregates
    return _merge_runs(sorted(runs, key=sort_key), None).model_copy(
        update={"sources": list(runs), "models": runs[-1].models}
    )


def assemble_baseline(
    header: dict[str, Any],
    records: CaseRecordSet,
    variants: dict[str, str],
) -> Baseline:
    """Build a baseline from `header` and `records`. `variants` maps old names to new."""
    cases = records.to_stored_records(variants, list(header["metrics"]))
    names = [] if list(variants.values()) == [""] else list(variants.values())
    fields: dict[str, Any] = {**header, "variants": names, "cases": cases}
    return build_baseline(BaselineFile.model_construct(**fields))


def build_header(
    runs: Sequence[Artifact],
    anchor: Artifact,
    options: StoredOptions | None,
) -> dict[str, Any]:
    """Return the fields of a `BaselineFile` except `variants` and `cases`."""
    cases, latest = anchor.cases, runs[-1]
    derived = cases.derived if cases else []
    names = dict.fromkeys(name for run in runs for name in (*run.metrics, *(run.unmeasured or ())))
    repeats = 1
    if latest.cases and (row_count := latest.metrics.get("result_rows")):
        keys = set(zip(latest.cases.id, latest.cases.variant or latest.cases.id, strict=True))
        repeats = max(1, round(row_count.value / len(keys)))
    return {
        "baseline_version": 1,
        "producer": latest.producer,
        "options": map_strings(options or _get_stored_options(anchor)),
        "metadata": {key: value for key, value in latest.metadata.items() if key not in derived},
        "derived": derived,
        "id_source": cases.id_source if cases else "content",
        "scoring_version": 2 if cases and cases.former_scoring is not None else 1,
        "drawn_by": cases.drawn_by if cases else None,
        "repeats": repeats,
        "metrics": {n: _merge_metric(n, runs) for n in names if not (cases and n in COUNT_METRICS)},
    }


def align_to_anchor(run: Artifact, anchor: Artifact) -> Artifact:
    """Return `run` with the case ids and variant names of `anchor`; raise if it is no rerun."""
    if run is anchor:
        return run
    run = match_name_spelling(run, anchor)
    if run.producer.name != anchor.producer.name:
        raise build_rerun_error(
            f"they are from {quote_all([anchor.producer.name, run.producer.name])}"
        )
    if mismatch := find_identity_mismatch(run, anchor):
        raise build_rerun_error(f"they state another {mismatch.facts['field']}")
    if not (run.cases and anchor.cases):
        if run.cases or anchor.cases:
            raise build_rerun_error("only some of them have a score for each case")
        return run
    cases = align_case_ids(run.cases, anchor.cases)
    if cause := find_position_error(cases, anchor.cases):
        raise InputError(cause)
    names, anchor_names = get_variant_names(cases), get_variant_names(anchor.cases)
    pairs = pair_variants(names, anchor_names)
    if any(pair.by == "ambiguous" or (pair.by != "name" and all(pair[:2])) for pair in pairs):
        all_names = dict.fromkeys([*anchor_names, *names])
        raise build_rerun_error(f"their variants differ: {quote_all(all_names)}")
    renames = {new: old for new, old, _ in pairs if new is not None and old is not None}
    variants = [renames.get(name, name) for name in names]
    return run.model_copy(update={"cases": cases.model_copy(update={"variants": variants})})


def build_rerun_error(reason: str) -> InputError:
    return InputError(
        f"the runs are not reruns of one suite: {reason}",
        fix="pass reruns of an unchanged system. Merge shards with `evalforge convert`, and "
        "record a change with `evalforge accept`",
    )


def _format_aggregates(run: Artifact) -> str:
    return str(sorted((name, metric.value) for name, metric in run.metrics.items()))


def _has_current_format(run: Artifact) -> bool:
    return bool(run.cases and run.cases.min_schema_version > "1.1")


def _get_stored_options(run: Artifact) -> StoredOptions:
    if isinstance(run, Baseline):
        return run.stored.options
    return StoredOptions.from_cases(run.cases, run.producer.name if run.cases else None)


def _merge_metric(name: str, runs: Sequence[Artifact]) -> StoredMetric:
    measured_runs = [run for run in runs if name in run.metrics]
    units = {run.metrics[name].unit for run in measured_runs}
    directions = {run.metrics[name].direction for run in measured_runs} - {"neutral"}
    if len(units) > 1 or len(directions) > 1:
        raise build_rerun_error(f"{quote(name)} has another unit or direction")
    columns = [column for run in measured_runs or runs if (column := run.get_column(name))]
    ranges = [column.range for column in columns]
    aggregates: list[float] = []
    by_variant: dict[str, list[float]] = {}
    has_case_scores = any(column.values for column in columns)
    for run in () if has_case_scores else measured_runs:
        stored = run.stored.metrics[name] if isinstance(run, Baseline) else None
        aggregates += stored.figures or [] if stored else [run.metrics[name].value]
        column = run.get_column(name)
        for variant, aggregate in ((column and column.by_variant) or {}).items():
            values = (stored.by_variant or {})[variant] if stored else [aggregate]
            by_variant[variant] = by_variant.get(variant, []) + values
    return StoredMetric(
        unit=next(iter(units), "score"),
        direction=next(iter(directions), "neutral"),
        role=columns[-1].role if columns else None,
        range=ranges[0] if ranges and ranges.count(ranges[0]) == len(ranges) else None,
        figures=None if has_case_scores else aggregates,
        by_variant=by_variant or None,
    )
