"""One case as a report shows it: its description, slices, location and history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evalforge_core.alignment.paired_scores import CaseScores, Source
from evalforge_core.engine.case_status import STATUS_RANKS, CaseClassifier, CaseKey, ClassifiedCase
from evalforge_core.engine.measurement import Measurement
from evalforge_core.models.cases import NOT_APPLICABLE, Cell
from evalforge_core.models.report import CaseHistory, CaseResult
from evalforge_core.report.messages import describe_case_history
from evalforge_core.report.next_steps import NO_BASE, BaseRevision


def build_case_results(
    findings: CaseClassifier, keys: Sequence[CaseKey] | None = None, base: BaseRevision = NO_BASE
) -> list[CaseResult]:
    """Return the cases with `keys`, most severe first. By default, those that a report lists."""
    keys = findings.select_listed() if keys is None else keys
    histories = _collect_histories(findings.sources.values(), set(keys))
    results = [
        _build_result(key, findings.cases[key], histories[key], findings.crashed_rows, base)
        for key in keys
    ]
    return sorted(
        results, key=lambda c: (STATUS_RANKS[c.status], -round(c.worse_by, 9), c.row or 0, c.label)
    )


def _collect_histories(
    sources: Iterable[Measurement], keys: set[CaseKey]
) -> dict[CaseKey, list[CaseHistory]]:
    histories = defaultdict(list)
    for source in sources:
        for key, case in _iter_cases(source, keys):
            histories[key].append(_build_history(source, case))
    return histories


def _build_result(
    key: CaseKey,
    finding: ClassifiedCase,
    others: list[CaseHistory],
    crashed: set[int],
    base: BaseRevision,
) -> CaseResult:
    table, case = finding.scores, finding.case
    first = _build_history(finding.source, case)
    row = case.candidate_row
    candidate, baseline = table.scope.candidate, table.scope.baseline
    origins = candidate.cases.origins if candidate else None
    slices: dict[str, list[str]] = {}
    for side, side_row in ((candidate, row), (baseline, case.baseline_row)):
        for name, cells in side.cases.slices.items() if side and side_row is not None else ():
            if cell := cells[side_row or 0]:
                slices[name] = cell if isinstance(cell, list) else [cell]
    return CaseResult(
        id=key[1],
        label=table.get_identity(case)[1],
        variant=key[0],
        status=finding.status,
        story=describe_case_history(
            finding.status, first, table, finding.source.direction, row in crashed, base
        ),
        worse_by=finding.worse_by,
        slices=slices,
        history=[first, *(other for other in others if other.metric != first.metric)],
        file=origins.file[row] if origins and row is not None else None,
        row=origins.row[row] if origins and row is not None else None,
    )


def _iter_cases(source: Measurement, keys: set[CaseKey]) -> Iterator[tuple[CaseKey, CaseScores]]:
    table = source.variant_scores
    assert table is not None
    variant = table.scope.variant
    case_ids = {case for name, case in keys if name == variant}
    ids = table.scope.candidate.cases.id if table.scope.candidate else []
    paired = (
        table.get_case(n) for n, row in enumerate(table.candidate.rows) if ids[row] in case_ids
    )
    for case in (*paired, *table.missing, *table.added):
        if (name := table.get_identity(case)[0]) in case_ids:
            yield (variant, name), case


def _build_history(source: Measurement, case: CaseScores) -> CaseHistory:
    def to_scores(cells: Sequence[Cell]) -> list[float | None]:
        return [None if isinstance(c, str) else c for c in cells if c != NOT_APPLICABLE]

    def get_by_baseline_row(kind: Source) -> Sequence[Cell]:
        row = case.baseline_row
        return () if row is None else observations.get(kind, {}).get(row, ())

    assert source.variant_scores is not None
    observations = source.variant_scores.observations
    return CaseHistory(
        metric=source.check.metric,
        baseline=to_scores([*case.baseline, *get_by_baseline_row("noise")]),
        candidate=to_scores(case.candidate),
        rechecks=to_scores(source.variant_scores.get_rechecks(case)),
        control=to_scores(get_by_baseline_row("control")),
    )
