"""EvalForge's adapter for pydantic-evals."""

from evalforge_core.kit import Adapter, hookimpl
from evalforge_pydantic_evals.adapter import PydanticEvalsAdapter


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [PydanticEvalsAdapter()]
