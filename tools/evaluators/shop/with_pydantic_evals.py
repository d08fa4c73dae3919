from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from shop import QUESTIONS, is_correct


@dataclass
class Correct(Evaluator):
    def evaluate(self, ctx):
        return is_correct(ctx.output)


cases = [Case(name=name, inputs=question) for name, question in QUESTIONS.items()]
dataset = Dataset(name="orders", cases=cases, evaluators=[Correct()])
