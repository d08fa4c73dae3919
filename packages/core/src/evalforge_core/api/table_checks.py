"""Compares a table with its baseline, to find the parts of their mapping that do not hold."""

import math
import shlex

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline, get_row_history, list_histories
from evalforge_core.models.cases import Cases
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.table_mapping import LAST_ROWS, NEWEST_FIRST, TableProfile
from evalforge_core.text import quote
lazy from evalforge_core.tabular.key_inference import are_random_ids
lazy from evalforge_core.tabular.score_columns import format_words_advice
lazy from evalforge_core.tabular.vocabulary import column_use

_MIN_PAIRED_FRACTION = 0.9
_MIN_SAMPLE_SIZE = 100


def validate_not_appended(run: Artifact, baseline: Artifact, options: ConvertOptions) -> None:
    """Raise InputError if `run` is the rows of `baseline` with another run's rows added."""
    table, new, old = run.table, run.cases, baseline.cases
    stored = baseline.stored if isinstance(baseline, Baseline) else None
    given = {*options.adapter_options, *(stored.options.adapter_options if stored else ())}
    if not (table and new and old) or table.mapping.run or "run" in given:
        return
    row_count = len(old.id) * (stored.repeats if stored else 1)
    arguments = f"{Flag.ADAPTER_OPTION} run={LAST_ROWS}"
    if not any(table.mapping.case_key):
        if len(new.id) < 2 * row_count or len(new.id) % row_count:
            return
        arguments += f" {Flag.ADAPTER_OPTION} key=COLUMN"
    elif _count_repeats(run) <= (stored.repeats if stored else _count_repeats(baseline)):
        return
    old_stamps = baseline.table.stamp_ranges if baseline.table else {}
    has_same_start = any(
        name in old_stamps and old_stamps[name][0] == first and old_stamps[name][1] != last
        for name, (first, last) in table.stamp_ranges.items()
    )
    rows = list(range(len(new.id)))
    if origins := new.origins:  # `Cases` is not in the file's order.
        rows.sort(key=lambda row: (origins.file[row], origins.index[row]))
    if not (has_same_start or _matches_baseline(new, rows[:row_count], old)):
        if not _matches_baseline(new, rows[-row_count:], old):
            return
        arguments += f" {Flag.ADAPTER_OPTION} order={NEWEST_FIRST}"
    raise InputError(
        "it contains the baseline's rows and repeats their cases, as a log of runs does",
        fix=f"read each case's latest row with `{arguments}`, or keep all rows as repeats with "
        f"`{Flag.ADAPTER_OPTION} run=none`",
    )


def validate_sparse_flags(run: Artifact, baseline: Artifact) -> None:
    """Raise InputError if a column that is blank except for failures has new failures."""
    table, new, old = run.table, run.cases, baseline.cases
    if not (table and new and old):
        return
    for name, direction in table.mapping.scores.items():
        if name not in new.columns or name not in old.columns:
            continue
        cells, failure = new.columns[name].values or (), int(direction != "higher")
        if set(cells) - {None} != {failure}:
            continue
        histories = list_histories(old.columns[name])
        if not {*history for history in histories} <= {None, failure}:
            continue
        if cells.count(failure) / len(cells) > sum(failure in h for h in histories) / len(old.id):
            ignore = shlex.join([Flag.ADAPTER_OPTION, f"ignore={name}"])
            raise InputError(
                f"{quote(name)} may mark failures in rows where the baseline's is blank",
                fix="a blank is a missing score: write a value such as `no` in every row of both "
                f"runs, or pass `{ignore}`",
            )


def validate_unscored_verdicts(run: Artifact, baseline: Artifact) -> None:
    """Raise InputError if an unscored column that may hold verdicts differs from `baseline`."""
    new, old = run.table, baseline.table
    if not (new and old and run.cases and baseline.cases):
        return
    for name in sorted(new.verdict_counts.keys() | old.verdict_counts.keys()):
        after, before = new.verdict_counts.get(name, {}), old.verdict_counts.get(name, {})
        is_asked = _has_question(name, new) or _has_question(name, old)
        is_same_suite = set(run.cases.id) == set(baseline.cases.id)
        if after and after != before and (is_asked or (before and is_same_suite)):
            ignore = shlex.join([Flag.ADAPTER_OPTION, f"ignore={name}"])
            raise InputError(
                f"{quote(name)} differs from the baseline's and may hold verdicts, but is no score",
                fix=f"{format_words_advice([*before, *after])}, or pass `{ignore}`",
            )


