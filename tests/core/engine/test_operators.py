"""What each operator and statistic observes."""

import pytest

from evalforge_core import gate, load_run
from support import (
    EXPORTS,
    build_flipped_scores,
    build_policy,
    build_run,
    build_summary_run,
    evaluate_check,
)


@pytest.mark.parametrize(("direction", "broken"), [("higher", 3), ("lower", 2)])
def test_broken_lte_is_not_offset_by_fixes(direction, broken):
    pair = [build_run(values, direction=direction) for values in build_flipped_scores(10, 3, 2)]
    assert evaluate_check(*pair, "broken_lte", broken).outcome == "pass"
    assert evaluate_check(*pair, "broken_lte", broken - 1).outcome == "fail"


@pytest.mark.parametrize(
    ("stat", "value"), [("min", 0.1), ("max", 0.9), ("p50", 0.2), ("p50.1", 0.4), ("mean", 0.4)]
)
def test_stat_option_selects_observed_statistic(stat, value):
    scores = build_run([0.9, 0.1, 0.4, 0.2])
    assert evaluate_check(scores, None, "gte", 0, stat=stat).observed == pytest.approx(value)
    assert evaluate_check(
        scores, build_run([0] * 4), "delta_gte", 0, stat=stat
    ).observed == pytest.approx(value)


def test_gte_without_confidence_uses_weighted_aggregate():
    weighted = load_run(EXPORTS / "promptfoo/weighted-assert-set.json")
    report = gate(weighted, None, build_policy({"metric": "accuracy", "op": "gte", "value": 0.7}))
    assert (report.checks[0].outcome, report.checks[0].actual) == ("fail", pytest.approx(15 / 23))
    assert "weighted (0.6522)" in report.notices[0]
    assert (
        evaluate_check(weighted, None, "gte", 0.7, metric="accuracy", confidence=0.9).actual
        == 0.725
    )


def test_rounding_tolerance_scales_with_range():
    wide = {"bounds": (0, 100)}
    check_result = evaluate_check(
        build_run([50 - 5e-8, 49, 50], **wide), build_run([50] * 3, **wide), "broken_lte", 1
    )
    assert (check_result.outcome, check_result.baseline) == ("pass", 50)
    assert evaluate_check(build_run([50 - 5e-8], **wide), None, "gte", 50).outcome == "pass"
    assert evaluate_check(build_run([50 - 5e-7], **wide), None, "gte", 50).outcome == "fail"


def test_float_tolerance_scales_with_largest_value():
    assert (
        evaluate_check(
            build_summary_run(1000000.1), build_summary_run(1000000.3), "delta_gte", -0.2
        ).outcome
        == "pass"
    )
    assert evaluate_check(build_summary_run(1.7e308), None, "gte", -1.7e308).outcome == "error"


def test_gte_on_neutral_metric_below_limit_fails():
    assert (
        evaluate_check(build_summary_run(0, direction="neutral"), None, "gte", 1).outcome == "fail"
    )


@pytest.mark.parametrize(("after", "outcome"), [(0.9, "pass"), (0.5, "error")])
def test_no_change_with_missing_score_uses_worse_direction(after, outcome):
    pair = (
        build_run([after] * 9 + [None], direction="neutral"),
        build_run([0.9] * 10, direction="neutral"),
    )
    assert evaluate_check(*pair, "no_change", 0.1).outcome == outcome
    assert evaluate_check(*pair, "no_change", 0.05).outcome == "error"


@pytest.mark.parametrize(
    ("after", "outcome"), [([0.4, 0.4, None], "fail"), ([0.85, 0.85, None], "error")]
)
def test_no_change_reports_most_severe_outcome(after, outcome):
    assert (
        evaluate_check(build_run(after), build_run([0.9] * 3), "no_change", 0.1).outcome == outcome
    )
