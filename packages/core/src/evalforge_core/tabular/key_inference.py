"""Infers the case key from the data: what is unique within a run, and is no generated id."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations

from evalforge_core.exports.rows import BATCH_ROWS
from evalforge_core.models import metric_names as names
from evalforge_core.models.table_mapping import CaseKey
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.cells import is_text_cell
from evalforge_core.tabular.scan import TableScan
from evalforge_core.tabular.vocabulary import is_case_id_name
from evalforge_core.text import loose

# A column such as `group_id` that repeats more than this identifies groups, not cases.
_MAX_MEAN_REPEATS = 5
_MAX_ROWS_PER_CASE = 10
_MAX_KEY_CANDIDATES = 6
_PLACEHOLDER_IDS = names.build_word_set("unknown Unknown UNKNOWN undefined None none null N/A n/a")
# Versions 3 and 5 are derived from content, so they are stable.
_RANDOM_UUID = re.compile(r"(?i)[\da-f]{8}-?[\da-f]{4}-?[1467][\da-f]{3}-?[\da-f]{4}-?[\da-f]{12}$")


def select_named_key(scan: TableScan) -> tuple[CaseKey, CaseKey]:
    """Return the best key among those that the names suggest, and an earlier release's key."""
    layout, rows = scan.table.layout, scan.rows

    def select_proposal(row_count: int) -> CaseKey:
        return next(
            (key for key in layout.proposals[:-1] if _is_selective(scan, key.key[0], row_count)),
            layout.proposals[-1],
        )

    if layout.is_key_given or scan.has_parts or rows.options.id_column:
        return layout.case_key, CaseKey() if layout.has_nested_key else layout.case_key
    key = select_proposal(len(rows))
    former = CaseKey() if layout.has_nested_key else select_proposal(BATCH_ROWS)
    if key.key and not layout.has_input(key) and has_random_ids(scan, key.key[0]):
        for name in filter(is_case_id_name, scan.values.cells):
            texts = scan.values.get_texts(name)
            is_stable = all(texts) and not has_random_ids(scan, name)
            # With repeats, the other id may name a group. A single value names the run.
            if is_stable and len(set(texts)) > 1 and len(set(Counter(texts).values())) == 1:
                return key._replace(key=(name,)), former
        for name, cells in scan.sample.items():
            is_input = standard.column_use(name) == "input" and all(map(is_text_cell, cells))
            if is_input and name not in key.input and len(set(cells)) == len(cells) > 1:
                return key._replace(key=(name,)), former
    return key, former


def has_random_ids(scan: TableScan, name: str) -> bool:
    return are_random_ids(scan.sample.get(name, [""]))


def are_random_ids(cells: Iterable[object]) -> bool:
    return all(_RANDOM_UUID.search(str(cell)) for cell in cells)


def is_uninformative(scan: TableScan, key: CaseKey) -> bool:
    """Return whether all ids are placeholders, or many rows have one input and no id."""
    rows = scan.rows
    if key.key:
        return not key.input and set(rows.recheck_ids) <= _PLACEHOLDER_IDS
    return len(rows) > _MAX_ROWS_PER_CASE and rows.ids.count(rows.ids[0]) == len(rows)


def complete_key(scan: TableScan, key: CaseKey, variants: Sequence[str], used: set[str]) -> CaseKey:
    """Return `key` with the columns, other than `used`, that distinguish the cases it merges."""
    candidates = [n for n in scan.values.cells if n not in used and _may_identify(scan, n)]
    if not candidates:
        return key
    columns: list[Sequence[Hashable]] = [variants or [""] * len(scan.rows)]
    columns += [scan.rows.ids, scan.rows.recheck_ids] if any(key) else []
    sizes = set(Counter(zip(*columns, strict=True)).values())
    if sizes == {1}:
        return key
    if any(key) and len(sizes) == 1:  # Equal groups are repeats, unless they are numbered turns.
        candidates = list(filter(standard.is_turn_name, candidates))
    texts = {name: scan.values.get_texts(name) for name in candidates[:_MAX_KEY_CANDIDATES]}
    texts = {name: cells for name, cells in texts.items() if all(cells)}
    for added in (*combinations(texts, 1), *combinations(texts, 2)):
        has_turn = any(map(standard.is_turn_name, added))
        # Without a named key, two labels may be unique by coincidence, unlike two ids.
        if not (any(key) or has_turn or len(added) == 1 or all(map(is_case_id_name, added))):
            continue
        refined = set(Counter(zip(*columns, *map(texts.__getitem__, added), strict=True)).values())
        if refined == {1} or (any(key) and len(refined) == 1 and refined != sizes):
            return key._replace(key=tuple(n for n in scan.header if n in (*key.key, *added)))
    return key


def _is_selective(scan: TableScan, name: str, row_count: int) -> bool:
    texts = scan.values.get_texts(name)[:row_count]
    return _MAX_MEAN_REPEATS * len(set(texts)) >= len(texts)


def _may_identify(scan: TableScan, name: str) -> bool:
    if standard.is_turn_name(name):
        return name not in scan.export.options.baseline_metrics  # It was stored as a score.
    first = scan.sample.get(name, [None])[0]
    is_stamp = names.parse_metric_name(name).kind == "stamp" and not is_case_id_name(name)
    if is_stamp or name in scan.values.stamp_ranges or standard.is_verdict_label_name(name):
        return False
    is_system = standard.is_system_column(name) and not is_case_id_name(name)  # Not `prompt_id`.
    if is_system or loose(name) in standard.LABEL_COLUMNS:
        return False
    is_name = is_text_cell(first) and not any(names.is_sentence(str(c)) for c in scan.sample[name])
    return is_name and name not in scan.values.containers and not has_random_ids(scan, name)
