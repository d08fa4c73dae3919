"""Builds a `SideBySide` from named runs."""

from collections.abc import Iterator, Mapping

from evalforge_core.comparison.cost_latency import compute_cost, compute_latency
from evalforge_core.comparison.disagreements import find_differing_cases
from evalforge_core.comparison.matrix import MetricMatrix
from evalforge_core.comparison.ranking import Ranking, rank_runs
from evalforge_core.comparison.recommendation import Results, recommend_run
from evalforge_core.comparison.variants import (
    ComparedVariant,
    build_compared_variants,
    find_mismatched_runs,
)
from evalforge_core.comparison.warnings import collect_warnings
from evalforge_core.errors import InputError
from evalforge_core.gc_control import disable_gc
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.comparison import ComparedRun, ComparedScore, SideBySide
from evalforge_core.models.digest import DIGEST_FORMAT
from evalforge_core.models.redaction import redact_report
from evalforge_core.policy.defaults import select_score_names
from evalforge_core.text import counted


@disable_gc()
def compare_runs(runs: Mapping[str, Artifact]) -> SideBySide:
    """Compare `runs`, and the variants in them, by score, cost and latency."""
    if not runs:
        raise InputError("there is no run to compare", fix="give two runs, or one with variants")
    variants = build_compared_variants(runs)
    metrics = {
        name for variant in variants for name in select_score_names(variant.run, variant.run)
    }
    rankings = [Ranking(MetricMatrix(variants, name)) for name in sorted(metrics)]
    cost = compute_cost(variants)
    blocks = rank_runs(rankings, cost.values if cost else [None] * len(variants))
    rankings.sort(key=_get_sort_key)
    digests = {source: run.digest() for source, run in runs.items()}
    compared_runs = [
        ComparedRun(
            name=v.name, source=v.source, variant=v.variant, cases=v.size, sha256=digests[v.source]
        )
        for v in variants
    ]
    results = Results(
        compared_runs,
        list(map(_build_score, rankings)),
        cost,
        compute_latency(variants),
        _find_aggregate_only_scores(variants, rankings),
        blocks,
    )
    recommendation = recommend_run(results)
    differing_count, cases = find_differing_cases(rankings, recommendation.choice)
    comparison = SideBySide(
        digest_format=DIGEST_FORMAT,
        answer=recommendation.text,
        choice=None if recommendation.choice is None else variants[recommendation.choice].name,
        leaders=[variants[run].name for run in recommendation.leaders],
        remarks=[*recommendation.remarks, *_build_remarks(results.scores, rankings)],
        warnings=collect_warnings(variants, rankings),
        runs=results.runs,
        scores=results.scores,
        cost=results.cost,
        latency=results.latency,
        differing_count=differing_count,
        differing_cases=cases,
    )
    return redact_report(comparison)


def _get_sort_key(ranking: Ranking) -> tuple[bool, bool, int, bool, str]:
    """Order scores that separate the runs first, and then by descending case count."""
    matrix = ranking.matrix
    is_overall = matrix.metric.endswith("pass_rate")
    separates = bool(ranking.behind or ranking.inconclusive)
    return not ranking.is_ranked, not separates, -matrix.size, not is_overall, matrix.metric


def _build_score(ranking: Ranking) -> ComparedScore:
    matrix, runs = ranking.matrix, range(len(ranking.matrix.variants))
    units = {metric.unit for v in matrix.variants if (metric := v.run.metrics.get(matrix.metric))}
    is_pass_fail = {matrix.get_table(run).is_pass_fail for run in matrix.scored_runs} == {True}
    is_unit_range = all(0 <= value <= 1 for value in matrix.values if value is not None)
    return ComparedScore(
        name=matrix.metric,
        direction=ranking.direction,
        is_share=is_unit_range and (is_pass_fail or units == {"ratio"}),
        scale=(matrix.shared and matrix.get_table(matrix.anchor).scale) or 1.0,
        shared_cases=matrix.size,
        values=matrix.values,
        missing=list(map(matrix.count_missing, runs)),
        standings=list(map(ranking.get_standing, runs)),
        behind=[[matrix.variants[n].name for n in ranking.behind.get(run, ())] for run in runs],
    )


def _find_aggregate_only_scores(
    variants: list[ComparedVariant], rankings: list[Ranking]
) -> set[str]:
    if any(find_mismatched_runs(variants)):
        return set()
    return {
        ranking.matrix.metric
        for ranking in rankings
        if ranking.sign and len(ranking.matrix.scored_runs) < 2 and not ranking.scales_differ
    }


def _build_remarks(scores: list[ComparedScore], rankings: list[Ranking]) -> Iterator[str]:
    if any("unclear" in score.standings for score in scores):
        yield "Unclear means that the gate blocks a pair, but that can be noise or a trade-off."
    if untested := {run for r in rankings for run in r.order if r.get_standing(run) == "untested"}:
        runs = counted(len(untested), "more run")
        yield f"Not ranked: {runs} within noise of the best. Compare fewer runs to rank them."
    matrices = [ranking.matrix for ranking in rankings if ranking.matrix.shared]
    if any(m.get_table(run).size != m.size for m in matrices for run in m.shared):
        low, high = (select(matrix.size for matrix in matrices) for select in (min, max))
        cases = counted(high, "case") if low == high else f"{low:,} to {high:,} cases"
        yield f"Each score is compared on the {cases} that the runs share for it."
