"""The method's published test vectors, through the gate."""

import pytest

from evalforge_core import gate
from evalforge_core.stats import intervals
from evalforge_core.stats.permutation import compute_change_p_value
from support import (
    build_flipped_scores,
    build_policy,
    build_run,
    evaluate_check,
    evaluate_check_scopes,
)


def evaluate_delta(candidate, baseline, value=-0.02, **options):
    return evaluate_check(
        build_run(candidate), build_run(baseline), "delta_gte", value, confidence=0.95, **options
    )


def get_bounds(check_result):
    return pytest.approx((check_result.interval.low, check_result.interval.high), abs=5e-7)


def build_score_pair(*sizes):
    return [1 + min(size, 0) for size in sizes], [1 - max(size, 0) for size in sizes]


def test_quantile_is_rounded():
    assert intervals.compute_z(0.05) == 1.644853627


def test_pass_rate_interval_matches_vector():
    check_result = evaluate_check(build_run([1] * 45 + [0] * 5), None, "gte", 0.8, confidence=0.95)
    assert get_bounds(check_result) == (0.805700, 0.953234)
    assert (check_result.outcome, check_result.interval.state) == ("pass", "holds")


def test_ten_unchanged_cases_are_inconclusive():
    check_result = evaluate_delta(*build_flipped_scores(10))
    assert get_bounds(check_result) == (-0.212942, 0.212942)
    assert (check_result.outcome, check_result.interval.state) == ("pass", "inconclusive")
    assert check_result.interval.cases_needed == 133


def test_significant_drop_fails():
    check_result = evaluate_delta(*build_flipped_scores(200, 16, 6))
    assert get_bounds(check_result) == (-0.089261, -0.009405)
    assert (check_result.outcome, check_result.interval.state) == ("fail", "inconclusive")
    assert check_result.interval.detectable_drop == pytest.approx(0.070232, abs=5e-7)
    assert check_result.interval.cases_needed == 1675
    assert "0.0702" in check_result.message
    assert "1,675 cases" in check_result.message
    mcnemar = compute_change_p_value([-1] * 16 + [1] * 6).p
    assert intervals.compute_z(mcnemar) == pytest.approx(2.132007)


def test_interval_below_limit_is_violated():
    check_result = evaluate_delta(*build_flipped_scores(200, 30, 5))
    assert get_bounds(check_result) == (-0.171078, -0.075585)
    assert (check_result.outcome, check_result.interval.state) == ("fail", "violated")


def test_insignificant_score_differences_warn():
    check_result = evaluate_delta(*build_score_pair(-0.25, -0.5, 0.1, -0.05, *[0] * 6))
    assert get_bounds(check_result) == (-0.279025, 0.168836)
    assert check_result.outcome == "warn"


def test_drop_over_a_fifth_in_small_suite_fails():
    check_result = evaluate_delta(*build_flipped_scores(5, 2))
    assert get_bounds(check_result) == (-0.696317, 0.177210)
    assert check_result.outcome == "fail"
    assert evaluate_delta(*build_flipped_scores(10, 2)).outcome == "warn", (
        "exactly a fifth does not exceed the threshold"
    )


def build_three_metric_runs(sign=1):
    sizes = {
        "a": [-1] * 4 + [0] * 26,
        "b": [0, 0, -1, -1, -1, -1, 1] + [0] * 23,
        "c": [-0.5, *[0] * 6, -0.5, -0.25] + [0] * 21,
    }
    pairs = {name: build_score_pair(*values)[::sign] for name, values in sizes.items()}
    direction = "higher" if sign > 0 else "lower"
    return [
        build_run({n: pair[k] for n, pair in pairs.items()}, direction=direction) for k in (0, 1)
    ]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("confidence", "outcome"), [(0.95, "fail"), (0.9904, "fail"), (0.9906, "warn")]
)
def test_joint_test_matches_critical_confidence(sign, confidence, outcome):
    """Its statistic, -2.345074, is the normal quantile of confidence 0.99049."""
    rule = {"op": "no_regression", "value": 0.02, "confidence": confidence}
    report = gate(
        *build_three_metric_runs(sign), build_policy(*(rule | {"metric": name} for name in "abc"))
    )
    assert [check.outcome for check in report.checks] == [outcome] * 3


def test_joint_test_splits_alpha_among_variants():
    def combine_variants(single, second):
        columns = {
            n: c.values + second.get_column(n).values for n, c in single.cases.columns.items()
        }
        return build_run(columns, ids=single.cases.id * 2, variants=["x"] * 30 + ["y"] * 30)

    candidate, baseline = build_three_metric_runs()
    pair = combine_variants(candidate, baseline), combine_variants(baseline, baseline)
    for confidence, outcome in ((0.98, "fail"), (0.985, "warn")):
        rule = {"op": "no_regression", "value": 0.02, "confidence": confidence}
        report = gate(*pair, build_policy(*(rule | {"metric": name} for name in "abc")))
        assert [check.outcome for check in report.checks] == [outcome, "pass"] * 3


