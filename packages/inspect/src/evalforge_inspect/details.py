"""Extract a sample's input, output and scorer text."""

from typing import Any

from evalforge_core.kit import CaseDetails, Struct, readable
from evalforge_inspect.results import format_choice
from evalforge_inspect.schema import Message
from evalforge_inspect.scorers import parse_score


class Score(Struct):
    value: Any = None
    explanation: Any = None


class Choice(Struct):
    message: Message | None = None


class Output(Struct):
    completion: str | None = None
    choices: tuple[Choice, ...] = ()


class Error(Struct):
    message: str | None = None


class SampleText(Struct):
    input: str | list[Message] = ""
    target: str | list[str] = ""
    choices: list[str] | None = None
    output: Output | None = None
    scores: dict[str, Score] | None = None
    error: Error | str | None = None
    attachments: dict[str, str] | None = None

    def render(self, content: Any) -> str:
        """Return the text parts of `content`, resolving references to attachments."""
        if isinstance(content, list):
            return "\n".join(filter(None, map(self.render, content)))
        if isinstance(content, dict):
            return self.render(content["text"]) if "text" in content else f"[{content.get('type')}]"
        text = readable(content) or ""
        return (self.attachments or {}).get(text.removeprefix("attachment://"), text)


def extract_details(sample: SampleText) -> CaseDetails:
    if isinstance(sample.input, str):
        input_lines = [sample.render(sample.input)]
    else:
        input_lines = [
            f"{message.role}: {sample.render(message.content)}" for message in sample.input
        ]
    input_lines += [
        f"{format_choice(n)}) {choice}" for n, choice in enumerate(sample.choices or ())
    ]
    output = sample.output or Output()
    answers = [choice.message.content for choice in output.choices if choice.message]
    actual = sample.render(output.completion or answers[:1])
    scores = sample.scores or {}
    return CaseDetails(
        input="\n".join(input_lines) or None,
        expected=sample.render(sample.target) or None,
        actual=actual or None,
        failed_assertions=[
            f"{name}: {readable(score.value)}"
            for name, score in scores.items()
            if isinstance(score.value, str | bool) and parse_score(score.value) in (0, 0.5)
        ],
        # Rule-based scorers return the output itself as their explanation.
        reasons=[
            f"{name}: {reason}"
            for name, score in scores.items()
            if (reason := sample.render(score.explanation)) and reason != actual
        ],
        error=sample.error.message if isinstance(sample.error, Error) else sample.error,
    )
