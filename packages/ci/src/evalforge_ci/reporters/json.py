"""The whole report as JSON, for programs and for `evalforge verify`."""

from pydantic import BaseModel

from evalforge_core import Reporter, hookimpl
from evalforge_core.reporting import inert_json


def render_model(model: BaseModel, *excluded: str) -> str:
    return inert_json(model.model_dump_json(indent=2, exclude=set(excluded))) + "\n"


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("json", "JSON; see `evalforge schema report`", render_model)]
