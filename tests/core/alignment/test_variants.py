"""Variants and totals."""

from hypothesis import given
from hypothesis import strategies as st

from evalforge_core import gate, load_run
from support import (
    EXPORTS,
    build_run,
    build_summary_run,
    evaluate_check,
    evaluate_check_scopes,
    list_scope_outcomes,
)


def build_variant_run(scores, names="xxyy", **keys):
    return build_run(scores, ids="ab" * (len(scores) // 2), variants=list(names), **keys)


def test_variants_are_never_pooled():
    candidate = build_variant_run([1, 1, 0, 1])
    assert list_scope_outcomes(evaluate_check_scopes(candidate, None, "gte", 0.7)) == [
        ("x", "pass"),
        ("y", "fail"),
    ]
    assert list_scope_outcomes(
        evaluate_check_scopes(candidate, None, "gte", 0.7, where={"variant": "x"})
    ) == [("x", "pass")]
    assert evaluate_check(candidate, None, "gte", 0.7, where={"variant": "z"}).outcome == "error"
    aggregate_only = build_summary_run(0.75, unit="score")
    assert list_scope_outcomes(
        evaluate_check_scopes(candidate, aggregate_only, "delta_gte", 0)
    ) == [
        ("x", "pass"),
        ("y", "fail"),
    ]
    assert list_scope_outcomes(
        evaluate_check_scopes(aggregate_only, candidate, "delta_gte", 0)
    ) == [
        ("x", "fail"),
        ("y", "pass"),
    ]


def test_totals_are_summed_across_variants():
    cost = build_variant_run([1, 2, 3, 4], role="total", bounds=None)
    assert evaluate_check(cost, None, "lte", 9).observed == 10
    assert (
        evaluate_check(
            cost, build_variant_run([1] * 4, role="total", bounds=None), "delta_lte", 0
        ).observed
        == 6
    )
    assert [
        check.observed for check in evaluate_check_scopes(cost, None, "lte", 9, by="variant")
    ] == [3, 7]
    assert [
        check.observed for check in evaluate_check_scopes(cost, None, "lte", 9, stat="max")
    ] == [2, 4]


def test_variants_pair_by_name_and_then_by_order():
    report = gate(build_variant_run([0, 0, 1, 1], "yyzz"), build_variant_run([1, 1, 0, 0]))
    assert list_scope_outcomes(report.checks) == [("y", "pass"), ("z", "pass")]
    assert "`z` is paired by order with the baseline's `x`" in report.notices[0]


def test_variants_may_be_added_but_not_removed():
    one, two = build_variant_run([1, 1], "xx"), build_variant_run([1, 1, 0, 0])
    assert list_scope_outcomes(gate(two, one).checks) == [("x", "pass")]
    assert list_scope_outcomes(gate(one, two).checks) == [("x", "pass"), ("y", "error")]


def test_derived_metric_has_variants_but_no_slices():
    derived = load_run(EXPORTS / "promptfoo/derived-metrics.json")
    rule = {"op": "gte", "value": 0, "metric": "blend"}
    assert evaluate_check(derived, None, by="variant", **rule).outcome == "pass"
    assert "needs per-case evidence" in evaluate_check(derived, derived, by="topic", **rule).message


def build_model_run(**scores):
    """Build ten cases for each model. A double underscore separates provider and prompt."""
    names = [name.replace("__", " / ") for name in scores for _ in range(10)]
    cells = [score for score in scores.values() for _ in range(10)]
    return build_run(cells, ids=[f"c{n}" for n in range(10)] * len(scores), variants=names)


def test_unmatched_variants_pair_by_provider_or_prompt():
    baseline = build_model_run(a__old=1, b__old=0)
    assert list_scope_outcomes(gate(build_model_run(b__new=0, a__new=1), baseline).checks) == [
        ("b / new", "pass"),
        ("a / new", "pass"),
    ]
    assert not gate(build_model_run(b__new=1, a__new=0), baseline).passed


def test_several_unmatched_variants_never_pair_by_order():
    report = gate(build_model_run(c=1, d=1), build_model_run(a=1))
    assert (report.passed, "unclear which" in report.summary.reason) == (False, True)


NAMES = st.lists(
    st.sampled_from(["a__x", "a__y", "b__x", "b__y", "c", "d"]), unique=True, min_size=1
)


@given(NAMES, NAMES, st.booleans())
def test_variant_changes_never_hide_regression(old, others, is_renamed):
    """The first of the old variants collapses, and any new one is perfect."""
    existing = {name: int(name != old[0]) for name in old}
    if is_renamed:
        existing["renamed"] = existing.pop(old[0])
        # One that has its provider or prompt would rightly be taken for its successor.
        others = [name for name in others if not set(name.split("__")) & set(old[0].split("__"))]
    added = {name: 1 for name in others if name not in old}
    shuffled = dict(
        sorted((added | existing).items(), key=lambda item: [*others, item[0]].index(item[0]))
    )
    assert not gate(build_model_run(**shuffled), build_model_run(**dict.fromkeys(old, 1))).passed


def test_totals_are_compared_per_repeat():
    def build_cost_run(value, repeats):
        return build_run([value] * 2 * repeats, ids="ab" * repeats, role="total", bounds=None)

    assert (
        evaluate_check(
            build_cost_run(2, 1), build_cost_run(1, 3), "delta_lte", 0.1, relative=True
        ).observed
        == 1
    )
    assert evaluate_check(build_cost_run(1, 3), None, "lte", 5).observed == 6
