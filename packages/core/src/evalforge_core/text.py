"""Sanitizes, quotes and formats text and numbers for messages."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from unicodedata import normalize
lazy import difflib

from evalforge_core.redaction import redact_message

LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_BREAKS = re.compile(r"[\t\n\r\x0b\x0c\x85\u2028\u2029]+")
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LOG_COMMAND = re.compile(r"##(?=\w*\[)|(?<![^\s`]):(?=:)")
_WORD = re.compile(r"\w[\w./=-]*")
_SEPARATORS = re.compile(r"[\s_-]+")


def plain(text: str) -> str:
    """Return `text` as one line without control characters or CI log commands."""
    line = _UNPRINTABLE.sub("\ufffd", _BREAKS.sub(" ", text))
    return _LOG_COMMAND.sub(lambda marker: "# # " if marker[0] == "##" else ": ", line)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def quote(text: object) -> str:
    """Return `text` redacted, truncated and in backticks, which reporters need to be balanced."""
    redacted = redact_message(shorten(str(text), 1000).replace("`", "'"))
    return f"`{plain(shorten(redacted, 120))}`"


def quote_all(texts: Iterable[object], limit: int = 8) -> str:
    quoted = [quote(text) for text in texts]
    suffix = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + suffix


def sentence_parts(sentence: str) -> list[tuple[str, bool]]:
    """Split `sentence` at backticks, pairing each part with whether it is user text."""
    return [(part, bool(index % 2)) for index, part in enumerate(sentence.split("`"))]


def plain_sentence(sentence: str) -> str:
    """Return `sentence` as one sanitized line, without the backticks around single words."""
    line = ""
    for part, is_user_text in sentence_parts(sentence):
        # At the start of a line, even one word could be mistaken for a verdict.
        line += f"`{part}`" if is_user_text and not (line and _WORD.fullmatch(part)) else part
    return plain(line)


@lru_cache(maxsize=1024)  # Called for each column of each batch of table rows.
def loose(name: str) -> str:
    """Return `name` with its case, Unicode form and separators normalized."""
    return _SEPARATORS.sub("_", normalize("NFKC", name).strip().casefold())


_MAX_CHOICES = 5_000


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the `choices` closest to the mistyped `name`."""
    spellings = {loose(option): option for option in sorted(islice(choices, _MAX_CHOICES))}
    matches = difflib.get_close_matches(loose(name), spellings, n=3)
    matches = matches or [option for option in spellings if loose(name) in option][:3]
    if matches:
        return f"Did you mean {' or '.join(quote(spellings[option]) for option in matches)}?"
    return f"Known: {quote_all(spellings.values())}." if spellings else "There are none."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 4, *, signed: bool = False) -> str:
    """Format `value` with `digits` significant digits, or more to keep its integer part."""
    integer_digits = len(f"{abs(value):.0f}")
    precision = max(digits, integer_digits) if integer_digits <= 15 else digits
    return f"{value + 0.0:{'+' if signed and value else ''}.{precision}g}"


def count_distinguishing_digits(first: float, second: float) -> int:
    """Return the minimum precision, from 4 to 17, at which `first` and `second` differ."""
    return next((n for n in range(4, 17) if number(first, n) != number(second, n)), 17)


def to_text(value: object) -> str:
    """Convert a cell or field to text that does not depend on the file format."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()
