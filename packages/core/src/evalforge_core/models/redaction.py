"""Applies redaction to every string of a run or a report."""

from collections.abc import Callable, Iterator, Mapping
from itertools import batched, chain
from operator import attrgetter, is_
from typing import Any

from pydantic import BaseModel

from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.redaction import may_contain_secret, redact_message, redact_names, redact_text

_BATCH_SIZE = 256
# Long columns of numbers or hashes, and the records that a baseline's columns are built from.
_SKIPPED_FIELDS = {
    "Cases": {"id", "variant", "content", "former", "marks", "reference"},
    "Column": {"values", "scoring"},
    "HistoryColumn": {"values", "scoring", "history"},
    "BaselineFile": {"cases"},
}


def redact_run(run: Artifact, *, is_stored: bool) -> Artifact:
    """Return `run` without secrets, keeping its case ids and, if `is_stored`, its digest."""
    variants = redact_names(run.cases.variants if run.cases else ())
    variants = {name: public for name, public in variants.items() if name != public}

    def redact(text: str) -> str:
        return variants.get(text) or redact_text(text)

    redacted = map_strings(run, redact)
    if redacted is run:
        return run
    changes: dict[str, Any] = {"stored_digest": run.digest()} if is_stored else {}
    if run.cases and redacted.cases and not run.cases.original_labels:
        changes["cases"] = redacted.cases.model_copy(update={"original_labels": run.cases.label})
    if isinstance(redacted, Baseline):
        records = map_strings(redacted.stored.cases, redact)
        changes["stored"] = redacted.stored.model_copy(update={"cases": records})
    return redacted.model_copy(update=changes)


def redact_report[T: BaseModel](report: T) -> T:
    """Return `report` without secrets from outside the runs, such as those in file names."""
    return map_strings(report, redact_message)


def map_strings[T](value: T, redact: Callable[[str], str] = redact_text) -> T:
    """Apply `redact` to all strings and keys. Return `value` itself if none changes."""
    strings = dict.fromkeys(chain.from_iterable(_iter_string_columns([value])))
    replacements = {
        text: redacted
        for batch in batched(strings, _BATCH_SIZE, strict=False)
        if may_contain_secret("\n".join(batch))
        for text in batch
        if (redacted := redact(text)) != text
    }
    return _replace_strings(value, replacements) if replacements else value


def _iter_string_columns(values: list[Any]) -> Iterator[list[str]]:
    """Yield the strings in `values`. Objects of one type are traversed together, by field."""
    types = set(map(type, values))
    for kind in types:
        if not issubclass(kind, (str, BaseModel, dict, list)):
            continue
        items: list[Any] = [v for v in values if type(v) is kind] if len(types) > 1 else values
        if issubclass(kind, str):
            yield items
        elif issubclass(kind, BaseModel):
            for name in _list_redacted_fields(kind):
                yield from _iter_string_columns(list(map(attrgetter(name), items)))
        else:
            yield from _iter_string_columns(list(chain.from_iterable(items)))
            if issubclass(kind, dict):
                yield from _iter_string_columns([*item.values() for item in items])


def _replace_strings[T](value: T, replacements: Mapping[str, str]) -> T:
    """Return `value` with `replacements` applied, sharing each part that has none."""
    result: Any = value
    if isinstance(value, str):
        result = replacements.get(value, value)
    elif isinstance(value, BaseModel):
        fields = {name: getattr(value, name) for name in _list_redacted_fields(type(value))}
        if (changes := _replace_strings(fields, replacements)) is not fields:
            result = value.model_copy(update=changes)
    elif isinstance(value, dict):
        columns = [list(value), list(value.values())]
        if (new_columns := _replace_strings(columns, replacements)) is not columns:
            result = dict(zip(*new_columns, strict=True))
    elif isinstance(value, list):
        items = [_replace_strings(item, replacements) for item in value]
        result = value if all(map(is_, items, value, strict=True)) else items
    return result  # type: ignore[no-any-return]


def _list_redacted_fields(model: type[BaseModel]) -> set[str]:
    return model.model_fields.keys() - _SKIPPED_FIELDS.get(model.__name__, set())
