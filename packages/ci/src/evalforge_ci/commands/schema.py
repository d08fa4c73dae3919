"""`evalforge schema`."""

import json
from typing import Annotated, Literal

import typer

from evalforge_ci import console
from evalforge_ci.exit_codes import PASSED
from evalforge_core import Artifact, BaselineFile, Policy, Report, SuitesFile

_MODELS: dict[str, type[Artifact | BaselineFile | Policy | Report | SuitesFile]] = {
    "artifact": Artifact,
    "baseline": BaselineFile,
    "policy": Policy,
    "report": Report,
    "suites": SuitesFile,
}
Document = Literal["artifact", "baseline", "policy", "report", "suites"]


def run_command(
    document: Annotated[Document, typer.Argument(help="The format to describe.")],
) -> int:
    """Print a format's JSON Schema.

    \b
    Example:
      evalforge schema policy > policy.schema.json
    """
    schema = _MODELS[document].model_json_schema()
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    console.write_bytes([json.dumps(dialect | schema, indent=2).encode(), b"\n"])
    return PASSED
