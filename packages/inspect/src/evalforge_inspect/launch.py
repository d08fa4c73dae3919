"""Build the `inspect eval` command."""

import os
import re

from evalforge_core.kit import LaunchCommand, LaunchRequest

# These exclude `--sample-id`, or may set an option that does.
_SELECTION_OPTION = re.compile(
    r"--(limit|sample-id|sample-shuffle|run-config)\b|INSPECT_EVAL_(LIMIT|SAMPLE_|RUN_CONFIG)"
)
# Inspect splits `--sample-id` at commas, and strips whitespace.
_SELECTOR = re.compile(r"[^:,]+:[^,\0]*[^,\0\s]")
_MAX_ARGUMENT_LENGTH = 30_000


def build_command(request: LaunchRequest) -> LaunchCommand:
    results = request.output_directory / "logs"
    arguments = ["inspect", "eval", *request.arguments, "--no-fail-on-error", "--cache=false"]
    arguments.append(f"--log-dir={results}")
    # A solver's `cache=True` overrides `--cache`, so its cache must be empty.
    variables = {"INSPECT_CACHE_DIR": str(request.output_directory / "cache")}
    if not (selection := _build_selection(request)):
        return LaunchCommand(arguments, results, variables)
    # Inspect exits before it runs any sample if a task has none of the ids, as with new cases.
    selected = [*arguments, f"--sample-id={selection}"]
    return LaunchCommand(selected, results, variables, fallback_arguments=arguments)


def _build_selection(request: LaunchRequest) -> str | None:
    """Return the value of `--sample-id`, or None if all samples must run."""
    ids = [case.id or "" for case in request.cases or ()]
    # An integer id is usually an index, which may refer to another sample on the base revision.
    has_index = any(case_id.partition(":")[2].isdecimal() for case_id in ids)
    if (
        any(map(_SELECTION_OPTION.match, (*request.arguments, *os.environ)))
        or not all(map(_SELECTOR.fullmatch, ids))
        or (request.is_base_revision and has_index)
    ):
        return None
    return selection if len(selection := ",".join(ids)) <= _MAX_ARGUMENT_LENGTH else None
