"""Escapes user text for Markdown. A report's sentences delimit it with backticks."""

import re

from evalforge_core.text import plain, sentence_parts, shorten


def markdown_code(text: str, length: int = 250) -> str:
    """Return `text` as a code span, which disables mentions, issue numbers, links and HTML."""
    # A backslash before a pipe would undo the pipe's escape in some table parsers.
    content = plain(shorten(text, length)).replace("\\|", "\\ |").strip()
    longest = max(map(len, re.findall("`+", content)), default=0)
    fence, padding = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{padding}{content or ' '}{padding}{fence}"


def markdown_sentence(sentence: str) -> str:
    return "".join(
        markdown_code(part) if is_user_text else re.sub(r"([\\*<>\[\]&])", r"\\\1", plain(part))
        for part, is_user_text in sentence_parts(sentence)
    )
