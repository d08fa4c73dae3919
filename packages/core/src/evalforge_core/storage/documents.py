"""Reads artifacts, baselines, flat summaries and reports."""

import re
from typing import Any

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import VERSION_KEY, Baseline
from evalforge_core.models.report import Report
from evalforge_core.models.summary import ARTIFACT_KEYS, FlatSummary, is_artifact
from evalforge_core.storage.source import Source, StrPath, open_source
from evalforge_core.storage.strict_json import parse_json, validate_json_value
from evalforge_core.storage.validation import translate_validation_errors
lazy from evalforge_core.storage.baseline_codec import build_baseline, parse_baseline

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def is_stored_run(source: Source) -> bool:
    """Return whether `source.preview` is an artifact, a baseline or a flat summary."""
    preview = source.preview
    if not isinstance(preview, dict) or source.is_json_lines:
        return False
    if VERSION_KEY in preview:
        return True
    if is_artifact(preview):
        return preview.keys() <= ARTIFACT_KEYS
    if preview.keys() == {"cases"}:  # An artifact whose keys were sorted.
        return isinstance(preview["cases"], dict) and "columns" in preview["cases"]
    summary = preview.get("summary")
    values = [value for key, value in preview.items() if key != "summary"]
    values += summary.values() if isinstance(summary, dict) else [summary]
    is_complete = source.size == len(source.head)
    types = set(map(type, values))
    return is_complete and bool(types & {int, float}) and not types & {dict, list}


def read_artifact(source: Source) -> Artifact:
    if isinstance(source.preview, dict) and VERSION_KEY in source.preview:
        return _read_baseline(source)
    text = _read_text(source, "an artifact")
    has_surrogate_escapes = "\\" in text and bool(_SURROGATE_ESCAPE.search(text))
    document = _parse_object(text, "an artifact")
    del text  # Frees up to 1 GiB.
    if document.keys() >= {"checks", "evidence"}:
        raise InputError("this is a report, not a run", fix="pass the export or its artifact")
    with translate_validation_errors(Artifact, "artifact"):
        if not is_artifact(document):
            validate_json_value(document, allow_nan=True)
            summary = FlatSummary.from_document(document)
            validate_json_value(summary.to_document())
            return summary
        # The model validates `cases` faster, but does not check them for surrogates.
        validate_json_value(
            {k: v for k, v in document.items() if k != "cases" or has_surrogate_escapes}
        )
        return Artifact.model_validate(document)


def _read_baseline(source: Source) -> Baseline:
    source.check_size(limits.ARTIFACT_BYTES, "a baseline")
    stored = parse_baseline(source.rewound().read())
    validate_json_value(stored.metadata)
    if stored.cases:
        columns = [m for m in stored.metrics.values() if m.role and m.figures is None]
        limits.validate_score_count(len(columns), len(stored.cases))
    return build_baseline(stored)


def load_report(path: StrPath) -> Report:
    """Read a report from the JSON file at `path`."""
    with open_source(path) as source, translate_validation_errors(Report, "report"):
        return Report.model_validate(_parse_object(_read_text(source, "a report"), "a report"))


def _read_text(source: Source, kind: str) -> str:
    source.check_size(limits.ARTIFACT_BYTES, kind)
    return source.rewound().read().decode()


def _parse_object(text: str, kind: str) -> dict[str, Any]:
    document = parse_json(text)
    if not isinstance(document, dict):
        raise InputError(f"{kind} must be a JSON object", fix="check that this is the right file")
    return document
