"""The gate's rules on aggregates, identities and the built-in policy."""

import pytest

from evalforge_core import InputError, builtin_policy, gate
from evalforge_core.models.summary import FlatSummary
from support import build_flipped_scores, build_policy, build_run, build_summary_run, evaluate_check


@pytest.mark.parametrize(
    ("before", "after", "allowed", "outcome"),
    [
        (0.92, 0.90, -0.02, "pass"),
        (28 / 30, 25 / 30, -0.1, "pass"),
        (0.90, 0.85, -0.05, "pass"),
        (0.92, 0.899999999999, -0.02, "fail"),
        (1e-20, 0.5e-20, 0, "fail"),
        (1e12, 1e12 - 1, 0, "fail"),
    ],
)
def test_delta_gte_at_limit_ignores_float_error(before, after, allowed, outcome):
    assert (
        evaluate_check(
            build_summary_run(after), build_summary_run(before), "delta_gte", allowed
        ).outcome
        == outcome
    )


def test_message_for_near_miss_has_enough_digits():
    check_result = evaluate_check(build_summary_run(0.8999999), None, "gte", 0.9)
    assert check_result.message == "Observed 0.8999999; required at least 0.9; missed by 1e-07."


def test_message_for_regression_states_change_and_limit():
    check_result = evaluate_check(
        build_summary_run(0.85), build_summary_run(0.9), "no_regression", 0.02
    )
    assert (
        check_result.message
        == "Fell by 0.05, from 0.9 to 0.85; allowed a fall of 0.02; missed by 0.03."
    )
    assert (check_result.actual, check_result.baseline, check_result.limit, check_result.wants) == (
        0.85,
        0.9,
        -0.02,
        "higher",
    )


def test_delta_gte_on_overflow_is_error():
    assert (
        evaluate_check(
            build_summary_run(1.7e308), build_summary_run(-1.7e308), "delta_gte", 0
        ).outcome
        == "error"
    )


@pytest.mark.parametrize(
    ("before", "after", "outcome", "observed"),
    [
        (10, 11, "pass", 0.1),
        (10, 11.1, "fail", 0.11),
        (-10, -8, "fail", 0.2),
        (0, 0, "pass", 0),
        (0, 1, "fail", None),
    ],
)
def test_relative_check_observes_fraction_of_baseline(before, after, outcome, observed):
    check_result = evaluate_check(
        build_summary_run(after), build_summary_run(before), "delta_lte", 0.1, relative=True
    )
    assert (check_result.outcome, check_result.observed) == (outcome, pytest.approx(observed))


@pytest.mark.parametrize("op", ["no_regression", "broken_lte"])
def test_directional_operator_on_neutral_metric_is_error(op):
    check_result = evaluate_check(
        build_run([1], direction="neutral"), build_run([1], direction="neutral"), op, 0
    )
    assert check_result.outcome == "error"
    assert "--higher" in check_result.message


def test_check_with_mistyped_metric_suggests_name():
    check_result = evaluate_check(
        build_summary_run(1, name="accuracy"), None, "gte", 0, metric="acuracy"
    )
    assert "Did you mean `accuracy`?" in check_result.message


def test_check_on_text_summary_value_states_cause():
    check_result = evaluate_check(
        FlatSummary.from_document({"q": "0.9", "other": 1}), None, "gte", 0
    )
    assert "gives text for it" in check_result.message


@pytest.mark.parametrize(
    "options",
    [
        {"where": {"a": "b"}},
        {"by": "a"},
        {"by": "variant"},
        {"stat": "p95"},
        {"confidence": 0.95},
        {"op": "broken_lte"},
    ],
)
@pytest.mark.parametrize("without", ["candidate", "baseline"])
def test_per_case_option_without_cases_is_error(options, without):
    runs = {
        "candidate": build_run([1]),
        "baseline": build_run([1]),
        without: build_summary_run(1, unit="score"),
    }
    check_result = evaluate_check(*runs.values(), **{"op": "delta_gte", "value": 0} | options)
    assert check_result.outcome == "error"
    assert f"needs per-case evidence, and the {without} has no cases" in check_result.message


@pytest.mark.parametrize(("op", "direction"), [("gte", "lower"), ("delta_lte", "higher")])
def test_check_against_metric_direction_adds_notice(op, direction):
    same = build_summary_run(0.5, direction=direction)
    assert "only the good side" in gate(same, same, build_policy({"op": op, "value": 0})).notices[0]
    assert not gate(same, same, build_policy({"op": "no_regression", "value": 0})).notices


IDENTITIES = {"dataset_fingerprint": "v1", "metric_version": "r1"}


