"""Runs Ragas with a scripted metric, exports as argv[1] says, and saves its means."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ragas import EvaluationDataset, evaluate
from ragas.metrics import ExactMatch, StringPresence
from ragas.metrics.base import SingleTurnMetric


@dataclass
class ScriptedJudge(SingleTurnMetric):
    name: str = "faithfulness"

    def init(self, run_config):
        pass

    async def _single_turn_ascore(self, sample, callbacks):
        if sample.user_input.endswith("3?"):
            raise TimeoutError("scripted timeout")
        return len(sample.response) / 20


rows = [
    {"user_input": f"Question {n}?", "response": "yes" + "!" * (n % 3), "reference": "yes"}
    for n in range(7)
]
result = evaluate(
    EvaluationDataset.from_list(rows), [ExactMatch(), StringPresence(), ScriptedJudge()]
)
exec(sys.argv[1])
Path("expected.json").write_text(json.dumps({k: float(v) for k, v in result._repr_dict.items()}))
