"""Applies and validates the command-line options of the suites that a command selected."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from evalforge_core.api.rechecks import DEFAULT_TIMEOUT_SECONDS, NO_RECHECKS, Rechecks
from evalforge_core.api.suite_config import (
    Suite,
)
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.options import ConvertOptions
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote, quote_all


def prefix_progress(suite: Suite, on_progress: Callable[[str], None]) -> Callable[[str], None]:
    return lambda line: on_progress(f"Suite {suite.name}: {line}")


def apply_overrides(
    suites: Sequence[Suite],
    options: ConvertOptions,
    rechecks: Rechecks = NO_RECHECKS,
    run: StrPath | None = None,
) -> list[Suite]:
    """Return `suites` with `options`, `rechecks` and `run` overriding their configuration."""
    if (
        run
        or rechecks.files
        or rechecks.command
        or rechecks.control_files
        or rechecks.control_command
    ):
        require_single_suite(suites, "a run" if run else "a recheck")
    overridden = []
    for suite in suites:
        source = rechecks if rechecks.command else replace(suite.rechecks, files=rechecks.files)
        seconds = (
            suite.rechecks if rechecks.seconds == DEFAULT_TIMEOUT_SECONDS else rechecks
        ).seconds
        overridden.append(
            replace(
                suite,
                results=Path(run or suite.results),
                options=suite.merge_options(options),
                rechecks=replace(
                    source,
                    seconds=seconds,
                    budget=rechecks.budget,
                    control_files=rechecks.control_files,
                    control_command=rechecks.control_command,
                ),
            )
        )
    return overridden


def require_single_suite(suites: Sequence[Suite], subject: str) -> None:
    if len(suites) > 1:
        cause = (
            f"{subject} belongs to one suite, not to {quote_all(suite.name for suite in suites)}"
        )
        raise InputError(cause, fix=f"choose it, as in {quote(f'{Flag.SUITE} {suites[0].name}')}")


def require_baselines(suite: Suite) -> None:
    if absent := next((path for path in suite.baselines if not path.exists()), None):
        command = shlex.join(["evalforge", "init", Flag.SUITE, suite.name])
        fix = f"write one with `{command}`"
        raise InputError("it has no baseline yet", file=os.fspath(absent), fix=fix)
