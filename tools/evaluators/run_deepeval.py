"""Runs DeepEval with a scripted judge, exports as argv[1] says, and saves its aggregates."""

import json
import statistics
import sys
from pathlib import Path

from deepeval import evaluate
from deepeval.metrics import ExactMatchMetric, GEval, ToxicityMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase, SingleTurnParams


class ScriptedJudge(DeepEvalBaseLLM):
    def load_model(self):
        return self

    def get_model_name(self):
        return "scripted"

    def generate(self, prompt, schema=None):
        is_rude = "go away" in prompt
        answer = {
            "score": 2 if is_rude else 9,
            "reason": "scripted",
            "steps": ["Compare."],
            "opinions": ["go away" if is_rude else "fine"],
            "verdicts": [{"verdict": "yes" if is_rude else "no", "reason": "scripted"}],
        }
        return schema(**{key: answer[key] for key in schema.model_fields if key in answer})

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt, schema)


judge = ScriptedJudge()
evaluation_params = [SingleTurnParams.ACTUAL_OUTPUT]
cases = [
    LLMTestCase(
        input=f"Question {n}?", actual_output="go away" if n < 2 else "yes", expected_output="yes"
    )
    for n in range(7)
]
correctness = GEval(
    name="Correctness", criteria="Is it right?", evaluation_params=evaluation_params, model=judge
)
result = evaluate(cases, [ExactMatchMetric(), ToxicityMetric(model=judge), correctness])
exec(sys.argv[1])

[saved] = Path("runs").glob("*.json")
totals = json.loads(saved.read_text())
saved.rename("results.testrun.json")
names = {
    "Exact Match": "exact_match",
    "Toxicity": "v4_toxicity",
    "Correctness [GEval]": "correctness_geval",
}
expected = {
    f"deepeval_{names[entry['metric']]}": statistics.mean(entry["scores"])
    for entry in totals["metricsScores"]
}
expected["deepeval_pass_rate"] = totals["testPassed"] / (
    totals["testPassed"] + totals["testFailed"]
)
Path("expected.json").write_text(json.dumps(expected))
