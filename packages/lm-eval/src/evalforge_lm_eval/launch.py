"""Construction of the `lm_eval` command."""

import json
import re
from argparse import ArgumentParser
from collections import defaultdict

from evalforge_core.kit import LaunchCommand, LaunchRequest

# These exclude `--samples`, or may set an option that does.
_SELECTION_OPTION = re.compile(r"--(limit|samples|config)\b|-[LEC]")
_CACHE_OPTION = re.compile(r"--(use.cache|config)\b|-[cC]")
_MAX_ARGUMENT_LENGTH = 30_000


def build_command(request: LaunchRequest) -> LaunchCommand:
    arguments, results = list(request.arguments), request.output_directory / "results"
    samples = _group_document_ids(request)
    if samples and len(selection := json.dumps(samples)) <= _MAX_ARGUMENT_LENGTH:
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("-t", "--tasks", nargs="*", action="extend", default=[])
        options, other_arguments = parser.parse_known_args(arguments)
        # A group or a YAML path hides its task names, so `--tasks` must then stay as it is.
        if samples.keys() <= set(",".join(options.tasks).split(",")):
            arguments = [*other_arguments, "--tasks", ",".join(samples)]
        arguments += ["--samples", selection]
    # An empty cache overrides both `--use_cache` and a config file's, which no flag can unset.
    if any(map(_CACHE_OPTION.match, request.arguments)):
        arguments += ["--use_cache", str(request.output_directory / "cache")]
    # With a .json path, lm-eval creates no subdirectory for the model.
    arguments += ["--log_samples", "--output_path", str(results / "results.json")]
    return LaunchCommand(["lm_eval", *arguments], results)


def _group_document_ids(request: LaunchRequest) -> dict[str, list[int]]:
    """Return the sorted `doc_id`s of each task, or no task if all documents must run."""
    # A `doc_id` is an index, which may refer to another document on the base revision.
    if request.is_base_revision or any(map(_SELECTION_OPTION.match, request.arguments)):
        return {}
    doc_ids = defaultdict(set)
    for case in request.cases or ():
        if not (match := re.fullmatch(r"(.+):(\d+)", case.id or "")):
            return {}
        doc_ids[match[1]].add(int(match[2]))
    return {task: sorted(ids) for task, ids in doc_ids.items()}
