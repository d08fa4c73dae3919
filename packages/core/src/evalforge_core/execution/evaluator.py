"""The interface through which the engine requests evaluations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from evalforge_core.exports.launch import WantedCase
from evalforge_core.models.artifact import Artifact


class EvaluationResult(NamedTuple):
    run: Artifact
    exit_code: int = 0


Evaluator = Callable[[Sequence[WantedCase]], Artifact | EvaluationResult]
"""Evaluates at least the requested cases, or raises InputError."""
