"""Strict comparison."""

import pytest

from evalforge_core import gate
from support import build_run, build_summary_run, evaluate_check


@pytest.mark.parametrize("key", ["scoring", "reference"])
def test_strict_comparison_ignores_hash_missing_in_one_run(key):
    with_hash, without_hash = (
        build_run(
            [1, 1],
            **{key: ["x", "y"]},
            metadata={"dataset_fingerprint": "a", "metric_version": "b"},
        ),
        build_run([1, 1], metadata={"dataset_fingerprint": "a", "metric_version": "b"}),
    )
    strict = {"require_same_dataset": True, "require_same_metric_version": True}
    assert evaluate_check(with_hash, without_hash, "no_regression", 0, strict).outcome == "pass"
    assert evaluate_check(without_hash, with_hash, "no_regression", 0, strict).outcome == "pass"
    aggregate_only = build_summary_run(1, unit="score", metadata=without_hash.metadata)
    assert evaluate_check(with_hash, aggregate_only, "no_regression", 0, strict).outcome == "pass"


@pytest.mark.parametrize("field", ["dataset_fingerprint", "metric_version"])
def test_strict_comparison_rejects_one_differing_case(field):
    fields = {"metadata": {field: "same"}}
    baseline = build_run(
        {"q": [1, 1], "r": [1, 1]}, scoring=["x", "y"], reference=["x", "y"], **fields
    )
    candidate = build_run(
        {"q": [1, 1], "r": [1, 1]},
        scoring=["x", "y"],
        reference=["x", "y"],
        ids=["c1", "c0"],
        **fields,
    )
    candidate.cases.columns["q"].scoring.reverse()
    key = (
        "require_same_dataset" if field == "dataset_fingerprint" else "require_same_metric_version"
    )
    assert evaluate_check(candidate, baseline, "gte", 0, {key: True}).outcome == "error"


@pytest.mark.parametrize("side", [0, 1])
def test_strict_comparison_rejects_blank_identity(side):
    runs = [build_summary_run(1, metadata={"dataset_fingerprint": "a"}) for _ in range(2)]
    runs[side] = build_summary_run(1, producer={"name": "test", "version": "unknown"})
    assert (
        f"The {('candidate', 'baseline')[side]} has no"
        in evaluate_check(*runs, "gte", 0, {"require_same_dataset": True}).message
    )
    assert (
        "blank or unknown"
        in evaluate_check(*runs, "gte", 0, {"require_same_producer": True}).message
    )


def test_strict_comparison_detects_rescored_case_despite_added_case():
    fields = {"metadata": {"metric_version": "same"}}
    pair = (
        build_run([1, 1, 1], scoring=list("xzz"), **fields),
        build_run([1, 1], scoring=list("xy"), **fields),
    )
    assert evaluate_check(*pair, "gte", 0, {"require_same_metric_version": True}).outcome == "error"


def test_gate_neutral_baseline_uses_candidate_direction():
    stored = build_run([1] * 10, direction="neutral")
    assert [gate(build_run([score] * 10), stored).passed for score in (1, 0)] == [True, False]
    assert not gate(stored, build_run([1] * 10)).passed
