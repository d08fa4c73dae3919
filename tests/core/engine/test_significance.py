"""Significance tests and the correction for multiple checks."""

import pytest

from evalforge_core import builtin_policy, gate, load_run
from evalforge_core.stats import intervals
from support import (
    EXPORTS,
    build_flipped_scores,
    build_policy,
    build_run,
    build_sliced_run,
    evaluate_check,
    evaluate_check_scopes,
)

MISMATCH = {"allow_mismatch": True}
NOISY = {"op": "no_regression", "value": 0.02, "confidence": 0.95}


def test_missing_scores_use_same_significance_test():
    baseline = build_run([1] * 30)
    for missing, outcome in ((1, "warn"), (9, "error")):
        candidate = build_run([None] * missing + [1] * (30 - missing))
        assert (
            evaluate_check(candidate, baseline, "no_regression", 0.02, confidence=0.95).outcome
            == outcome
        )


def test_allowed_missing_scores_do_not_affect_other_metrics():
    candidate, baseline = (
        load_run(EXPORTS / f"ragas/{name}.records.json")
        for name in ("candidate_judge_failures", "baseline")
    )
    checks = [
        check.model_dump() | {"max_missing": 0.3, "each_case": None, "confidence": 0.9}
        for check in builtin_policy(candidate, baseline).checks
    ]
    results = gate(candidate, baseline, build_policy(*checks)).checks
    assert [check for check in results if check.outcome == "fail" and not check.missing_share]