def list_open_questions(run: Artifact, baseline: Artifact) -> list[str]:
    """Return warnings for the blocking questions of `run`, or raise if `baseline` has a mapping."""
    stored = baseline.stored if isinstance(baseline, Baseline) else None
    warnings = []
    for question in run.table.questions if run.table and run.cases and not baseline.table else ():
        is_log = f"run={LAST_ROWS}" in question.choices[0].arguments
        if not question.is_blocking or (
            is_log
            and _count_repeats(run) <= (stored.repeats if stored else _count_repeats(baseline))
        ):
            continue
        choices = (f"{quote(shlex.join(c.arguments))} if {c.label}" for c in question.choices)
        advice = ", or ".join(choices)
        if not is_log:  # A proposed score could give a failing word the value 1.
            ignore = question.choices[-1].arguments
            counts = run.table.verdict_counts if run.table else {}
            words = format_words_advice(counts[ignore[-1].removeprefix("ignore=")])
            advice = (
                f"{quote(shlex.join(ignore))} if it is no score. Otherwise write the baseline "
                f"again, and {words}"
            )
        if stored and stored.options.mapping:
            raise InputError(question.text, fix=f"pass {advice}")
        warnings.append(f"{question.text} Pass {advice}.")
    return warnings


def find_pairing_column(run: Artifact, baseline: Artifact) -> str | None:
    """Return a column that pairs the cases if the key of `run` leaves over a tenth unpaired."""
    table, new, old = run.table, run.cases, baseline.cases
    if not (table and new and old) or new.id_source != "content":
        return None
    ids = {*new.id, *(new.content or ()), *(f and f.split()[0] for f in new.former or ())}
    old_rows = zip(old.id, old.content or old.id, strict=True)
    paired_fraction = sum(not ids.isdisjoint(row) for row in old_rows) / len(old.id)
    if paired_fraction >= _MIN_PAIRED_FRACTION:
        return None
    labels = set(old.label)
    if not baseline.table and are_random_ids(labels):  # It stores no other column to compare.
        columns = table.unique_values.items()
        stable = (n for n, v in columns if not (n in table.stamp_ranges or are_random_ids(v)))
        if column := next((n for n in stable if column_use(n) in (None, "input", "id")), None):
            return column
    for name, values in table.unique_values.items():
        shared = baseline.table.unique_values.get(name, labels) if baseline.table else labels
        is_key = [name] == [*table.mapping.key, *table.mapping.input]
        is_shared = len(values & shared) >= _MIN_PAIRED_FRACTION * max(len(values), 3)
        if is_shared and not is_key and len(values) >= min(len(labels), _MIN_SAMPLE_SIZE):
            return name
    return None


def format_pairing_advice(column: str, baseline: Artifact) -> str:
    flag = quote(shlex.join([Flag.ID_COLUMN, column]))
    action = f"pass {flag}"
    if isinstance(baseline, Baseline) or not baseline.table:
        action = f"write the baseline again with {flag}"
    return f"The cases would pair by {quote(column)}. If they were not edited, {action}."


def _matches_baseline(new: Cases, rows: list[int], old: Cases) -> bool:
    """Return whether `rows` of `new` are the cases of `old`, with scores that `old` contains."""
    old_rows: dict[tuple[str, str], list[int]] = {}
    for row, case_id in enumerate(old.id):
        old_rows.setdefault((case_id, old.get_variant_name(row)), []).append(row)
    keys = [(new.id[row], new.get_variant_name(row)) for row in rows]
    return set(keys) == old_rows.keys() and all(
        any(
            _are_equal_cells(cell, other)
            for old_row in old_rows[key]
            for other in get_row_history(old.columns[name], old_row) or [cell]
        )
        for name, column in new.columns.items()
        if column.role == "score" and name in old.columns
        for row, key in zip(rows, keys, strict=True)
        for cell in get_row_history(column, row)
    )


def _are_equal_cells(first: object, second: object) -> bool:
    if isinstance(first, float) and isinstance(second, float):  # A baseline rounds its scores.
        return math.isclose(first, second, rel_tol=1e-3, abs_tol=1e-4)
    return first == second


def _count_repeats(run: Artifact) -> float:
    if not run.cases:
        return 1
    ids = run.cases.id
    return len(ids) / len(set(zip(ids, run.cases.variant or ids, strict=True)))


def _has_question(column: str, table: TableProfile) -> bool:
    blocking = (question for question in table.questions if question.is_blocking)
    return any(f"ignore={column}" in question.choices[-1].arguments for question in blocking)
