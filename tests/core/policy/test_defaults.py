"""The built-in policy."""

import pytest

from evalforge_core import InputError, builtin_policy, gate
from evalforge_core.models.summary import FlatSummary
from support import build_run, build_summary_run


@pytest.mark.parametrize(("value", "relative"), [(0, None), (1, None), (1.5, True)])
def test_tolerance_for_value_in_unit_range_is_absolute(value, relative):
    assert (
        builtin_policy(build_summary_run(value), build_summary_run(value)).checks[0].relative
        == relative
    )


def test_builtin_policy_with_measure_column_finds_no_score():
    aggregates = build_summary_run(1, unit="score")
    with pytest.raises(InputError, match="no score"):
        builtin_policy(build_run([1], role="measure"), aggregates)


def test_builtin_policy_with_unchanged_nested_numbers_passes():
    same = FlatSummary.from_document({"answer_correctness": 1, "other": 1, "by_topic": {"a": 0.5}})
    assert gate(same, same).passed
