"""The things that are compared: each variant of each run, under ids that pair."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from evalforge_core.alignment.case_matching import find_position_error
from evalforge_core.alignment.identity import find_identity_mismatch
from evalforge_core.alignment.normalize import Normalizer, OutcomeRules
from evalforge_core.alignment.scopes import RunView, Scopes
from evalforge_core.alignment.subset import select_run_rows
from evalforge_core.models import metric_names as names
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.cases import Column


class ComparedVariant(NamedTuple):
    name: str
    source: str
    original: Artifact
    run: Artifact
    """With usual scales recognised, failed calls as failed cases, and ids that pair."""
    side: RunView | None

    @property
    def variant(self) -> str | None:
        return (self.side and self.side.variant) or None

    @property
    def size(self) -> int | None:
        """How many cases it has or, without any, says it had."""
        if self.side:
            return self.side.case_count
        sizes = [
            int(metric.value)
            for name, metric in sorted(self.run.metrics.items(), key=lambda m: m[0] != "test_cases")
            if names.parse_metric_name(name).kind == "size"
            and metric.value >= 1
            and not metric.value % 1
        ]
        return sizes[0] if sizes else None

    def get_column(self, metric: str) -> Column | None:
        """The metric's column, if it has a cell for each case."""
        column = self.run.get_column(metric)
        return column if column and column.values else None

    def extract_artifact(self) -> Artifact:
        """Return `original` with only the rows of this variant."""
        if not (self.side and self.side.cases.variant):
            return self.original
        run = select_run_rows(self.original, list(self.side.rows))
        assert run.cases is not None
        cases = run.cases.model_copy(update={"variant": None, "variants": [self.side.variant]})
        return run.model_copy(update={"cases": cases})


def build_compared_variants(runs: Mapping[str, Artifact]) -> list[ComparedVariant]:
    """Named by their variants if those tell them all apart, and else by their runs."""
    compared = [
        ComparedVariant(source, source, runs[source], run, scope.candidate)
        for source, run in zip(runs, _align_runs(list(runs.values())), strict=True)
        for scope in Scopes(run.cases, None, set()).variants
    ]
    variants = [item.variant for item in compared]
    if all(variants) and len(set(variants)) == len(compared):
        return [item._replace(name=item.variant or "") for item in compared]
    return [
        item._replace(name=f"{item.source}: {item.variant}")
        if item.side and item.side.cases.variant
        else item
        for item in compared
    ]


def can_pair(first: ComparedVariant, second: ComparedVariant) -> bool:
    """Rows that have only a position are not the same cases once some have moved."""
    if not (first.side and second.side):
        return False
    return first.run is second.run or not find_position_error(first.side.cases, second.side.cases)


def find_mismatched_runs(variants: list[ComparedVariant]) -> Iterator[tuple[str, str, object]]:
    """Yield the sources of two runs that state different identities, and the field's name."""
    fields = "dataset_fingerprint", "metric_version"
    distinct = {(not v.side, *(str(v.run.metadata.get(f)) for f in fields)): v for v in variants}
    for first, second in combinations(distinct.values(), 2):
        if problem := find_identity_mismatch(first.run, second.run):
            yield first.source, second.source, problem.facts["field"]


def _align_runs(runs: list[Artifact]) -> Iterator[Artifact]:
    # Ids and hashes can be converted to an earlier release's, but not back.
    normalizer = Normalizer.from_runs(runs, min(runs, key=_rank_reference))
    rules = OutcomeRules.from_runs(runs, crashes_are_missing=False)
    return (rules.apply(normalizer.align_run(run)) for run in runs)


def _rank_reference(run: Artifact) -> tuple[bool, bool, str, int]:
    if not run.cases:
        return True, True, "", 0
    return False, not isinstance(run, Baseline), run.cases.min_schema_version, -len(run.cases.id)
