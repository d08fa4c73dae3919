"""Infers a table's mapping from a scan of it."""

from collections.abc import Hashable, Sequence
from itertools import groupby

from evalforge_core.models import metric_names as names
from evalforge_core.models.table_mapping import CaseKey, TableMapping
from evalforge_core.tabular import key_inference, summary_metrics, variants
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.cells import parse_cell, parse_word
from evalforge_core.tabular.scan import TableScan

_IDENTIFIER_WORDS = names.build_word_set("model llm name id version provider used hash git")


def infer_mapping(scan: TableScan, *, is_generic: bool) -> TableMapping:
    """Infer the roles of all columns but the scores. Only a generic table has runs and judges."""
    layout, table = scan.table.layout, scan.table
    mapping = TableMapping(rows=table.rows_path, metric=table.metric_column)
    key, former = key_inference.select_named_key(scan)
    if scan.hashed_keys != {key} and not scan.has_parts:
        keyed = mapping.model_copy(update={"key": list(key.key), "input": list(key.input)})
        scan = TableScan(scan.export, scan.vocabulary, keyed)
    rows, options = scan.rows, scan.export.options
    cases: Sequence[Hashable] | None = rows.ids
    if rows.ids.count(None) == len(rows):
        cases = scan.cases.input_hashes if len(scan.cases.input_hashes) == len(rows) else None
    run = _find_run_column(scan, cases) if is_generic else None
    judges = [n for n in scan.values.distinct if is_generic and _is_judge_column(scan, n)]
    are_unique = cases is not None and len(set(cases)) == len(rows)
    selected = variants.infer_variant_columns(scan, cases, {run or ""}, are_unique=are_unique)
    variant_names = variants.build_variant_names(scan, selected)
    variant_count = len(set(variant_names) or {""})
    has_ids = any(rows.ids) or bool(scan.cases.input_hashes) or scan.has_parts
    are_aggregates = not has_ids and variant_count == len(rows)
    if scan.export.option("variant") and key == CaseKey(tuple(selected)) and not scan.has_parts:
        key = former = CaseKey()  # The option reassigns the only identifying column.
        are_aggregates = variant_count == len(rows)
    if are_aggregates:  # A stored baseline may contain a single row as a case.
        are_aggregates = len(rows) > 1 or "result_rows" not in options.baseline_metrics
    elif not has_ids:
        summary_metrics.reject_run_history(scan.header)
    if not (layout.is_key_given or options.id_column or are_aggregates):
        if variant_count == 1 and any(key) and key_inference.is_uninformative(scan, key):
            key, former = CaseKey(), former if key.key else CaseKey()
        elif is_generic and not (are_unique and any(key)):
            used = {*selected, *judges, *key.key, *key.input, run or ""}
            runs = scan.values.get_texts(run) if run else ()
            groups = [*map(str, zip(variant_names or runs, runs, strict=False))] or variant_names
            key = key_inference.complete_key(scan, key, groups, used)
    roles = {"aggregates": are_aggregates, "variant": selected, "run": run, "judge": judges}
    roles |= {"key": list(key.key), "input": list(key.input)}
    return mapping.model_copy(update=roles if former == key else roles | {"former_key": former})


def _find_run_column(scan: TableScan, cases: Sequence[Hashable] | None) -> str | None:
    """Return a revision column that is constant, or whose consecutive blocks repeat the cases."""
    for name in scan.values.cells if cases else ():
        if not standard.is_revision_name(name) or variants.is_baseline_variant(scan, name):
            continue
        texts = scan.values.get_texts(name)
        block_count = sum(1 for _ in groupby(texts))
        is_repeated = variants.varies_within_cases(zip(cases or (), texts, strict=True))
        if all(texts) and block_count == len(set(texts)) and (block_count == 1 or is_repeated):
            return name
    return None


def _is_judge_column(scan: TableScan, name: str) -> bool:
    words = set(names.split_words(name))
    if not (words & standard.JUDGE_WORDS and words <= standard.JUDGE_WORDS | _IDENTIFIER_WORDS):
        return False
    if words & {"eval", "evaluation", "scoring"} and not words & {"model", "llm"}:
        return False  # `eval_id` names a run.
    values = scan.values.list_words(name)
    are_names = (parse_cell(v).kind == "text" and not parse_word(v) for v in values)
    is_named = any(are_names) and not any(map(names.is_sentence, values))
    return is_named and name not in scan.values.containers and (len(words) > 1 or len(values) == 1)
