"""Locates the tables in a JSON document and detects their layouts."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec import Raw

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.json_metrics import extract_metrics
from evalforge_core.storage.lenient_json import decode
from evalforge_core.tabular import vocabulary
from evalforge_core.tabular.cells import parse_cell
from evalforge_core.tabular.columns import Columns, members
from evalforge_core.tabular.flatten import flatten_columns
from evalforge_core.text import loose, quote, quote_all, suggest

JsonPath = tuple[str, ...]
SHALLOW_JSON = dict[str, Raw] | list[Raw] | str | float | int | bool | None

_SPLIT_KEYS = {"columns", "index", "data"}
_SAMPLE_SIZE = 12
_MAX_DEPTH = 6
_MAX_RUNS = 50
_MIN_NAMED_ROWS = 8
_CASE_KEY = re.compile(r"(?i)(q|t|tc|id|case|test|task|sample|question|example|item)[-_ ]?\d+")
_ROWS_FIX = f"correct `{Flag.ADAPTER_OPTION} rows=PATH`"
# A list with such a name is a subset or an aggregate of the rows.
_DERIVED_LIST_WORDS = names.build_word_set(
    "failures failure failed failing errors wrong incorrect misses missed mistakes misclassified"
    " worst best passed successes regressions summary summaries aggregate aggregates breakdown by"
    " per categories history config positives negatives"
)
_CONTEXT_WORDS = names.build_word_set("retrieved sources docs documents chunks")
_RUN_NAME_WORDS = vocabulary.SYSTEM_WORDS | {"name"}
_CASE_WORDS = names.build_word_set("case question sample example query item row test task prompt")


class JsonTable(NamedTuple):
    path: JsonPath
    layout: Literal["records", "keyed", "columns", "split"]
    content: Any
    """Decoded one level deep: its members may still be Raw."""
    name: str = ""
    """Distinguishes the tables of one document."""

    def sample(self) -> Columns:
        if self.layout == "columns":
            return {key: _sample(decode_shallow(cells)) for key, cells in self.content.items()}
        if self.layout == "split":
            header = _decode_raw(self.content["columns"])
            rows = decode_shallow(self.content.get("data", []))
            cells = [row for row in _sample(rows) if isinstance(row, list)] or [header]
            return members([dict(zip(map(str, header), row, strict=False)) for row in cells])
        return members(_sample(self.content))


class JsonContents(NamedTuple):
    tables: list[JsonTable]
    summary: dict[str, Any]
    """The document without its lists and tables."""


def decode_shallow(value: Any) -> Any:
    """Decode one level of `value`. Its members stay Raw, since most are never accessed."""
    return decode(value, SHALLOW_JSON) if type(value) is Raw else value


def find_tables(root: Any, rows_path: str | None = None) -> JsonContents:
    """Return the candidate tables in `root`, or only those at `rows_path`."""
    if rows_path is None:
        return _search_node(root, ())
    parent, node = _resolve_path(root, rows_path)
    contents = _search_node(node, ())
    if isinstance(parent, dict) and not contents.summary:
        contents = contents._replace(summary=_search_node(parent, ()).summary)
    if not (contents.tables or isinstance(node, dict)):
        raise InputError(f"there are no rows at {quote(rows_path)}", fix=_ROWS_FIX)
    return contents


def filter_scored(tables: Iterable[JsonTable]) -> list[JsonTable]:
    return [table for table in tables if _find_score_columns(table)]


def select_mapped_tables(contents: JsonContents, path: str) -> list[JsonTable]:
    """Return the table at `path`, with any others that have all its scores: they are variants."""
    by_path = {".".join(table.path): table for table in contents.tables}
    if (table := by_path.get(path, by_path.get(""))) is None:
        raise InputError(
            f"it does not fit the baseline's mapping: there are no rows at {quote(path)}"
            + (f", only at {quote_all(by_path)}" if by_path else ""),
            fix=f"restore them, or pass `{Flag.ADAPTER_OPTION} rows=PATH`",
        )
    scores = _find_score_columns(table)
    tables = [t for t in contents.tables if scores and _find_score_columns(t) >= scores]
    return select_tables(contents._replace(tables=tables or [table]))


def select_tables(contents: JsonContents) -> list[JsonTable]:
    """Return the tables to concatenate. They need distinct names and similar columns."""
    tables = filter_scored(contents.tables) or contents.tables[:1]
    if len(tables) < 2:
        return tables
    depth = next(n for n in range(_MAX_DEPTH + 2) if len({t.path[n : n + 1] for t in tables}) > 1)
    named = [table._replace(name=table.name or "".join(table.path[depth:][:1])) for table in tables]
    score_names = [_find_score_columns(table) for table in tables]
    are_compatible = 2 * len(set.intersection(*score_names)) > len(set.union(*score_names))
    keys = {frozenset(key for key in table.sample() if has_case_keys([key])) for table in tables}
    are_compatible |= len(keys) == 1 and all(keys)
    labels = {table.name for table in named if not table.name.isdigit()}
    if not are_compatible or len(labels) < len(named):
        paths = [".".join(table.path) for table in tables]
        scored = [
            p for p, n in zip(paths, score_names, strict=True) if any(map(names.is_score_name, n))
        ]
        aggregates = extract_metrics(contents.summary).items()
        summaries = [m.path[0] for n, m in aggregates if m.path[1:] and names.is_score_name(n)]
        suggestion = (scored or summaries[:1] or paths)[-1]
        raise InputError(
            f"it contains several lists of results: {quote_all(paths)}",
            fix=f"choose one, as with `{Flag.ADAPTER_OPTION} rows={suggestion}`",
        )
    return named


def has_case_keys(keys: Iterable[str]) -> bool:
    """Return whether `keys` include an input or an id."""
    return any(vocabulary.column_use(key) in ("input", "id") for key in keys)


def _search_node(node: Any, path: JsonPath) -> JsonContents:
    if isinstance(node, list):
        return _search_list(node, path)
    if not isinstance(node, dict) or len(path) > _MAX_DEPTH:
        return JsonContents([], {})
    if not path or not _is_derived_list(path[-1]):
        if isinstance(decode_shallow(node.get("columns")), list) and node.keys() <= _SPLIT_KEYS:
            return JsonContents([JsonTable(path, "split", node)], {})
        if node and all(map(_is_object, node.values())) and (layout := _detect_layout(node, path)):
            return JsonContents([JsonTable(path, layout, node)], {})
    children = {key: decode_shallow(value) for key, value in node.items()}
    lists = {key: value for key, value in children.items() if isinstance(value, list)}
    contents = JsonContents([], {})
    if _is_columnar(lists, children, is_root=not path):
        contents.tables.append(JsonTable(path, "columns", lists))
        children = {key: value for key, value in children.items() if key not in lists}
    for key, value in children.items():
        if not isinstance(value, dict | list):
            contents.summary[key] = value
            continue
        tables, summary = _search_node(value, (*path, key))
        if not _is_derived_list(key):
            contents.tables.extend(tables)
        if summary:
            contents.summary[key] = summary
    return contents


def _search_list(items: list[Any], path: JsonPath) -> JsonContents:
    if not (items and _is_object(items[0])):
        return JsonContents([], {})
    records = JsonContents([JsonTable(path, "records", items)], {})
    if len(items) > _MAX_RUNS or has_case_keys(decode_shallow(items[0])):
        return records
    # Each item may be a complete run with nested rows.
    runs = [_search_node(decode_shallow(item), (*path, str(n))) for n, item in enumerate(items)]
    tables = [
        table._replace(name=_find_run_name(run.summary))
        for run in runs
        for table in run.tables
        if len(table.path) > len(path) + 1
        and has_case_keys(table.sample())
        and _CONTEXT_WORDS.isdisjoint(names.split_words(table.path[-1]))
    ]
    if not filter_scored(tables):
        return records
    by_name = {_find_run_name(run.summary): run.summary for run in runs}
    return JsonContents(tables, runs[0].summary if len(runs) == 1 else by_name)


def _detect_layout(node: dict[str, Any], path: JsonPath) -> Literal["keyed", "columns"] | None:
    """Return the layout of a dict of dicts, or None if it contains aggregates, not rows."""
    first = decode_shallow(next(iter(node.values())))
    if all(map(str.isdigit, node)) and (_has_row_keys(node) or "2" in node or has_case_keys(first)):
        return "keyed"
    is_flat = not any(map(_is_object, islice(first.values(), _SAMPLE_SIZE)))
    if any(loose(key) in vocabulary.INPUTS for key in node) and _has_row_keys(first):
        return "columns"
    first_keys = islice(first, _SAMPLE_SIZE)
    if is_flat and _has_row_keys(first) and not any(map(_is_aggregate_name, first_keys)):
        return "columns"
    has_verdicts = len(node) > 2 and any(
        type(decode_shallow(value)) is bool and names.is_score_name(key)
        for key, value in first.items()
    )
    has_sentence_keys = 2 * sum(map(names.is_sentence, node)) > len(node)
    is_numbered = all(map(_CASE_KEY.fullmatch, node))
    rows = map(decode_shallow, islice(node.values(), _SAMPLE_SIZE))
    is_case = len(node) > 1 and all(has_case_keys(first.keys() & row) for row in rows)
    return "keyed" if has_verdicts or has_sentence_keys or is_numbered or is_case else None


def _has_row_keys(keys: dict[str, Any]) -> bool:
    """Return whether `keys` are row indexes or ids, unlike the 1, 3 and 5 of recall at k."""
    is_numbered = bool(keys) and all(map(_CASE_KEY.fullmatch, keys))
    return "0" in keys or is_numbered or len(keys) >= _MIN_NAMED_ROWS


def _is_aggregate_name(key: str) -> bool:
    kind = names.parse_metric_name(key).kind
    return kind in ("spread", "measure", "setting") or names.is_score_name(key)


def _is_columnar(lists: dict[str, list[Any]], node: dict[str, Any], *, is_root: bool) -> bool:
    scalar_lists = [key for key, cells in lists.items() if cells and not _is_object(cells[0])]
    has_only_lists = is_root and len(lists) == len(node)
    if not scalar_lists or len(scalar_lists) < len(lists):
        return has_only_lists and bool(scalar_lists) and "user_input" in lists
    # Next to aggregate scores, a list contains their history or components.
    has_aggregates = any(names.is_score_name(key) for key in node if key not in lists)
    are_scores = is_root and not has_aggregates and any(map(names.is_score_name, scalar_lists))
    has_equal_lengths = len(set(map(len, lists.values()))) == 1
    return has_only_lists or (has_equal_lengths and (are_scores or has_case_keys(scalar_lists)))


def _is_derived_list(key: str) -> bool:
    parts = set(names.split_words(key))
    is_per_case = bool(parts & {"by", "per"} and parts & _CASE_WORDS) and "type" not in parts
    return bool(parts & _DERIVED_LIST_WORDS) and not is_per_case


def _find_run_name(summary: dict[str, Any]) -> str:
    for key, value in summary.items():
        if isinstance(value, str) and not _RUN_NAME_WORDS.isdisjoint(names.split_words(key)):
            return value
    return ""


def _find_score_columns(table: JsonTable) -> set[str]:
    """Return the columns of `table` that have a score's name, or scores in the first rows."""
    opaque_columns = {*vocabulary.INPUTS, *vocabulary.REFERENCES, *vocabulary.OUTPUTS}
    return {
        name
        for name, cells in flatten_columns(table.sample(), opaque_columns).items()
        if loose(name) not in opaque_columns
        and names.parse_metric_name(name).is_quality
        and (names.is_score_name(name) or _has_scores(name, cells))
    }


