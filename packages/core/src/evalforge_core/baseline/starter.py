"""Builds the initial policy and baseline, from one run or from reruns of an unchanged system."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import countOf
from typing import Any

lazy import yaml

from evalforge_core.alignment.aligned_runs import GateInputs
from evalforge_core.baseline.detection_power import DetectionPower, estimate_detection_power
from evalforge_core.baseline.merge import build_rerun_error, pool
from evalforge_core.baseline.validation import (
    list_run_warnings,
    validate_case_overlap,
    validate_no_outage,
    validate_no_outliers,
)
from evalforge_core.engine.case_test import LARGE_CHANGE
from evalforge_core.engine.evaluate import evaluate_policy
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.policy import Check, Policy
from evalforge_core.policy.defaults import builtin_policy, validate_no_unread_values
from evalforge_core.report.check_results import build_check_result
from evalforge_core.text import number, plain, quote, quote_all

_HEADER = """\
# Each check compares a new run with the baseline.
#   value           how far the mean may fall
#   confidence      a fall that noise explains does not block
#   each_case       a single case that broke, beyond noise, blocks too
#   usual_missing   losing one score, or as many as the baseline did, does not block
# `evalforge schema policy` lists every key. Three more checks that you could add:
#   - {id: floor, metric: METRIC, op: gte, value: 0.8}
#   - {id: cost, metric: total_cost_usd, op: delta_lte, value: 0.1, relative: true}
#   - {id: safe, metric: METRIC, op: broken_lte, value: 0, confidence: 0.95, where: {KEY: VALUE}}
# To record an intended change, run `evalforge accept NEW-RUN` and commit the baseline.
"""


@dataclass(frozen=True)
class Starter:
    baseline: Baseline
    policy: Policy
    policy_yaml: str
    warnings: Sequence[str]
    reach: DetectionPower | None = None
    """The detection power of the gate; None if `baseline` has no cases."""


def starter(runs: Sequence[Artifact], options: StoredOptions | None = None) -> Starter:
    """Return a baseline of `runs`, which are oldest first, and a policy for it."""
    baseline = build_initial_baseline(runs, options)
    checks, warnings = [], list_run_warnings(runs)
    for check in builtin_policy(baseline, baseline).checks:
        direction = baseline.metrics[check.metric].direction
        # An explicit direction prevents a later baseline from reversing it.
        changes = {"direction": direction if check.op == "no_regression" else None}
        allowance = _compute_allowance(check, baseline)
        if allowance > check.value:
            warnings.append(
                f"{quote(check.id)} allows {number(allowance)}, because the runs differ that "
                "much. If the system changed between them, start again without the changed run."
            )
        checks.append(check.model_copy(update=changes | {"value": allowance}))
    policy = Policy(name="Release gate", checks=checks)
    return Starter(
        baseline,
        policy,
        "".join(_render_yaml(policy)),
        warnings,
        estimate_detection_power(baseline, policy),
    )


def build_initial_baseline(runs: Sequence[Artifact], options: StoredOptions | None) -> Baseline:
    for run in runs:
        validate_no_unread_values(run)
        validate_no_outliers(run)
    validate_no_outage(most_complete(runs))
    validate_case_overlap(runs)
    return pool(runs, options)


def most_complete(runs: Sequence[Artifact]) -> Artifact:
    """Return the first of `runs` that has the highest number of scores."""

    def count_scores(run: Artifact) -> int:
        columns = run.cases.columns.values() if run.cases else ()
        return sum(countOf(map(type, column.values or ()), float) for column in columns)

    return max(runs, key=count_scores) if len(runs) > 1 else runs[0]


def stale_checks(policy: Policy, baseline: Artifact) -> list[str]:
    """Describe the checks that block on `baseline` itself, and its unchecked scores."""
    verdicts = evaluate_policy(GateInputs(baseline, baseline), policy).verdicts
    results = [build_check_result(verdict) for verdict in verdicts if verdict.blocks]
    columns = baseline.cases.columns if baseline.cases else {}
    checked = {check.metric for check in policy.checks}
    unchecked = [n for n, column in columns.items() if column.role == "score" and n not in checked]
    lines = [f"{quote(r.title)} blocks even on this run: {r.message}" for r in results]
    return lines + [f"The policy has no check on {quote_all(unchecked)}."] * bool(unchecked)


def _compute_allowance(check: Check, baseline: Baseline) -> float:
    """Return `check.value` adjusted to the spread of an aggregate, so that it can still fail."""
    stored, mean = baseline.stored.metrics.get(check.metric), baseline.metrics[check.metric].value
    if not (stored and stored.figures and check.op in ("no_regression", "no_change")):
        return check.value
    unit = abs(mean) if check.relative else 1
    spread = max(abs(value - mean) for value in stored.figures) / (unit or 1)
    max_loss = mean if stored.direction == "higher" else 1 - mean
    if check.relative or check.op == "no_change":
        max_loss = 1
    if spread <= check.value:
        return check.value if not 0 < max_loss <= check.value else max(spread, max_loss / 2)
    step = 10.0 ** (math.floor(math.log10(spread)) - 1)
    allowance = round(math.floor(spread / step + 1) * step, 12)
    if allowance > LARGE_CHANGE or allowance >= max_loss:
        bounds = f"{number(min(stored.figures))} to {number(max(stored.figures))}"
        raise build_rerun_error(f"{quote(check.metric)} ranges from {bounds}")
    return allowance


def _describe_check(check: Check) -> str:
    if check.by:
        return f"The same, in each slice of {quote(check.by)}."
    if check.op == "no_change":
        return (
            "Its direction is unknown, so a move either way blocks. Remove this check if it is "
            f"not a score, or delete this file and run init {Flag.FORCE} with {Flag.HIGHER} or "
            f"{Flag.LOWER}."
        )
    if check.confidence or check.description:
        return ""
    return "There are no per-case scores, so a plain threshold decides."


def _render_yaml(policy: Policy) -> Iterator[str]:
    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
            # PyYAML would leave `1e3` bare, which a policy reads as a number.
            needs_quotes = tag.endswith(":str") and not (
                value[:1].isalpha() and value.isprintable()
            )
            return super().represent_scalar(tag, value, '"' if needs_quotes else style)

    yield f"{_HEADER}version: 1\nname: {policy.name}\nchecks:\n"
    for check in policy.checks:
        for line in textwrap.wrap(plain(_describe_check(check)), 92, break_on_hyphens=False):
            yield f"  # {line}\n"
        fields = [check.model_dump(exclude_defaults=True)]
        yield textwrap.indent(
            yaml.dump(fields, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=10_000),
            "  ",
        )
