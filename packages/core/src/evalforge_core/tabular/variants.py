"""Detects the columns that identify variants, such as the model or the prompt."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

from evalforge_core import limits
from evalforge_core.models import metric_names as names
from evalforge_core.models.hashing import fingerprint
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.tabular.cells import parse_cell
from evalforge_core.tabular.layout import resolve_column_option
from evalforge_core.tabular.scan import TableScan
from evalforge_core.tabular.summary_metrics import has_size_column
from evalforge_core.tabular.vocabulary import VARIANT_COLUMNS, is_system_column, is_turn_name
from evalforge_core.text import loose, to_text

_MIN_CASES_PER_SETTING = 3
_MAX_NAME_WORDS = 6
_MIN_BALANCED_FRACTION = 0.9
_AGGREGATE_WORDS = names.build_word_set("avg mean average summary n")
_RUN_LABELS = names.build_word_set("label tag run_name run_label run_tag")


def infer_variant_columns(
    scan: TableScan,
    cases: Sequence[Hashable] | None,
    excluded: Collection[str],
    *,
    are_unique: bool,
) -> list[str]:
    """Return the variant columns. `cases` is None if rows have no identity."""
    values, row_count = scan.values, len(scan.rows)
    if (explicit := resolve_column_option(scan.export, "variant", values.distinct)) is not None:
        return explicit
    ordered = sorted(values.distinct.keys() - excluded, key=lambda n: (_rank_column(n), loose(n)))
    selected = []
    if not are_unique:
        varying = {
            name: _format_column(scan, name)
            for name in ordered
            if len(values.list_words(name)) > 1 and _may_be_variant(scan, name)
        }
        if cases is None:
            selected = (
                _find_run_label_column(varying, scan.header)
                or _find_sweep_keys(varying, row_count, has_size_column(scan.header))
                or _find_balanced_columns(varying)
            )
        else:
            selected = _find_crossed_columns(scan, varying, cases)
    constant = [
        n for n in ordered if loose(n) in VARIANT_COLUMNS and len(values.list_words(n)) == 1
    ]
    return selected or constant[:1]


def find_unmapped_variants(scan: TableScan, mapping: TableMapping) -> list[str]:
    """Return the system columns under which cases recur, and that `mapping` would pool."""
    rows, mapped = scan.rows, {*mapping.variant, *mapping.key, *mapping.ignore}
    varying = {
        name: _format_column(scan, name)
        for name in scan.values.distinct
        if name not in mapped and is_system_column(name) and len(scan.values.list_words(name)) > 1
        if _may_be_variant(scan, name)
    }
    if scan.export.option("variant") or not (varying and all(rows.ids)):
        return []
    variant_names = build_variant_names(scan, mapping.variant) or rows.ids
    cases = list(zip(rows.ids, rows.recheck_ids, variant_names, strict=True))
    return _find_crossed_columns(scan, varying, cases)


def build_variant_names(scan: TableScan, columns: Sequence[str]) -> list[str]:
    """Return each row's name under `columns`, or [] without any. A sole name fills the blanks."""
    columns = [name for name in columns if name in scan.values.cells]
    if len(columns) == 1:
        [name] = columns
        values = scan.values.distinct.get(name) or set(scan.values.cells[name])
        if len(distinct := {_format_value(name, value) for value in values} - {""}) < 2:
            return list(distinct) * len(scan.rows)
    cells = [_format_column(scan, name) for name in columns]
    return list(map(" / ".join, zip(*cells, strict=True)))


def is_baseline_variant(scan: TableScan, name: str) -> bool:
    """Return whether a baseline without a mapping was stored with `name` as a variant column."""
    parts = {*variant.split(" / ") for variant in scan.export.options.baseline_variants}
    return any(_format_value(name, value) in parts for value in scan.values.distinct.get(name, ()))


def _may_be_variant(scan: TableScan, name: str) -> bool:
    """Reject turns, lists and prose, unless the name shows a prompt or a configuration."""
    words = scan.values.list_words(name)
    is_output = name in scan.values.containers or any(
        len(word.split()) > _MAX_NAME_WORDS or word[0] == "[" for word in words
    )
    is_setting = is_system_column(" ".join(names.split_words(name)[-1:]))
    is_excluded = is_output and not is_setting
    return is_baseline_variant(scan, name) or not (is_turn_name(name) or is_excluded)


