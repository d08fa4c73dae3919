"""Missing scores."""

import pytest

from support import build_run, evaluate_check


@pytest.mark.parametrize(
    ("candidate", "kind"),
    [
        (build_run([1, 1, 1, None]), "missing"),
        (build_run([1, 1, 1, "n/a"]), "missing"),
        (build_run([1, 1, 1]), "removed"),
        (build_run([1, 1, 1, 1], scoring=list("aaab")), "rescored"),
        (build_run([1, 1, 1, None], scoring=["a", "a", "a", None]), "missing"),
        (build_run([1, 1, 1, 1], reference=list("xxxy")), "rescored"),
    ],
)
def test_missing_case_is_imputed_with_worst_score(candidate, kind):
    baseline = build_run([1] * 4, scoring="a", reference="x")
    blocked = evaluate_check(candidate, baseline, "no_regression", 0.24)
    assert (blocked.outcome, blocked.counts[kind]) == ("error", 1)
    assert "max_missing: 0.25" in blocked.message
    excused = evaluate_check(candidate, baseline, "no_regression", 0.25)
    assert (excused.outcome, "1 of 4" in excused.message) == ("pass", True)
    assert (
        evaluate_check(candidate, baseline, "no_regression", 0, max_missing=0.25).outcome == "pass"
    )
    assert (
        evaluate_check(candidate, baseline, "no_regression", 0, max_missing=0.24).outcome == "error"
    )


def test_missing_case_is_compared_with_its_baseline_score():
    assert (
        evaluate_check(build_run([1, None]), build_run([1, 0]), "no_regression", 0).outcome
        == "pass"
    )
    assert (
        evaluate_check(build_run([1, None]), build_run([1, 0.2]), "no_regression", 0.09).outcome
        == "error"
    )
    assert (
        evaluate_check(build_run([1, 0]), build_run([1, None]), "no_regression", 0).outcome
        == "pass"
    )


def test_imputed_score_depends_on_operator():
    scores = build_run([3, None], bounds=(1, 5))
    outcomes = [
        evaluate_check(scores, None, *rule).outcome
        for rule in (("gte", 2), ("gte", 2.1), ("lte", 4), ("lte", 3.9))
    ]
    assert outcomes == ["pass", "error", "pass", "error"]


def test_check_failing_on_scored_cases_is_failure():
    assert evaluate_check(build_run([0, None]), None, "gte", 0.5).outcome == "fail"
    assert (
        evaluate_check(build_run([0, None]), None, "gte", 0.5, severity="warning").outcome == "warn"
    )
    assert (
        evaluate_check(build_run([1, None]), None, "gte", 0.9, severity="warning").outcome
        == "error"
    )


@pytest.mark.parametrize("role", ["measure", "total"])
def test_unbounded_metric_with_missing_score_is_error(role):
    times = build_run([1, 1, None], bounds=None, role=role)
    assert evaluate_check(times, None, "lte", 1e9).outcome == "error"
    assert evaluate_check(times, None, "lte", 1e9, max_missing=0.34).outcome == "pass"


def test_not_applicable_score_is_not_missing():
    assert evaluate_check(build_run([1, "n/a"]), None, "gte", 1).outcome == "pass"


def test_missing_repeat_is_imputed():
    candidate = build_run([1, None, 1, 1], ids="aabb")
    assert evaluate_check(candidate, None, "gte", 0.75).outcome == "pass"
    assert evaluate_check(candidate, None, "gte", 0.76).outcome == "error"
    assert evaluate_check(candidate, None, "gte", 0.76, max_missing=0.25).outcome == "pass"
    assert (
        evaluate_check(candidate, build_run([1, 1], ids="ab"), "no_regression", 0.24).outcome
        == "error"
    )


def test_absent_repeat_is_missing_unless_all_cases_have_fewer():
    baseline = build_run([1] * 6, ids="aabbcc")
    assert (
        evaluate_check(build_run([1] * 5, ids="aabbc"), baseline, "no_regression", 0.16).outcome
        == "error"
    )
    assert (
        evaluate_check(build_run([1] * 5, ids="aabbc"), baseline, "no_regression", 0.17).outcome
        == "pass"
    )
    assert evaluate_check(build_run([1] * 5, ids="aabbc"), baseline, "gte", 0.9).outcome == "error"
    assert (
        evaluate_check(build_run([1] * 3, ids="abc"), baseline, "no_regression", 0).outcome
        == "pass"
    )
    assert (
        evaluate_check(baseline, build_run([1] * 3, ids="abc"), "no_regression", 0).outcome
        == "pass"
    )


def test_gte_with_removed_baseline_case_is_error():
    candidate, baseline = build_run([1, 1]), build_run([1, 1, 0])
    assert evaluate_check(candidate, baseline, "gte", 0.9).outcome == "error"
    assert (
        evaluate_check(candidate, baseline, "gte", 0.9, {"allow_mismatch": True}).outcome == "pass"
    )
    assert (
        evaluate_check(
            build_run([1], scoring="new"), build_run([0], scoring="old"), "gte", 0.9
        ).outcome
        == "pass"
    )
    assert (
        evaluate_check(build_run([1], ids="x", id_source="position"), baseline, "gte", 0.9).outcome
        == "pass"
    )
    assert (
        evaluate_check(build_run([1, 1], id_source="position"), baseline, "gte", 0.9).outcome
        == "error"
    )


@pytest.mark.parametrize(
    ("aggregate", "minimum", "outcome"),
    [(0.6, 0.7, "fail"), (0.6, 0.41, "error"), (0.6, 0.4, "pass"), (0.9, 0.8, "fail")],
)
def test_gte_with_missing_scores_uses_worse_of_aggregate_and_mean(aggregate, minimum, outcome):
    candidate = build_run([1, 0.5, None])
    metrics = {"q": candidate.metrics["q"].model_copy(update={"value": aggregate})}
    assert (
        evaluate_check(
            candidate.model_copy(update={"metrics": metrics}), None, "gte", minimum
        ).outcome
        == outcome
    )


def test_missing_repeat_is_attributed_to_its_case():
    candidate = build_run(["n/a", 0, 1, None], ids="zbcc")
    assert evaluate_check(candidate, None, "gte", 0.25).outcome == "pass"
    assert evaluate_check(candidate, None, "gte", 0.26).outcome == "error"
    baseline = build_run([0, 1], ids="bc")
    assert evaluate_check(candidate, baseline, "no_regression", 0.25).outcome == "pass"
    assert evaluate_check(candidate, baseline, "no_regression", 0.24).outcome == "error"


def test_absent_repeat_in_single_repeat_candidate_is_missing():
    check_result = evaluate_check(
        build_run([1, 1, 1], ids="abc"), build_run([1] * 4, ids="abcc"), "no_regression", 0.16
    )
    assert (check_result.outcome, check_result.counts["missing"]) == ("error", 1)


def test_missing_score_with_unbounded_baseline_is_error():
    assert (
        evaluate_check(
            build_run([1, None]), build_run([1, 0], bounds=None), "no_regression", 9
        ).outcome
        == "error"
    )


def test_missing_case_and_missing_repeat_are_summed():
    candidate = build_run([1, None, None, 1], ids="aabc")
    assert evaluate_check(candidate, None, "gte", 0.5).outcome == "pass"
    check_result = evaluate_check(candidate, None, "gte", 0.51)
    assert (check_result.outcome, "Missing: 2 of 3" in check_result.message) == ("error", True)