@pytest.mark.parametrize(
    ("requirement", "field", "changes"),
    [
        ("require_same_dataset", "dataset_fingerprint", {"ids": ["c0", "other"]}),
        ("require_same_dataset", "dataset_fingerprint", {"reference": ["x", "edited"]}),
        ("require_same_metric_version", "metric_version", {"scoring": ["b", "a"]}),
        ("require_same_metric_version", "metric_version", {"scoring": "a"}),
    ],
)
def test_strict_comparison_with_equal_names_compares_cases(requirement, field, changes):
    same = {"metadata": IDENTITIES, "scoring": ["a", "b"], "reference": "x"}
    baseline = build_run([1, 1], **same)
    check_result = evaluate_check(
        build_run([1, 1], **same | changes), baseline, "gte", 0, {requirement: True}
    )
    assert (check_result.outcome, check_result.message.split()[0]) == ("error", field)
    reordered = build_run([1, 1], **same | {"ids": ["c1", "c0"], "scoring": ["b", None]})
    assert evaluate_check(reordered, baseline, "gte", 0, {requirement: True}).outcome == "pass"


@pytest.mark.parametrize("part", ["name", "version"])
@pytest.mark.parametrize("value", ["UNKNOWN", " "])
def test_require_same_producer_with_unknown_producer_is_error(part, value):
    same = build_summary_run(1, producer={"name": "a", "version": "1", part: value})
    assert evaluate_check(same, same, "gte", 0, {"require_same_producer": True}).outcome == "error"


@pytest.mark.parametrize("field", IDENTITIES)
def test_identity_mismatch_passes_only_if_derived(field):
    def build_pair(**options):
        return build_run([1], metadata=IDENTITIES | {field: "other"}, **options), build_run(
            [1], metadata=IDENTITIES
        )

    assert evaluate_check(*build_pair(), "delta_gte", 0).outcome == "error"
    assert evaluate_check(*build_pair(derived=[field]), "delta_gte", 0).outcome == "pass"
    without_cases = build_summary_run(1, unit="score", metadata=IDENTITIES)
    assert (
        evaluate_check(build_pair(derived=[field])[0], without_cases, "delta_gte", 0).outcome
        == "error"
    )
    assert (
        evaluate_check(
            build_summary_run(1, unit="score", metadata={field: " "}), without_cases, "delta_gte", 0
        ).outcome
        == "pass"
    )


def test_builtin_policy_on_flat_summary_checks_only_scores():
    flat = FlatSummary.from_document(
        {
            "answer_correctness": 0.9,
            "latency_ms": 9,
            "total_cost_usd": 1,
            "test_cases": 3,
            "p95_latency": 2,
        }
    )
    check, _size = builtin_policy(flat, flat).checks
    assert (check.metric, check.value, check.confidence) == ("answer_correctness", 0.02, None)


def test_builtin_policy_tolerance_is_two_percent_of_range_or_value():
    ranged, unbounded = build_run([3], bounds=(1, 5)), build_run([300], bounds=None)
    [check] = builtin_policy(ranged, ranged).checks
    assert (check.value, check.relative, check.confidence) == (0.08, None, 0.95)
    for same in (unbounded, build_summary_run(30), build_summary_run(-0.5)):
        [check] = builtin_policy(same, same).checks
        assert (check.value, check.relative) == (0.02, True)


def test_gate_without_cases_uses_point_estimate():
    assert gate(build_summary_run(0.88), build_summary_run(0.9)).passed
    assert not gate(build_summary_run(0.879), build_summary_run(0.9)).passed
    assert not gate(build_summary_run(0.879, unit="score"), build_run([0.9])).passed


@pytest.mark.parametrize(
    ("worse", "better", "outcome"),
    [(0, 0, "pass"), (1, 0, "pass"), (0, 1, "warn"), (9, 0, "error"), (0, 9, "error")],
)
def test_neutral_score_with_significant_change_is_error(worse, better, outcome):
    [check_result] = gate(
        *(
            build_run(values, direction="neutral")
            for values in build_flipped_scores(30, worse, better)
        )
    ).checks
    assert check_result.outcome == outcome
    assert ("--higher" in check_result.message and "--lower" in check_result.message) == (
        outcome == "error"
    )


def test_report_without_policy_contains_builtin_policy():
    report = gate(build_run([1]), build_run([1]))
    rules = builtin_policy(build_run([1]), build_run([1]))
    assert (report.builtin_policy, report.evidence.policy_sha256) == (
        rules.to_document(),
        rules.digest(),
    )


def test_builtin_policy_with_colliding_names_generates_unique_ids():
    same = build_run({"a b": [1], "a/b": [1], "正": [1]})
    assert [check.id for check in gate(same, same).checks] == ["a-b", "a-b-2", "正"]


@pytest.mark.parametrize(
    "baseline",
    [
        None,
        {"latency_ms": 5},
        {"questions": 25},
    ],
)
def test_gate_without_scores_or_policy_raises(baseline):
    with pytest.raises(InputError, match="--policy"):
        gate(build_summary_run(1), baseline and FlatSummary.from_document(baseline))


def test_summary_with_nested_numbers_adds_notice():
    same = FlatSummary.from_document(
        {"answer_correctness": 1, "by_topic": {"fares": 0.7}, "tags": ["a"]}
    )
    assert "`by_topic.fares` are not read" in gate(same, same).notices[0]
