from pathlib import Path

from evalforge_core.testing import AdapterContract


class TestLmEval(AdapterContract):
    adapter = "lm-eval"
    samples = sorted((Path(__file__).parents[1] / "samples").glob("*.jsonl"))
