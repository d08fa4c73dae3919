"""The runner interface: the event payload, log lines, annotations, outputs and the job summary."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
_LOG_COMMAND = re.compile(r"##(?=\w*\[)|(?<![^\s`]):(?=:)")
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
_MAX_MESSAGE_LENGTH = 4000
_MAX_PROPERTY_LENGTH = 1000


def get_event_value(*keys: str) -> Any:
    """Return the value at the path `keys` in the event payload, or None."""
    try:
        value = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        for key in keys:
            value = value[key]
    except KeyError, OSError, TypeError, ValueError:
        return None
    return value


def get_default_branch() -> str:
    """Return the default branch, or "". A schedule runs on it, and its payload may not name it."""
    if os.environ.get("GITHUB_EVENT_NAME") == "schedule":
        return os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")
    return str(get_event_value("repository", "default_branch") or "")


def sanitize_text(text: str) -> str:
    """Return `text` as one line without control characters or workflow commands.

    Core has an equivalent, but this must also work when the install has failed.
    """
    line = _CONTROL_CHARACTERS.sub(" ", text)
    return _LOG_COMMAND.sub(lambda marker: "# # " if marker[0] == "##" else ": ", line)


def write_log(text: str) -> None:
    for line in text.splitlines():
        print(sanitize_text(line), flush=True)


def write_annotation(
    level: str, message: str, title: str = "EvalForge", **location: object
) -> None:
    properties = ",".join(
        f"{name}={sanitize_text(str(value))[:_MAX_PROPERTY_LENGTH].translate(_PROPERTY_ESCAPES)}"
        for name, value in {**location, "title": title}.items()
    )
    text = "\n".join(map(sanitize_text, message.splitlines()))[:_MAX_MESSAGE_LENGTH]
    print(f"::{level} {properties}::{text.translate(_MESSAGE_ESCAPES)}", flush=True)


def set_outputs(values: Mapping[str, str]) -> None:
    """Set step outputs. Each of `values` must be a single line."""
    _append_to_file("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in values.items()))


def append_summary(markdown: str) -> None:
    _append_to_file("GITHUB_STEP_SUMMARY", markdown)


def _append_to_file(variable: str, text: str) -> None:
    try:
        with Path(os.environ[variable]).open("ab") as file:
            file.write(text.encode(errors="replace"))
    except (KeyError, OSError) as error:
        write_annotation("warning", f"{variable} could not be written: {error!r}")
