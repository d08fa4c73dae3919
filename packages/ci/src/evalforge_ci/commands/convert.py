"""`evalforge convert`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.commands.table_questions import describe_mapping, format_settling_command
from evalforge_ci.exit_codes import PASSED
from evalforge_core import Artifact, Conversion, ConvertOptions, convert, refuse_unused
from evalforge_core.flags import Flag
from evalforge_core.redaction import public_name
from evalforge_core.reporting import aligned
from evalforge_core.text import counted, number, quote, quote_all

_DIRECTIONS = {"higher": "higher is better", "lower": "lower is better", "neutral": ""}


@add_conversion_options
def run_command(
    files: Annotated[list[Path], typer.Argument(help="An export, its directory, or its shards.")],
    *,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    options: ConvertOptions,
) -> int:
    """Turn an export into a small artifact.

    The artifact contains no prompts or outputs.

    \b
    Examples:
      evalforge convert results.json -o candidate.json
      evalforge convert shard-*.csv --from ragas --slice-by category -o candidate.json
    """
    if output:
        output_files.validate_distinct_paths([output], files)
    with output_files.rename_stale_run_on_error(output):
        conversion = convert(*files, options=options)
        refuse_unused([conversion], options)
    if output:
        output_files.write_artifact(output, conversion.artifact.iter_json_chunks())
    else:
        console.write_bytes(conversion.artifact.iter_json_chunks())
    console.print_notes(summarize_conversion(conversion))
    table = conversion.artifact.table
    if table and any(question.is_blocking for question in table.questions):
        command = ["evalforge", "convert", *map(str, files), *["-o", str(output)] * bool(output)]
        console.print_notes(format_settling_command(table.questions, command, options))
    console.print_notes([f"Wrote {output}."] * bool(output))
    return PASSED


def summarize_conversion(conversion: Conversion) -> Iterator[str]:
    """Yield lines that list the converted, missing and skipped data of `conversion`."""
    artifact = conversion.artifact
    cases, producer = artifact.cases, artifact.producer
    version = "" if producer.version == "unknown" else f" {producer.version}"
    size = counted(len(cases.id), "row") if cases else "no per-case scores"
    yield f"Read {producer.name}{version}: {size}."
    rows = []
    for name, metric in artifact.metrics.items():
        if name == "result_rows":
            continue
        column = artifact.get_column(name)
        missing = column.missing_count if column else 0
        remarks = [_DIRECTIONS[metric.direction], f"{missing:,} missing" if missing else ""]
        rows.append([name, number(metric.value), ", ".join(filter(None, remarks))])
    yield from (f"  {line}" for line in aligned(rows))
    if artifact.table:
        yield from describe_mapping(artifact.table.mapping)
    for name, reason in (artifact.unmeasured or {}).items():
        yield f"Unmeasured: {quote(name)} ({reason})."
    if cases and len(cases.variants) > 1:
        names = quote_all(map(public_name, cases.variants))
        yield f"Variants, pooled above but gated apart: {names}."
    if cases and cases.id_source == "position":
        yield f"Cases with no input or id are identified by position. {Flag.ID_COLUMN} names an id."
    yield from describe_unknown_directions(artifact)
    yield from conversion.notes
    if conversion.slice_suggestions:
        yield f"Good keys for {Flag.SLICE_BY}: {quote_all(conversion.slice_suggestions)}."


def describe_unknown_directions(artifact: Artifact) -> Iterator[str]:
    neutral = (name for name, metric in artifact.metrics.items() if metric.direction == "neutral")
    if names := [
        n for n in neutral if (column := artifact.get_column(n)) and column.role == "score"
    ]:
        flags = f"{Flag.HIGHER} or {Flag.LOWER}"
        yield f"Direction unknown for {quote_all(names)}: set it with {flags}."