@pytest.mark.parametrize(("mean", "outcome"), [(120, "warn"), (121, "fail")])
def test_unbounded_metric_rising_over_a_fifth_fails(mean, outcome):
    baseline = build_run([10, 190], bounds=None)
    for ids in (["c0", "c1"], ["x", "y"]):
        candidate = build_run([mean + 50, mean - 50], bounds=None, ids=ids)
        assert (
            evaluate_check(candidate, baseline, "delta_lte", 1, MISMATCH, confidence=0.95).outcome
            == outcome
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_percentile_with_larger_tail_fails(sign):
    """The mean barely changes, and the pooled percentile equals the worst score."""
    before = [0] * 380 + [-50 * sign] * 20
    after = [0] * 374 + [-50 * sign] * 26
    pair = [
        build_run([1000 + value for value in values], bounds=None) for values in (after, before)
    ]
    op, stat = ("delta_gte", "p5.5") if sign > 0 else ("delta_lte", "p94.5")
    check_result = evaluate_check(*pair, op, -10 * sign, stat=stat, confidence=0.95)
    assert (check_result.observed, check_result.interval.of) == (-50 * sign, "share")
    assert check_result.outcome == "fail"


@pytest.mark.parametrize(("outlier_count", "outcome"), [(2, "warn"), (3, "fail")])
def test_percentile_check_fails_on_significant_change(outlier_count, outcome):
    before = list(range(1001, 1101))
    after = [2000 + n if n < outlier_count else value for n, value in enumerate(before)]
    pair = build_run(after, bounds=None), build_run(before, bounds=None)
    check_result = evaluate_check(*pair, "delta_lte", 0, stat="p95", confidence=0.95)
    expected = intervals.compute_bounds(
        intervals.Moments(100, -outlier_count, outlier_count),
        intervals.ScoreRange(-1, 1),
        1.644853627,
    )
    assert (
        check_result.outcome,
        check_result.interval.state,
        pytest.approx((check_result.interval.low, check_result.interval.high)),
    ) == (outcome, "inconclusive", expected)


def test_large_drop_threshold_is_adjusted_for_several_slices():
    pair = build_sliced_run([0, 1, 1, 1, 1, 1], "aaabbb"), build_sliced_run([1] * 6, "aaabbb")
    assert evaluate_check(*pair, where={"topic": "a"}, **NOISY).outcome == "fail"
    assert evaluate_check_scopes(*pair, by="topic", **NOISY)[0].outcome == "warn"


def test_large_drop_threshold_for_whole_run_ignores_slices():
    pair = build_sliced_run([0, 1, 1], "abc"), build_sliced_run([1] * 3, "abc")
    assert gate(*pair).checks[0].outcome == "fail"


@pytest.mark.parametrize("width", [1, 4, 0.25])
@pytest.mark.parametrize(("noisy_count", "outcome"), [(0, "fail"), (6, "warn")])
def test_slice_net_loss_is_compared_with_noise_outside_it(width, noisy_count, outcome):
    names = "a" * 10 + "b" * 30
    after = [0] * 4 + [1] * 6 + [1] * 30
    before = [1] * 9 + [0] + [0.5] * noisy_count + [1] * (30 - noisy_count)
    pair = [
        build_sliced_run([width * s for s in values], names, bounds=(0, width))
        for values in (after, before)
    ]
    assert evaluate_check_scopes(*pair, by="topic", **NOISY)[0].outcome == outcome


def test_joint_test_blocks_only_on_distinct_cases():
    def build_pair(second):
        first = build_flipped_scores(30, 2)
        return build_run({"q": first[0], "r": second[0]}), build_run(
            {"q": first[1], "r": second[1]}
        )

    disjoint = [values[::-1] for values in build_flipped_scores(30, 2)]
    assert not gate(*build_pair(disjoint)).passed
    assert gate(*build_pair(build_flipped_scores(30, 2))).passed, (
        "the same two cases are no more evidence"
    )


def test_joint_test_pairs_missing_scores_by_case_id():
    ones = [1] * 30
    baseline = build_run({"q": ones, "r": ones})
    same = build_run({"q": [None, None, *ones[2:]], "r": [0, 0, *ones[2:]]})
    other = build_run({"q": [*ones[2:], None, None], "r": [0, 0, *ones[2:]]})
    assert (gate(same, baseline).passed, gate(other, baseline).passed) == (True, False)


def test_joint_test_with_missing_scores_errors_only_blocking_checks():
    ones = [1] * 30
    candidate = build_run({"q": [*ones[2:], None, None], "r": [0, 0, *ones[2:]]})
    rules = build_policy(
        NOISY, NOISY | {"metric": "r"}, NOISY | {"metric": "r", "severity": "warning"}
    )
    report = gate(candidate, build_run({"q": ones, "r": ones}), rules)
    assert [check.outcome for check in report.checks] == ["error", "error", "warn"]


def test_percentile_significance_test_ignores_allowance():
    before = list(range(1001, 1101))
    pair = build_run([value + 7 for value in before], bounds=None), build_run(before, bounds=None)
    check_result = evaluate_check(*pair, "delta_lte", 6, stat="p95", confidence=0.95)
    assert (check_result.outcome, check_result.interval.state) == ("fail", "inconclusive")


def test_slice_test_ignores_small_changes():
    names = "a" * 10 + "b" * 30
    after = [0] * 3 + [1] * 7 + [0.9] * 15 + [1] * 15
    before = [1] * 10 + [1] * 15 + [0.9] * 15
    assert (
        evaluate_check_scopes(
            build_sliced_run(after, names), build_sliced_run(before, names), by="topic", **NOISY
        )[0].outcome
        == "fail"
    )


def test_slice_noise_excludes_cases_inside_it():
    names = "a" * 10 + "b"
    pair = build_sliced_run([0] * 3 + [1] * 8, names), build_sliced_run([1] * 10 + [0], names)
    assert evaluate_check_scopes(*pair, by="topic", **NOISY)[0].outcome == "warn"


def test_joint_test_sums_changes_per_case_despite_missing_scores():
    ones = [1] * 30
    baseline = build_run({"q": [1, 1, None, *ones[3:]], "r": ones})
    candidate = build_run(
        {"q": [None, None, *ones[2:]], "r": [0, 0, *ones[2:]]}, ids=[f"c{n}" for n in range(30)]
    )
    shifted = build_run(
        {"q": [*ones[2:], None, None], "r": [*ones[2:], 0, 0]},
        ids=[f"c{n}" for n in (*range(2, 30), 0, 1)],
    )
    assert gate(candidate, baseline).passed
    assert gate(shifted, baseline).passed


@pytest.mark.parametrize("score", [0, None])
def test_joint_test_with_equal_labels_pairs_by_id(score):
    ones, labels = [1] * 30, {"label": ["same"] * 30}
    candidate = build_run({"q": [*ones[2:], score, score], "r": [0, 0, *ones[2:]]}, **labels)
    assert not gate(candidate, build_run({"q": ones, "r": ones}, **labels)).passed
