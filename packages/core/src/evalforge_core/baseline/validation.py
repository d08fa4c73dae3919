"""Validates a run before it becomes the baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from evalforge_core.alignment.call_outcomes import (
    find_cached_rows,
    find_crashes,
    find_outage_rows,
    get_score_columns,
)
from evalforge_core.alignment.case_matching import ROW_LABEL, align_case_ids
from evalforge_core.alignment.scales import find_scale_error
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.baseline.merge import align_to_anchor, build_rerun_error
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.baseline import get_row_history
from evalforge_core.storage.migrations import redact_variants
from evalforge_core.text import counted, number, quote, quote_all

_MAX_LOSS_FRACTION = 0.1
_MIN_LOSS_LIMIT = 3
_FORCE_HINT = f"or add {Flag.FORCE} if that is intended"


class CaseDiff(NamedTuple):
    """The differences between the cases of an old and a new baseline."""

    common_count: int
    added: list[str]
    edited: list[str]
    removed: list[str]
    unscored: dict[str, tuple[int, int]]
    """For each metric, the number of cases that lose their score, and of those that had one."""


def diff_cases(old: Artifact, new: Artifact) -> CaseDiff:
    if not (old.cases and new.cases):
        labels = old.cases.label if old.cases else []
        return CaseDiff(0, [], [], list(dict.fromkeys(labels)), {})
    before, after = redact_variants(old.cases), align_case_ids(new.cases, old.cases)
    pairs = pair_variants(get_variant_names(after), get_variant_names(before))
    renamed = {name: name if old_name is None else old_name for name, old_name, _ in pairs}
    old_keys = [(before.get_variant_name(row), case) for row, case in enumerate(before.id)]
    new_keys = [(renamed[after.get_variant_name(row)], case) for row, case in enumerate(after.id)]
    old_labels = dict(zip(old_keys, before.label, strict=True))
    new_labels = dict(zip(new_keys, after.label, strict=True))
    removed = {key: label for key, label in old_labels.items() if key not in new_labels}
    added = [label for key, label in new_labels.items() if key not in old_labels]
    edited = {
        label for label in set(removed.values()) & set(added) if not ROW_LABEL.fullmatch(label)
    }
    unscored = {}
    for name in get_score_columns(old):
        old_scored, new_scored = (
            _find_scored_keys(old, name, old_keys),
            _find_scored_keys(new, name, new_keys),
        )
        unscored[name] = len(old_scored - new_scored - removed.keys()), len(old_scored)
    return CaseDiff(
        len(old_labels) - len(removed),
        [label for label in added if label not in edited],
        [label for label in removed.values() if label in edited],
        [label for label in removed.values() if label not in edited],
        unscored,
    )


def validate_replacement(old: Artifact, new: Artifact) -> None:
    """Raise InputError if `new` has another producer, or lacks over 10% of the data of `old`."""
    if old.producer.name != new.producer.name:
        old_name, new_name = quote(old.producer.name), quote(new.producer.name)
        cause = f"the baseline is from {old_name}, and the run from {new_name}"
        raise InputError(cause, fix=f"check the file, {_FORCE_HINT}")
    diff = diff_cases(old, new)
    total = diff.common_count + len(diff.edited) + len(diff.removed)
    is_generated = bool(new.cases and new.cases.drawn_by)
    loss = len(diff.removed) - len(diff.added) * is_generated
    if _is_excessive(loss, total):
        cause = f"the baseline would lose {loss:,} of its {counted(total, 'case')}"
        raise InputError(
            cause, fix=f"pass the whole run (`evalforge convert` merges shards), {_FORCE_HINT}"
        )
    for name, (count, scored) in diff.unscored.items():
        if _is_excessive(count + max(0, loss) * bool(count), scored):
            cases = f"{count:,} of the baseline's {scored:,} cases"
            cause = f"the run has no {quote(name)} score for {cases}"
            raise InputError(cause, fix=f"run the evaluation again, {_FORCE_HINT}")
    if not old.cases:
        _validate_summary_size(old, new)


def validate_no_outage(run: Artifact) -> None:
    """Raise InputError if over half of the rows of `run` have an error or no score."""
    if run.cases and (columns := get_score_columns(run)):
        if any(column.is_fully_scored for column in columns.values()) and not find_crashes(run):
            return
        rows = list(range(len(run.cases.id)))
        usable = set().union(*(_find_scored_keys(run, name, rows) for name in columns))
        if 2 * len(usable) < len(rows):
            cause = (
                f"{len(rows) - len(usable):,} of the run's {len(rows):,} rows have an error or no "
                "score, so it makes no baseline"
            )
            raise InputError(cause, fix="fix the errors and run the evaluation again")


def validate_no_outliers(run: Artifact) -> None:
    """Raise InputError for outliers above the scale, which would make later runs look worse."""
    for name in get_score_columns(run):
        is_lower = name in run.metrics and run.metrics[name].direction == "lower"
        if not is_lower and (error := find_scale_error(run, None, name, 1)):
            value, low, high = (number(error.facts[key]) for key in ("value", "low", "high"))
            cause = f"{quote(name)} has the value {value} among scores from {low} to {high}"
            raise InputError(cause, fix="correct it, or leave it blank")


def validate_case_overlap(runs: Sequence[Artifact]) -> None:
    """Raise InputError if under half of the cases of one of `runs` are in the largest run."""
    largest = max(runs, key=lambda run: len(run.cases.id) if run.cases else 0)
    largest_ids = set(largest.cases.id) if largest.cases else set()
    for run in runs:
        cases = align_to_anchor(run, largest).cases
        ids = set(cases.id) if cases and not cases.drawn_by else set()
        if 2 * len(ids & largest_ids) < len(ids):
            raise build_rerun_error("they have few cases in common")


def list_run_warnings(runs: Sequence[Artifact]) -> list[str]:
    warnings = []
    if len(runs) > 1 and (cached_count := sum(len(find_cached_rows(run)) for run in runs)):
        warnings.append(
            f"{counted(cached_count, 'cached answer')} cannot count as a rerun. "
            "Run again with the cache off."
        )
    if outage_count := sum(len(find_outage_rows(run)) for run in runs):
        warnings.append(
            f"{counted(outage_count, 'row')} had an error or no score. "
            "That is an outage, and it makes no allowance."
        )
    return warnings


def _find_scored_keys(run: Artifact, metric: str, keys: Sequence[object]) -> set[object]:
    """Return the `keys`, one for each row, that have a `metric` score from a successful call."""
    column, crashed = run.get_column(metric), find_crashes(run)
    return {
        key
        for row, key in enumerate(keys if column and column.values else ())
        for index, cell in enumerate(get_row_history(column, row) if column else ())
        if isinstance(cell, float) and (row, index) not in crashed
    }


def _is_excessive(loss: int, total: int) -> bool:
    return loss > max(_MIN_LOSS_LIMIT, _MAX_LOSS_FRACTION * total)


def _validate_summary_size(old: Artifact, new: Artifact) -> None:
    removed = [name for name in old.metrics if name not in new.metrics]
    if _is_excessive(len(removed), len(old.metrics)) or len(removed) == len(old.metrics):
        raise InputError(
            f"the run lacks {quote_all(removed)}", fix=f"check the file, {_FORCE_HINT}"
        )
    for name in (name for name in COUNT_METRICS if name in old.metrics and name in new.metrics):
        before, after = (int(run.metrics[name].value) for run in (old, new))
        if _is_excessive(before - after, before):
            cause = f"{quote(name)} would fall from {before:,} to {after:,}"
            raise InputError(cause, fix=f"pass the whole run, {_FORCE_HINT}")
