"""Intervals on means, totals and percentiles."""

import pytest

from support import build_run, evaluate_check

MISMATCH = {"allow_mismatch": True}


def test_interval_for_lte_mirrors_gte():
    check_result = evaluate_check(build_run([0] * 45 + [1] * 5), None, "lte", 0.2, confidence=0.95)
    assert (check_result.interval.low, check_result.interval.high) == pytest.approx(
        (0.046766, 0.1943), abs=1e-6
    )
    assert (
        check_result.interval.state,
        check_result.interval.confidence,
        check_result.interval.of,
    ) == (
        "holds",
        0.95,
        "observed",
    )


def test_interval_for_unbounded_mean_uses_observed_range_unclipped():
    bounded = evaluate_check(build_run([1] * 9 + [0]), None, "gte", 0, confidence=0.95).interval
    interval = evaluate_check(
        build_run([30] * 9 + [10], bounds=None), None, "gte", 0, confidence=0.95
    ).interval
    assert (interval.low, bounded.high) == (
        pytest.approx(10 + 20 * bounded.low),
        pytest.approx(0.994, abs=1e-3),
    )
    assert (
        evaluate_check(
            build_run([30] * 99 + [10], bounds=None), None, "gte", 0, confidence=0.95
        ).interval.high
        > 30
    )


def test_interval_for_unpaired_totals_compares_sums():
    candidate = build_run(
        [1, 3] * 100, ids=[f"n{n}" for n in range(200)], role="total", bounds=None
    )
    baseline = build_run([2, 6] * 50, role="total", bounds=None)
    check_result = evaluate_check(candidate, baseline, "delta_lte", 0, MISMATCH, confidence=0.95)
    assert (check_result.observed, check_result.interval.low) == (
        0,
        pytest.approx(-check_result.interval.high),
    )


def test_relative_allowance_on_percentile_scales_each_case():
    before = [n / 1000 for n in range(1, 101)] * 10
    pair = build_run([value * 1.1 for value in before]), build_run(before)
    check_result = evaluate_check(
        *pair, "delta_lte", 0.1, relative=True, stat="p50", confidence=0.95
    )
    unchanged = evaluate_check(
        build_run(before), build_run(before), "delta_lte", 0, stat="p50", confidence=0.95
    )
    assert (
        check_result.outcome,
        pytest.approx((check_result.interval.low, check_result.interval.high)),
    ) == (
        "pass",
        (unchanged.interval.low, unchanged.interval.high),
    )
    assert evaluate_check(*pair, "delta_lte", 0.09, relative=True).observed == pytest.approx(0.1)


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_relative_allowance_at_any_scale_is_ratio(scale):
    """Scaling every score by 1.5 with a 50% allowance gives the interval of no allowance."""
    baseline = build_run([scale * n for n in range(1, 101)], bounds=None)
    slower = [scale * (n + 20) for n in range(1, 101)]
    options = {"stat": "p50", "confidence": 0.95}
    scaled = build_run([1.5 * value for value in slower], bounds=None)
    check_result = evaluate_check(scaled, baseline, "delta_lte", 0.5, relative=True, **options)
    assert (
        check_result.interval
        == evaluate_check(
            build_run(slower, bounds=None), baseline, "delta_lte", 0, **options
        ).interval
    )


def test_percentile_interval_with_ties_is_symmetric():
    pair = build_run([5] * 30 + [1] * 70, bounds=None), build_run([5] * 10 + [1] * 90, bounds=None)
    check_result = evaluate_check(*pair, "delta_lte", 0, stat="p95", confidence=0.95)
    assert (check_result.outcome, check_result.interval.low) == (
        "pass",
        -check_result.interval.high,
    )
