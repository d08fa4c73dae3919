"""What an adapter receives and returns to run its evaluator for `evalforge run`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class WantedCase(NamedTuple):
    """An unredacted case to evaluate. `row` and the evaluator's native `id` are None if unknown."""

    label: str
    row: int | None
    id: str | None


class LaunchRequest(NamedTuple):
    arguments: Sequence[str]
    """The user's arguments for the evaluator."""
    cases: Sequence[WantedCase] | None
    """The cases to evaluate, or None for all. Evaluating more is correct, but costs more."""
    working_directory: Path
    """The project's directory, or its counterpart in a checkout of the base revision."""
    output_directory: Path
    """An empty directory for the export and any helper files."""
    is_base_revision: bool = False
    """Whether the control runs, in which a `row` may refer to another case."""


class LaunchCommand(NamedTuple):
    arguments: Sequence[str]
    """The program and its arguments. No shell reads them."""
    results: Path
    """The file or directory of the export, inside `LaunchRequest.output_directory`."""
    variables: Mapping[str, str] = {}
    """Additions to the environment."""
    servers: Sequence[str] = ()
    """The addresses of the servers that answer the cases, if the evaluator only calls them."""
    fallback_arguments: Sequence[str] = ()
    """The program and arguments to run if `arguments` fails and leaves no file in `results`."""
