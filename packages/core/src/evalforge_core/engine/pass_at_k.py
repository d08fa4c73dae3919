"""`pass^K` and `pass@K`: a case's probability of passing all of K tries, or at least one."""

import math
from dataclasses import replace

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.alignment.paired_scores import PairedScores, RunScores
from evalforge_core.models.cases import NOT_APPLICABLE, filter_scores
from evalforge_core.models.policy import Check
from evalforge_core.stats.intervals import ScoreRange


def require_repeats(table: PairedScores, check: Check) -> None:
    if not table.is_pass_fail:
        raise CheckError("not_pass_fail", stat=check.stat)
    for role, run in (("candidate", table.candidate), ("baseline", table.baseline)):
        rows = map(run.get_cells, range(table.size)) if run else ()
        min_count = min(
            (len(cells) - cells.count(NOT_APPLICABLE) for cells in rows), default=math.inf
        )
        if min_count < (check.pass_k or 0):
            raise CheckError("few_repeats", stat=check.stat, role=role, count=min_count)


def estimate_pass_at_k(table: PairedScores, check: Check, direction: int) -> PairedScores:
    """Return `table` with the unbiased estimate of that probability as each score."""
    assert table.score_range is not None
    passing, needs_all = table.score_range.get_worst(-(direction or 1)), "^" in (check.stat or "")

    def estimate_probability(scores: list[float]) -> float:
        tries, passes = min(check.pass_k or 1, len(scores)), scores.count(passing)
        combination_count = math.comb(passes if needs_all else len(scores) - passes, tries)
        probability = combination_count / math.comb(len(scores), tries)
        return probability if needs_all else 1 - probability

    def estimate_run(run: RunScores) -> RunScores:
        return RunScores(
            run.rows,
            [
                estimate_probability(filter_scores(run.get_cells(index)))
                for index in range(table.size)
            ],
        )

    baseline = estimate_run(table.baseline) if table.baseline else None
    return replace(
        table,
        score_range=ScoreRange(0.0, 1.0),
        candidate=estimate_run(table.candidate),
        baseline=baseline,
        observations={},
    )
