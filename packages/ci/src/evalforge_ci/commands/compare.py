"""`evalforge compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import PASSED
from evalforge_core import ConvertOptions
from evalforge_core.flags import Flag
lazy from evalforge_ci.side_by_side import render
lazy from evalforge_core import compare_files


def _create_file_option(description: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="FILE", help=f"Write the comparison as {description}.")


@add_conversion_options
def run_command(
    runs: Annotated[
        list[Path],
        typer.Argument(help="Exports, artifacts, baselines, summaries or directories of runs."),
    ],
    *,
    json: Annotated[Path | None, _create_file_option("JSON", Flag.JSON)] = None,
    markdown: Annotated[Path | None, _create_file_option("Markdown")] = None,
    html: Annotated[
        Path | None, _create_file_option("a page that plots quality against cost")
    ] = None,
    options: ConvertOptions,
) -> int:
    """Set runs, or one run's variants, side by side. It never blocks.

    \b
    Examples:
      evalforge compare small.json large.json
      evalforge compare large/ small/
      evalforge compare runs/ --html models.html
    """
    files = {"json": json, "markdown": markdown, "html": html}
    requested = [(name, path) for name, path in files.items() if path]
    output_files.prepare_reports(requested, runs)
    notes: list[str] = []
    comparison = compare_files(*runs, options=options, on_note=notes.append)
    output_files.write_reports((path, render(comparison, name)) for name, path in requested)
    console.print_notes(notes)
    console.print_text(render(comparison, "terminal"))
    return PASSED
