"""The built-in policy, and its selection of the metrics to check."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import category

from evalforge_core.alignment.scales import apply_ranges, infer_ranges
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.base import Direction
from evalforge_core.models.policy import Check, Policy
from evalforge_core.models.summary import IGNORED_VALUES_KEY
from evalforge_core.text import quote_all

CONFIDENCE = 0.95
_NOT_SCORE_UNITS = {"ms", "s", "seconds", "time", "usd", "tokens", "count"}
_MAX_SHRINKAGE = 0.1
TOLERANCE = 0.02
_UNREAD_FIX = (
    f"write them as plain numbers at the top level, or pass {Flag.ADAPTER} table, "
    "which reads nested ones"
)


def builtin_policy(candidate: Artifact, baseline: Artifact) -> Policy:
    """Return a policy with a regression check for each score of `baseline` and each slice."""
    _validate_unread_values(candidate, baseline)
    rules = list(
        _build_regression_rules(candidate, apply_ranges(baseline, infer_ranges([baseline])))
    )
    if not rules:
        raise InputError(
            "the baseline has no score for the built-in policy to check",
            fix=f"pass a baseline with scores, or specify the checks with {Flag.POLICY}",
        )
    ids: set[str] = set()
    checks = [
        Check(id=_generate_check_id(rule, ids), **rule)
        for rule in (*rules, *_build_size_rules(candidate, baseline))
    ]
    return Policy(name="EvalForge built-in policy", checks=checks)


def _build_regression_rules(candidate: Artifact, baseline: Artifact) -> Iterator[dict[str, Any]]:
    for name in select_score_names(candidate, baseline):
        metric, column = baseline.metrics[name], baseline.get_column(name)
        new_column = candidate.get_column(name)
        is_fraction = 0 <= metric.value <= 1
        has_candidate_scores = candidate.cases and (not new_column or new_column.values)
        bounds = column.range if column and column.values else [0, 1] if is_fraction else None
        directions = {metric.direction, candidate.metrics.get(name, metric).direction}
        rule: dict[str, Any] = {
            "metric": name,
            "op": "no_change" if directions == {"neutral"} else "no_regression",
            "value": round(TOLERANCE * (bounds[1] - bounds[0]), 12) if bounds else TOLERANCE,
            "relative": None if bounds else True,
        }
        if not (column and column.values and has_candidate_scores):
            yield rule
            continue
        rule |= {"confidence": CONFIDENCE, "each_case": True, "usual_missing": True}
        yield rule
        yield from (rule | {"by": key} for key in _list_slice_keys(candidate, baseline))


def _list_slice_keys(candidate: Artifact, baseline: Artifact) -> list[str]:
    """Return the slice keys of `baseline`, and of `candidate` if it has every baseline case."""
    new, old = candidate.cases, baseline.cases
    keys = set(old.slices if old else ())
    if new and old and new.slices.keys() - keys and set(old.id) <= set(new.id):
        keys.update(new.slices)
    return sorted(keys)


def _generate_check_id(rule: dict[str, Any], used_ids: set[str]) -> str:
    text = f"{rule['metric']}.by-{rule['by']}" if "by" in rule else rule["metric"]
    slug = "".join(
        c if c in "_." or category(c)[0] in "LM" or category(c) == "Nd" else "-" for c in text
    )
    stem = re.sub("-+", "-", slug).replace("-.", ".").strip("-_.") or "score"
    check_id, suffix = stem, 1
    while check_id in used_ids:
        suffix += 1
        check_id = f"{stem}-{suffix}"
    used_ids.add(check_id)
    return check_id


def select_score_names(candidate: Artifact, baseline: Artifact) -> list[str]:
    """Return the names of the metrics of `baseline` that measure quality."""
    scores = [name for name in sorted(baseline.metrics) if _is_score(name, candidate, baseline)]
    # A pass count is redundant beside a pass rate, and varies with the suite size.
    rates = {
        names.extract_topic_words(name) for name in scores if not _is_outcome_count(name, baseline)
    }
    has_pass_rate = frozenset({"pass"}) in rates
    return [
        name
        for name in scores
        if not (has_pass_rate and _is_outcome_count(name, baseline) and _is_total_pass_count(name))
    ]


def _build_size_rules(candidate: Artifact, baseline: Artifact) -> Iterator[dict[str, Any]]:
    """Yield the `Check` fields for the error counts and suite sizes of runs without cases."""
    for name in sorted(candidate.metrics):
        if _is_new_error(name, candidate, baseline):
            description = "The means leave out the cases that failed."
            yield {"metric": name, "op": "lte", "value": 0, "description": description}
    if baseline.cases and (candidate.cases or "test_cases" not in candidate.metrics):
        return
    has_outcome_counts = any(
        _is_outcome_count(name, baseline) and baseline.metrics[name].direction != "lower"
        for name in select_score_names(candidate, baseline)
    )
    for name in sorted(baseline.metrics):
        size = baseline.metrics[name].value
        if not _is_size(name, baseline) or "." in name or size <= 0:
            continue
        rule = {"metric": name, "op": "delta_gte", "value": -_MAX_SHRINKAGE, "relative": True}
        yield rule | {"description": "The suite may not lose over a tenth of its cases."}
        if has_outcome_counts:
            description = "Counts of passes compare only between suites of one size."
            yield rule | {"op": "delta_lte", "value": TOLERANCE, "description": description}


def _validate_unread_values(candidate: Artifact, baseline: Artifact) -> None:
    """Raise InputError if a summary value that is not a metric may have regressed."""
    after, before = _get_unread_values(candidate), _get_unread_values(baseline)
    directions = {
        baseline.metrics[name].direction for name in select_score_names(candidate, baseline)
    }
    # A nested breakdown has the direction of the top-level scores.
    direction: Direction = directions.pop() if len(directions) == 1 else "neutral"
    regressed = [
        name
        for name, value in before.items()
        if _is_possible_regression(after.get(name), value, direction if "." in name else "neutral")
    ]
    if regressed:
        cause = f"{quote_all(regressed)} changed, and a flat summary makes no metric of that"
        raise InputError(cause, fix=f"{_UNREAD_FIX}; or specify the checks with {Flag.POLICY}")


def validate_no_unread_values(baseline: Artifact) -> None:
    """Raise InputError if `baseline` has summary values that are not metrics."""
    if unread := _get_unread_values(baseline):
        cause = (
            f"a flat summary makes no metric of {quote_all(unread)}, so no policy could guard it"
        )
        raise InputError(cause, fix=_UNREAD_FIX)


def _is_new_error(name: str, candidate: Artifact, baseline: Artifact) -> bool:
    # Some evaluators report an error count only if it is nonzero.
    is_new = not candidate.cases and name not in baseline.metrics
    counts_errors = names.split_words(name)[-2:] == ("error", "count")
    return is_new and counts_errors and candidate.metrics[name].value > 0


def _get_unread_values(run: Artifact) -> dict[str, float]:
    unread = run.metadata.get(IGNORED_VALUES_KEY)
    items = unread.items() if isinstance(unread, dict) else ()
    return {name: value for name, value in items if isinstance(value, int | float)}


def _is_possible_regression(after: float | None, before: float, direction: Direction) -> bool:
    if after is None:
        return True
    loss = {"higher": before - after, "lower": after - before, "neutral": abs(after - before)}[
        direction
    ]
    return loss > TOLERANCE * max(1, abs(before))


def _is_score(name: str, candidate: Artifact, baseline: Artifact) -> bool:
    meaning = names.parse_metric_name(name)
    roles = [column.role for run in (baseline, candidate) if (column := run.get_column(name))]
    # If the baseline has no cases, no per-case check replaces a derived aggregate.
    if roles and (baseline.cases or roles != ["derived"]):
        # An aggregate is derived only while it agrees with the rows.
        if roles == ["derived", "score"]:
            return name in candidate.metrics
        # An earlier version stored counts and thresholds as scores.
        return roles[0] == "score" and (meaning.is_quality or roles[-1] == "score")
    metric = baseline.metrics[name]
    if meaning.kind == "tally":
        return True
    if metric.unit.lower() in _NOT_SCORE_UNITS or _is_size(name, baseline):
        return False
    is_explicit = metric.direction not in ("neutral", meaning.direction)
    is_total = meaning.kind == "size" and not float(metric.value).is_integer()
    values = (metric.value, candidate.metrics.get(name, metric).value)
    is_fraction = names.can_be_fraction(name) and any(0 < value < 1 for value in values)
    return (
        meaning.is_quality or is_total or is_fraction or (is_explicit and meaning.kind != "measure")
    )


def _is_size(name: str, run: Artifact) -> bool:
    # A `total` that is not an integer is a score.
    value = float(run.metrics[name].value)
    return (
        names.parse_metric_name(name).kind == "size"
        and value.is_integer()
        and name != "result_rows"
    )


def _is_total_pass_count(name: str) -> bool:
    count_words = {"n", "num", "count", "case", "cases", "test", "tests"}
    return names.extract_topic_words(name) - count_words == {"pass"}


def _is_outcome_count(name: str, run: Artifact) -> bool:
    """Return whether the metric `name` counts passes or failures, such as `passed` = 38."""
    value = float(run.metrics[name].value)
    column = run.get_column(name)
    if (column and column.values) or not value.is_integer():
        return False
    is_bare = names.split_words(name)[-1:] in (("passed",), ("correct",), ("successes",))
    return names.parse_metric_name(name).kind == "tally" or (is_bare and value > 1)
