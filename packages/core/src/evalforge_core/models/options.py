"""The conversion options. `ConvertOptions` declares them, and the file formats derive theirs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import create_model

from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.base import Direction, Model, Name
from evalforge_core.models.cases import Cases, IdentityField
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.redaction import redact_text
from evalforge_core.text import loose, quote, suggest

Progress = Callable[[str, float], None]
"""Called periodically with a file's name and the fraction of it that has been read."""


@dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """How to read an export. A field with a `flag` is also a CLI option and a suite key."""

    adapter: str | None = field(default=None, metadata={"flag": Flag.ADAPTER})
    adapter_options: Mapping[str, str] = field(
        default_factory=dict, metadata={"flag": Flag.ADAPTER_OPTION}
    )
    metrics: Sequence[str] = field(default=(), metadata={"flag": Flag.METRIC})
    higher: Sequence[str] = field(default=(), metadata={"flag": Flag.HIGHER})
    lower: Sequence[str] = field(default=(), metadata={"flag": Flag.LOWER})
    slice_by: Sequence[str] = field(default=(), metadata={"flag": Flag.SLICE_BY})
    default_slices: bool = field(default=True, metadata={"flag": Flag.NO_DEFAULT_SLICES})
    id_column: str | None = field(default=None, metadata={"flag": Flag.ID_COLUMN})
    label_from: str | None = field(default=None, metadata={"flag": Flag.LABEL_FROM})
    producer_version: str | None = field(default=None, metadata={"flag": Flag.PRODUCER_VERSION})
    source_revision: str | None = field(default=None, metadata={"flag": Flag.SOURCE_REVISION})
    dataset_fingerprint: str | None = field(
        default=None, metadata={"flag": Flag.DATASET_FINGERPRINT}
    )
    metric_version: str | None = field(default=None, metadata={"flag": Flag.METRIC_VERSION})
    progress: Progress | None = None
    allow_absent: bool = False
    """Set for a baseline, which may predate a metric or slice that the options name."""
    optional_slices: Sequence[str] = ()
    """Slice keys to store if the export has them, such as those that a policy names."""
    optional_directions: Mapping[str, Direction] = field(default_factory=dict)
    """The baseline's direction overrides, for the metrics that the export has."""
    baseline_metrics: Collection[str] = ()
    """The baseline's metric names, for an adapter that has two naming schemes."""
    baseline_variants: Collection[str] = ()
    """The variant names of a baseline without a mapping, which must keep pairing."""
    mapping: TableMapping | None = None
    """How to read a table. Without one it is inferred. `adapter_options` override it."""
    policy_directions: Mapping[str, Direction] = field(default_factory=dict)
    """The directions that the policy declares, which replace those inferred from column names."""

    def __post_init__(self) -> None:
        if conflicts := set(map(loose, self.higher)) & set(map(loose, self.lower)):
            cause = f"{quote(min(conflicts))} is both {Flag.HIGHER} and {Flag.LOWER}"
            raise InputError(cause, fix="choose one")
        if "variant" in self.slice_by:
            raise InputError(
                "`variant` is reserved for a run's providers and prompts",
                fix=f"rename the field, or leave {Flag.SLICE_BY} out for variants",
            )
        for name, value in vars(self).items():
            items = value if isinstance(value, list | tuple) else [value]
            if any(isinstance(item, str) and not _is_valid_text(item) for item in items):
                raise InputError(f"the option {name} is blank or not text", fix="give it a value")

    def to_arguments(self) -> list[str]:
        """Return the command-line arguments that make a later command use the same options."""
        values = {name: getattr(self, name) for name in _STORED_NAMES if name != "default_slices"}
        values["adapter_options"] = list(map("=".join, self.adapter_options.items()))
        scalars = {name: [value] for name, value in values.items() if isinstance(value, str)}
        # Reports store these arguments, so their order is fixed.
        return [
            argument
            for name in dict.fromkeys(("adapter", "metrics", "adapter_options", *scalars, *values))
            for value in scalars.get(name, values[name] or ())
            for argument in (OPTION_FLAGS[name], value)
        ] + ([] if self.default_slices else [OPTION_FLAGS["default_slices"]])

    @property
    def identities(self) -> dict[IdentityField, str]:
        """`dataset_fingerprint` and `metric_version`, where set."""
        return {name: text for name in get_args(IdentityField) if (text := getattr(self, name))}

    def select_metrics(self, available: Collection[str]) -> set[str]:
        """Return the `available` metric names that `metrics` selects."""
        return self._resolve_names("metrics", available) if self.metrics else set(available)

    def resolve_directions(self, available: Collection[str]) -> dict[str, Direction]:
        """Return the direction overrides for the `available` metric names."""
        directions: dict[str, Direction] = {}
        for name, direction in self.optional_directions.items():
            directions.update(dict.fromkeys(_match_metrics(name, available), direction))
        directions.update(dict.fromkeys(self._resolve_names("higher", available), "higher"))
        directions.update(dict.fromkeys(self._resolve_names("lower", available), "lower"))
        return directions

    def _resolve_names(self, option: str, available: Collection[str]) -> set[str]:
        resolved = set()
        for name in getattr(self, option):
            matches = _match_metrics(name, available)
            if not matches and not self.allow_absent:
                cause = f"{OPTION_FLAGS[option]} names {quote(name)}, which is no metric here. "
                raise InputError(cause + suggest(name, available), fix="correct the name")
            resolved |= matches
        return resolved