def _format_column(scan: TableScan, name: str) -> list[str]:
    cells = scan.values.cells[name]
    formatted = {value: _format_value(name, value) for value in {*cells, None}}
    return [*map(formatted.__getitem__, cells), *[""] * (len(scan.rows) - len(cells))]


def _format_value(column: str, value: Any) -> str:
    text = "" if value is None else to_text(value)
    is_prose = len(text.split()) > _MAX_NAME_WORDS or len(text) > limits.LABEL_CHARACTERS
    if is_prose:  # Prompt text is never stored.
        return f"{column.strip()} {fingerprint(text, 6)}"
    is_bare = loose(column) not in VARIANT_COLUMNS and parse_cell(text).score is not None
    return f"{loose(column)}={text}" if is_bare else text


def _rank_column(name: str) -> int:
    key = loose(name)
    if key in VARIANT_COLUMNS:
        return VARIANT_COLUMNS.index(key)
    return len(VARIANT_COLUMNS) + (not is_system_column(name))


def _find_crossed_columns(
    scan: TableScan, varying: dict[str, list[str]], cases: Sequence[Hashable]
) -> list[str]:
    selected = []
    groups = list(cases)
    for name, cells in varying.items():
        refined: list[Hashable] = list(zip(groups, cells, strict=True))
        if len(set(refined)) == len(set(groups)) or not _is_crossed(name, set(cells), refined):
            continue
        # A setting gives each case the same number of rows under each value; an output does not.
        sizes = Counter(Counter(refined).values())
        is_balanced = max(sizes.values()) >= _MIN_BALANCED_FRACTION * sizes.total()
        if is_balanced or is_system_column(name) or is_baseline_variant(scan, name):
            selected.append(name)
            groups = refined
    return selected


def _is_crossed(name: str, values: Collection[str], pairs: list[Any]) -> bool:
    """Return whether `name` varies within most cases, as a setting does and an output does not."""
    if loose(name) in VARIANT_COLUMNS:
        return True
    kind = names.parse_metric_name(name).kind
    is_numbered = all(any(map(str.isdigit, value)) for value in values)
    if (kind == "stamp" and is_numbered and not is_system_column(name)) or kind == "measure":
        return False  # These are repeats.
    if all("=" in value for value in values) and kind != "setting":
        value_counts = Counter(case for case, _ in set(pairs)).values()
        is_full = set(value_counts) == {len(values)}
        return is_full and len(value_counts) >= _MIN_CASES_PER_SETTING
    return varies_within_cases(pairs)


def varies_within_cases(pairs: Iterable[tuple[Hashable, str]]) -> bool:
    counts = Counter(case for case, _ in set(pairs)).values()
    return 2 * sum(count > 1 for count in counts) > len(counts)


def _find_run_label_column(columns: dict[str, list[str]], header: Collection[str]) -> list[str]:
    """Return the column that labels each row uniquely, if rows contain settings or means."""
    has_means = any(not _AGGREGATE_WORDS.isdisjoint(names.split_words(name)) for name in header)
    if not (has_means or any(names.parse_metric_name(name).kind == "setting" for name in columns)):
        return []
    return [
        name
        for name, cells in columns.items()
        if loose(name) in _RUN_LABELS and len(set(cells)) == len(cells)
    ][:1]


def _find_sweep_keys(columns: dict[str, list[str]], row_count: int, are_groups: bool) -> list[str]:
    """Return the columns that identify the rows of a parameter sweep or of group aggregates."""
    selected: list[str] = []
    for name, cells in columns.items():
        kind = names.parse_metric_name(name).kind
        is_setting = kind == "setting" or "size" in names.split_words(name)
        if is_setting or is_system_column(name) or (are_groups and kind != "stamp"):
            selected += [name] if is_setting or not any("=" in cell for cell in cells) else []
        if selected and len(_count_groups(columns, selected)) == row_count:
            return selected
    return []


def _count_groups(columns: dict[str, list[str]], keys: list[str]) -> Counter[tuple[str, ...]]:
    return Counter(zip(*map(columns.__getitem__, keys), strict=True))


def _find_balanced_columns(columns: dict[str, list[str]]) -> list[str]:
    """Return the system columns that partition the rows into groups of equal size."""
    selected: list[str] = []
    for name in filter(is_system_column, columns):
        if any("=" in cell for cell in columns[name]):
            continue
        sizes = _count_groups(columns, [*selected, name])
        if len(sizes) > len(_count_groups(columns, selected)) and len(set(sizes.values())) == 1:
            selected.append(name)
    return selected
