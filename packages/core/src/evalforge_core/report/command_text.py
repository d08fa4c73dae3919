"""Decides whether a user's shell command can be repeated in a report."""

import os
import re
lazy import shutil

PLACEHOLDER = "COMMAND"
_HARMLESS_WORD = re.compile(
    r"-[A-Z]|--?[a-z][a-z-]*|\$\{?\w+\}?|\d{1,4}|[&|;<>]+|run|ci|install|test"
)


def mask_command(command: str) -> str:
    """Return `command` if each word is a flag, variable, file or program, and so no secret."""
    words = (word.strip("\"'") for word in command.split())
    is_harmless = all(
        _HARMLESS_WORD.fullmatch(word) or os.path.lexists(word) or shutil.which(word)
        for word in words
    )
    return command if is_harmless and command.isprintable() else PLACEHOLDER
