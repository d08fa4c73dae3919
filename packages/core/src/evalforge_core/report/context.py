"""The inputs of a summary, and the next steps that depend on them."""

from dataclasses import dataclass
from functools import cached_property

from evalforge_core.alignment.aligned_runs import AlignedRuns
from evalforge_core.alignment.call_outcomes import find_crashes
from evalforge_core.engine.budgets import Budget, measure_budgets
from evalforge_core.engine.evaluate import Decision
from evalforge_core.engine.verdicts import Verdict
from evalforge_core.flags import Flag
from evalforge_core.models.policy import Policy
from evalforge_core.models.report import CaseResult, CaseScore, CaseStatus
from evalforge_core.report.next_steps import Action, Invocation, NextStep, get_case_selector
from evalforge_core.report.review import Review
from evalforge_core.report.unchecked import list_unchecked_falls

CHANGED_STATUSES: tuple[CaseStatus, ...] = ("gone", "edited", "rescored")
"""The statuses of cases that cannot be compared with the baseline."""

_MAX_NAMED_CASES = 3


@dataclass(frozen=True)
class SummaryContext:
    decision: Decision
    policy: Policy
    cases: list[CaseResult]
    counts: dict[CaseStatus, int]
    invocation: Invocation
    review: Review
    is_builtin: bool

    @property
    def runs(self) -> AlignedRuns:
        return self.decision.runs

    @cached_property
    def blocking(self) -> list[Verdict]:
        return [verdict for verdict in self.decision.verdicts if verdict.blocks]

    @cached_property
    def blocked_metrics(self) -> set[str]:
        return {verdict.measurement.check.metric for verdict in self.blocking}

    @cached_property
    def checked_metrics(self) -> list[str]:
        return list(
            dict.fromkeys(verdict.measurement.check.metric for verdict in self.decision.verdicts)
        )

    @cached_property
    def unchecked_falls(self) -> list[str]:
        """Empty in a block, whose reason they would mostly repeat."""
        return [] if self.blocking else list_unchecked_falls(self.runs, self.checked_metrics)

    @cached_property
    def resource_usage(self) -> list[Budget]:
        return list(measure_budgets(self.runs))

    @cached_property
    def crash_count(self) -> int:
        """The number of failed calls that no recheck repaired, or showed to be a broken case."""
        runs = self.runs.outcome_view
        errors = runs.recheck_scores.get("error_rate", {})
        rows = (row for row, _ in find_crashes(runs.candidate))
        is_outage = (
            2 * runs.candidate.metrics["error_rate"].value > 1
            if errors and "error_rate" in runs.candidate.metrics
            else True
        )
        return sum(
            is_outage or errors.get(row, []).count(1) < 2 or 0 in errors[row] for row in rows
        )

    def count_cases(self, *statuses: CaseStatus) -> int:
        return sum(self.counts.get(status, 0) for status in statuses)

    def build_explain_step(self, case: CaseResult | CaseScore) -> NextStep:
        return NextStep(Action.EXPLAIN, "See why", [get_case_selector(case, self.cases)])

    def suggest_explain(self, *statuses: CaseStatus) -> list[NextStep]:
        """Return a step for the worst case that has one of `statuses` and an export, if any."""
        case = next((case for case in self.cases if case.status in statuses and case.file), None)
        return [self.build_explain_step(case)] if case else []

    def build_accept_step(self) -> NextStep:
        if self.runs.is_replaced and not self.review.is_approved:
            return NextStep(Action.GATE, "Once a reviewer agrees", options=[Flag.ACCEPT_CHANGES])
        purpose = "If intended"
        is_only_changed = all(verdict.error in ("changed", "missing") for verdict in self.blocking)
        needs_approval = not (self.review.is_approved or is_only_changed)
        if self.invocation.is_trusted and needs_approval and not self.invocation.base.is_baseline:
            purpose += f" (commit it, and gate with {Flag.ACCEPT_CHANGES})"
        # Without the rechecks, `accept` could classify a few broken cases as noise.
        if (
            (self.invocation.rechecks or self.invocation.run)
            and self.decision.rechecks
            and self.count_cases("broken") <= _MAX_NAMED_CASES
            and not self.count_cases(*CHANGED_STATUSES)
        ) or self.invocation.subset:
            broken = (case for case in self.cases if case.status == "broken")
            selectors = dict.fromkeys(get_case_selector(case, self.cases) for case in broken)
            return NextStep(Action.ACCEPT, purpose, list(selectors))
        refusal = None if self.invocation.base.is_baseline else self.invocation.find_refusal()
        if refusal == "outage":
            return NextStep(Action.GATE, "Rerun, then")
        is_forced = refusal and self.invocation.can_accept
        return NextStep(Action.ACCEPT, purpose, options=[Flag.FORCE] if is_forced else [])
