"""Pivots a long-form table (one row per score) to wide form (one column per metric)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.flags import Flag
from evalforge_core.limits import validate_score_count
from evalforge_core.models import metric_names as names
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.tabular import vocabulary
from evalforge_core.tabular.canonical import canonical
from evalforge_core.tabular.cells import parse_cell
from evalforge_core.tabular.columns import Batch, Columns
from evalforge_core.tabular.layout import resolve_column_option, split_option
from evalforge_core.text import loose, quote, to_text

_METRIC_COLUMNS = names.build_word_set(
    "metric metrics metric_name scorer scorer_name score_name measure"
)
# These may also group cases, or name them.
_AMBIGUOUS_METRIC_COLUMNS = names.build_word_set(
    "evaluator evaluator_name eval_name criterion criteria dimension aspect check check_name key"
)
_VALUE_COLUMNS = ("score", "value", "metric_value", "mean", "average", "rating", "result", "grade")
_MAX_NAME_LENGTH = 80


def pivot_long_form(
    batches: Iterator[Batch], export: Export, mapping: TableMapping | None
) -> Iterator[Batch]:
    """Yield `batches`, pivoted if a column contains metric names."""
    for path, group in groupby(batches, attrgetter("list_path")):  # Lists may differ in layout.
        for batch in _pivot_batches(next(group), group, export, mapping):
            yield batch._replace(list_path=path)


def _pivot_batches(
    first: Batch, rest: Iterator[Batch], export: Export, mapping: TableMapping | None
) -> Iterator[Batch]:
    explicit = resolve_column_option(export, "metric", first.columns)
    if explicit is None and mapping and not (mapping.metric and first.list_path):
        explicit = [name for name in first.columns if _is_named(name, mapping.metric)]
    keys = [*split_option(export, "key"), *(mapping.key if mapping else ())]
    # An earlier release stored a turn's number as a metric, such as `tone.turn`.
    stored = {name.rpartition(".")[2] for name in export.options.baseline_metrics}
    keys += (n for n in first.columns if vocabulary.is_turn_name(n) and n not in stored)
    metric = _find_metric_column(first.columns) if explicit is None else next(iter(explicit), None)
    if metric is None:
        return chain([first], rest)
    table = _concatenate([first, *rest])
    labels = [to_text(cell or "") for cell in table.columns[metric]]
    mask, labels = list(map(bool, labels)), _normalize_labels(labels, table, metric)
    table = table.select_rows(mask)
    others = {name: cells for name, cells in table.columns.items() if name != metric}
    cases = _assign_case_indexes(others, labels, [*keys, export.options.id_column])
    is_certain = explicit or loose(metric) in _METRIC_COLUMNS
    if not is_certain and len(set(cases)) == len(cases):
        return iter([table])
    wide = _build_wide_batch(table._replace(columns=others), labels, cases, keys)
    return iter([wide._replace(metric_column=metric)])


def _is_named(column: str, name: str | None) -> bool:
    return name is not None and loose(column) == loose(name)  # An index column has a blank name.


def _find_metric_column(columns: Columns) -> str | None:
    texts = [name for name, cells in columns.items() if _is_text_column(cells, allow_verdicts=True)]
    has_values = bool(_find_value_column(columns))
    for candidates in (_METRIC_COLUMNS, _AMBIGUOUS_METRIC_COLUMNS):
        for name in texts:
            is_sufficient = candidates is _METRIC_COLUMNS and _is_text_column(columns[name])
            if loose(name) in candidates and (has_values or is_sufficient):
                return name
    for name in texts:
        if loose(name) == "name" or vocabulary.INDEX_COLUMN.fullmatch(loose(name)):
            labels = {cell for cell in columns[name] if isinstance(cell, str)}
            short = [cell for cell in labels if len(cell) < 30 and "test" not in cell.lower()]
            if 2 * sum(map(names.is_score_name, short)) > len(labels):
                return name
    return None


def _is_text_column(cells: Sequence[Any], *, allow_verdicts: bool = False) -> bool:
    """`allow_verdicts` accepts metric names such as `correct`."""
    first = next(filter(None, cells), None)
    kind = parse_cell(first).kind if isinstance(first, str) else None
    return kind == "text" or (allow_verdicts and kind in ("verdict", "outcome"))


def _find_value_column(columns: Columns) -> str | None:
    spellings = {loose(name): name for name in columns}
    return next((spellings[key] for key in _VALUE_COLUMNS if key in spellings), None)


def _normalize_labels(labels: list[str], table: Batch, metric: str) -> list[str]:
    """Validate `labels` and return the nonblank ones, each in its most frequent spelling."""
    for row, label in enumerate(labels):
        is_unnamed = not label and any(to_text(c[row] or "") for c in table.columns.values())
        if is_unnamed or len(label) > _MAX_NAME_LENGTH:
            raise InputError(
                "the row's metric name is blank or too long",
                place=f"{table.format_location(row)}, column {quote(metric)}",
                fix=f"name it; if this is not a metric column, pass `{Flag.ADAPTER_OPTION} "
                "metric=none`",
            )
    rarest_first = sorted(Counter(labels).items(), key=lambda item: item[::-1])
    spelling = {loose(label): label for label, _ in rarest_first}
    normalized = {label: spelling[loose(label)] for label, _ in rarest_first}
    return [normalized[label] for label in labels if label]


def _concatenate(batches: list[Batch]) -> Batch:
    columns = {
        name: [cell for b in batches for cell in b.columns.get(name, [None] * len(b.row_numbers))]
        for name in dict.fromkeys(name for batch in batches for name in batch.columns)
    }
    return Batch(columns, batches[0].unit, [n for batch in batches for n in batch.row_numbers])


def _assign_case_indexes(
    columns: Columns, labels: list[str], given_keys: list[str | None]
) -> list[int]:
    """Return each row's index in the wide table: one per case, variant and repeat."""
    uses = {name: vocabulary.column_use(name) for name in columns}
    has_input = "input" in uses.values()
    key_columns = [
        name
        for name, use in uses.items()
        if use == "input" or name in given_keys or (use == "id" and not has_input)
    ]
    key_cells = (_to_canonical_strings(columns[name]) for name in key_columns)
    keys = _factorize([[0] * len(labels), *key_cells])
    # Another column joins the key if it splits one metric's rows without separating metrics.
    for name, cells in columns.items():
        is_result = uses[name] in ("output", "reason", "error") or _is_per_metric(name, cells)
        if name in key_columns or is_result:
            continue
        refined = _factorize([keys, _to_canonical_strings(cells)])
        splits_rows = len(set(_factorize([refined, labels]))) > len(set(_factorize([keys, labels])))
        if splits_rows and (len(set(refined)) < len(refined) or len(set(labels)) == 1):
            keys = refined
    seen = Counter[tuple[int, str]]()
    repeats = []
    for pair in zip(keys, labels, strict=True):
        repeats.append(seen[pair])
        seen[pair] += 1
    return _factorize([keys, repeats])


