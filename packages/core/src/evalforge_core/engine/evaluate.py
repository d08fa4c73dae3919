"""Evaluates a policy, requesting rechecks and control runs until nothing is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evalforge_core.alignment.aligned_runs import AlignedRuns, GateInputs
from evalforge_core.alignment.rechecks import MatchedRun, has_failure
from evalforge_core.engine.checks import measure_policy
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.recheck import MAX_RECHECKS, Progress, Request, plan_requests
from evalforge_core.engine.verdicts import Verdict, compute_verdicts
from evalforge_core.errors import InputError
from evalforge_core.execution.evaluator import EvaluationResult, Evaluator
from evalforge_core.exports.launch import WantedCase
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.policy import Policy

_BASE_BUDGET, _BUDGET_PER_CASE = 300, 2


@dataclass
class Budget:
    """The extra evaluations of one decision, counted in cases."""

    limit: int
    spent: int = 0
    launch_count: int = 0
    is_exhausted: bool = False


@dataclass(frozen=True)
class Decision:
    runs: AlignedRuns
    measurements: list[Measurement]
    verdicts: list[Verdict]
    budget: Budget
    failures: dict[str, str] = field(default_factory=dict)
    """Why the "recheck" or the "control" evaluator failed."""

    @property
    def rechecks(self) -> Sequence[Artifact]:
        return self.runs.inputs.rechecks

    @property
    def blocks(self) -> bool:
        return any(verdict.blocks for verdict in self.verdicts)


def evaluate_policy(
    inputs: GateInputs,
    policy: Policy,
    rerun: Evaluator | None = None,
    control: Evaluator | None = None,
    *,
    max_evaluations: int | None = None,
    is_accepting: bool = False,
) -> Decision:
    """With `is_accepting`, settle every changed case, improvements too, whatever the verdict."""
    runs = AlignedRuns(inputs, policy.comparison)
    measurements, failures = measure_policy(policy, runs), dict[str, str]()
    case_count = len(set(inputs.candidate.cases.id)) if inputs.candidate.cases else 0
    default_limit = _BASE_BUDGET + _BUDGET_PER_CASE * case_count
    budget = Budget(default_limit if max_evaluations is None else max_evaluations)
    evaluators = {"recheck": rerun, "control": control if inputs.baseline else None}
    launches, complete_requests = dict.fromkeys(evaluators, 0), dict.fromkeys(evaluators, 0)
    while case_count and any(evaluators.values()):
        # A requested run counts even if it lacks a case, so that it is not requested forever.
        complete_counts = (max(complete_requests[s], runs.count_complete(s)) for s in evaluators)
        progress = Progress(*map(bool, evaluators.values()), *complete_counts)
        requests = plan_requests(measurements, runs, progress, is_accepting=is_accepting)
        affordable = (_fit_to_budget(request, runs, budget) for request in requests)
        if not (chosen := next(filter(None, affordable), None)):
            break
        request, cases = chosen
        source, evaluator = request.source, evaluators[request.source]
        assert evaluator is not None
        budget.launch_count += 1
        launches[source] += 1
        complete_requests[source] += request.rows is None
        try:
            matched = _run_cases(evaluator, request, cases, runs)
        except InputError as error:
            failures[source] = "; ".join(filter(None, [error.cause.rstrip("."), error.fix])) + "."
            evaluators[source], budget.spent = None, budget.spent + len(cases)
            continue
        budget.spent += max(len(cases), len(set(matched.run.cases.id)) if matched.run.cases else 0)
        if launches[source] >= MAX_RECHECKS:
            evaluators[source] = None
        runs.add_run(source, matched)
        measurements = measure_policy(policy, runs)
    verdicts = compute_verdicts(measurements, runs, recheck_failed="recheck" in failures)
    return Decision(runs, measurements, verdicts, budget, failures)


def list_wanted_cases(run: Artifact, rows: Sequence[int]) -> list[WantedCase]:
    """Describe the distinct cases of `rows` in the evaluator's terms, in the order of `rows`."""
    assert run.cases is not None
    cases, origins = run.cases, run.cases.origins
    wanted_cases: dict[tuple[str, str | None], WantedCase] = {}
    for row in rows:
        label = (cases.original_labels or cases.label)[row]
        label = label if label and label.strip() else cases.label[row]
        location = (origins.row[row], origins.native_id[row]) if origins else (None, None)
        wanted_cases.setdefault((cases.id[row], location[1]), WantedCase(label, *location))
    return list(wanted_cases.values())


def _fit_to_budget(
    request: Request, runs: AlignedRuns, budget: Budget
) -> tuple[Request, list[WantedCase]] | None:
    """Return the cases of `request` that the budget allows. A complete run is all or nothing."""
    candidate, remaining = runs.inputs.candidate, max(budget.limit - budget.spent, 0)
    assert candidate.cases is not None
    rows = range(len(candidate.cases.id)) if request.rows is None else request.rows
    cases = list_wanted_cases(candidate, rows)
    if len(cases) > remaining:
        budget.is_exhausted = True
        cases = [] if request.rows is None else cases[:remaining]
    return (request, sorted(cases, key=lambda case: case.row or 0)) if cases else None


def _run_cases(
    evaluator: Evaluator, request: Request, cases: list[WantedCase], runs: AlignedRuns
) -> MatchedRun:
    """Evaluate `cases`. Raise InputError if the result is unusable."""
    result = evaluator(cases)
    run, exit_code = result if isinstance(result, EvaluationResult) else (result, 0)
    matched, requested = runs.match_run(request.source, run), set(request.rows or ())
    fresh = [
        row
        for row, targets in matched.matches.items()
        if request.source == "control" or not requested or not requested.isdisjoint(targets)
    ]
    if not fresh and not runs.group_keys:
        cause = "it gave no fresh result for the cases that it was asked for"
        raise InputError(cause, fix="turn its cache off, and score them as the candidate was")
    # Evaluators exit with an error when a test fails. Any other error makes the export suspect.
    if exit_code and not has_failure(run, fresh):
        cause = f"the command ended with exit code {exit_code}, though the cases passed"
        raise InputError(cause, fix="if other tests cause that, end it with `|| true`")
    return matched
