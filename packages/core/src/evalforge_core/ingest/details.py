"""Reads the details of cases (input, expected and actual output) back from their export."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import zip_longest
from typing import Any

lazy import msgspec

from evalforge_core import limits
from evalforge_core.gc_control import disable_gc
from evalforge_core.ingest.convert import convert
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.options import ConvertOptions
from evalforge_core.plugins.manager import Plugins, wrap_plugin_errors
from evalforge_core.redaction import redact_text
from evalforge_core.storage.source import StrPath, open_source, read_file_stamp
from evalforge_core.text import LONE_SURROGATE
lazy from evalforge_core.exports.export import Export

_CONTEXT_CHARACTERS = 200


def readable(value: Any) -> str | None:
    """Format `value`: a string as is, an object as `key: value` lines, anything else as JSON."""
    if value is None or value in ("", [], {}):
        return None
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_format_inline(item)}" for key, item in value.items())
    return _format_inline(value)


def _format_inline(value: Any) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


CaseKey = tuple[str, str | None]
"""A case's id, and its variant's name or None for any variant."""


def case_details(
    run: Artifact | StrPath,
    options: ConvertOptions,
    keys: Iterable[CaseKey],
    plugins: Plugins | None = None,
    *,
    full_answers: bool = False,
) -> dict[CaseKey, CaseDetails]:
    """Return the details of the cases in `keys`, from each case's worst repeat.

    `run` is an export's path or the artifact converted from it. A stored artifact has none.
    With `full_answers`, `actual` is not truncated.
    """
    plugins = plugins or Plugins()
    if not isinstance(run, Artifact):
        run = convert(run, options=options, plugins=plugins).artifact
    if not (run.cases and run.cases.origins):
        return {}
    requested = set(keys)
    case_ids = {case_id for case_id, _ in requested}
    repeats = defaultdict(list)
    for row, case_id in enumerate(run.cases.id):
        if case_id in case_ids:
            for key in {(case_id, run.cases.get_variant_name(row)), (case_id, None)} & requested:
                repeats[key].append(row)
    rows = {key: find_worst_row(run, indexes) for key, indexes in repeats.items()}
    return read_row_details(run, rows, options, plugins, full_answers=full_answers)


def read_row_details[K](
    run: Artifact,
    rows: Mapping[K, int],
    options: ConvertOptions,
    plugins: Plugins,
    *,
    full_answers: bool = False,
) -> dict[K, CaseDetails]:
    """Return the details of `rows` of `run.cases`, skipping files modified since conversion."""
    origins = run.cases.origins if run.cases else None
    if origins is None:
        return {}
    name = run.producer.name
    details: dict[K, CaseDetails] = {}
    for file, stamp in origins.stamps.items():
        indexes = {key: origins.index[n] for key, n in rows.items() if origins.file[n] == file}
        if not indexes or stamp is None or stamp != read_file_stamp(file):
            continue
        with (
            open_source(file) as source,
            disable_gc(),
            wrap_plugin_errors("adapter", name, UnicodeError, RecursionError, OSError),
        ):
            texts = plugins.adapter(name).details(Export(source, options), set(indexes.values()))
            details |= {
                key: _sanitize_details(texts[n], full_answers)
                for key, n in indexes.items()
                if n in texts
            }
    return details


def find_worst_row(run: Artifact, rows: Sequence[int]) -> int:
    """Return the one of `rows` that is worst on the most metrics. A missing score counts half."""
    assert run.cases is not None
    penalties = dict.fromkeys(rows, 0.0)
    for name, column in run.cases.columns.items():
        metric, cells = run.metrics.get(name), column.values
        if column.role != "score" or not cells or not metric:
            continue
        scores = {row: cell for row in rows if isinstance(cell := cells[row], float)}
        # For a neutral metric, a low score is more likely the failure.
        best = (min if metric.direction == "lower" else max)(scores.values(), default=None)
        for row in rows:
            penalties[row] += 0.5 if cells[row] is None else scores.get(row, best) != best
    return max(rows, key=penalties.__getitem__)


def truncate_answers(*pair: CaseDetails | None) -> list[CaseDetails | None]:
    """Truncate the full answers in `pair` so that both keep the text around their first difference.

    They are already redacted, so dropping a prefix cannot expose the rest of a secret.
    """
    first, second = (details.actual or "" if details else "" for details in pair)
    start = 0
    if max(len(first), len(second)) > limits.DETAIL_CHARACTERS:
        index = next((n for n, (a, b) in enumerate(zip_longest(first, second)) if a != b), 0)
        start = index - _CONTEXT_CHARACTERS if index > limits.DETAIL_CHARACTERS // 2 else 0
    return [
        details.model_copy(update={"actual": _truncate_text(details.actual, start)})
        if details and details.actual
        else details
        for details in pair
    ]


def _sanitize_details(details: CaseDetails, full_answer: bool) -> CaseDetails:
    fields = {
        name: _sanitize_list(v) if isinstance(v, list) else _sanitize_text(v) for name, v in details
    }
    if full_answer and details.actual:
        fields["actual"] = redact_text(LONE_SURROGATE.sub("\ufffd", details.actual))
    return CaseDetails.model_validate(fields)


def _sanitize_list(texts: list[str]) -> list[str]:
    items = list(filter(None, map(_sanitize_text, texts[: limits.DETAIL_ITEMS])))
    omitted_count = len(texts) - limits.DETAIL_ITEMS
    return [*items, f"and {omitted_count:,} more"] if omitted_count > 0 else items


def _sanitize_text(text: str | None) -> str | None:
    if not text:
        return text
    return redact_text(_truncate_text(LONE_SURROGATE.sub("\ufffd", text)))


def _truncate_text(text: str, start: int = 0) -> str:
    excerpt = f"...{text[start:]}" if start else text
    if len(excerpt) <= limits.DETAIL_CHARACTERS:
        return excerpt
    # The hash distinguishes two answers that differ only after the cutoff.
    suffix = f"... ({len(text):,} characters, hash {sha256(text.encode()).hexdigest()[:6]})"
    return excerpt[: limits.DETAIL_CHARACTERS - len(suffix)] + suffix
