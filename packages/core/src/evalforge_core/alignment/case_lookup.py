"""Finds the case that a user names."""

import re
from collections.abc import Callable, Iterator

from evalforge_core.errors import InputError
from evalforge_core.models.cases import Cases
from evalforge_core.redaction import redact_text
from evalforge_core.text import counted, loose, plain, quote, quote_all, suggest

_ROW_NAME = re.compile(r"row_?#?(\d{1,18})")


def find_case_id(cases: Cases, name: str) -> str:
    """Return the id of the only case that `name` matches, by the strictest matcher with a hit."""
    for is_match in _iter_matchers(cases, name):
        rows = filter(is_match, reversed(range(len(cases.id))))
        labels = {cases.id[row]: cases.label[row] for row in rows}
        if len(labels) == 1:
            return next(iter(labels))
        if labels:
            needs_ids = len(set(labels.values())) < len(labels)
            ids = sorted(labels, key=labels.__getitem__)
            names = (labels[case_id] + f" (id {case_id})" * needs_ids for case_id in ids)
            raise InputError(
                f"{quote(name)} fits {counted(len(ids), 'case')}: {quote_all(names, 5)}",
                fix="give the id of one of them" if needs_ids else "give more of the label",
            )
    raise InputError(
        f"no case is named {quote(name)}. {suggest(name, cases.label)}",
        fix='give a label from the report or a part of it, the case\'s id, or "row N"',
    )


def _iter_matchers(cases: Cases, name: str) -> Iterator[Callable[[int], bool]]:
    origins, label = cases.origins, redact_text(name)
    yield lambda row: label in (cases.label[row], cases.id[row])
    if origins:
        yield lambda row: origins.native_id[row] == name
    if row_match := _ROW_NAME.fullmatch(loose(name)):
        if origins:
            yield lambda row: origins.row[row] == int(row_match[1])
        return  # "row 1" must not match "row 15" as a substring.
    # Reports print labels on one line and truncate long ones.
    labels = [loose(plain(label)) for label in cases.label]
    if substring := loose(plain(name).removesuffix("...").removesuffix("\u2026")):
        yield lambda row: labels[row] == substring
        yield lambda row: substring in labels[row]
