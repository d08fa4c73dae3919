"""Interpret a log's scorers: their values, directions, reducer and scoring hashes."""

from fnmatch import fnmatchcase
from typing import Any

from evalforge_core.kit import fingerprint, suggests_harm
from evalforge_inspect.schema import Log, Scorer

GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_BOOLEANS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_RULE_BASED = {"includes", "match", "pattern", "answer", "exact", "f1", "choice", "math"}
_MODEL_GRADED = {"model_graded_qa", "model_graded_fact"}
_CONNECTION_SETTINGS = ("max_connections", "adaptive_", "max_retries", "cache", "batch")


class Scorers:
    def __init__(self, log: Log) -> None:
        self._task = log.eval
        self._all = log.eval.scorers or []
        self.by_name = {scorer.score_name or scorer.short_name: scorer for scorer in self._all}
        reducers = [aggregate.reducer for aggregate in (log.results.scores if log.results else ())]
        is_averaged = log.eval.config.epochs == 1 or None in reducers or "mean" in reducers
        self.reducer = None if is_averaged else next(iter(reducers), None)

    def hash_options(self, name: str) -> str:
        """Return the hash without model roles and reducer, which is the first release's."""
        return fingerprint([(scorer.name, scorer.options or None) for scorer in self._select(name)])

    def hash_scoring(self, name: str, *, is_reduced: bool) -> str:
        bindings = self._task.model_roles or {}
        roles = {
            role: _normalize_binding(bindings[role])
            for scorer in self._select(name)
            for role in _list_roles(scorer, bindings)
        }
        if not (roles or is_reduced):
            return self.hash_options(name)
        reducer = self.reducer if is_reduced else None
        # The maximum of 10 epochs is not comparable with that of 2; pass@k corrects for the count.
        epochs = self._task.config.epochs if reducer and not reducer.startswith("pass_") else None
        return fingerprint([self.hash_options(name), roles, reducer, epochs])

    def is_higher_better(self, name: str, key: str | None) -> bool:
        """Return whether the scorer `name`, or `key` of its dict value, counts successes."""
        scorer = self.by_name.get(name) or self.by_name.get(name.rstrip("0123456789"))
        if scorer is None:
            return False
        if key is None:
            is_built_in = scorer.short_name in _RULE_BASED | _MODEL_GRADED
            return is_built_in or "/accuracy" in str(scorer.metrics)
        # An entry with no name maps globs of keys to metrics. Others apply to the whole score.
        return not suggests_harm(key) and any(
            fnmatchcase(key, glob) and "/accuracy" in str(metrics)
            for entry in (scorer.metrics if isinstance(scorer.metrics, list) else [scorer.metrics])
            if isinstance(entry, dict) and not isinstance(entry.get("name"), str)
            for glob, metrics in entry.items()
        )

    def _select(self, name: str) -> list[Scorer]:
        # A scorer that is used twice gets a numeric suffix, so `name` may be any of them.
        is_unambiguous = len(self._all) == len(self.by_name) and name in self.by_name
        return [self.by_name[name]] if is_unambiguous else self._all


def parse_score(value: Any) -> float | None:
    """Parse `value` as Inspect does, but return None rather than 0 if it is invalid."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    if value in GRADES:
        return GRADES[value]
    try:
        return float(_BOOLEANS.get(value.lower(), value))
    except ValueError:
        return None


def _list_roles(scorer: Scorer, bindings: dict[str, Any]) -> list[str]:
    """Return the roles in `bindings` that `scorer` may call. A custom scorer may call any."""
    options = scorer.options if isinstance(scorer.options, dict) else {}
    is_model_graded = scorer.short_name in _MODEL_GRADED
    if scorer.short_name in _RULE_BASED or (is_model_graded and options.get("model")):
        return []
    if is_model_graded and isinstance(role := options.get("model_role", "grader"), str):
        return [role] if role in bindings else []
    return list(bindings)


def _normalize_binding(binding: Any) -> Any:
    """Return a role's models and generation settings, without connection settings."""
    if isinstance(binding, list):
        return list(map(_normalize_binding, binding))
    if not isinstance(binding, dict):
        return [binding, {}]
    config = binding.get("config")
    settings = {
        key: value
        for key, value in (config.items() if isinstance(config, dict) else ())
        if value is not None and not key.startswith(_CONNECTION_SETTINGS) and "timeout" not in key
    }
    return [binding.get("model"), settings]
