"""Chooses the next evaluation: which cases, and whether on the candidate or on the control."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.call_outcomes import find_crashes
from evalforge_core.engine.case_test import MIN_CONTROL_SCORES, CaseTest
from evalforge_core.engine.mean_test import MeanTest
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.significance import BLOCKING_EVIDENCE, HypothesisFamily
from evalforge_core.stats.permutation import compute_pairs_p_value

_MIN_RECHECKS, MAX_RECHECKS = 2, 16
_FIXED_TRIES = 4
"""The tries for `accept`, and for a control without rechecks."""
_MISSING_SCORE_TRIES = 2
_MAX_COMPLETE_RUNS = 3
_CONTROL_FACTOR, _UNCONTROLLED_FACTOR = 10.0, 2.3
_CLEAR_RATIO = 0.05
"""A mean test this far below its level needs no second run."""


class Request(NamedTuple):
    source: Literal["recheck", "control"]
    rows: list[int] | None
    """The candidate's rows, most suspect first; None for the whole suite."""


class Progress(NamedTuple):
    """Which evaluators are available, and how many complete runs each has made."""

    can_recheck: bool
    can_control: bool
    complete_rechecks: int
    complete_controls: int


def plan_requests(
    measurements: list[Measurement], runs: AlignedRuns, progress: Progress, *, is_accepting: bool
) -> Iterator[Request]:
    """Yield the useful evaluations, best first. The caller runs the first that it can afford."""
    family = HypothesisFamily(measurements)
    tests = [item.case_test for item in measurements if item.check.tracks_cases and item.case_test]
    blocking = {
        index: test
        for index, test in family.tests.items()
        if test.measurement.check.severity == "error" and test.cases and not is_accepting
    }
    if is_accepting:  # Every change must be settled, in both directions, whatever the verdict.
        tests += [test.inverse for test in tests if not test.parent]
    elif all(_is_sampled(test, progress) for test in tests) and any(
        _is_certain(index, family, progress) for index in blocking
    ):
        tests, blocking = [], {}
    falls = {n: test for n, test in blocking.items() if test.misses_limit}
    is_in_doubt = any(_CLEAR_RATIO <= family.mean_ratios[index] < 1 for index in falls)
    if is_in_doubt and progress.can_recheck and not progress.complete_rechecks:
        yield Request("recheck", None)
    rechecks = dict.fromkeys([*_find_missing_rows(measurements), *_find_crashed_rows(runs)], 0.0)
    controls: dict[int, float] = {}
    for table in (test.table for test in tests if is_accepting):  # A new case needs a history too.
        new_cases = (
            case
            for case in table.added
            if len(case.candidate) + len(table.get_rechecks(case)) <= _FIXED_TRIES
        )
        rechecks |= {
            case.candidate_row: 0.0 for case in new_cases if case.candidate_row is not None
        }
    if runs.retired_rows and runs.inputs.proposed is runs.inputs.candidate:
        rechecks |= dict.fromkeys([*_find_failing_new_rows(test) for test in tests], 0.0)
    for case_test in tests:
        _add_due_cases(
            case_test, progress, _FIXED_TRIES if is_accepting else MAX_RECHECKS, rechecks, controls
        )
    case_requests = []
    if controls and progress.can_control:
        case_requests.append(Request("control", sorted(controls, key=lambda n: -controls[n])))
    if rechecks and progress.can_recheck:
        case_requests.append(Request("recheck", sorted(rechecks, key=lambda n: -rechecks[n])))
    for index, test in blocking.items() if progress.can_control else ():
        # Suspects cost less to run than the suite, and may explain the fall, so they go first.
        is_due = not case_requests or (runs.rechecks[1:] and runs.controls[1:])
        blocks = index in falls and (
            family.mean_ratios[index] < family.get_mean_share(index) or test.is_collapse
        )
        blocks |= not case_requests and family.case_evidence[index] >= BLOCKING_EVIDENCE
        if (is_due or progress.complete_controls) and (
            request := _plan_attribution(test, progress, blocks)
        ):
            yield request
    yield from case_requests


def _add_due_cases(
    test: CaseTest,
    progress: Progress,
    max_rechecks: int,
    rechecks: dict[int, float],
    controls: dict[int, float],
) -> None:
    """Add the factor of each case that is due another evaluation, by its row."""
    table, pending, suspects = test.table, set(test.pending), set(test.suspects)
    for index in pending.union(table.list_observed("control")):
        if index >= len(table.candidate.rows):
            continue
        row, count, factor = (
            table.candidate.rows[index],
            test.count_rechecks(index),
            test.factors.get(index, 0.0),
        )
        control_count = len(table.get_observed("control", index))
        if index in pending:
            is_unscored = (
                not count and len(table.get_observed("recheck", index)) >= _MISSING_SCORE_TRIES
            )
            # Without a control, a flaky case's short history can seldom confirm a break.
            is_worthwhile = (
                progress.can_control or factor >= _UNCONTROLLED_FACTOR or index in suspects
            )
            if count < max_rechecks and is_worthwhile and not is_unscored:
                rechecks[row] = factor
            # A strong suspect is run on the control as often as it is rechecked.
            due_count = count if factor >= _CONTROL_FACTOR else count // 3
            if control_count < (due_count if progress.can_recheck else _FIXED_TRIES):
                controls[row] = factor
        elif control_count < MIN_CONTROL_SCORES and factor and not test.is_shifted:
            # One failure in the control may have cleared the case by chance.
            old, new = test.get_history(index), test.get_current(index)
            if test.model.compute_factor(old, new) >= _CONTROL_FACTOR:
                controls[row] = factor


