"""Fits a mapping to a file: applies the options, resolves the names and rejects a mismatch."""

from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.hashing import fingerprint
from evalforge_core.models.table_mapping import LAST_ROWS, NEWEST_FIRST, OLDEST_FIRST, TableMapping
from evalforge_core.tabular import variants
from evalforge_core.tabular.layout import resolve_column_option, split_option
from evalforge_core.tabular.scan import TableScan
from evalforge_core.tabular.vocabulary import ISO_DATE
from evalforge_core.text import loose, quote, quote_all

_REINITIALIZE = f"start again with `evalforge init RUN {Flag.REFRESH} {Flag.FORCE}`"
_ORDER_ADVICE = (
    f"pass `{Flag.ADAPTER_OPTION} order={NEWEST_FIRST}` "
    f"or `{Flag.ADAPTER_OPTION} order={OLDEST_FIRST}`"
)


def apply_column_options(scan: TableScan, mapping: TableMapping) -> TableMapping:
    """Return `mapping` in the file's spelling, with the roles that adapter options name."""
    export, spellings = scan.export, {loose(name): name for name in scan.header}
    run = mapping.run and spellings.get(loose(mapping.run), mapping.run)
    changes: dict[str, Any] = {"run": run}
    for role in ("key", "input", "variant", "judge"):
        changes[role] = [spellings.get(loose(name), name) for name in getattr(mapping, role)]
        if (columns := resolve_column_option(export, role, scan.header)) is not None:
            changes[role] = columns
    if scan.table.layout.is_key_given:
        changes |= {role: list(v) for role, v in scan.table.layout.case_key._asdict().items()}
    if export.option("run") == LAST_ROWS:
        changes["run"] = LAST_ROWS
    elif (columns := resolve_column_option(export, "run", scan.header)) is not None:
        changes["run"] = next(iter(columns), None)
    changes["variant"] = [name for name in changes["variant"] if name != changes["run"]]
    if changes["run"] in scan.values.cells and not mapping.first_run:
        changes["first_run"] = fingerprint(scan.values.get_texts(changes["run"])[0], 6)
    changes["ignore"] = list(dict.fromkeys([*mapping.ignore, *split_option(export, "ignore")]))
    return mapping.model_copy(update=changes)


def validate_fit(scan: TableScan, mapping: TableMapping) -> None:
    """Raise InputError if the scanned file lacks columns of `mapping`, or has new variants."""
    options, present = scan.export.options, set(map(loose, scan.header))
    roles = {} if options.id_column else {"key": mapping.key, "input": mapping.input}
    if options.allow_absent:  # A few records need not have every optional field.
        roles = {role: n for role, n in roles.items() if present.isdisjoint(map(loose, n))}
        roles = {} if mapping.key and "key" not in roles else roles
    else:
        roles |= {"variant": mapping.variant, "run": [mapping.run] if mapping.run else []}
        # A JSON file may have no error column until a row fails.
        if not (scan.export.source.is_json or scan.export.option("error")):
            roles["error"] = mapping.error
    for role, columns in roles.items():
        absent = [n for n in columns if loose(n) not in present and (role, n) != ("run", LAST_ROWS)]
        if absent:
            raise InputError(
                f"it does not fit the baseline's mapping: the {role} column {quote_all(absent)} is "
                f"missing, and its columns are {quote_all(scan.header, 12)}",
                fix=f"restore it, pass `{Flag.ADAPTER_OPTION} {role}=COLUMN` or "
                f"`{Flag.ADAPTER_OPTION} {role}=none`, or {_REINITIALIZE}",
            )
    if added := variants.find_unmapped_variants(scan, mapping):
        option = f"{Flag.ADAPTER_OPTION} variant={','.join([*mapping.variant, *added])}"
        raise InputError(
            f"it does not fit the baseline's mapping: its cases recur under {quote_all(added)}, "
            "which is no variant there",
            fix=f"pass {quote(option)}, or {_REINITIALIZE}",
        )


def select_latest_run(scan: TableScan, mapping: TableMapping) -> list[bool] | None:
    """Return the mask of the latest run's rows, or None if the file has a single run."""
    if not mapping.run:
        return None
    rows, order = scan.rows, scan.export.option("order") or _infer_order(scan)
    if order not in (None, OLDEST_FIRST, NEWEST_FIRST):
        raise InputError(f"the option `order` is {quote(order)}", fix=_ORDER_ADVICE)
    is_newest_first = order == NEWEST_FIRST
    if mapping.run == LAST_ROWS:
        if not any(rows.ids):
            cause = f"`run={LAST_ROWS}` needs a key, and the rows have none"
            raise InputError(cause, fix=f"pass `{Flag.ADAPTER_OPTION} key=COLUMN`")
        variant_names = variants.build_variant_names(scan, mapping.variant) or rows.ids
        cases = list(enumerate(zip(rows.ids, rows.recheck_ids, variant_names, strict=True)))
        latest = {*{case: row for row, case in cases[:: -1 if is_newest_first else 1]}.values()}
        mask = [row in latest for row in range(len(rows))]
    else:
        texts = scan.values.get_texts(mapping.run)
        name = texts[0 if is_newest_first else -1]
        mask = [text in (name, "") for text in texts]
        if not (order or all(mask) or fingerprint(texts[0], 6) == mapping.first_run):
            cause = f"{quote(mapping.run)} names several runs, and no date shows the latest"
            raise InputError(cause, fix=_ORDER_ADVICE)
    return None if all(mask) else mask


def _infer_order(scan: TableScan) -> str | None:
    """Return the order that all date columns agree on: a dataset's dates have any order."""
    ranges = {name: r for name, r in scan.values.stamp_ranges.items() if ISO_DATE.match(r[0])}
    samples = (list(map(str, scan.sample.get(name, ()))) for name in ranges)
    if ranges and all(first < last for first, last in ranges.values()):
        return OLDEST_FIRST
    is_descending = bool(ranges) and all(first > last for first, last in ranges.values())
    days = ([cell[:10] for cell in cells] for cells in samples)
    is_sorted = all(cells == sorted(cells, reverse=True) for cells in days)
    return NEWEST_FIRST if is_descending and is_sorted else None
