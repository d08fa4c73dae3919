"""What a baseline lets the gate catch, counted in cases."""

from typing import NamedTuple

from evalforge_core.alignment.aligned_runs import AlignedRuns, GateInputs
from evalforge_core.baseline.merge import APPROVED_RUNS
from evalforge_core.engine.checks import measure_policy
from evalforge_core.engine.power import count_breaks_needed, count_runs
from evalforge_core.engine.recheck import MAX_RECHECKS
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.policy import Policy
from evalforge_core.policy.defaults import CONFIDENCE, TOLERANCE
from evalforge_core.stats.intervals import compute_z
from evalforge_core.text import counted, quote_all


class DetectionPower(NamedTuple):
    """How many stable cases must break for a block about four times in five."""

    runs: int
    with_rechecks: int
    without: int
    flaky: list[str]

    def describe(self) -> list[str]:
        catch = (
            f"{counted(self.with_rechecks, 'broken case')} with rechecks, {self.without} without"
        )
        advice = (
            f"More runs would help: add reruns with `evalforge init RUN... {Flag.ADD}` "
            f"until there are {APPROVED_RUNS}."
        )
        if self.runs == 1:
            return [
                f"One run cannot show which cases are flaky. If none is, the gate catches {catch}.",
                advice,
            ]
        flaky = f"{counted(len(self.flaky), 'flaky case')}: {quote_all(self.flaky, 5)}."
        flaky += " `evalforge cases` lists them all." * (len(self.flaky) > 5)
        return [
            f"With {self.runs} runs the gate catches {catch}.",
            flaky if self.flaky else f"No case was flaky in {self.runs} runs.",
            *([advice] if self.runs < APPROVED_RUNS else []),
        ]


def estimate_detection_power(baseline: Artifact, policy: Policy) -> DetectionPower | None:
    """Return None if `policy` tracks no cases."""
    checks = [check for check in policy.checks if check.each_case and not (check.by or check.where)]
    pair = AlignedRuns(GateInputs(baseline, baseline), policy.comparison)
    measurements = measure_policy(policy.model_copy(update={"checks": checks}), pair)
    tests = [item.case_test for item in measurements if item.case_test]
    if not tests:
        return None
    flaky = {
        test.table.get_identity(test.table.get_case(n))[1] for test in tests for n in test.flaky
    }
    run_count, alpha = max(map(count_runs, tests)), 1 - CONFIDENCE
    level = alpha / (len({tuple(test.flaky) for test in tests if test.flaky}) or 1)
    without, with_rechecks = (
        min(count_breaks_needed(test, failure_count, level) for test in tests)
        for failure_count in (1, MAX_RECHECKS + 1)
    )
    if run_count == 1:  # The mean test comes first, once the drop is past the tolerance.
        case_count = max(test.table.size for test in tests)
        without = min(without, max(int(compute_z(alpha) ** 2), int(TOLERANCE * case_count)) + 1)
    return DetectionPower(run_count, min(without, with_rechecks), without, sorted(flaky))