def _is_sampled(test: CaseTest, progress: Progress) -> bool:
    """Return whether every case to blame has had its minimum of rechecks and control runs."""
    if progress.can_recheck and any(test.count_rechecks(n) < _MIN_RECHECKS for n in test.broken):
        return False
    counts = (len(test.table.get_observed("control", index)) for index in test.broken)
    return not progress.can_control or all(count >= MIN_CONTROL_SCORES for count in counts)


def _is_certain(index: int, family: HypothesisFamily, progress: Progress) -> bool:
    """Return whether the result blocks so clearly that no evaluation is worth its cost."""
    test, ratio = family.tests[index], family.mean_ratios[index]
    assert test.cases is not None
    is_broken = bool(test.measurement.check.each_case) and family.case_evidence[index] >= 1
    if not progress.can_control:
        return is_broken or (test.misses_limit and ratio < _CLEAR_RATIO)
    if test.misses_limit and ratio < family.get_mean_share(index):
        return _is_beyond_control(test) or (is_broken and _is_explained(test.cases))
    return is_broken and any(map(test.cases.is_attributed, test.cases.broken))


def _is_explained(test: CaseTest) -> bool:
    """Return whether the cases that the control confirmed make up half of the mean's fall."""
    falls = {index: -test.sign * change for index, change in test.table.changes.items()}
    confirmed = sum(falls.get(n, 0.0) for n in test.broken if test.is_attributed(n))
    return 2 * confirmed >= sum(falls.values()) - sum(falls.get(n, 0.0) for n in test.inherited) > 0


def _is_beyond_control(test: MeanTest) -> bool:
    assert test.cases is not None
    pairs = test.cases.list_pairs(reference="control").values()
    return compute_pairs_p_value(pairs).p < test.alpha / 5


def _plan_attribution(test: MeanTest, progress: Progress, blocks: bool) -> Request | None:
    """Request the whole suite on either side, until a fall is clearly the control's too or not."""
    cases = test.cases
    assert cases is not None
    if test.measurement.meets_limit or not (blocks or cases.is_shifted) or _is_explained(cases):
        return None
    control_p = compute_pairs_p_value(cases.list_pairs(is_control=True).values()).p
    if _is_beyond_control(test) or (cases.is_shifted and not blocks and control_p < test.alpha / 5):
        return None
    if progress.can_recheck and progress.complete_rechecks + 1 < progress.complete_controls:
        return Request("recheck", None)
    return Request("control", None) if progress.complete_controls < _MAX_COMPLETE_RUNS else None


def _find_crashed_rows(runs: AlignedRuns) -> Iterator[int]:
    """Yield the rows whose call failed, unless a recheck repaired them or they always fail."""
    view = runs.outcome_view
    errors = view.recheck_scores.get("error_rate", {})
    for row, _ in find_crashes(view.candidate):
        is_usual = view.candidate.cases and view.candidate.cases.id[row] in runs.always_crashed_ids
        if not is_usual and len(errors.get(row, ())) < _MISSING_SCORE_TRIES:
            yield row


def _find_failing_new_rows(test: CaseTest) -> Iterator[int]:
    """Yield the new cases that have only failed so far. Each may be an edit of a passing one."""
    for case in test.table.added:
        rechecks = test.table.get_rechecks(case)
        is_failing = max(test.to_scores([*case.candidate, *rechecks]), default=1) == 0
        if case.candidate_row is not None and is_failing and len(rechecks) < _FIXED_TRIES:
            yield case.candidate_row


def _find_missing_rows(measurements: list[Measurement]) -> Iterator[int]:
    """Yield the rows that lack a score, unless they were tried twice more."""
    for table in filter(None, (measurement.scores for measurement in measurements)):
        unscored = [case for case in table.missing if case.status == "missing"]
        unscored += (table.get_case(n) for n in table.missing_fractions if not table.is_sparse(n))
        for case in unscored:
            is_blank = None in case.candidate or not case.candidate
            is_due = len(table.get_rechecks(case)) < _MISSING_SCORE_TRIES
            if case.candidate_row is not None and is_blank and is_due:
                yield case.candidate_row
