"""Finds and rescores the rows that are cached, or whose call or judge failed."""

from collections.abc import Iterator

from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import History, HistoryColumn, get_row_history, list_histories
from evalforge_core.models.cases import NOT_APPLICABLE, Cases, Column, filter_scores, merge_repeats

OUTAGE_FRACTION = 0.1
"""A run that lacks a larger fraction of a metric's scores had an outage."""

type Position = tuple[int, int]
"""A row, and an index in its history."""


def get_score_columns(run: Artifact) -> dict[str, Column]:
    columns = run.cases.columns.items() if run.cases else ()
    return {name: column for name, column in columns if column.role == "score" and column.values}


def find_cached_rows(run: Artifact) -> set[int]:
    return {row for row, _ in _find_flagged(run, "cached_rate")}


def find_crashes(run: Artifact) -> set[Position]:
    return _find_flagged(run, "error_rate", exact=True)


def find_judge_failures(run: Artifact) -> set[Position]:
    return _find_flagged(run, "grader_error_rate")


def compute_missing_fraction(run: Artifact) -> float:
    """Return the largest fraction of its scores that any metric lacks, crashes included."""
    return max((len(missing) / size for missing, size in _iter_missing(run)), default=0.0)


def find_outage_rows(run: Artifact, usual: float = 0.0) -> set[int]:
    """Return the rows without scores, if they are far more than the `usual` fraction."""
    max_fraction = max(OUTAGE_FRACTION, 2 * usual)
    return {
        row
        for missing, size in _iter_missing(run)
        if len(missing) > max(2, max_fraction * size)
        for row, _ in missing
    }


def find_unscored_rows(run: Artifact) -> set[int]:
    """Return the rows whose call failed, or that got no score at all."""
    columns = [column.values or [] for column in get_score_columns(run).values()]
    blank = {
        row
        for row, cells in enumerate(zip(*columns, strict=True))
        if None in cells and float not in map(type, cells)
    }
    return blank | {row for row, _ in find_crashes(run)}


def replace_histories(column: Column, rows: dict[int, History]) -> Column:
    """Return `column` with the histories in `rows`."""
    fields = {name: getattr(column, name) for name in type(column).model_fields}
    fields["values"] = [
        merge_repeats(rows[n]) if n in rows else v for n, v in enumerate(fields["values"])
    ]
    if isinstance(column, HistoryColumn):
        fields["history"] = [rows.get(n, history) for n, history in enumerate(column.history)]
    return type(column).model_construct(**fields)


def replace_columns(run: Artifact, columns: dict[str, Column]) -> Artifact:
    if not (run.cases and columns):
        return run
    cases = run.cases.model_copy(update={"columns": run.cases.columns | columns})
    return run.model_copy(update={"cases": cases})


def has_intermittent_crashes(baseline: Artifact) -> bool:
    """Return whether a case crashed in one of the baseline's runs and succeeded in another."""
    crashed, errors = find_crashes(baseline), baseline.get_column("error_rate")
    if not (crashed and errors and (cases := baseline.cases)):
        return False
    keys = {_get_key(cases, row) for row, _ in crashed}
    return any(
        0 in get_row_history(errors, n) for n in range(len(cases.id)) if _get_key(cases, n) in keys
    )


def get_worst_scores(run: Artifact) -> dict[str, float]:
    """Return the worst value of each bounded score that has a direction."""
    return {
        name: column.range[run.metrics[name].direction == "lower"]
        for name, column in get_score_columns(run).items()
        if column.range and name in run.metrics and run.metrics[name].direction != "neutral"
    }


def apply_outcomes(run: Artifact, *, crashes_are_missing: bool) -> Artifact:
    """Return `run` with a crashed call's scores at their worst, and a failed judge's missing.

    Use `crashes_are_missing` where calls fail at random, so that a timeout is no failed case.
    """
    columns, crashed = get_score_columns(run), find_crashes(run)
    worst = get_worst_scores(run)
    edits: dict[str, dict[int, History]] = {name: {} for name in columns}
    for row, index in sorted(crashed | find_judge_failures(run)):
        by_metric = {name: get_row_history(column, row) for name, column in columns.items()}
        cells = {
            name: history[index] for name, history in by_metric.items() if index < len(history)
        }
        cells = {name: cell for name, cell in cells.items() if cell != NOT_APPLICABLE}
        if (row, index) not in crashed:
            has_missing = None in cells.values()
            affected = (name for name in cells if name.endswith("pass_rate") or not has_missing)
            changes: dict[str, float | None] = dict.fromkeys(affected)
        elif any(filter_scores([cell]) and cell != worst.get(name) for name, cell in cells.items()):
            continue  # The call produced a score, so only one of its judges failed.
        else:
            changes = {name: None if crashes_are_missing else worst.get(name) for name in cells}
        for name, cell in changes.items():
            edits[name].setdefault(row, list(by_metric[name]))[index] = cell
    return replace_columns(
        run, {n: replace_histories(columns[n], rows) for n, rows in edits.items() if rows}
    )


def clear_crashes(run: Artifact, rows: set[int]) -> Artifact:
    """Return `run` with the crashed calls in `rows` as missing scores."""
    if not (rows and (errors := run.get_column("error_rate"))):
        return run
    columns = {
        name: replace_histories(
            column, {n: [None] for n in rows if get_row_history(column, n) != [NOT_APPLICABLE]}
        )
        for name, column in get_score_columns(run).items()
    }
    return replace_columns(
        run, columns | {"error_rate": replace_histories(errors, {n: [0.0] for n in rows})}
    )


def find_cached_repeats(run: Artifact) -> set[int]:
    """Return the cached rows of the cases that also have an uncached row."""
    if not ((cases := run.cases) and (cached := find_cached_rows(run))):
        return set()
    fresh = {_get_key(cases, row) for row in range(len(cases.id)) if row not in cached}
    return {row for row in cached if _get_key(cases, row) in fresh}


def exclude_rows(run: Artifact, rows: set[int]) -> Artifact:
    edits: dict[int, History] = {row: [NOT_APPLICABLE] for row in rows}
    columns = get_score_columns(run) if rows else {}
    return replace_columns(
        run, {name: replace_histories(column, edits) for name, column in columns.items()}
    )


def _get_key(cases: Cases, row: int) -> tuple[str, str]:
    return cases.get_variant_name(row), cases.id[row]


def _iter_missing(run: Artifact) -> Iterator[tuple[set[Position], int]]:
    """Yield, for each score metric, its missing cells and its number of cells."""
    crashed = find_crashes(run)
    for name, column in get_score_columns(run).items():
        # A metric without any score says nothing about the rows' other scores.
        if name in run.metrics and (
            crashed or not column.is_fully_scored or isinstance(column, HistoryColumn)
        ):
            rows = list_histories(column)
            missing = {
                (row, index)
                for row, history in enumerate(rows)
                if None in history
                for index, cell in enumerate(history)
                if cell is None
            }
            yield missing | crashed, sum(map(len, rows))


def _find_flagged(run: Artifact, suffix: str, *, exact: bool = False) -> set[Position]:
    return {
        (row, index)
        for name, column in (run.cases.columns.items() if run.cases else ())
        if column.role == "measure" and (name == suffix if exact else name.endswith(suffix))
        if name in run.metrics and run.metrics[name].value
        for row, mean in enumerate(column.values or ())
        if mean
        for index, cell in enumerate(get_row_history(column, row))
        if cell == 1
    }
