"""Non-technical descriptions of case histories and verdicts, for summaries."""

import math
from collections.abc import Iterable

from evalforge_core.alignment.paired_scores import PairedScores
from evalforge_core.engine.measurement import Measurement
from evalforge_core.engine.verdicts import Verdict
from evalforge_core.models.cases import filter_scores
from evalforge_core.models.report import CaseHistory, CaseStatus
from evalforge_core.report.check_results import describe_allowance
from evalforge_core.report.next_steps import BaseRevision
from evalforge_core.text import counted, number, quote

STATUS_LABELS: dict[CaseStatus, str] = {
    "added": "new",
    "gone": "gone",
    "retired": "retired",
    "edited": "edited",
    "rescored": "scored differently",
}


def describe_case_history(
    status: CaseStatus,
    history: CaseHistory,
    table: PairedScores,
    direction: int,
    has_crashed: bool,
    base: BaseRevision,
) -> str:
    """Return a `CaseResult.story`, such as "passed 5 of 5 before, failed 5 of 5 now"."""
    score_range = table.score_range if direction and table.is_pass_fail else None
    passing_score = score_range.get_worst(-direction) if score_range else None
    before, after = (
        filter_scores(history.baseline),
        filter_scores([*history.candidate, *history.rechecks]),
    )
    if score_range and not {*before, *after} <= {*score_range[:2]}:  # No pair shows it is graded.
        passing_score = None
    control, now = filter_scores(history.control), "now"
    parts = [f"{describe_scores(before, passing_score)} before"] if before else []
    if base.is_baseline and status != "inherited":
        control = before + control
    if control:  # Fresh scores say more than the stored ones, unless the two differ.
        parts = parts * (status == "inherited") + [
            f"{describe_scores(control, passing_score)} on {base.name}"
        ]
        now = "here"
    if has_crashed:
        parts.append(f"the call failed {now}")
    elif after:
        parts.append(f"{describe_scores(after, passing_score)} {now}")
    if status == "missing" and not has_crashed:
        parts.append("a repeat has no score" if after else "no score now")
    text = ", ".join(parts)
    if passing_score is None and (before or after):
        text = f"{quote(history.metric)} {text}"
    return ": ".join(filter(None, [STATUS_LABELS.get(status), text]))


def describe_scores(scores: list[float], passing_score: float | None) -> str:
    """Describe `scores` as a pass count or, if `passing_score` is None, as a value or range."""
    if passing_score is None:
        low, high = number(min(scores), 2), number(max(scores), 2)
        return number(math.fsum(scores) / len(scores), 2) if low == high else f"{low} to {high}"
    passes, total = scores.count(passing_score), len(scores)
    verb, count = ("passed", passes) if 2 * passes >= total else ("failed", total - passes)
    return verb if total == 1 else f"{verb} {count} of {total}"


def format_pair(first: float, second: float, *, as_percent: bool) -> list[str]:
    """Format both values with the minimum precision, from 2 digits, that distinguishes them."""
    scale, unit = (100, "%") if as_percent else (1, "")
    for digits in range(2, 18):
        texts = [number(value * scale, digits) + unit for value in (first, second)]
        if texts[0] != texts[1] or first == second:
            break
    return texts


def is_regression(verdict: Verdict) -> bool:
    """Return whether `verdict` tests a mean against an allowance, with a confidence level."""
    measurement = verdict.measurement
    is_mean = measurement.check.stat in (None, "mean") and not measurement.summed
    is_tested = bool(measurement.check.confidence) and verdict.reason != "unproven"
    return measurement.rule.is_allowance and is_mean and is_tested


def rank_severity(verdict: Verdict) -> tuple[bool, float]:
    """Return a sort key that ranks the whole run above a slice, and then by normalized loss."""
    measurement, scope = verdict.measurement, verdict.measurement.scope
    scale = (measurement.scores.scale if measurement.scores else 0) or 1
    return not (scope and scope.slice), round(-measurement.sign * measurement.observed / scale, 9)


def select_worst_per_check(verdicts: Iterable[Verdict]) -> list[Verdict]:
    by_check: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        by_check.setdefault(verdict.measurement.check.id, []).append(verdict)
    return [max(group, key=rank_severity) for group in by_check.values()]


def format_slice(key: str, value: str) -> str:
    return f" in {quote(key)} {quote(value)}"


def format_scope(verdict: Verdict) -> str:
    """Return the variant and slice of `verdict` with a leading space; empty for the whole run."""
    scope = verdict.measurement.scope
    variant = f" for {quote(scope.variant)}" if scope and scope.variant else ""
    return variant + "".join(format_slice(*pair) for pair in (scope.slice if scope else ()))


def describe_change(verdict: Verdict) -> str:
    """Return a clause such as "accuracy fell from 85% to 68%"."""
    measurement, subject = verdict.measurement, _format_subject(verdict.measurement)
    before, after = measurement.baseline or 0, measurement.candidate
    is_unchanged = abs(after - before) <= measurement.rounding_error
    old, new = format_pair(
        before, before if is_unchanged else after, as_percent=_is_rate(measurement)
    )
    if is_unchanged:
        return f"{subject} stays at {old}"
    return f"{subject} {'rose' if after > before else 'fell'} from {old} to {new}"


def describe_violation(verdict: Verdict) -> str:
    """Return a sentence with the observed value of `verdict` and the policy's requirement."""
    measurement, check = verdict.measurement, verdict.measurement.check
    source = "the policy" if check.id == check.metric else f"the check {quote(check.id)}"
    if measurement.rule.counts_cases:
        verb = "broke" if check.confidence else "got worse"
        observed = f"{counted(int(measurement.observed), 'case')} {verb} on {quote(check.metric)}"
        required = f"allows {number(check.value)}"
    elif measurement.baseline is None:
        is_rate, limit = _is_rate(measurement), measurement.limit
        _, value = format_pair(limit, measurement.candidate, as_percent=is_rate)
        observed = f"{_format_subject(measurement)} is {value}"
        bound = f"{number(limit * 100, 12)}%" if is_rate else number(limit, 15)
        required = f"requires at {'least' if measurement.sign > 0 else 'most'} {bound}"
    else:
        observed = describe_change(verdict)
        required = describe_allowance(measurement, "requires", "allows")
    text = f"{observed}{format_scope(verdict)}; {source} {required}."
    if verdict.reason == "unproven":
        text += " The policy asks for proof that it holds, and there are too few cases for that."
    return text


def _format_subject(measurement: Measurement) -> str:
    stat = measurement.check.stat
    return quote(measurement.check.metric) + ("" if stat in (None, "mean") else f" {quote(stat)}")


def _is_rate(measurement: Measurement) -> bool:
    table = measurement.variant_scores or measurement.scores
    if measurement.summed or measurement.check.percentile is not None:
        return False
    return bool(
        table and table.is_pass_fail and table.score_range and table.score_range[:2] == (0, 1)
    )
