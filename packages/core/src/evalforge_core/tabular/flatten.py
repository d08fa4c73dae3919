"""Flattens nested objects into separate columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from evalforge_core.models import metric_names as names
from evalforge_core.tabular.canonical import canonical
from evalforge_core.tabular.columns import Columns, members
from evalforge_core.tabular.vocabulary import INPUTS, REFERENCES
from evalforge_core.text import loose

_WRAPPERS = ("scores", "metrics")
_SCORE_LIST_WORDS = names.build_word_set("scores metrics evaluations evals results feedback grades")
_NAME_KEYS = ("name", "metric", "metric_name", "key", "criterion", "evaluator")
_SCORE_KEYS = ("score", "value")
_MIN_DYNAMIC_KEYS = 8
_MAX_DEPTH = 4


def flatten_columns(columns: Columns, opaque_columns: set[str], depth: int = 0) -> Columns:
    """Expand objects: `judge: {"score": 1, "tone": 4}` becomes `judge` and `judge.tone`.

    `opaque_columns` (inputs and outputs) are never expanded. A column with dynamic keys, such
    as claims or document ids, is added to that set.
    """
    flat: dict[str, Sequence[Any]] = {}
    for name, cells in columns.items():
        is_opaque = depth >= _MAX_DEPTH or loose(name) in opaque_columns
        objects = None if is_opaque else _to_objects(name, cells)
        if objects and name not in _WRAPPERS and _has_dynamic_keys(objects):
            opaque_columns.add(loose(name))
            objects = None
        if objects is None:
            flat[name] = cells
            continue
        is_wrapper = name in _WRAPPERS or (name.isdigit() and len(columns) == 1)
        children = {str(key): column for key, column in members(objects).items()}
        score_key = next((key for key in _SCORE_KEYS if key in children), None)
        if score_key and not is_wrapper:
            # A row may contain a bare score or a failure marker instead of an object.
            rows = zip(children.pop(score_key), objects, cells, strict=True)
            flat[name] = [score if isinstance(item, dict) else cell for score, item, cell in rows]
        for key, child in flatten_columns(children, {*INPUTS, *REFERENCES}, depth + 1).items():
            is_unique = is_wrapper and key not in columns and key not in flat
            flat[name if not key else key if is_unique else f"{name}.{key}"] = child
    return flat


def list_column_names(records: list[dict[str, Any]]) -> Sequence[Collection[str]]:
    """Return each record's keys, including those inside a wrapper such as `scores`."""
    column_names: Sequence[Collection[str]] = records
    for wrapper in _WRAPPERS:
        if objects := _to_objects(wrapper, [record.get(wrapper) for record in records]):
            column_names = [
                {*outer, *inner} - {wrapper} if isinstance(inner, dict) else outer
                for outer, inner in zip(column_names, objects, strict=True)
            ]
    return column_names


def _to_objects(name: str, cells: Sequence[Any]) -> Sequence[Any] | None:
    """Return `cells` as dicts, or None if the column contains no objects."""
    first = next(filter(None, cells), None)
    if type(first) in (int, float, bool):
        return None
    is_score_list = not _SCORE_LIST_WORDS.isdisjoint(names.split_words(name)[-1:])
    if isinstance(first, str) and first[0] in "[{" and is_score_list:
        cells = list(map(canonical, cells))  # CSV stores them serialized.
        first = next(filter(None, cells), None)
    if isinstance(first, list):
        has_names = is_score_list and _index_by_metric_name(first)
        return list(map(_index_by_metric_name, cells)) if has_names else None
    return cells if dict in map(type, cells) else None


def _has_dynamic_keys(objects: Sequence[Any]) -> bool:
    nonempty = [item for item in objects if item and isinstance(item, dict)]
    keys = Counter(chain.from_iterable(nonempty))
    if len(keys) > max(_MIN_DYNAMIC_KEYS, 3 * max(map(len, nonempty), default=0)):
        return True
    return any(
        count < max(2, len(nonempty)) and names.is_sentence(key) for key, count in keys.items()
    )


def _index_by_metric_name(items: Any) -> dict[str, Any] | None:
    """Convert `items` to a dict keyed by metric name, or return None if they have no names."""
    if not (items and isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        return None
    key = next((key for key in _NAME_KEYS if all(key in item for item in items)), None)
    if key is None:
        return None
    return {str(item[key]): {k: v for k, v in item.items() if k != key} for item in items}
