"""Adds the conversion options to every command that reads an export."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any

import typer

from evalforge_ci import console
from evalforge_core import ConvertOptions, InputError
from evalforge_core.flags import Flag
from evalforge_core.models.options import OPTION_FLAGS, OPTION_TYPES
from evalforge_core.text import quote

# The metavar and help text of each option, in the order of `--help`.
_HELP = {
    "adapter": ("NAME", "The adapter to use, if the file is not recognised."),
    "id_column": ("KEY", "Identify cases by this field, not by their inputs."),
    "label_from": ("KEY", "Name cases in reports by this field."),
    "producer_version": ("TEXT", "The evaluator's version."),
    "source_revision": ("TEXT", "The revision that was evaluated."),
    "dataset_fingerprint": ("TEXT", "Your own name for the dataset."),
    "metric_version": ("TEXT", "Your own name for the scoring set-up."),
    "metrics": ("NAME", "Keep only this metric. Repeatable."),
    "higher": ("NAME", "Higher is better for this metric. Repeatable."),
    "lower": ("NAME", "Lower is better for this metric. Repeatable."),
    "slice_by": ("KEY", "Group the cases by this field. Repeatable."),
    "adapter_options": ("NAME=VALUE", "One of the adapter's own options. Repeatable."),
    "default_slices": (None, "Do not group by topic, category and the like."),
}


def add_conversion_options(command: Callable[..., int]) -> Callable[..., int]:
    """Replace the `options` parameter of `command` with one parameter for each flag."""

    @wraps(command)
    def run_command(**arguments: Any) -> int:
        values = {name: value for name in _HELP if (value := arguments.pop(name)) is not None}
        assignments = values.get("adapter_options", ())
        values["adapter_options"] = _join_options(assignments)
        values["default_slices"] = not values["default_slices"]  # The flag is the negation.
        with console.show_progress() as progress:
            return command(**arguments, options=ConvertOptions(**values, progress=progress))

    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.name != "options"]
    parameters += map(_build_parameter, _HELP)
    vars(run_command)["__signature__"] = signature.replace(parameters=parameters)
    run_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return run_command


def parse_assignments(assignments: Iterable[str], flag: str) -> list[tuple[str, str]]:
    """Parse the NAME=VALUE arguments of `flag`."""
    parsed = []
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if not (name and value):
            raise InputError(f"{flag} got {quote(assignment)}", fix="write it as NAME=VALUE")
        parsed.append((name, value))
    return parsed


def _join_options(assignments: Iterable[str]) -> dict[str, str]:
    """Join the values of a repeated name with commas, as an option that takes a list expects."""
    options: dict[str, str] = {}
    for name, value in dict.fromkeys(parse_assignments(assignments, Flag.ADAPTER_OPTION)):
        options[name] = f"{options[name]},{value}" if name in options else value
    return options


def _build_parameter(name: str) -> inspect.Parameter:
    metavar, help_text = _HELP[name]
    option_type = OPTION_TYPES[name]
    value_type: Any = option_type if option_type in (bool, str | None) else list[str] | None
    option = typer.Option(OPTION_FLAGS[name], metavar=metavar, help=help_text)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if option_type is bool else None,
        annotation=Annotated[value_type, option],
    )
