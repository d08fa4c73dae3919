"""The lists of changed cases."""

from evalforge_core import gate
from support import build_policy, build_run


def test_changes_over_limit_are_sorted_and_truncated():
    report = gate(build_run([n / 1000 for n in range(1000)]), build_run([0.9] * 1000))
    worse, better = report.changes
    assert (worse.kind, worse.total, len(worse.cases)) == ("worse", 900, 500)
    assert [case.label for case in worse.cases[:2]] == ["c0", "c1"]
    assert (better.kind, better.total, better.cases[0].label) == ("better", 99, "c999")


def test_changes_with_several_checks_are_listed_once_and_paired():
    minimum, drop = {"op": "gte", "value": 0}, {"op": "delta_gte", "value": -1}
    for checks in ((minimum, drop), (drop, minimum)):
        report = gate(build_run([0, 1]), build_run([1, 1]), build_policy(*checks))
        assert [changes.kind for changes in report.changes] == ["worse"]
        assert [row.name for row in report.metrics if row.checked] == ["q"]
    assert [
        changes.kind for changes in gate(build_run([1, None]), None, build_policy(minimum)).changes
    ] == ["missing"]
