"""Parses the subset of YAML that is equivalent to JSON."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.storage.source import build_nesting_error
from evalforge_core.storage.strict_json import build_duplicate_key_error

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 reads `no` as false, `010` as 8, a date as a date and `1e-3` as a string.
_SCALARS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.(inf|Inf|INF|nan|NaN|NAN))",
    "merge": r"<<",
}
_JSON_TAGS = {_TAG + name for name in (*_SCALARS, "str", "seq", "map")}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own extension point
        None: [(_TAG + tag, re.compile(rf"(?:{pattern})\Z")) for tag, pattern in _SCALARS.items()]
    }


def parse_yaml(text: str) -> tuple[Any, yaml.Node | None]:
    """Return the document and its node tree, which has the line numbers."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise InputError("the file contains only comments", fix="add `checks`")
        _validate_nodes(root)
        return loader.construct_document(root), root
    except yaml.MarkedYAMLError as error:
        location = f"line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = f"it is not valid YAML ({error.problem})"
        raise InputError(cause, fix="check the indentation and quotes", place=location) from None
    except yaml.YAMLError, ValueError, LookupError, OverflowError:
        cause = "it is not valid YAML: a character or value cannot be read"
        raise InputError(cause, fix="remove control characters, tags and huge numbers") from None


def find_line(root: yaml.Node | None, path: tuple[Hashable, ...]) -> int | None:
    """Return the line number of the longest prefix of `path` that exists under `root`."""
    node, line = root, None
    for part in path:
        if isinstance(node, yaml.MappingNode):
            entries = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            entries = {index: (item, item) for index, item in enumerate(node.value)}
        else:
            break
        if part not in entries:
            break
        start, node = entries[part]
        line = start.start_mark.line + 1
    return line


def _validate_nodes(root: yaml.Node) -> None:
    """Check tags, keys, depth and size after alias expansion, without constructing values."""
    pending, budget = [(root, 0)], limits.YAML_NODES
    while pending:
        node, depth = pending.pop()
        location = f"line {node.start_mark.line + 1}"
        if depth > limits.NESTING:
            raise build_nesting_error()
        if node.tag not in _JSON_TAGS:
            raise InputError("YAML tags are not allowed", fix="remove the tag", place=location)
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _validate_keys(node)
            children = [value for _, value in node.value]
        budget -= len(children) or len(node.value) // 100
        if budget < 0:
            cause = f"its aliases expand past the limit of {limits.YAML_NODES:,} values"
            raise InputError(cause, fix="write the checks out")
        pending += [(child, depth + 1) for child in children]


def _validate_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        location = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or key.tag not in (_TAG + "str", _TAG + "merge"):
            raise InputError("a key must be a string", fix="put it in quotes", place=location)
        if key.value in seen:
            raise build_duplicate_key_error(key.value, location)
        seen.add(key.value)