def test_blocking_checks_split_alpha():
    candidate, baseline = map(build_run, build_flipped_scores(200, 16, 6))
    rule = {"op": "delta_gte", "value": -0.02, "confidence": 0.95}
    alone = gate(candidate, baseline, build_policy(rule, rule | {"severity": "warning"})).checks[0]
    shared = gate(candidate, baseline, build_policy(rule, rule)).checks[0]
    quarter = evaluate_check(candidate, baseline, "delta_gte", -0.02, confidence=1 - 0.05 / 4)
    assert get_bounds(alone) == (-0.089261, -0.009405)
    assert get_bounds(shared) == (alone.interval.low, quarter.interval.high)


def test_unpaired_interval_matches_vector():
    candidate = build_run([1] * 40 + [0] * 10, ids=[f"new{n}" for n in range(50)])
    baseline = build_run([1] * 90 + [0] * 10)
    check_result = evaluate_check(
        candidate, baseline, "delta_gte", -0.02, {"allow_mismatch": True}, confidence=0.95
    )
    assert get_bounds(check_result) == (-0.211002, 0.001276)
    assert check_result.outcome == "warn"
    assert evaluate_check(candidate, baseline, "delta_gte", -0.02).outcome == "error"


@pytest.mark.parametrize(
    ("passed", "size", "outcome"), [(39, 50, "fail"), (3, 5, "fail"), (4, 5, "warn")]
)
def test_unpaired_significant_or_large_drop_fails(passed, size, outcome):
    candidate = build_run(
        [1] * passed + [0] * (size - passed), ids=[f"new{n}" for n in range(size)]
    )
    baseline = build_run([1] * 90 + [0] * 10 if size > 5 else [1] * 9 + [0])
    check_result = evaluate_check(
        candidate, baseline, "delta_gte", -0.02, {"allow_mismatch": True}, confidence=0.95
    )
    assert (check_result.outcome, check_result.interval.state) == (outcome, "inconclusive")


def test_unbounded_interval_matches_vector():
    sizes = [12, -5, 30, 8, -2, 150, 4, 9, -11, 25]
    pair = (
        build_run([500 + size for size in sizes], bounds=None),
        build_run([500] * 10, bounds=None),
    )
    assert get_bounds(evaluate_check(*pair, "delta_lte", 100, confidence=0.95)) == (
        -19.653379,
        54.283932,
    )
    report = gate(*pair, build_policy({"op": "delta_lte", "value": 100, "confidence": 0.95}))
    assert any("fewer than 200" in notice for notice in report.notices)


def test_unbounded_unchanged_interval_has_no_bounds():
    same = build_run([500, 600], bounds=None)
    check_result = evaluate_check(same, same, "delta_lte", 10, confidence=0.95)
    assert (check_result.outcome, check_result.interval.low, check_result.interval.high) == (
        "pass",
        None,
        None,
    )


def test_total_interval_is_on_scale_of_total():
    sizes = [12, -5, 30, 8, -2, 150, 4, 9, -11, 25]
    pair = [
        build_run(values, bounds=None, role="total")
        for values in ([500 + s for s in sizes], [500] * 10)
    ]
    check_result = evaluate_check(*pair, "delta_lte", 543, confidence=0.95)
    assert (check_result.observed, check_result.interval.state) == (220, "holds")
    assert check_result.interval.high == pytest.approx(542.83932)
    assert evaluate_check(*pair, "delta_lte", 542, confidence=0.95).interval.state == "inconclusive"


def test_p95_interval_matches_vector():
    latencies = build_run(range(1, 201), bounds=None)
    check_result = evaluate_check(latencies, None, "lte", 196, stat="p95", confidence=0.95)
    assert get_bounds(check_result) == (0.955069, 0.992118)
    assert (check_result.observed, check_result.interval.state) == (190, "holds")


def test_p5_interval_mirrors_p95():
    check_result = evaluate_check(
        build_run(range(1, 201), bounds=None), None, "gte", 5, stat="p5", confidence=0.95
    )
    assert get_bounds(check_result) == (0.955069, 0.992118)
    assert (check_result.observed, check_result.interval.state) == (10, "holds")


@pytest.mark.parametrize(
    ("factor", "outcome", "state"),
    [(1.0, "pass", "holds"), (1.1, "pass", "inconclusive"), (1.3, "fail", "violated")],
)
@pytest.mark.parametrize("options", [{"value": 0.1, "relative": True}, {"value": 95}])
def test_p95_against_baseline_has_expected_state(factor, outcome, state, options):
    baseline = build_run(range(1, 1001), bounds=None)
    candidate = build_run([n * factor for n in range(1, 1001)], bounds=None)
    check_result = evaluate_check(
        candidate, baseline, "delta_lte", stat="p95", confidence=0.95, **options
    )
    assert (check_result.outcome, check_result.interval.state) == (outcome, state)


