"""Detects a candidate that is cached, or is one of the baseline's runs."""

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.call_outcomes import find_cached_rows
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import HistoryColumn, get_row_history

# With fewer, a rerun could match an earlier run by chance.
_MIN_DISTINCT_VALUES = 10


def is_cached(candidate: Artifact) -> bool:
    return bool(candidate.cases) and len(find_cached_rows(candidate)) == len(
        candidate.cases.id if candidate.cases else ()
    )


def is_same_run(runs: AlignedRuns) -> bool:
    """Return whether every metric and cell equals that of the baseline, or of one of its runs."""
    candidate, baseline = runs.candidate, runs.baseline
    if not baseline or (candidate.run.id and baseline.run.id and candidate.run != baseline.run):
        return False
    new, old = candidate.cases, baseline.cases
    if not (new and old):
        return not (new or old) and candidate.metrics == baseline.metrics
    pairs = [(c.values, old.columns.get(name)) for name, c in new.columns.items() if c.values]
    if new.id != old.id or not pairs or not all(column and column.values for _, column in pairs):
        return False
    aggregates = candidate.metrics.keys() - {name for name, c in new.columns.items() if c.values}
    is_pooled = any(isinstance(column, HistoryColumn) for _, column in pairs)
    if not is_pooled and any(candidate.metrics[n] != baseline.metrics.get(n) for n in aggregates):
        return False
    run_count = max(len(get_row_history(column, 0)) for _, column in pairs if column)
    if run_count > 1 and all(len(set(values)) < _MIN_DISTINCT_VALUES for values, _ in pairs):
        return False
    return any(
        all(
            values == column.values
            if not isinstance(column, HistoryColumn)
            else all(
                cell in history[index : index + 1] or len(history) < run_count
                for cell, history in zip(values, column.history, strict=True)
            )
            for values, column in pairs
            if column
        )
        for index in range(run_count)
    )
