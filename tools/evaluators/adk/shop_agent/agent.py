"""A scripted agent. `WRONG` and `CRASH` list the orders for which it errs or raises."""

import os
import re

from google.adk.agents import Agent
from google.adk.evaluation.evaluator import EvalStatus, EvaluationResult, PerInvocationResult
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types


def is_listed(variable, text):
    return re.search(r"\d+", text)[0] in os.environ.get(variable, "").split()


def track_order(order: str) -> dict:
    """Return the status of `order`."""
    return {"order": order, "status": "sent"}


class ScriptedModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        question = llm_request.contents[0].parts[0].text
        order = re.search(r"\d+", question)[0]
        if is_listed("CRASH", question):
            raise TimeoutError
        if is_listed("WRONG", question):
            part = types.Part(text="CANARY I am sorry, but I cannot help you with that today.")
        elif llm_request.contents[-1].parts[0].function_response:
            part = types.Part(text=f"Order {order} was sent.")
        else:
            part = types.Part.from_function_call(name="track_order", args={"order": order})
        yield LlmResponse(
            content=types.Content(role="model", parts=[part]),
            model_version="scripted-1",
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=10, candidates_token_count=4, total_token_count=14
            ),
        )


def score_verbosity(metric, actual_invocations, expected_invocations, scenario):
    """A custom metric for which lower is better. It raises for the orders in `UNJUDGED`."""
    [actual] = actual_invocations
    if is_listed("UNJUDGED", actual.user_content.parts[0].text):
        raise TimeoutError
    score = len(actual.final_response.parts[0].text.split())
    status = EvalStatus.PASSED if score <= metric.criterion.threshold else EvalStatus.FAILED
    result = PerInvocationResult(actual_invocation=actual, score=score, eval_status=status)
    return EvaluationResult(
        overall_score=score, overall_eval_status=status, per_invocation_results=[result]
    )


root_agent = Agent(name="shop_agent", model=ScriptedModel(model="scripted"), tools=[track_order])
