"""Warnings about what the policy and the baseline cannot see."""

from collections.abc import Collection, Iterator

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.scopes import Scope, get_aggregate
from evalforge_core.engine.case_test import LARGE_CHANGE
from evalforge_core.engine.operators import DIRECTION_SIGNS
from evalforge_core.flags import Flag
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.metric_names import parse_metric_name
from evalforge_core.report.messages import format_pair
from evalforge_core.stats.permutation import compute_change_p_value
from evalforge_core.text import quote

_MIN_FALL = 0.05
_ALPHA = 0.01
_MAX_WARNINGS = 3


def list_unchecked_falls(runs: AlignedRuns, checked_metrics: Collection[str]) -> list[str]:
    """Describe each score that no check names, and that got worse beyond noise."""
    warnings = []
    if not runs.baseline:
        return []
    for name, metric in runs.candidate.metrics.items():
        if name in checked_metrics or name not in runs.baseline.metrics:
            continue
        column, sign = runs.candidate.get_column(name), DIRECTION_SIGNS[metric.direction]
        if not (column.role == "score" if column else parse_metric_name(name).is_quality):
            continue
        for scope in runs.scopes.variants:
            new = get_aggregate(runs.candidate, scope.candidate, name)
            old = get_aggregate(runs.baseline, scope.baseline, name)
            if new is None or old is None:
                continue
            scale = column.range[1] - column.range[0] if column and column.range else abs(old) or 1
            fall = (sign * (old - new) if sign else abs(old - new)) / scale
            if fall > LARGE_CHANGE or (fall > _MIN_FALL and _is_significant(runs, scope, name)):
                before, after = format_pair(old, new, as_percent=False)
                change = f"{'fell' if new < old else 'rose'} from {before} to {after}"
                warnings.append(f"{quote(name)} {change}. No check names it, so it does not block.")
                break
    return warnings[:_MAX_WARNINGS]


def _is_significant(runs: AlignedRuns, scope: Scope, metric: str) -> bool:
    sides = scope.candidate, scope.baseline
    if not all(
        side and (column := side.cases.columns.get(metric)) and column.values for side in sides
    ):
        return True  # An aggregate shows no noise.
    changes = runs.pair_scores(scope, metric, paired=True).changes.values()
    sign = 1 if sum(changes) < 0 else -1
    return compute_change_p_value([sign * change for change in changes]).p < _ALPHA


def iter_unmatched_identities(runs: AlignedRuns) -> Iterator[str]:
    """Yield a warning for each identity that the candidate states and the baseline does not."""
    candidate, baseline = runs.inputs.candidate, runs.inputs.baseline
    flags = {"metric_version": Flag.METRIC_VERSION, "dataset_fingerprint": Flag.DATASET_FINGERPRINT}
    for field, flag in flags.items() if baseline else ():
        is_new, is_old = (
            bool(run and run.metadata.get(field) and not (run.cases and field in run.cases.derived))
            for run in (candidate, baseline)
        )
        if isinstance(baseline, Baseline) and not baseline.sources:
            is_old = field in baseline.stored.metadata  # The option is applied to it as it is read.
        if is_new and not is_old:
            value = quote(str(candidate.metadata[field]))
            yield (
                f"The baseline states no {quote(field)}, so {value} is compared with nothing. "
                f"To record it, accept the run with {flag}."
            )