def _match_metrics(name: str, available: Collection[str]) -> set[str]:
    if name in available:
        return {name}
    return {other for other in available if loose(redact_text(other)) == loose(redact_text(name))}


def _is_valid_text(text: str) -> bool:
    return bool(text.strip()) and text.encode(errors="replace").decode() == text


DEFAULT_OPTIONS = ConvertOptions()
OPTION_FLAGS = {
    spec.name: str(spec.metadata["flag"]) for spec in fields(ConvertOptions) if spec.metadata
}
OPTION_TYPES = {spec.name: spec.type for spec in fields(ConvertOptions) if spec.metadata}
# A revision belongs to one run, so later runs must not inherit it.
_STORED_NAMES = [name for name in OPTION_FLAGS if name != "source_revision"]


def derive_field(name: str, list_type: Any, mapping_type: Any) -> tuple[Any, Any]:
    """Return the pydantic annotation and default for the option `name`."""
    definitions: dict[Any, tuple[Any, Any]] = {
        str | None: (Name | None, None),
        bool: (bool, getattr(DEFAULT_OPTIONS, name)),
        Sequence[str]: (list_type, []),
        Mapping[str, str]: (mapping_type, {}),
    }
    return definitions[OPTION_TYPES[name]]


def add_fields[M: Model](definitions: dict[str, Any]) -> Callable[[type[M]], type[M]]:
    """Return a class decorator that appends the field `definitions` to a model."""
    return lambda base: create_model(
        base.__name__,
        __base__=base,
        __doc__=base.__doc__,
        __module__=base.__module__,
        **definitions,
    )


@add_fields({name: derive_field(name, list[Name], dict[str, str]) for name in _STORED_NAMES})
class StoredOptions(Model):
    """The conversion options that the runs were read with."""

    mapping: TableMapping | None = None

    if TYPE_CHECKING:  # Type checkers do not see the derived fields.

        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def from_cases(cls, cases: Cases | None, adapter: str | None) -> Self:
        """Infer the options that `cases` were converted with."""
        directions = (cases.directions if cases else None) or {}
        values: dict[str, Any] = {"adapter": adapter, "id_column": cases and cases.id_column}
        for direction in ("higher", "lower"):
            values[direction] = [name for name in directions if directions[name] == direction]
        return cls.model_validate(values)
