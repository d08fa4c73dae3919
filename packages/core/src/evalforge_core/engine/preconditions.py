"""Validates that the runs can answer a check."""

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.scales import find_aggregate_scale_error, find_scale_error
from evalforge_core.alignment.scopes import VARIANT
from evalforge_core.engine.operators import RULES
from evalforge_core.models.artifact import COUNT_METRICS, Artifact, Metric
from evalforge_core.models.metric_names import parse_metric_name
from evalforge_core.models.policy import Check
from evalforge_core.models.summary import FlatSummary


def validate_check(check: Check, runs: AlignedRuns) -> Metric:
    """Return the candidate's metric. Raise if the runs cannot answer `check`."""
    name, baseline = check.metric, runs.baseline
    metric = _require_metric(runs.candidate, "candidate", name, baseline)
    declared = {}
    for key in ("unit", "direction"):
        if (expected := getattr(check, key)) in (None, getattr(metric, key)):
            continue
        if not _is_inferred_from_name(runs.inputs.candidate, name, key):
            raise CheckError("not_as_pinned", key=key, wanted=expected, found=getattr(metric, key))
        declared[key] = expected
    _require_cases(check, runs.candidate, "candidate")
    if not RULES[check.op].needs_baseline:
        return metric.model_copy(update=declared)
    if baseline is None:
        raise CheckError("needs_baseline")
    baseline_metric = _require_metric(baseline, "baseline", name, runs.candidate)
    for key in ("unit", "direction"):
        new, old = getattr(metric, key), getattr(baseline_metric, key)
        # An inferred direction may have become known since the baseline was stored.
        was_inferred = baseline.cases or baseline.producer.name == "external"
        if new != old and not (was_inferred and old == "neutral"):
            raise CheckError(f"{key}_changed", candidate=new, baseline=old)
    if runs.mismatch and not runs.rules.allow_mismatch:
        raise runs.mismatch
    if runs.position_error and not runs.rules.allow_mismatch:
        raise CheckError("position", text=runs.position_error)
    if ambiguous := [pair for pair in runs.scopes.pairs if pair.by == "ambiguous"]:
        new, old = (
            [name or "unnamed" for name in side if name is not None]
            for side in list(zip(*ambiguous, strict=True))[:2]
        )
        raise CheckError("variants_unclear", candidate=new, baseline=old)
    _require_cases(check, baseline, "baseline")
    return metric.model_copy(update=declared)


def _is_inferred_from_name(run: Artifact, name: str, key: str) -> bool:
    """A table's direction needs no exception: its reader takes the policy's."""
    if key == "unit":
        return run.table is not None and name not in COUNT_METRICS
    inferred = run.inferred_directions if isinstance(run, FlatSummary) else {}
    return name in run.metrics and inferred.get(name) == run.metrics[name].direction


def require_one_scale(check: Check, runs: AlignedRuns, signs: tuple[int, ...]) -> None:
    """Raise if a score off its scale, or a change of scale, would count in the run's favour."""
    candidate, baseline, name = runs.inputs.candidate, runs.inputs.baseline, check.metric
    for sign in signs:
        problem = find_scale_error(candidate, baseline, name, sign)
        is_score = check.op == "no_regression" and candidate.metrics[name].unit in (
            "score",
            "ratio",
        )
        column = candidate.get_column(name)
        if (
            is_score
            and baseline
            and not (column and column.values)
            and parse_metric_name(name).is_quality
        ):
            values = candidate.metrics[name].value, baseline.metrics[name].value
            problem = find_aggregate_scale_error(*values, sign)
        if problem and not runs.rules.allow_mismatch:
            raise problem


def _require_metric(run: Artifact, role: str, name: str, other: Artifact | None) -> Metric:
    if name in run.metrics:
        return run.metrics[name]
    if reason := run.get_unmeasured_reason(name):
        raise CheckError("unmeasured", role=role, reason=reason)
    kind = "metric_changed" if other and name in other.metrics else "no_such_metric"
    raise CheckError(kind, role=role, near=(name, run.metrics))


def _require_cases(check: Check, run: Artifact, role: str) -> None:
    column = run.get_column(check.metric)
    slices = {*(check.where or ()), check.by} - {None, VARIANT}
    has_parts = run.cases and (check.metric in COUNT_METRICS or (column and not slices))
    needs = {
        check.op: RULES[check.op].counts_cases,
        "`confidence`": check.confidence,
        "`stat`": check.stat not in (None, "mean"),
        "`where`": check.where and not has_parts,
        "`by`": check.by and not has_parts,
    }
    if not (column and column.values) and (key := next(filter(needs.get, needs), None)):
        raise CheckError("needs_cases", key=key, role=role)
