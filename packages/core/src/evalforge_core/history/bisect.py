"""Finds the commit that broke a case, from noisy evaluations."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from evalforge_core.engine.case_test import CONFIRMED_FACTOR
from evalforge_core.errors import InputError
from evalforge_core.history.scores import fit_model
from evalforge_core.models.history import BisectResult
from evalforge_core.stats.bisection import Bisection
from evalforge_core.text import quote

_MIN_END_TRIES, _MAX_END_TRIES = 2, 8
_CERTAINTY = 0.98
_MAX_FAILING_LEVEL = 0.25
_MAX_EVALUATIONS = 80
_MAX_FAILED_TRIES = 2


class Commit(NamedTuple):
    hash: str
    subject: str


class ScoreKey(NamedTuple):
    variant: str | None
    metric: str
    is_directed: bool


type CaseScores = Mapping[ScoreKey, float]
"""One evaluation's scores by variant and metric, as fractions of the range. Higher is better."""


def bisect_commits(
    commits: Sequence[Commit], evaluate: Callable[[Commit], CaseScores]
) -> BisectResult:
    """`commits` run from the good one to the bad one. `evaluate` raises if one cannot run."""
    results: dict[int, list[CaseScores]] = defaultdict(list)
    failures, skipped, last = Counter[int](), dict[int, str](), len(commits) - 1

    def try_commit(index: int) -> CaseScores | None:
        try:
            results[index].append(evaluate(commits[index]))
        except InputError as error:
            failures[index] += 1
            # One failure may be a timeout.
            if failures[index] >= _MAX_FAILED_TRIES + len(results[index]):
                if index in (0, last):
                    error.add_location(f"at {quote(commits[index].hash[:7])}")
                    raise
                skipped[index] = error.cause
            return None
        return results[index][-1]

    def count_evaluations() -> int:
        return failures.total() + sum(map(len, results.values()))

    good, bad = (quote(commits[index].hash[:7]) for index in (0, last))
    for tries in range(_MIN_END_TRIES, _MAX_END_TRIES + 1):
        for index in (last, 0):
            while len(results[index]) < tries:
                try_commit(index)
        factor, key, before, after = _compare_ends(results[0], results[last])
        if factor >= CONFIRMED_FACTOR or (tries > 2 * _MIN_END_TRIES and before <= after):
            break
    if factor < CONFIRMED_FACTOR:
        is_failing = key.is_directed and after < _MAX_FAILING_LEVEL
        text = f"The case is no worse at {bad} than at {good}, beyond noise. If it is "
        text += "too low at both, the cause is outside the repository."
        if is_failing:
            text = f"The case now fails at {good} too, so the cause is outside the repository."
        outcome: Any = "outside_repository" if is_failing else "not_broken"
        return BisectResult(outcome=outcome, headline=text, evaluation_count=count_evaluations())
    search, threshold = Bisection(len(commits)), (before + after) / 2
    for index in (0, last):
        for scores in results[index]:
            search.add_result(index, scores.get(key, 0) > threshold)
    while search.find_culprit(skipped)[1] < _CERTAINTY and count_evaluations() < _MAX_EVALUATIONS:
        if (chosen := search.choose_index(skipped)) is None:
            break
        if (result := try_commit(chosen)) and key in result:
            search.add_result(chosen, result[key] > threshold)
        elif result:
            skipped[chosen] = "it lacks the score that fell"
    indexes, probability = search.find_culprit(skipped)
    names = [quote(commits[index].hash[:7]) for index in indexes]
    text = f"The first bad commit is {names[0]}."
    if names[1:]:
        text = f"The first bad commit is between {names[0]} and {names[-1]}, as some cannot run."
    if probability < _CERTAINTY:
        text += f" The case is noisy, so that is only {probability:.0%} certain."
    return BisectResult(
        outcome="found" if probability >= _CERTAINTY and not names[1:] else "uncertain",
        headline=text,
        commits=[commits[index].hash for index in indexes],
        subjects=[commits[index].subject for index in indexes],
        probability=probability,
        skipped={commits[index].hash: cause for index, cause in sorted(skipped.items())},
        evaluation_count=count_evaluations(),
    )


def _compare_ends(
    good: list[CaseScores], bad: list[CaseScores]
) -> tuple[float, ScoreKey, float, float]:
    """Return the largest Bayes factor for a fall, with its key and the means before and after."""
    comparisons = []
    for key in dict.fromkeys(key for scores in good for key in scores):
        old, new = ([scores[key] for scores in side if key in scores] for side in (good, bad))
        if new:
            factor = fit_model([old, new]).compute_factor(old, new)
            comparisons.append((factor, key, fmean(old), fmean(new)))
    if not comparisons:
        raise InputError("the two revisions share no score for the case", fix="choose a later one")
    clearest = max(comparisons, key=lambda item: item[0])
    return (
        clearest
        if clearest[0] >= CONFIRMED_FACTOR
        else min(comparisons, key=lambda c: (not c[1].is_directed, c[3], -c[0]))
    )
