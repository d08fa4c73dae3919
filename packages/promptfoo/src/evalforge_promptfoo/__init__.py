"""EvalForge's adapter for promptfoo."""

from evalforge_core.kit import Adapter, hookimpl
from evalforge_promptfoo.adapter import PromptfooAdapter


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [PromptfooAdapter()]
