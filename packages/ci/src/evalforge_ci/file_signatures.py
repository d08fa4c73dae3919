"""Detection of the files that EvalForge wrote, by their content.

This module imports only the standard library, so the Action can use it after a failed install.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalforge_ci.paths import is_nonempty_file, resolve_path

_FORMAT_NAME = re.compile(rb"evalforge\.(canonical-json|history)\.v")
_HEAD_BYTES = 4096
# Patterns for the start and end of each built-in report, in every release. Both must match, so
# that a log that embeds a report is not detected as one.
_REPORT_SIGNATURES = {
    "json": (r'\{\s*"schema_version": "[\d.]+",\s*"policy_name":', r"\n\}\n"),
    "junit": (r"<\?xml [^>]*>\s*<testsuites ", r"</testsuites>\n"),
    "sarif": (r'\{\s*"\$schema": "[^"]*sarif[^}]*"name": "EvalForge"', r"\n\}\n"),
    "markdown": (r"## \S+ EvalForge: ", r"` \|\n\n</details>\n"),
    "html": (r"<!doctype html>(?s:.*)<title>(PASSED|BLOCKED): ", r"</html>\n"),
    "terminal": (r"(PASSED|BLOCKED): ", r"\n  (candidate|baseline)\.\w+  .*\n(\n(.+:  .+\n)+)?"),
}
BUILT_IN_REPORTS = tuple(_REPORT_SIGNATURES)
_OTHER_SIGNATURES = (
    (r'\{\s*"comparison_version": \d+,\s*"digest_format":', r"\n\}\n"),
    (r"## EvalForge comparison\n", r"` \|\n\n</details>\n"),
    (r"<!doctype html>(?s:.*)<title>EvalForge comparison: ", r"</html>\n"),
    (r'\{\s*"format": "evalforge\.history\.v', r"\n\}\n"),
    (r"<!doctype html>(?s:.*)<title>EvalForge history: ", r"</html>\n"),
)
_ARTIFACT = r'\{\s*("\$schema": "[^"]*",\s*)?"schema_version": "[\d.]+",\s*"producer":'
_BASELINE = r'\{\s*("\$schema": "[^"]*",\s*)?"baseline_version": \d+,\s*"producer":'


def remove_reports(paths: Iterable[Path]) -> None:
    """Remove each of `paths` that is a report of an earlier run."""
    for target in map(resolve_path, filter(is_nonempty_file, paths)):
        if _is_report(target):
            with suppress(OSError):
                try:
                    target.unlink()
                except PermissionError:  # A file in a read-only directory can still be truncated.
                    os.truncate(target, 0)
                get_checksum_path(target).unlink()


def _is_report(path: Path) -> bool:
    """Return whether `path` is a built-in report, or matches its checksum file."""
    try:
        checksum_path = get_checksum_path(path)
        if not (_match_end_patterns(_read_head(path)) or checksum_path.is_file()):
            return False
        content = path.read_bytes()
        return is_built_in_report(content) or checksum_path.read_bytes() == format_checksum(content)
    except OSError:
        return False


def is_built_in_report(content: bytes) -> bool:
    patterns = _match_end_patterns(_decode(content[:_HEAD_BYTES]))
    tail = _decode(content[-_HEAD_BYTES:])
    has_end = any(re.search(rf"{end}\Z", tail) for end in patterns)
    return has_end and bool(_FORMAT_NAME.search(content))


def is_artifact(path: Path) -> bool:
    return bool(re.match(_ARTIFACT, _read_head(path)))


def is_stored_run(path: Path) -> bool:
    return bool(re.match(f"{_ARTIFACT}|{_BASELINE}", _read_head(path)))


def get_checksum_path(report: Path) -> Path:
    """Return the checksum file that identifies a plugin's `report`, which has no signature."""
    return report.with_name(f".{report.name[:80]}.evalforge")


def format_checksum(content: bytes) -> bytes:
    return f"EvalForge wrote sha256:{hashlib.sha256(content).hexdigest()}\n".encode()


def _read_head(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return _decode(file.read(_HEAD_BYTES))
    return ""


def _match_end_patterns(head: str) -> list[str]:
    """Return the end pattern of each format whose start pattern matches `head`."""
    signatures = (*_REPORT_SIGNATURES.values(), *_OTHER_SIGNATURES)
    return [end for start, end in signatures if re.match(start, head)]


def _decode(content: bytes) -> str:
    return content.decode(errors="replace").replace("\r\n", "\n")
