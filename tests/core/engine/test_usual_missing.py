"""Missing scores, crashes and scales under the built-in policy."""

import pytest

from evalforge_core import InputError, Metric, gate, pool, starter
from support import build_run, build_summary_run, evaluate_check


def build_run_with_missing(*cases, size=50):
    return build_run([None if n in cases else 1 for n in range(size)])


def build_run_with_crashes(*cases):
    """Return a run of 30 cases, in which `cases` have an error and no score."""
    errors = build_run({"error_rate": [int(n in cases) for n in range(30)]}, role="measure")
    scores = build_run_with_missing(*cases, size=30)
    columns = scores.cases.columns | errors.cases.columns
    return scores.model_copy(
        update={
            "metrics": scores.metrics | {"error_rate": Metric(value=len(cases) / 30)},
            "cases": scores.cases.model_copy(update={"columns": columns}),
        }
    )


def test_gate_with_complete_baseline_allows_one_missing_score():
    baseline = pool([build_run_with_missing()] * 5)
    assert gate(build_run_with_missing(1), baseline).passed
    report = gate(build_run_with_missing(1, 2), baseline)
    assert (report.passed, "rerun" in report.summary.reason) == (False, True)
    assert "max_missing" not in report.model_dump_json(include={"summary", "checks"})


def test_gate_with_usual_missing_rate_passes():
    baseline = pool([build_run_with_missing(n, n + 10) for n in range(5)])
    assert [gate(build_run_with_missing(*range(20, 20 + n)), baseline).passed for n in (4, 9)] == [
        True,
        False,
    ]


def test_usual_missing_rate_excludes_never_scored_cases():
    baseline = pool([build_run_with_missing(0, 1, 2, 3)] * 5)
    assert [gate(build_run_with_missing(*range(n)), baseline).passed for n in (5, 7)] == [
        True,
        False,
    ]


def test_usual_missing_rate_excludes_baseline_outage():
    outage = build_run_with_missing(*range(22))
    for baseline in (outage, pool([outage, build_run_with_missing()])):
        assert not gate(build_run_with_missing(*range(30, 45)), baseline).passed


def test_usual_missing_rate_includes_consistent_judge_failures():
    baseline = pool([build_run_with_missing(*range(7 * n, 7 * n + 7)) for n in range(5)])
    assert gate(build_run_with_missing(*range(40, 47)), baseline).passed


def test_gate_on_tiny_suite_with_missing_score_blocks():
    assert not gate(build_run_with_missing(0, size=4), build_run_with_missing(size=4)).passed


def test_gate_allows_one_removed_case_but_not_two():
    baseline = pool([build_run_with_missing()] * 3)
    assert [gate(build_run_with_missing(size=size), baseline).passed for size in (49, 48)] == [
        True,
        False,
    ]


def test_gate_with_missing_score_in_single_case_slice_passes():
    topics = {"topic": ["rare"] + ["common"] * 49}
    candidate, baseline = (build_run([first] + [1] * 49, slices=topics) for first in (None, 1))
    assert gate(candidate, baseline).passed


def test_crashed_call_counts_as_failed_case():
    report = gate(build_run_with_crashes(1, 2, 3), pool([build_run_with_crashes()] * 3))
    assert (report.passed, report.checks[0].actual) == (False, 0.9)
    assert report.summary.reason.startswith("3 calls failed")


@pytest.mark.parametrize(("low", "high"), [(1, 5), (1, 10), (0, 100)])
def test_tolerance_on_common_scale_uses_inferred_range(low, high):
    ratings = [low, high, high - 1] * 10
    report = gate(build_run([None, *ratings[1:]], bounds=None), build_run(ratings, bounds=None))
    assert (report.passed, report.checks[0].expected) == (True, pytest.approx((high - low) / 50))


@pytest.mark.parametrize(
    ("before", "after", "direction", "outcome"),
    [
        ([0.9] * 20, [95] + [0.2] * 19, "higher", "error"),
        ([0.9] * 20, [30] * 20, "higher", "error"),
        ([4, 5] * 10, [6, 8] * 10, "higher", "error"),
        ([10, 20] * 10, [0.4, 0.9] * 10, "lower", "error"),
        ([1, 2] * 10, [0.4, 0.9] * 10, "lower", "error"),
        ([10, 20] * 10, [0] * 20, "lower", "pass"),
        ([2, 3] * 10, [1] * 20, "lower", "pass"),
        ([2, 3] * 10, [2, 30] * 10, "lower", "fail"),
    ],
)
def test_score_outside_scale_is_not_improvement(before, after, direction, outcome):
    pair = [
        build_run(values, bounds=(0, 1) if max(values) <= 1 else None, direction=direction)
        for values in (after, before)
    ]
    assert evaluate_check(*pair, "no_regression", 0).outcome == outcome


def test_gte_with_outlier_score_is_error():
    assert (
        evaluate_check(build_run([95] + [0.2] * 19, bounds=None), None, "gte", 0.8).outcome
        == "error"
    )


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [(0.9, 30, "higher"), (0.9, 1.9, "higher"), (12, 0.3, "lower")],
)
def test_aggregate_on_different_scale_blocks(before, after, direction):
    assert not gate(
        build_summary_run(after, direction=direction),
        build_summary_run(before, direction=direction),
    ).passed


def test_baseline_crash_does_not_excuse_later_failure():
    baseline = pool([build_run_with_crashes(1, 2, 3), *[build_run_with_crashes()] * 4])
    assert not gate(build_run([int(n not in (1, 2, 3)) for n in range(30)]), baseline).passed
    assert gate(build_run_with_crashes(7), baseline).passed


def test_recheck_replaces_crashed_calls_unless_one_crashes_again():
    baseline, candidate = pool([build_run_with_crashes()] * 5), build_run_with_crashes(1, 2, 3, 4)
    verdicts = [
        gate(candidate, baseline, rechecks=[recheck])
        for recheck in (build_run_with_crashes(), build_run_with_crashes(2))
    ]
    assert [report.passed for report in verdicts] == [True, False]
    assert "4 calls failed at first" in " ".join(verdicts[0].summary.remarks)


def test_gate_with_outlier_still_detects_regression():
    def build_lower_run(scores):
        return build_run(scores, bounds=(0, 1) if max(scores) <= 1 else None, direction="lower")

    assert not gate(build_lower_run([90] + [0.9] * 39), build_lower_run([0.1] * 40)).passed
    assert not gate(build_lower_run([0.9] * 40), build_lower_run([90] + [0.1] * 39)).passed
    outlier_run = build_run([95] + [0.9] * 39, bounds=None)
    assert not gate(build_run([0.05] * 40), outlier_run).passed
    with pytest.raises(InputError, match="95 among scores from 0 to 1"):
        starter([outlier_run])


def test_recheck_with_outlier_scores_blocks():
    baseline, candidate = (
        pool([build_run([5] * 40, bounds=None)] * 5),
        build_run([1] * 3 + [5] * 37, bounds=None),
    )
    assert not gate(candidate, baseline, rechecks=[build_run([55, 55, 55], bounds=None)]).passed
