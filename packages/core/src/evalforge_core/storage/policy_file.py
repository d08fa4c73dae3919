"""Reads a JSON or YAML policy and the line number of each check."""

import json
import re
from functools import partial
from typing import NamedTuple

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.models.policy import Policy
from evalforge_core.storage.source import Source, StrPath, open_source
from evalforge_core.storage.strict_json import parse_json, validate_json_value
from evalforge_core.storage.validation import KeyPath, translate_validation_errors
lazy from evalforge_core.storage import strict_yaml

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"\s*:?|[{}\[\],\n]')


class PolicyFile(NamedTuple):
    policy: Policy
    lines: dict[str, int]


def load_policy(path: StrPath) -> Policy:
    """Read a policy: as YAML if `path` ends in .yaml or .yml, else as JSON."""
    with open_source(path) as source:
        return read_policy(source).policy


def read_policy(source: Source) -> PolicyFile:
    if source.size > limits.POLICY_BYTES:
        limit = limits.format_size(limits.POLICY_BYTES)
        cause = f"it is larger than the limit of {limit} for a policy"
        raise InputError(cause, fix="check that this file is the policy")
    text = source.rewound().read().decode()
    if source.suffix in (".yaml", ".yml"):
        document, root = strict_yaml.parse_yaml(text)
        find_line = partial(strict_yaml.find_line, root)
    else:
        document = parse_json(text)
        find_line = partial(_find_nearest_line, _index_json_lines(text))
    validate_json_value(document)
    with translate_validation_errors(Policy, "policy", find_line):
        policy = Policy.model_validate(document)
    lines = {check.id: find_line(("checks", n)) or 1 for n, check in enumerate(policy.checks)}
    return PolicyFile(policy, lines)


def _index_json_lines(text: str) -> dict[KeyPath, int]:
    """Map the path of each key and container in the valid JSON `text` to its line number."""
    lines: dict[KeyPath, int] = {}
    path: list[str | int] = []
    line = 1
    for token in _JSON_TOKEN.findall(text):
        if token in "{[":
            lines.setdefault(tuple(path), line)
            path.append(0 if token == "[" else "")
        elif token in "}]":
            path.pop()
        elif token == "," and isinstance(path[-1], int):
            path[-1] += 1
        elif token.endswith(":"):
            path[-1] = json.loads(token[:-1])
            lines[tuple(path)] = line
        line += token.count("\n")
    return lines


def _find_nearest_line(lines: dict[KeyPath, int], path: KeyPath) -> int | None:
    prefixes = (path[:length] for length in range(len(path), 0, -1))
    return next((lines[prefix] for prefix in prefixes if prefix in lines), None)
