"""Shows a table's mapping, and settles its questions in a terminal or with a command."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

from evalforge_ci import console
from evalforge_core import ConvertOptions, InputError
from evalforge_core.flags import Flag
from evalforge_core.models.metric_names import parse_metric_name
from evalforge_core.models.table_mapping import Choice, Question, TableMapping
from evalforge_core.text import quote_all

_LIST_OPTIONS = ("words", "ignore")


def describe_mapping(mapping: TableMapping) -> Iterator[str]:
    scores = [f"{n} ({way.replace('neutral', 'unknown')})" for n, way in mapping.scores.items()]
    roles: dict[str, Sequence[str | None]] = {
        "rows": [mapping.rows],
        "metric": [mapping.metric],
        "key": mapping.key,
        "input": mapping.input,
        "variant": mapping.variant,
        "run": [mapping.run],
        "judge": mapping.judge,
        "error": mapping.error,
        "scores": scores,
        "ignore": mapping.ignore,
    }
    yield "Mapping:"
    for role, columns in roles.items():
        if any(columns):
            yield f"  {role:<8}{quote_all(columns, 12).replace('`', '')}"
    if counts := [name for name in mapping.measures if parse_metric_name(name).kind != "measure"]:
        advice = f"{Flag.HIGHER} or {Flag.LOWER} makes one a score"
        yield f"Not checked by the built-in policy: {quote_all(counts, 12)}. {advice}."


def is_interactive() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def ask_questions(questions: Sequence[Question]) -> list[Choice]:
    """Return the user's choices. An empty answer skips a question that does not block."""
    choices = []
    for question in questions:
        numbered = {str(n): choice for n, choice in enumerate(question.choices, 1)}
        lines = (f"  {n}. {c.label}: {shlex.join(c.arguments)}" for n, c in numbered.items())
        console.print_notes([question.text, *lines])
        while True:
            console.print_notes(
                ["Type a number" + ", or Enter to skip" * (not question.is_blocking) + ":"]
            )
            if not (line := sys.stdin.readline()):
                raise InputError("standard input ended before an answer", fix="run it again")
            if line.strip() in numbered:
                choices.append(numbered[line.strip()])
            elif line.strip() or question.is_blocking:
                continue
            break
    return choices


def apply_choices(options: ConvertOptions, choices: Sequence[Choice]) -> ConvertOptions:
    for flag, value in (pair for c in choices for pair in batched(c.arguments, 2, strict=True)):
        if flag == Flag.HIGHER:
            options = replace(options, higher=[*options.higher, value])
        elif flag == Flag.LOWER:
            options = replace(options, lower=[*options.lower, value])
        elif flag == Flag.ID_COLUMN:
            options = replace(options, id_column=value)
        else:
            name, _, value = value.partition("=")
            if name in _LIST_OPTIONS and (previous := options.adapter_options.get(name)):
                value = ",".join(dict.fromkeys(f"{previous},{value}".split(",")))
            options = replace(options, adapter_options={**options.adapter_options, name: value})
    return options


def format_settling_command(
    questions: Sequence[Question], command: Sequence[str], options: ConvertOptions
) -> Iterator[str]:
    """Yield each question with its choices, then `command` with the first choice of each."""
    for question in questions:
        choices = (f"If {c.label}: {shlex.join(c.arguments)}" for c in question.choices)
        yield f"{question.text} {'. '.join(choices)}"
    settled = apply_choices(options, [question.choices[0] for question in questions])
    if sum(q.choices[-1].arguments[-1].startswith("ignore=") for q in questions) > 1:
        yield f"To ignore several columns: {Flag.ADAPTER_OPTION} ignore=COLUMN,COLUMN"
    yield "Check the first choice of each, then run:"
    yield f"  {shlex.join([*command, *settled.to_arguments()])}"
