"""Slices."""

import pytest

from evalforge_core import gate
from support import (
    build_policy,
    build_run,
    build_sliced_run,
    build_summary_run,
    evaluate_check,
    evaluate_check_scopes,
    list_scope_outcomes,
)


def test_slices_by_and_where_select_cases():
    candidate = build_sliced_run([1, 1, 0, 1])
    assert list_scope_outcomes(evaluate_check_scopes(candidate, None, "gte", 0.7, by="topic")) == [
        ("topic=a", "pass"),
        ("topic=b", "fail"),
    ]
    assert evaluate_check(candidate, None, "gte", 0.7, where={"topic": "b"}).observed == 0.5
    counts = evaluate_check_scopes(
        build_sliced_run([1] * 3, "aab"), None, "gte", 2, metric="test_cases", by="topic"
    )
    assert [check.observed for check in counts] == [2, 1]


@pytest.mark.parametrize(
    "keys", [{"where": {"topic": "c"}}, {"where": {"tier": "a"}}, {"by": "tier"}]
)
def test_slice_without_matches_is_error(keys):
    assert evaluate_check(build_sliced_run([1] * 4), None, "gte", 0, **keys).outcome == "error"


def test_slices_include_multi_tagged_and_untagged_cases():
    checks = evaluate_check_scopes(
        build_sliced_run([0, 1, 0], [["a", "b"], "b", None]), None, "gte", 0.5, by="topic"
    )
    assert list_scope_outcomes(checks) == [
        ("topic=(none)", "fail"),
        ("topic=a", "fail"),
        ("topic=b", "pass"),
    ]


def test_slice_retagged_case_is_still_checked():
    check = evaluate_check(
        build_sliced_run([1, 0, 1, 1], "abbb"),
        build_sliced_run([1] * 4),
        "no_regression",
        0,
        where={"topic": "a"},
    )
    assert (check.outcome, check.observed) == ("fail", -0.5)


def test_slices_may_be_added_but_not_removed():
    small, large = build_sliced_run([1, 1], "aa"), build_sliced_run([1] * 4)
    assert list_scope_outcomes(
        evaluate_check_scopes(large, small, "no_regression", 0, by="topic")
    ) == [("topic=a", "pass")]
    assert evaluate_check_scopes(small, large, "no_regression", 0, by="topic")[1].outcome == "error"


def test_slices_come_from_either_run():
    rule = ("no_regression", 0)
    expected = [("topic=a", "pass"), ("topic=b", "fail")]
    assert (
        list_scope_outcomes(
            evaluate_check_scopes(
                build_run([1, 1, 0, 1]), build_sliced_run([1] * 4), *rule, by="topic"
            )
        )
        == expected
    )
    assert (
        list_scope_outcomes(
            evaluate_check_scopes(
                build_sliced_run([1, 1, 0, 1]), build_run([1] * 4), *rule, by="topic"
            )
        )
        == expected
    )
    assert (
        "--slice-by"
        in evaluate_check(
            build_sliced_run([1, 1], "aa"), build_run([1] * 4), *rule, by="topic"
        ).message
    )


def test_slices_separate_rows_of_one_case():
    def build_model_run(scores):
        return build_run(scores, ids="aa", slices={"model": ["x", "y"]})

    checks = evaluate_check_scopes(
        build_model_run([0, 1]), build_model_run([1, 0]), "no_regression", 0, by="model"
    )
    assert list_scope_outcomes(checks) == [("model=x", "fail"), ("model=y", "pass")]


def test_slices_follow_case_id():
    candidate, baseline = (
        build_sliced_run([0, 1], "ab", ids="yx"),
        build_sliced_run([1, 1], "ab", ids="xy"),
    )
    report = gate(
        candidate, baseline, build_policy({"op": "no_regression", "value": 0, "by": "topic"})
    )
    assert [check.outcome for check in report.checks] == ["pass", "fail"]
    assert "changed for 2 rows" in report.notices[0]


def test_slices_are_copied_only_from_single_slice_cases():
    candidate = build_sliced_run([0, 1, 0], "abb", ids="xxy")
    checks = evaluate_check_scopes(
        candidate, build_sliced_run([1] * 3, "aba", ids="xxy"), "no_regression", 0, by="topic"
    )
    assert [(check.observed, check.cases) for check in checks] == [(-1, 2), (0, 1)]


def test_slice_counts_distinct_cases():
    repeated = build_sliced_run([1] * 3, "aab", ids="xxy")
    assert (
        evaluate_check(repeated, None, "gte", 0, metric="test_cases", where={"topic": "a"}).observed
        == 1
    )


def test_slices_with_summary_baseline_use_candidate():
    pair = build_sliced_run([1, 0], "ab"), build_summary_run(1, unit="score")
    assert [check.outcome for check in evaluate_check_scopes(*pair, "gte", 1, by="topic")] == [
        "pass",
        "fail",
    ]


def test_slice_removed_under_threshold_check_is_error():
    checks = evaluate_check_scopes(
        build_sliced_run([1], "a"), build_sliced_run([1, 1], "ab"), "gte", 1, by="topic"
    )
    assert [check.outcome for check in checks] == ["pass", "error"]


def test_slices_of_repeats_ignore_row_order():
    pair = build_sliced_run([0, 1], "ba", ids="xx"), build_sliced_run([1, 0], "ab", ids="xx")
    assert [
        check.observed for check in evaluate_check_scopes(*pair, "delta_gte", 0, by="topic")
    ] == [0, 0]