def _to_canonical_strings(cells: Sequence[Any]) -> list[str]:
    return [str(canonical(cell)) for cell in cells]


def _factorize(columns: list[Sequence[Any]]) -> list[int]:
    codes: dict[tuple[Any, ...], int] = {}
    return [codes.setdefault(row, len(codes)) for row in zip(*columns, strict=True)]


def _is_per_metric(name: str, cells: Sequence[Any]) -> bool:
    use, meaning = vocabulary.column_use(name), names.parse_metric_name(name)
    if use or loose(name) in _VALUE_COLUMNS:
        return use in (None, "reason")
    is_number = not _is_text_column(cells) and not vocabulary.INDEX_COLUMN.fullmatch(loose(name))
    return is_number and (meaning.is_quality or meaning.kind == "spread" or "threshold" in name)


def _build_wide_batch(table: Batch, labels: list[str], cases: list[int], keys: list[str]) -> Batch:
    per_metric = {n: c for n, c in table.columns.items() if n not in keys and _is_per_metric(n, c)}
    scores = [name for name in per_metric if vocabulary.column_use(name) is None]
    value = _find_value_column(per_metric) or (scores[0] if len(scores) == 1 else None)
    row_count = max(cases, default=-1) + 1
    validate_score_count(len(set(labels)) * len(per_metric), row_count)
    wide: dict[str, list[Any]] = {}
    for name, cells in table.columns.items():
        for case, label, cell in zip(cases, labels, cells, strict=True):
            target = name
            if name in per_metric:
                target = label if name == value else f"{label}.{name}"
                if target in table.columns and target not in per_metric:
                    target = f"{target}.{name}"
            if target not in wide:
                wide[target] = [None] * row_count
            if wide[target][case] in (None, ""):
                wide[target][case] = cell
    numbers = dict(zip(reversed(cases), reversed(table.row_numbers), strict=True))
    return Batch(wide, table.unit, [numbers[case] for case in range(row_count)])
