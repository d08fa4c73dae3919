from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import model_graded_fact
from shop import QUESTIONS, app, is_correct


def build_model(name, answer):
    def generate(messages, *_):
        output = ModelOutput.from_content(name, answer(messages[-1].text))
        # Without usage, the mock downloads a tokenizer.
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    return get_model(f"mockllm/{name}", custom_outputs=generate)


def build_task(questions):
    judge = build_model("judge", lambda text: "GRADE: C" if is_correct(text) else "GRADE: I")
    return Task(
        [Sample(id=name, input=question, target="sent") for name, question in questions],
        scorer=model_graded_fact(),
        model=build_model("app", app),
        model_roles={"grader": judge},
    )


@task
def orders():
    return build_task(QUESTIONS.items())


@task
def first_orders():
    return build_task(list(QUESTIONS.items())[:5])


@task
def numbered_orders():
    return build_task((None, question) for question in list(QUESTIONS.values())[5:])
