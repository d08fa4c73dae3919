"""Builds `EVALFORGE_PATTERN`, which selects cases by name in the evaluator."""

import re
from collections.abc import Iterable

from evalforge_core import limits
from evalforge_core.redaction import HASH_SUFFIX, PLACEHOLDER
from evalforge_core.text import shorten

# Linux allows 128 KiB in one variable, and Windows 32,767 characters.
_MAX_PATTERN_BYTES = 30_000
_WILDCARD = r"[\s\S]*"
# Python's whitespace includes these control characters, and JavaScript's does not.
_WHITESPACE = r"[\s\x1c-\x1f\x85]"
MATCH_ALL = f"^{_WILDCARD}$"


def build_pattern(labels: Iterable[str]) -> str:
    """Return an anchored regex, for Python and JavaScript, of the original names of `labels`.

    Whitespace may differ, and a truncated or redacted part matches any text.
    """
    names = "|".join(dict.fromkeys(map(_build_alternative, labels)))
    names = names if len(names.encode()) <= _MAX_PATTERN_BYTES else _WILDCARD
    return f"^{_WHITESPACE}*(?:{names}){_WHITESPACE}*$"


def _build_alternative(label: str) -> str:
    label = shorten(re.sub(HASH_SUFFIX, "", label).strip(), limits.LABEL_CHARACTERS)
    literals = re.split(rf"(?:\*+(?:@\w*)?)?\.\.\.\Z|(?:{PLACEHOLDER})+", label)
    return _WILDCARD.join(map(_escape_literal, literals))


def _escape_literal(text: str) -> str:
    text = re.sub(r"[\\^$.|?*+()\[\]{}/]", r"\\\g<0>", text)
    text = re.sub(r"[ \t\r\n]+", r"\\s+", text)
    return re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", text)
