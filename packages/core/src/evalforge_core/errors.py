"""The exceptions that callers are expected to handle."""

from typing import Self

lazy from evalforge_core.redaction import redact_message


class EvalForgeError(Exception):
    """An error with its `file`, its location in that file (`place`), `cause` and `fix`."""

    def __init__(self, cause: str, *, fix: str = "", file: str = "", place: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.file = file
        self.place = place

    def add_location(self, location: str) -> Self:
        """Prefix `place` with the enclosing `location`, and return this error."""
        self.place = location if self.place in ("", location) else f"{location}, {self.place}"
        return self

    def format_lines(self) -> list[str]:
        message = ": ".join(map(redact_message, filter(None, (self.file, self.place, self.cause))))
        return [message, f"Fix: {redact_message(self.fix)}"] if self.fix else [message]

    def __str__(self) -> str:
        return "\n".join(self.format_lines())


class InputError(EvalForgeError):
    """Invalid input, usage or I/O: exit code 2."""


class EvaluationError(InputError):
    """The evaluator ran, and gave no usable result."""


class PluginError(EvalForgeError):
    """A bug in a plugin: exit code 3."""
