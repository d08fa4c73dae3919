from deepeval.dataset import Golden
from deepeval.metrics import GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import SingleTurnParams
from shop import QUESTIONS, is_correct


class Judge(DeepEvalBaseLLM):
    def load_model(self):
        return self

    def get_model_name(self):
        return "scripted"

    def generate(self, prompt, schema=None):
        return schema(score=10 * is_correct(prompt), reason="scripted")

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt, schema)


goldens = [Golden(name=name, input=question) for name, question in QUESTIONS.items()]
metrics = [
    GEval(
        name="Correct",
        evaluation_steps=["Does it say that it was sent?"],
        evaluation_params=[SingleTurnParams.ACTUAL_OUTPUT],
        model=Judge(),
    )
]
