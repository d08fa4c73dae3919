"""The headline of a comparison: which run to choose, and why."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from evalforge_core.comparison.ranking import Blocks
from evalforge_core.formatting.comparison import format_measure_values, format_score_values
from evalforge_core.models.comparison import ComparedMeasure, ComparedRun, ComparedScore
from evalforge_core.text import counted, number, quote, quote_all

_LEADING = ("best", "tied", "unclear")
# Smaller savings are within the variation between reruns.
_MAX_COST_RATIO, _MAX_LATENCY_RATIO, _MIN_LATENCY_SAVING_MS = 0.95, 0.8, 50
_MAX_TIE_GAP = 0.05 + 1e-9
"""A small suite ties distant runs, so cost breaks a tie only within this fraction of the range."""


class Recommendation(NamedTuple):
    text: str
    leaders: Sequence[int] = ()
    choice: int | None = None
    remarks: Sequence[str] = ()


class Results(NamedTuple):
    runs: list[ComparedRun]
    scores: list[ComparedScore]
    cost: ComparedMeasure | None
    latency: ComparedMeasure | None
    aggregate_only: set[str]
    """The scores that could be ranked if the runs had per-case values."""
    blocks: Blocks

    def format_names(self, *runs: int) -> str:
        *rest, last = (self.runs[run].name for run in runs)
        if len(runs) > 4:
            return quote_all([*rest, last], 3)
        return f"{quote_all(rest)} and {quote(last)}" if rest else quote(last)


def recommend_run(results: Results) -> Recommendation:
    runs = range(len(results.runs))
    if len(runs) == 1:
        text = "There is only one run, with one variant: give another to compare it with."
        return Recommendation(text)
    scores = [s for s in results.scores if s.shared_cases and (any(s.behind) or _find_leaders(s))]
    if not scores:
        return Recommendation(_describe_unranked(results))
    incomplete = [n for n in runs if any(s.standings[n] == "incomplete" for s in results.scores)]
    beaten = [run for run in runs if any(score.behind[run] for score in scores)]
    finalists = {run for run, _ in results.blocks}.difference(incomplete)
    leaders = sorted(finalists.intersection(*map(_find_leaders, scores)))
    if not leaders:
        return Recommendation(_describe_split(results, scores))
    if len(leaders) > 1:
        result = _break_tie(results, scores, leaders)
    else:
        result = _describe_winner(results, scores, leaders[0], beaten)
    if undecided := [run for run in incomplete if run not in beaten]:
        reason = "Incomplete means that a run lacks scores, or has other cases or scoring"
        remark = f"{reason}: rerun {results.format_names(*undecided)}."
        return result._replace(remarks=[*result.remarks, remark])
    return result


def _find_leaders(score: ComparedScore) -> tuple[int, ...]:
    return tuple(run for run, standing in enumerate(score.standings) if standing in _LEADING)


def _describe_winner(
    results: Results, scores: list[ComparedScore], winner: int, beaten: list[int]
) -> Recommendation:
    name = results.format_names(winner)
    if not beaten:
        text = f"No run is shown to be better, and only {name} has all the scores to judge by."
        return Recommendation(text, [winner])
    score = max(scores, key=lambda score: sum(map(bool, score.behind)))
    sign, texts = (1 if score.direction == "higher" else -1), format_score_values(score)
    behind = [run for run in beaten if score.behind[run]]
    runner_up = max(behind, key=lambda run: sign * (score.values[run] or 0))
    qualifier = "" if len(beaten) == len(results.runs) - 1 else " of those that can be ranked"
    text = (
        f"{name} is the best{qualifier}: {quote(score.name)} is {texts[winner]}, "
        f"against {texts[runner_up]} for {results.format_names(runner_up)}."
    )
    return Recommendation(text, [winner], winner, _compare_costs(results, winner, runner_up))


def _compare_costs(results: Results, run: int, other: int) -> list[str]:
    cost, other_cost = (results.cost.values[n] if results.cost else None for n in (run, other))
    if not (cost and other_cost) or _MAX_COST_RATIO < cost / other_cost < 1 / _MAX_COST_RATIO:
        return []
    ratio = cost / other_cost
    amount = f"{min(abs(ratio - 1), 0.99):.0%} {'more' if ratio > 1 else 'less'} than"
    amount = f"{number(ratio, 2)} times as much as" if ratio >= 2 else amount
    return [f"The run {results.format_names(run)} costs {amount} {results.format_names(other)}."]


def _break_tie(results: Results, scores: list[ComparedScore], leaders: list[int]) -> Recommendation:
    names = results.format_names
    blocked = {p: metrics for p in permutations(leaders, 2) if (metrics := results.blocks[p])}
    passing = [run for run in leaders if all(run != candidate for candidate, _ in blocked)]
    if len(passing) < 2:
        (run, other), metrics = max(blocked.items(), key=lambda item: item[0][1] in passing)
        reason = f"the gate blocks {names(run)} against {names(other)} on {quote_all(metrics, 3)}"
        return Recommendation(f"No clear winner: {reason}.", leaders)
    leaders, is_all = passing, len(passing) == len(results.runs)
    subject = f"All {len(leaders)} runs" if is_all and len(leaders) > 2 else names(*leaders)
    tied = f"{subject} are tied{'' if is_all else ' for best'} within noise"
    remarks = ["Tied means that these cases cannot tell them apart; more cases or repeats might."]
    choice, saving = _choose_cheapest_or_fastest(results, leaders)
    candidates = leaders if choice is None else [choice]
    pairs = ((score, run, top) for score in scores for run in candidates for top in leaders)
    score, run, top = max(pairs, key=lambda pair: round(_compute_gap(*pair), 9))
    if _compute_gap(score, run, top) > _MAX_TIE_GAP:
        texts, cases = format_score_values(score), counted(score.shared_cases, "case")
        text = (
            f"No clear winner. {quote(score.name)} is {texts[top]} for {names(top)} and "
            f"{texts[run]} for {names(run)}, but on {cases} that can be noise."
        )
        return Recommendation(text, leaders, None, _compare_costs(results, top, run) + remarks)
    if choice is not None and any(_can_hide_gap(s, choice, n) for s in scores for n in leaders):
        text = f"{tied}, but {names(choice)} lacks too many scores to be chosen on price."
        return Recommendation(text, leaders, None, remarks)
    return Recommendation(f"{tied}.{saving}", leaders, choice, remarks)


def _compute_gap(score: ComparedScore, run: int, other: int) -> float:
    """Return how far `run` trails `other`, as a fraction of the score's range."""
    change = ((score.values[other] or 0) - (score.values[run] or 0)) / score.scale
    return change if score.direction == "higher" else -change


