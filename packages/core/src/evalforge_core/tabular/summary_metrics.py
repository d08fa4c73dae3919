"""Run-level aggregates: summaries next to the rows, totals rows, and rows of aggregates."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.exports.result import STANDARD_METRICS, MetricSpec
from evalforge_core.exports.rows import Rows
from evalforge_core.exports.score_array import filter_scores
from evalforge_core.exports.slices import CONVENTIONAL_KEYS
from evalforge_core.flags import Flag
from evalforge_core.limits import validate_score_count
from evalforge_core.models import metric_names as names
from evalforge_core.models.artifact import COUNT_METRICS
from evalforge_core.models.cases import Role
from evalforge_core.models.json_metrics import JsonMetric, extract_metrics
from evalforge_core.models.summary import extract_identities
from evalforge_core.redaction import redact_names
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.score_columns import CellParser, ScoreColumn
from evalforge_core.text import loose, to_text

_PASS_WORDS = names.build_word_set("pass accuracy acc correct fail failed failure case")
_GROUP_WORDS = {*CONVENTIONAL_KEYS, "categories", "topics", "type", "types"}
# An aggregate may differ from its column's mean, for example by excluding failed rows.
_MEAN_TOLERANCE = 0.1


def add_summary_metrics(
    export: Export, rows: Rows, document: dict[str, Any], header: Collection[str]
) -> None:
    """Add the aggregates in `document`. Those derived from `rows` are reported, not checked."""
    for field, value in extract_identities(document).items():
        export.identities[field] = to_text(value) if isinstance(value, str | int | float) else ""
    aggregates = {n: f for n, f in extract_metrics(document).items() if n not in export.identities}
    validate_score_count(len(aggregates), 0)
    is_attack_suite = names.has_attack_words([*aggregates, *document, *header])
    columns = {loose(name): cells for name, cells in rows.scores.items()}
    reserved = {str(STANDARD_METRICS[key].name) for key in rows.standard_metrics}
    used_names = {*columns, *reserved, *COUNT_METRICS} if rows else set()
    redundant = {
        aggregate.path[-1]
        for name, aggregate in aggregates.items()
        if rows and _is_derived_from_rows(name, aggregate.value, rows)
    }
    top_level = (name for name, f in aggregates.items() if not f.is_breakdown)
    meanings = [
        names.parse_metric_name(name, is_attack_suite=is_attack_suite) for name in top_level
    ]
    directions = {meaning.direction for meaning in meanings if meaning.kind == "score"}
    for name, aggregate in aggregates.items():
        meaning = names.parse_metric_name(name, is_attack_suite=is_attack_suite)
        is_unknown = meaning == names.UNKNOWN and not names.is_score_name(name)
        if aggregate.is_breakdown and len(directions) == 1 and is_unknown:
            meaning = meaning._replace(direction=min(directions))
        if meaning.kind in ("stamp", "setting"):
            continue
        is_derived = aggregate.path[-1] in redundant or not meaning.is_quality
        is_derived = is_derived or _is_group_aggregate(aggregate, rows)
        if loose(name) in used_names:
            if is_derived:
                continue
            name = f"summary.{name}"
        unit = names.FIXED_METRICS.get(name, names.UNKNOWN).unit
        role: Role = "derived" if rows and is_derived else "score"
        spec = MetricSpec(direction=meaning.direction, unit=unit, role=role)
        _add_aggregate(export, name, aggregate.value, spec, rows)


def _add_aggregate(export: Export, name: str, value: float, spec: MetricSpec, rows: Rows) -> None:
    """Record `value` as the run-level metric `name`, for every variant in `rows`."""
    is_fraction = 0 <= value <= 1
    export.metrics[name] = replace(spec, name=name, range=spec.range if is_fraction else None)
    for variant in set(rows.variants) or {""}:
        export.state_figure(name, value, weight=None, variant=variant)


def _is_group_aggregate(aggregate: JsonMetric, rows: Rows) -> bool:
    """Return whether `aggregate` aggregates a column over one group or variant."""
    *groups, last = aggregate.path
    is_grouped = aggregate.is_breakdown or any(
        key in rows.variants or not _GROUP_WORDS.isdisjoint(names.split_words(key))
        for key in groups
    )
    subject = names.extract_topic_words(last)
    is_other_score = names.is_score_name(last) and subject not in map(
        names.extract_topic_words, rows.scores
    )
    return is_grouped and (subject <= _PASS_WORDS or not is_other_score)


def _is_derived_from_rows(name: str, value: float, rows: Rows) -> bool:
    subject = names.extract_topic_words(name)
    for column, cells in (rows.scores | rows.standard_metrics).items():
        if not (scores := filter_scores(cells)):
            continue
        column_subject, total = names.extract_topic_words(column), math.fsum(scores)
        mean = total / len(scores)
        if subject == column_subject and any(
            abs(value / scale - mean) <= _MEAN_TOLERANCE * max(1, abs(mean)) for scale in (1, 100)
        ):
            return True
        # A 0 or a 1 can be equal by coincidence.
        is_related = subject <= _PASS_WORDS or bool(subject & column_subject) or value not in (0, 1)
        fractions = (mean, 1 - mean, total / len(cells))
        percentages = (100 * fraction for fraction in fractions)
        candidates = (*fractions, *percentages, total, len(scores) - total)
        if is_related and any(_is_rounded_value(candidate, value) for candidate in candidates):
            return True
    return names.parse_metric_name(name).kind == "tally" and value in (0, len(rows))


def _is_rounded_value(exact: float, value: float) -> bool:
    digits = len(f"{value:.10f}".rstrip("0").partition(".")[2])
    return abs(exact - value) <= 0.5001 * 10 ** -max(digits, 2 if abs(value) <= 1 else 1)


def validate_totals_row(totals: Batch, columns: Iterable[ScoreColumn], parse: CellParser) -> None:
    """Raise unless `totals` contains the sums or means of `columns`: it may be a real case."""
    for column in columns:
        scores = filter_scores(column.cells)
        value = parse(str(totals.columns.get(column.name, [""])[0])).score
        total = math.fsum(scores)
        candidates = (total, total / len(scores), 100 * total / len(scores)) if scores else ()
        is_near = (math.isclose(value or 0, f, abs_tol=0.0051, rel_tol=0.01) for f in candidates)
        if value is not None and not any(is_near):
            cause = "the last row looks like a summary, but its values do not match the columns"
            location = totals.format_location(0)
            raise InputError(cause, place=location, fix="remove or rename that row")


def has_size_column(columns: Collection[str]) -> bool:
    """Return whether one of `columns` is a case count. A bare `total` is a sum of scores."""
    return any(
        names.parse_metric_name(name).kind == "size"
        and names.split_words(name)[0] in ("n", "num", "total", "count")
        for name in columns
        if names.split_words(name) != ("total",)
    )


def reject_run_history(columns: Collection[str]) -> None:
    if has_size_column(columns) and any(
        names.parse_metric_name(name).kind == "stamp" for name in columns
    ):
        raise InputError(
            "each row contains the aggregates of a whole run, with its size and its date or id",
            fix=f"pass only the run to gate (in JSON, `{Flag.ADAPTER_OPTION} rows=-1` takes the "
            f"last); if the rows are cases, name their id with {Flag.ID_COLUMN}",
        )


def convert_rows_to_aggregates(export: Export, rows: Rows) -> Rows:
    """Record the values in `rows` as aggregates, prefixed by variant, and return empty rows."""
    metrics = {name: (export.metrics[name], cells) for name, cells in rows.scores.items()}
    for key, cells in rows.standard_metrics.items():
        if key != "errored":
            spec = replace(STANDARD_METRICS[key], role="measure")
            metrics[str(spec.name)] = spec, cells
    export.metrics.clear()
    empty_rows = Rows(export.options)
    prefixes = [f"{name}." for name in redact_names(rows.variants).values()]
    for row, prefix in enumerate(prefixes if len(rows) > 1 else [""]):
        for name, (spec, cells) in metrics.items():
            _add_aggregate(export, prefix + name, cells[row], spec, empty_rows)
    return empty_rows
