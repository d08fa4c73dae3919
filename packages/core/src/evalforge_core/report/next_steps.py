"""The commands that a report recommends: as data, and rendered as command lines."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from evalforge_core.flags import Flag
from evalforge_core.models.report import CaseResult, CaseScore, Step
from evalforge_core.report.command_text import PLACEHOLDER
from evalforge_core.text import plain

_MAX_LABEL_LENGTH = 60

type Refusal = Literal["outage", "loss"] | None
"""Why `accept` would refuse the candidate."""


class Action(IntEnum):
    """The subcommand of a next step. A summary lists its steps in this order."""

    EXPLAIN = auto()
    GATE = auto()
    ACCEPT = auto()


class NextStep(NamedTuple):
    action: Action
    purpose: str
    cases: Sequence[str] = ()
    """Labels or ids, from `get_case_selector`."""
    options: Sequence[str] = ()
    """Arguments to append to those of the `Invocation`."""


class BaseRevision(NamedTuple):
    name: str = "the control"
    is_baseline: bool = False
    """Whether the baseline is a fresh run of it, and no stored file."""


NO_BASE = BaseRevision()


@dataclass(frozen=True)
class Invocation:
    """The command-line arguments of the gate, which next steps repeat."""

    candidate: str = "RUN"
    baseline: Sequence[str] = ()
    """A flag and a path for each baseline; empty for the default file."""
    policy: Sequence[str] = ()
    flags: Sequence[str] = ()
    """The conversion options."""
    can_accept: bool = True
    """Whether the baseline is one stored file."""
    find_refusal: Callable[[], Refusal] = lambda: None
    existing_files: Sequence[bool] = (False, False)
    """Whether the default baseline and policy exist, which `init` refuses to replace."""
    trusted: Sequence[str] = ()
    """The flag and value of `trusted_ref`."""
    is_trusted: bool = False
    """Whether the baseline is out of the change's reach."""
    rechecks: Sequence[str] = ()
    """The recheck options, which a repeated gate needs to reach the same verdict."""
    suite: Sequence[str] = ()
    """The flag and name of a suite, which replace the paths and `flags`."""
    old_export: str | None = None
    """The path of a baseline run that contains answers."""
    subset: Sequence[str] = ()
    left_out_count: int = 0
    rescored_count: int = 0
    """The cases whose baseline scores the control replaced, because it scores them differently."""
    run: Sequence[str] = ()
    """For `evalforge run`, its arguments; those of the evaluator follow `--`."""
    base: BaseRevision = NO_BASE


def render_step(step: NextStep, invocation: Invocation) -> Step:
    """Return the stored form of `step`, with its command quoted for a POSIX shell."""
    purpose, candidate, flags = step.purpose, invocation.candidate, invocation.flags
    inputs = invocation.suite or [candidate, *invocation.baseline, *invocation.policy, *flags]
    options = step.options
    match step.action:
        case Action.EXPLAIN:
            baseline = invocation.baseline[:2] if invocation.can_accept else ()
            if invocation.old_export:
                baseline = Flag.BASELINE_SHORT, invocation.old_export
            arguments = ["explain", candidate, *step.cases, *baseline, *flags]
        case Action.ACCEPT if invocation.base.is_baseline:
            arguments, options = _build_gate_arguments(invocation, [Flag.ACCEPT_CHANGES]), ()
        case Action.GATE:
            arguments, options = _build_gate_arguments(invocation, step.options), ()
        case Action.ACCEPT if invocation.can_accept:
            arguments = ["accept", *inputs, *[*(Flag.CASE, case) for case in step.cases]]
        case Action.ACCEPT:
            purpose += ", make this run the baseline"
            has_baseline, has_policy = invocation.existing_files
            replacement = [Flag.REFRESH] * (has_baseline or has_policy) + [
                Flag.FORCE
            ] * has_baseline
            arguments = ["init", candidate, *flags, *replacement]
    if PLACEHOLDER in [*arguments, *options]:
        purpose += f" (with your own {PLACEHOLDER})"
    command = " ".join(map(_quote_argument, ["evalforge", *arguments, *options]))
    return Step(purpose=purpose, command=command)


def _build_gate_arguments(invocation: Invocation, options: Sequence[str]) -> list[str]:
    """Return the arguments that repeat the gate with `options`."""
    files = invocation.suite or [*invocation.baseline, *invocation.policy, *invocation.flags]
    rechecks = () if Flag.RECHECK_WITH in options else invocation.rechecks
    shared = [*files, *invocation.trusted, *invocation.subset, *rechecks, *options]
    if not invocation.run:
        return [
            "gate",
            *([] if invocation.suite else filter(None, [invocation.candidate])),
            *shared,
        ]
    run = list(invocation.run)
    end = run.index("--") if "--" in run else len(run)
    return [*run[:end], *shared, *run[end:]]


def get_case_selector(case: CaseResult | CaseScore, cases: Sequence[CaseResult]) -> str:
    """Return the label of `case`, or its id if the label is unsafe or ambiguous in `cases`."""
    label = case.label
    is_unsafe = plain(label) != label or len(label) > _MAX_LABEL_LENGTH or label.startswith("-")
    is_ambiguous = any(other.label == label and other.id != case.id for other in cases)
    return case.id if is_unsafe or is_ambiguous else label


def _quote_argument(argument: str) -> str:
    # Apostrophes are common in labels, and `shlex.quote` makes them hard to read.
    if "'" in argument and set(argument).isdisjoint('"$`\\!'):
        return f'"{argument}"'
    return shlex.quote(argument)
