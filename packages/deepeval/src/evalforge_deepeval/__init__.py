"""EvalForge's adapter for DeepEval."""

from evalforge_core.kit import Adapter, hookimpl
from evalforge_deepeval.adapter import DeepEvalAdapter


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [DeepEvalAdapter()]