def _has_scores(name: str, cells: Iterable[Any]) -> bool:
    scores = (parse_cell(cell).score if isinstance(cell, str) else cell for cell in cells)
    is_metadata = vocabulary.is_case_metadata(name.rpartition(".")[0])
    return not is_metadata and any(isinstance(score, int | float) for score in scores)


def _resolve_path(root: Any, path: str) -> tuple[Any, Any]:
    """Return the parent of the value at the dotted `path`, and that value."""
    parent, node, rest = None, root, path.strip().removeprefix("$").strip(".")
    while rest:
        step = rest.partition(".")[0]
        if isinstance(node, list) and re.fullmatch(r"-?\d{1,9}", step):
            child = node[int(step) :][:1] if -len(node) <= int(step) else []
        else:
            keys = list(node) if isinstance(node, dict) else []
            step = max((k for k in keys if f"{rest}.".startswith(f"{k}.")), key=len, default=step)
            child = [node[step]] if step in keys else []
        if not child:
            suggestion = suggest(step, node) if isinstance(node, dict) else ""
            cause = f"the option `rows` names {quote(step)}, which does not exist. {suggestion}"
            raise InputError(cause.strip(), fix=_ROWS_FIX)
        parent, node, rest = node, decode_shallow(child[0]), rest[len(step) + 1 :]
    return parent, node


def _is_object(value: Any) -> bool:
    return bytes(memoryview(value)[:1]) == b"{" if type(value) is Raw else isinstance(value, dict)


def _sample(values: Any) -> list[Any]:
    items = values.values() if isinstance(values, dict) else values
    is_container = isinstance(values, dict | list)
    return list(map(_decode_raw, islice(items, _SAMPLE_SIZE))) if is_container else []


def _decode_raw(value: Any) -> Any:
    return decode(value) if type(value) is Raw else value
