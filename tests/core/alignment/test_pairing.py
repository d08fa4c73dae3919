"""Which rows are one case, and which cases pair."""

import pytest

from evalforge_core import gate
from support import build_policy, build_run, evaluate_check

MISMATCH = {"allow_mismatch": True}


def test_pairing_added_cases_are_counted_and_excluded():
    check = evaluate_check(build_run([0, 1, 1, 1]), build_run([1, 1]), "delta_gte", -0.1)
    assert (check.outcome, check.observed, check.counts["added"], check.cases) == (
        "fail",
        -0.5,
        2,
        2,
    )


def test_pairing_matches_cases_by_id():
    check = evaluate_check(
        build_run([0.2, 0.9], ids="ba"), build_run([1, 0.1], ids="ab"), "broken_lte", 0
    )
    assert (check.observed, [case.label for case in check.worst_cases]) == (1, ["a"])


def test_pairing_averages_repeats_first():
    assert evaluate_check(
        build_run([1, 1, 0, 0], ids="aaab"), build_run([1, 0], ids="ab"), "delta_gte", -1
    ).actual == pytest.approx(1 / 3)


def test_pairing_shared_inputs_are_distinguished_by_scoring():
    baseline = build_run([1, 0], ids="aa", scoring=["x", "y"])
    assert (
        evaluate_check(
            build_run([0, 1], ids="aa", scoring=["x", "y"]), baseline, "broken_lte", 0
        ).outcome
        == "fail"
    )
    extended = build_run([1, 0, 0], ids="aaa", scoring=["x", "y", "z"])
    assert evaluate_check(extended, baseline, "no_regression", 0).outcome == "pass"
    assert (
        evaluate_check(build_run([1], ids="a", scoring="x"), baseline, "gte", 0.9).outcome
        == "error"
    )


def test_allow_mismatch_pairs_rescored_cases():
    pair = build_run([0.5], scoring="new"), build_run([1], scoring="old")
    assert "No cases pair" in evaluate_check(*pair, "delta_gte", -1).message
    assert evaluate_check(*pair, "delta_gte", -0.1, {"allow_mismatch": True}).outcome == "fail"


@pytest.mark.parametrize("keys", [{"op": "broken_lte"}, {"op": "delta_gte", "stat": "p50"}])
def test_paired_checks_without_pairs_are_errors(keys):
    assert (
        evaluate_check(
            build_run([1], ids="x"), build_run([1]), value=0, comparison=MISMATCH, **keys
        ).outcome
        == "error"
    )


def test_pairing_scoring_follows_case_id():
    baseline = build_run([1, 1], ids="ab", scoring=["x", "y"])
    assert (
        evaluate_check(
            build_run([1, 1], ids="ba", scoring=["x", "y"]), baseline, "no_regression", 0
        ).outcome
        == "error"
    )
    assert (
        evaluate_check(
            build_run([1, 1], ids="ba", scoring=["y", None]), baseline, "no_regression", 0
        ).outcome
        == "pass"
    )
    assert (
        evaluate_check(
            build_run([1, 1], ids="ab", scoring="x"), baseline, "no_regression", 0
        ).outcome
        == "error"
    )


def test_pairing_failed_repeat_inherits_scoring():
    candidate = build_run([1, None, 1], ids="aab", scoring=["x", None, "y"])
    assert (
        evaluate_check(
            candidate, build_run([1, 1], ids="ab", scoring=["x", "y"]), "no_regression", 0.2
        ).outcome
        == "error"
    )


def test_pairing_uses_scoring_per_metric():
    def build_two_metric_run(scoring):
        plain, judged = build_run([1, 1], scoring="x"), build_run({"r": [1, 1]}, scoring=scoring)
        columns = plain.cases.columns | judged.cases.columns
        cases = plain.cases.model_copy(update={"columns": columns})
        return plain.model_copy(update={"cases": cases, "metrics": plain.metrics | judged.metrics})

    rule = {"op": "no_regression", "value": 0}
    for order in ("qr", "rq"):
        report = gate(
            build_two_metric_run(["a", "c"]),
            build_two_metric_run(["a", "b"]),
            build_policy(*(rule | {"metric": m} for m in order)),
        )
        assert {check.metric: check.outcome for check in report.checks} == {
            "q": "pass",
            "r": "error",
        }
    fields = {"metadata": {"metric_version": "same"}}
    pair = [
        build_two_metric_run(scoring).model_copy(update=fields)
        for scoring in (["a", "c"], ["a", "b"])
    ]
    assert evaluate_check(*pair, "gte", 0, {"require_same_metric_version": True}).outcome == "error"


def test_pairing_scoring_distinguishes_repeats_in_either_run():
    candidate = build_run([0, 1], ids="aa", scoring=["x", "y"])
    assert (
        evaluate_check(
            candidate, build_run([1], ids="a", scoring=["x"]), "no_regression", 0
        ).observed
        == -1
    )
    assert evaluate_check(build_run([1], scoring="x"), None, "gte", 1).outcome == "pass"
