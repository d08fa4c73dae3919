"""EvalForge's adapter for Inspect AI."""

from evalforge_core.kit import Adapter, hookimpl
from evalforge_inspect.adapter import InspectAdapter


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [InspectAdapter()]