def test_p95_in_small_suite_blocks_only_large_change():
    baseline = build_run(range(101, 121), bounds=None)
    for scores, outcome in (([*range(101, 119), 150, 160], "warn"), (range(301, 321), "fail")):
        options = {"relative": True, "stat": "p95", "confidence": 0.95}
        assert (
            evaluate_check(
                build_run(scores, bounds=None), baseline, "delta_lte", 0.1, **options
            ).outcome
            == outcome
        )


@pytest.mark.parametrize(
    ("worse", "mode", "outcome"),
    [
        (0, "block", "fail"),
        (0, "pass", "pass"),
        (3, "pass", "warn"),
        (10, "pass", "fail"),
        (3, None, "fail"),
    ],
)
def test_on_inconclusive_selects_outcome(worse, mode, outcome):
    assert evaluate_delta(*build_flipped_scores(10, worse), on_inconclusive=mode).outcome == outcome


def test_inconclusive_minimum_or_required_gain_fails_on_estimate():
    assert (
        evaluate_check(build_run([1] * 8 + [0] * 2), None, "gte", 0.85, confidence=0.95).outcome
        == "fail"
    )
    assert evaluate_delta(*build_flipped_scores(10), value=0.01).outcome == "fail"
    assert evaluate_delta(*build_flipped_scores(10, 1), value=0).outcome == "warn"


def test_interval_with_repeats_counts_cases_once():
    candidate, baseline = build_flipped_scores(10, 1)
    ids = [f"c{n}" for n in range(10)] * 5
    alone = evaluate_delta(candidate, baseline).interval
    check_result = evaluate_check(
        build_run(candidate * 5, ids=ids),
        build_run(baseline * 5, ids=ids),
        "delta_gte",
        -0.02,
        confidence=0.95,
    )
    assert get_bounds(check_result) == (alone.low, alone.high)


def test_export_rounding_is_not_change():
    check_result = evaluate_delta([0.49999999995] * 300, [0.5] * 300, value=0)
    assert (check_result.outcome, check_result.observed, check_result.counts["worse"]) == (
        "pass",
        0,
        0,
    )


def test_interval_scales_with_range():
    pair = [
        build_run([1 + 4 * score for score in values], bounds=(1, 5))
        for values in build_flipped_scores(200, 16, 6)
    ]
    check_result = evaluate_check(*pair, "delta_gte", -0.08, confidence=0.95)
    assert (check_result.interval.low, check_result.interval.high) == pytest.approx(
        (-0.357044, -0.03762), abs=1e-5
    )


def evaluate_first_slice(size, worse, noise=0, drop=1):
    """Evaluate slice 1 of 10, which has `worse` regressions; the others have `noise` fixes."""
    candidate = [1 - drop] * worse + [1] * (10 * size - worse)
    baseline = [1] * (10 * size - noise) + [0] * noise
    slices = {"topic": [f"t{n // size}" for n in range(10 * size)]}
    pair = build_run(candidate, slices=slices), build_run(baseline, slices=slices)
    return evaluate_check_scopes(*pair, "no_regression", 0.02, by="topic", confidence=0.95)[0]


@pytest.mark.parametrize(
    ("size", "worse", "noise", "drop", "outcome"),
    [
        (3, 1, 0, 1, "warn"),
        (3, 2, 0, 1, "fail"),
        (3, 2, 3, 1, "warn"),
        (3, 3, 3, 1, "fail"),
        (10, 3, 0, 1, "fail"),
        (10, 3, 9, 1, "warn"),
        (10, 4, 9, 1, "fail"),
        (10, 7, 9, 0.5, "fail"),
        (10, 3, 0, 0.25, "warn"),
    ],
)
def test_slice_drop_fails_only_above_noise_outside_it(size, worse, noise, drop, outcome):
    assert evaluate_first_slice(size, worse, noise, drop).outcome == outcome


def test_detectable_drop_is_within_range():
    assert 0.2 < evaluate_delta(*build_flipped_scores(10)).interval.detectable_drop < 0.5
    assert evaluate_first_slice(30, 0, noise=3).interval.detectable_drop < 1
    assert evaluate_first_slice(1, 0).interval.detectable_drop is None


@pytest.mark.parametrize(
    ("fraction", "rank"), [(0, 1), (0.001, 1), (0.07, 7), (0.075, 8), (1, 100)]
)
def test_nearest_rank_returns_expected_rank(fraction, rank):
    assert intervals.compute_percentile(range(100, 0, -1), fraction) == rank
