"""Records an intended change in a baseline. Cases that did not change keep their history."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.baseline.merge import pool
from evalforge_core.baseline.selection import ChangeSelector
from evalforge_core.baseline.update import BaselineUpdater
from evalforge_core.baseline.validation import validate_no_outage, validate_replacement
from evalforge_core.engine.evaluate import Decision, evaluate_policy
from evalforge_core.engine.measurement import Measurement
from evalforge_core.errors import InputError
from evalforge_core.execution.evaluator import Evaluator
from evalforge_core.flags import Flag
from evalforge_core.gc_control import disable_gc
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.policy import Policy
from evalforge_core.models.report import CaseResult
from evalforge_core.policy.defaults import builtin_policy, validate_no_unread_values
from evalforge_core.text import quote

# With these problems, cases cannot be followed from one run to the other.
_UNPAIRABLE_ERRORS = {"position", "variants_unclear", "ids_differ", "off_scale", "new_scale"}
_UNPAIRABLE_ERRORS |= {"mismatch", "unit_changed", "direction_changed", "needs_cases"}


@dataclass(frozen=True)
class Acceptance:
    baseline: Baseline
    cases: Sequence[CaseResult] = ()
    """The cases that were rewritten, added or removed."""
    metrics: Sequence[str] = ()
    """The metrics whose figures were replaced throughout."""
    is_afresh: bool = False
    """Whether the run replaces the whole baseline."""
    doubtful: Sequence[CaseResult] = ()
    """The cases that were left alone because noise can explain their move."""
    unscored: Sequence[str] = ()
    """The labels of those left alone because the run has no score for them."""


@disable_gc()
def accept(
    run: Artifact,
    baseline: Artifact,
    policy: Policy | None = None,
    *,
    cases: Sequence[str] = (),
    rechecks: Sequence[Artifact] = (),
    rerun: Evaluator | None = None,
    recheck_budget: int | None = None,
    options: StoredOptions | None = None,
    force: bool = False,
) -> Acceptance:
    """Return `baseline` with the changes of `run`, or only with those of `cases`."""
    validate_no_unread_values(run)
    old = baseline if isinstance(baseline, Baseline) else pool([baseline])
    if not (force or cases):
        validate_replacement(old, run)
        validate_no_outage(run)
    result = _compare_all_scores(
        GateInputs(run, _copy_dataset_fingerprint(run, old), rechecks), rerun, recheck_budget
    )
    if result is None and cases:
        cause = f"the run's cases do not pair with the baseline's, so {Flag.CASE} cannot choose"
        raise InputError(cause, fix="accept the whole run")
    if result is None:
        return Acceptance(pool([run], options), metrics=list(run.metrics), is_afresh=True)
    updater = BaselineUpdater(result, old)
    selector = ChangeSelector(result, updater)
    unscored = selector.select_unscored()
    if cases:
        keys = selector.select_named(cases)
        if keys & unscored and not force:
            cause = f"the run has no score for {quote(updater.labels[min(keys & unscored)])}"
            raise InputError(cause, fix=f"run it again, or add {Flag.FORCE} if that is intended")
        return Acceptance(updater.replace_cases(keys), selector.build_results(keys))

    keys, doubtful = selector.select_changed() - unscored, selector.select_doubtful() - unscored
    scores, metrics = selector.select_drifted(), selector.select_metrics()
    rescored = {score for score in selector.select_rescored() if score[0] in keys}
    keys, scores = keys - {key for key, _ in rescored}, scores | rescored
    new = updater.apply_run(keys, scores, metrics, options)
    # The run must pass afterwards, and a stricter policy can block on what is left.
    for slightly in (False, True):
        if not (failed := _find_failures(GateInputs(run, new, result.rechecks), policy)):
            break
        scores |= selector.select_scores(failed, slightly=slightly)
        metrics += selector.select_aggregates(failed)
        new = updater.apply_run(keys, scores, metrics, options)
    return Acceptance(
        new,
        selector.build_results(keys, scores),
        list(dict.fromkeys(metrics)),
        doubtful=selector.build_results(doubtful - {key for key, _ in scores}),
        unscored=sorted({updater.labels[key] for key in unscored}),
    )


def _find_failures(runs: GateInputs, policy: Policy | None) -> list[Measurement]:
    """Return the failing baseline comparisons. Floors do not depend on the baseline."""
    assert runs.baseline is not None
    verdicts = evaluate_policy(
        runs, policy or builtin_policy(runs.candidate, runs.baseline)
    ).verdicts
    return [
        v.measurement for v in verdicts if v.outcome == "fail" and v.measurement.rule.needs_baseline
    ]


def _compare_all_scores(
    runs: GateInputs, rerun: Evaluator | None, budget: int | None
) -> Decision | None:
    """Compare every score, whatever the policy checks. Return None if cases do not pair."""
    run, old = runs.candidate, runs.baseline
    if not (old and old.cases and run.cases and run.producer.name == old.producer.name):
        return None
    result = evaluate_policy(
        runs, builtin_policy(run, old), rerun, max_evaluations=budget, is_accepting=True
    )
    if failure := result.failures.get("recheck"):
        raise InputError(f"the recheck failed: {failure}", fix="fix its command")
    problems = {
        problem.kind for measurement in result.measurements for problem in measurement.errors
    }
    return None if result.runs.group_keys or problems & _UNPAIRABLE_ERRORS else result


def _copy_dataset_fingerprint(run: Artifact, old: Baseline) -> Baseline:
    """A team renames its dataset when it adds a case, and the other cases are still the same."""
    name = {"dataset_fingerprint": run.metadata.get("dataset_fingerprint")}
    return old.model_copy(update={"metadata": old.metadata | name})
