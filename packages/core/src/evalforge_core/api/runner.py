"""How to evaluate a suite."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.report.command_text import mask_command
from evalforge_core.storage.source import StrPath


@dataclass(frozen=True)
class Runner:
    """A shell `command` that writes `results`, or the name of an `evaluator` with `arguments`."""

    command: str | None = None
    results: StrPath | None = None
    evaluator: str | None = None
    arguments: Sequence[str] = ()
    setup: str | None = None
    """A shell command that prepares a checkout of the base revision."""
    working_directory: StrPath = os.curdir

    def __post_init__(self) -> None:
        is_command = self.command and self.command.strip() and self.results and not self.arguments
        if not (is_command if not self.evaluator else not (self.command or self.results)):
            cause = f"it needs an evaluator's name, or else both {Flag.COMMAND} and {Flag.RESULTS}"
            raise InputError(cause, fix="see `evalforge run --help`")

    def to_arguments(self, *options: str) -> list[str]:
        """Return the arguments of `evalforge run` for a next step, with `options`."""
        setup = [Flag.SETUP, mask_command(self.setup)] if self.setup else []
        if self.evaluator:
            trailing = ["--", *self.arguments] if self.arguments else []
            return [self.evaluator, *setup, *options, *trailing]
        command, results = mask_command(self.command or ""), os.fspath(self.results or "")
        return [Flag.COMMAND, command, Flag.RESULTS, results, *setup, *options]