def _can_hide_gap(score: ComparedScore, run: int, other: int) -> bool:
    """Return whether the scores that `run` lacks beyond `other` could hide a wide gap."""
    excess = (score.missing[run] - score.missing[other]) / (score.shared_cases + score.missing[run])
    return max(0, _compute_gap(score, run, other)) + excess > _MAX_TIE_GAP


def _choose_cheapest_or_fastest(results: Results, runs: list[int]) -> tuple[int | None, str]:
    """Return the clearly cheapest or else fastest of `runs`, and a sentence that states it."""
    for measure, adjective, max_ratio in (
        (results.cost, "cheapest", _MAX_COST_RATIO),
        (results.latency, "fastest", _MAX_LATENCY_RATIO),
    ):
        values = {n: v for n in runs if measure and (v := measure.values[n]) is not None}
        if not measure or len(values) < len(runs):
            continue
        best, *_, worst = sorted(values, key=values.__getitem__)
        is_material = measure.unit != "ms" or values[worst] - values[best] >= _MIN_LATENCY_SAVING_MS
        if is_material and values[best] < max_ratio * values[worst]:
            texts, suffix = format_measure_values(measure), " per case" if measure.per_case else ""
            return best, (
                f" {results.format_names(best)} is the {adjective}: {texts[best]}{suffix}, "
                f"against {texts[worst]} for {results.format_names(worst)}."
            )
    return None, ""


def _describe_split(results: Results, scores: list[ComparedScore]) -> str:
    leads = defaultdict(list)
    for score in scores:
        if (leaders := _find_leaders(score)) and any(score.behind):
            leads[leaders].append(score.name)
    if not leads:
        return "No run can be called the best: they lack scores, or score cases differently."
    return f"No run is the best on every score: {_format_leads(results, leads)}."


def _format_leads(results: Results, leads: dict[tuple[int, ...], list[str]]) -> str:
    return "; ".join(
        f"{results.format_names(*runs)} lead{'s' * (len(runs) == 1)} on {quote_all(metrics, 3)}"
        for runs, metrics in list(leads.items())[:3]
    )


def _describe_unranked(results: Results) -> str:
    if not results.scores:
        return "These runs have no score to rank them by."
    leads = defaultdict(list)
    for score in results.scores:
        values = [value for value in score.values if value is not None]
        if score.name in results.aggregate_only and len(values) == len(results.runs):
            top = max(values) if score.direction == "higher" else min(values)
            leads[tuple(run for run, value in enumerate(values) if value == top)].append(score.name)
    if not leads or len({run.cases for run in results.runs} - {None}) > 1:
        return "These runs cannot be ranked."
    leads.pop(tuple(range(len(results.runs))), None)
    if not leads:
        return "These runs have the same figures."
    return f"{_format_leads(results, leads)}. Telling that from noise needs a score for each case."
