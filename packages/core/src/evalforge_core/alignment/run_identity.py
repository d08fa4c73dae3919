"""Recognizes a run that a baseline already contains."""

from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline, list_histories
from evalforge_core.models.digest import compute_digest

# With fewer, a real rerun could equal an earlier run by chance.
_MIN_VARYING_CASES = 10


def hash_run(run: Artifact) -> str:
    """Hash the results of `run`, and nothing that depends on its slices, labels or file name."""
    if not run.cases:
        return compute_digest({name: metric.value for name, metric in run.metrics.items()})[:16]
    columns = {name: column.values for name, column in run.cases.columns.items() if column.values}
    return compute_digest({"run": run.run.id, "id": run.cases.id, "columns": columns})[:16]


def is_baseline_run(run: Artifact, baseline: Artifact | None) -> bool:
    """Return whether `run` is a copy of a baseline run, and not an identical rerun."""
    if not (baseline and baseline.cases and run.cases):
        return False
    sources = baseline.sources if isinstance(baseline, Baseline) else [baseline]
    hashes = [*baseline.stored.runs] if isinstance(baseline, Baseline) else []
    hashes += (hash_run(s) for s in sources if s.cases and len(s.cases.id) == len(run.cases.id))
    # Two equal runs in the baseline show that the suite is deterministic.
    if not hashes or hashes.count(hash_run(run)) != 1:
        return False
    if run.run.id or ((latency := run.metrics.get("latency_ms")) and latency.value):
        return True
    varying = {
        row
        for column in baseline.cases.columns.values()
        for row, history in enumerate(list_histories(column))
        if len(set(history)) > 1
    }
    return len(varying) >= _MIN_VARYING_CASES
