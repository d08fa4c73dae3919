"""A baseline of several runs, and the verdicts on cases that it allows."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalforge_core import gate, load_run, pool
from evalforge_core.stats.permutation import compute_pairs_p_value
from support import EXPORTS, build_policy, build_run, evaluate_check

STABLE = [1] * 50


def build_scores(*failing, size=50):
    return [int(n not in failing) for n in range(size)]


def build_baseline(*runs):
    return pool([build_run(scores) for scores in runs])


def get_statuses(report):
    return {case.label: case.status for case in report.cases if case.status != "unchanged"}


def test_failing_case_is_broken_if_stable_and_flaky_otherwise():
    baseline = build_baseline(
        build_scores(0, 1), build_scores(2), STABLE, build_scores(0, 2), build_scores(1)
    )
    assert gate(build_run(build_scores(0, 1, 2)), baseline).passed

    report = gate(build_run(build_scores(0, 10, 11, 12)), baseline)

    flaky, broken = dict.fromkeys(["c0", "c1", "c2"], "flaky"), ["c10", "c11", "c12"]
    assert (report.passed, get_statuses(report)) == (False, flaky | dict.fromkeys(broken, "broken"))
    assert report.cases[0].story == "passed 5 of 5 before, failed now"


def test_gate_with_broken_cases_within_tolerance_blocks():
    baseline = build_baseline(*[[1] * 1000] * 5)
    [check] = gate(build_run(build_scores(1, 2, 3, size=1000)), baseline).checks
    assert (check.outcome, check.observed) == ("fail", -0.003)


def test_gate_with_equal_fixed_and_broken_counts_blocks():
    assert not gate(
        build_run(build_scores(5, 6, 7)), build_baseline(*[build_scores(0, 1, 2)] * 5)
    ).passed


def test_gate_with_one_failure_and_constant_baseline_names_suspect():
    report = gate(build_run(build_scores(3)), build_baseline(*[STABLE] * 5))
    assert (report.passed, get_statuses(report)) == (True, {"c3": "suspect"})
    assert report.summary.reason == "Nothing blocks, but 1 case may have broken."


def test_case_broken_on_three_metrics_counts_once():
    def build_three_metric_run(scores):
        return build_run(dict.fromkeys("abc", scores))

    baseline = pool([build_three_metric_run(STABLE)] * 5)
    assert gate(build_three_metric_run(build_scores(1)), baseline).passed
    assert gate(build_three_metric_run(build_scores(1, 2)), baseline).case_counts == {
        "broken": 2,
        "unchanged": 48,
    }


def test_gate_with_run_list_pooled_baseline_or_repeats_agrees():
    runs = [build_scores(0), build_scores(1), STABLE]
    repeats = build_run(list(itertools.chain(*runs)), ids=[f"c{n}" for n in range(50)] * 3)
    for candidate in (build_scores(0, 1), build_scores(5), build_scores(5, 6, 7)):
        baselines = list(map(build_run, runs)), build_baseline(*runs), repeats
        reports = [gate(build_run(candidate), baseline) for baseline in baselines]
        assert len({(each.passed, str(get_statuses(each))) for each in reports}) == 1


def test_case_with_large_pass_rate_drop_is_broken():
    def build_repeated_run(first):
        ids = [f"c{n}" for n in range(100) for _ in range(10)]
        return build_run([1] * first + [0] * (10 - first) + [1] * 990, ids=ids)

    assert get_statuses(gate(build_repeated_run(0), build_repeated_run(9))) == {"c0": "broken"}
    assert gate(build_repeated_run(7), build_repeated_run(9)).passed


def test_gate_with_drifting_baseline_treats_drift_as_noise():
    rng = random.Random(1)

    def build_noisy_run(shift):
        return build_run([0.7 + shift + rng.gauss(0, 0.03) for _ in range(100)])

    steady, drifting = (
        pool([build_noisy_run(size * n) for n in (-1, 0, 1, 1, -1)]) for size in (0, 0.04)
    )
    assert [gate(build_noisy_run(-0.04), each).passed for each in (steady, drifting)] == [
        False,
        True,
    ]
    assert not gate(build_noisy_run(-0.25), drifting).passed


def test_broken_lte_with_confidence_ignores_flaky_cases():
    baseline = pool(
        [
            build_run(s, slices={"kind": ["safety"] * 10 + [None] * 40})
            for s in (build_scores(0), STABLE)
        ]
    )
    rule = {"where": {"kind": "safety"}, "confidence": 0.95}
    outcomes = [
        evaluate_check(build_run(build_scores(n)), baseline, "broken_lte", 0, **rule).outcome
        for n in (0, 1, 20)
    ]
    assert outcomes == ["pass", "fail", "pass"]
    assert evaluate_check(build_run(build_scores(0)), baseline, "broken_lte", 0).outcome == "fail"


def test_explicit_tolerance_without_each_case_allows_broken_cases():
    rule = {"op": "no_regression", "value": 0.1, "confidence": 0.95}
    pair = build_run(build_scores(1, 2, 3)), build_baseline(*[STABLE] * 5)
    assert [gate(*pair, build_policy(rule | {"each_case": e})).passed for e in (None, True)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("stat", "value"), [("pass^2", (1 + 1 / 3) / 3), ("pass@2", 2 / 3), ("pass^3", 1 / 3)]
)
@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_pass_at_k_over_repeats_matches_expected_value(stat, value, direction):
    passes = [1, 1, 1, 1, 1, 0, 0, 0, 0]
    scores = build_run(
        [(p == (direction == "higher") and 1) or 0 for p in passes],
        ids="aaabbbccc",
        direction=direction,
    )
    assert evaluate_check(scores, None, "gte", 0, stat=stat).observed == pytest.approx(value)


def test_pass_at_k_with_missing_or_graded_repeats_is_error():
    assert (
        "only 2"
        in evaluate_check(build_run([1] * 4, ids="aabb"), None, "gte", 0, stat="pass^3").message
    )
    assert (
        "has grades"
        in evaluate_check(build_run([0.5] * 2, ids="aa"), None, "gte", 0, stat="pass^2").message
    )
    incomplete, complete = build_run([1, None, 1, 1], ids="aabb"), build_run([1] * 4, ids="aabb")
    assert evaluate_check(incomplete, None, "gte", 0.51, stat="pass^2").outcome == "error"
    assert (
        evaluate_check(
            build_run([1, 0, 1, 1], ids="aabb"), complete, "no_regression", 0.4, stat="pass^2"
        ).outcome
        == "fail"
    )


def test_mean_test_variance_matches_all_permutations():
    scores = (0.1, 0.9, 0.8, 0.85, 0.3)
    gains = [
        sum(new) / 2 - (sum(scores) - sum(new)) / 3 for new in itertools.combinations(scores, 2)
    ]
    tail = compute_pairs_p_value([(scores[:3], scores[3:])])
    assert tail.variance == pytest.approx(math.fsum(gain**2 for gain in gains) / len(gains))


RUNS = (
    st.integers(5, 30)
    .flatmap(
        lambda n: st.lists(
            st.lists(st.sampled_from([0, 0.5, 1, 1, 1, 1, None]), min_size=n, max_size=n),
            min_size=2,
            max_size=6,
        )
    )
    .filter(lambda runs: all(set(scores) != {None} for scores in runs))
)


@given(RUNS, st.randoms(use_true_random=False))
def test_gate_with_shuffled_baseline_runs_is_unchanged(runs, rng):
    candidate, *earlier = map(build_run, runs)
    shuffled = rng.sample(earlier, len(earlier))
    assert gate(candidate, earlier) == gate(candidate, shuffled)
    assert gate(candidate, pool(earlier)).passed == gate(candidate, pool(shuffled)).passed


@given(RUNS, st.integers(2, 10))
def test_gate_with_more_slices_never_unblocks(runs, count):
    def is_passing(options):
        size = len(runs[0])
        slices = {
            key: [f"t{n % (count + k)}" for n in range(size)] for k, key in enumerate(options)
        }
        candidate, *earlier = (
            build_run({"q": values, "r": values[::-1]}, slices=slices) for values in runs
        )
        return gate(candidate, earlier).passed

    assert is_passing([]) >= is_passing(["topic"]) >= is_passing(["topic", "tier"])


def test_gate_with_many_breaks_and_as_many_fixes_blocks():
    report = gate(
        build_run(build_scores(*range(10, 20))), build_baseline(*[build_scores(*range(10))] * 5)
    )
    assert not report.passed
    assert report.case_counts == {"broken": 10, "fixed": 10, "unchanged": 30}


def test_cached_repeats_of_failure_are_ignored():
    ids = [f"c{n}" for n in range(50)] + ["c0"] * 4
    scores = build_run(build_scores(0) + [0] * 4, ids=ids)
    cache_flags = build_run({"cached_rate": [0] * 50 + [1] * 4}, ids=ids, role="measure")
    cases = scores.cases.model_copy(
        update={"columns": scores.cases.columns | cache_flags.cases.columns}
    )
    copied = scores.model_copy(
        update={"cases": cases, "metrics": scores.metrics | cache_flags.metrics}
    )
    baseline = build_baseline(*[STABLE] * 5)
    assert [gate(candidate, baseline).passed for candidate in (copied, scores)] == [True, False]


def test_gate_with_correlated_flaky_cases_detects_broken_cases():
    baseline = build_baseline(*(build_scores(*range(8 * (n % 2))) for n in range(5)))
    assert not gate(build_run(build_scores(20, 21, 22)), baseline).passed


def test_gate_with_regression_over_epochs_blocks():
    runs = (
        load_run(EXPORTS / f"inspect/{name}_epochs3.eval") for name in ("candidate", "baseline")
    )
    assert not gate(*runs).passed
