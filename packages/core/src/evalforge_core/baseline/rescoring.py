"""Takes from the control the scores that the baseline lacks: a new judge's, or a new case's."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns, GateInputs
from evalforge_core.alignment.call_outcomes import find_unscored_rows
from evalforge_core.alignment.case_matching import find_absent_rows
from evalforge_core.alignment.rechecks import has_failure, match_run
from evalforge_core.baseline.accept import accept
from evalforge_core.engine.evaluate import list_wanted_cases
from evalforge_core.errors import InputError
from evalforge_core.execution.evaluator import EvaluationResult, Evaluator
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.policy import Comparison

_MAX_ADDED_ROWS = 300


class RescoredBaseline(NamedTuple):
    baseline: Artifact
    consumed: list[Artifact]
    """The control runs that it now contains."""
    controls: list[Artifact]
    """The other control runs."""
    rescored_count: int


def rescore_baseline(
    candidate: Artifact, baseline: Artifact, controls: Sequence[Artifact], control: Evaluator | None
) -> RescoredBaseline:
    """Take from the control each case that it scores as `candidate` does, unlike `baseline`."""
    rescored, added = _find_unpaired_rows(candidate, baseline)
    pending, consumed, others = {*rescored, *added}, list[Artifact](), list[Artifact]()

    def add_control(run: Artifact) -> None:
        nonlocal baseline
        matches = match_run(run, candidate, is_control=True).matches if pending else {}
        unscored = find_unscored_rows(run) if matches else set()
        matches = {
            n: rows for n, rows in matches.items() if n not in unscored and pending & {*rows}
        }
        if run.cases and matches:
            baseline = accept(
                run, baseline, cases=sorted({run.cases.id[n] for n in matches})
            ).baseline
            pending.difference_update(*matches.values())
        (consumed if matches else others).append(run)

    for run in controls:
        add_control(run)
    # One case shows whether the judge is the change's own, which is more common.
    for rows in (rescored[:1] + added, rescored) if control else ():
        is_due = rows is not rescored or not pending.issuperset(rescored)
        if control and is_due and (requested := sorted(pending.intersection(rows))):
            with suppress(InputError):  # A control that fails clears nothing.
                result = control(list_wanted_cases(candidate, requested))
                add_control(result.run if isinstance(result, EvaluationResult) else result)
    ids = {candidate.cases.id[row] for row in rescored if row not in pending and candidate.cases}
    return RescoredBaseline(baseline, consumed, others, len(ids))


def _find_unpaired_rows(candidate: Artifact, baseline: Artifact) -> tuple[list[int], list[int]]:
    """Return the rows that `baseline` has under another scoring, and the failing ones it lacks."""
    runs = AlignedRuns(GateInputs(candidate, baseline), Comparison())
    new, old = runs.first_run.cases, runs.baseline and runs.baseline.cases
    if not (new and old) or runs.group_keys:
        return [], []
    rescored, known = {old.id[row] for row in find_absent_rows(old, new)}, set(old.id)
    added = [row for row, case in enumerate(new.id) if case not in known][:_MAX_ADDED_ROWS]
    return (
        [row for row, case in enumerate(new.id) if case in rescored],
        [row for row in added if has_failure(runs.first_run, [row])],
    )
