"""`evalforge.yaml`: several suites that are gated together."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from evalforge_core.flags import Flag
from evalforge_core.models.base import Model, Name
from evalforge_core.models.options import OPTION_FLAGS, add_fields, derive_field
from evalforge_core.text import quote, to_text

_SYNONYMS = {
    "recheck-with": "recheck",
    "recheck-command": "recheck",
    "adapter": "from",
    "metrics": "metric",
    "options": "option",
    "adapter-options": "option",
}


def _to_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _to_mapping(value: object) -> object:
    if isinstance(value, dict):
        return {name: to_text(item) for name, item in value.items()}
    pairs = _to_list(value)
    if not (isinstance(pairs, list) and all(isinstance(p, str) and "=" in p for p in pairs)):
        raise ValueError("must be a mapping, or NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _to_key(spelling: str) -> str:
    key = spelling.replace("_", "-")
    return _SYNONYMS.get(key, key)


def _add_key_aliases(schema: dict[str, Any]) -> None:
    properties = schema["properties"]
    properties |= {synonym: properties[key] for synonym, key in _SYNONYMS.items()}
    properties |= {key.replace("-", "_"): subschema for key, subschema in properties.items()}


Names = Annotated[list[Name], BeforeValidator(_to_list, json_schema_input_type=Name | list[Name])]
Pairs = Annotated[
    dict[str, str],
    BeforeValidator(
        _to_mapping, json_schema_input_type=dict[str, str | float | bool] | str | list[str]
    ),
]


def _derive_option_fields() -> dict[str, Any]:
    definitions = {}
    for name, flag in OPTION_FLAGS.items():
        definitions[name] = derive_field(name, Names, Pairs)
        if flag == Flag.NO_DEFAULT_SLICES:
            definitions["no_default_slices"] = bool, False
    return definitions


@add_fields(_derive_option_fields())
class SuiteEntry(Model):
    """One suite. Its other keys are the command line's conversion options, with `-` or `_`."""

    model_config = ConfigDict(alias_generator=_to_key, json_schema_extra=_add_key_aliases)

    results: Name | None = Field(
        None, description="The run to gate: a file, a folder or a pattern."
    )
    run: Name | None = Field(
        None,
        description="A shell command that writes `results`, or an evaluator's name and arguments.",
    )
    setup: Name | None = Field(None, description="Prepares the checkout of the base revision.")
    baseline: Names = []
    policy: Name | None = None
    recheck: Name | None = Field(None, description=f"A shell command, as for {Flag.RECHECK_WITH}.")
    recheck_timeout: Annotated[float, Field(ge=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, document: Any) -> Any:
        if not isinstance(document, dict):
            return document
        normalized = {}
        for spelling, value in document.items():
            if (key := _to_key(str(spelling))) in normalized:
                raise ValueError(f"{quote(key)} is given twice, in two spellings")
            normalized[key] = value
        return normalized

    @model_validator(mode="after")
    def _require_baseline_or_policy(self) -> Self:
        if not (self.results or self.run):
            raise ValueError("needs `results`, `run` or both")
        if not (self.baseline or self.policy or self.run):
            raise ValueError("needs a `baseline`, a `policy` or both")
        return self


class SuitesFile(Model):
    """The suites of `evalforge gate`, by name. Paths are relative to this file."""

    schema_uri: str | None = Field(default=None, alias="$schema")
    version: Annotated[int, Field(ge=1, le=1)] = 1
    suites: Annotated[dict[Name, SuiteEntry], Field(min_length=1)]
