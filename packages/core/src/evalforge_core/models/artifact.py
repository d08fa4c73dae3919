"""The artifact: the metrics of one run and, since version 1.1, its cases."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from evalforge_core.models.base import Direction, Model, Name
from evalforge_core.models.cases import Cases, Column, IdentityField
from evalforge_core.models.digest import compute_digest
from evalforge_core.models.serialization import iter_indented_json
from evalforge_core.models.table_mapping import TableProfile

COUNT_METRICS = ("test_cases", "result_rows")


class Producer(Model):
    name: Name
    version: Name


class Run(Model):
    id: str | None = None
    source_revision: str | None = None


class Metric(Model):
    value: float
    unit: Name = "score"
    direction: Direction = "neutral"


class Artifact(Model):
    """One run of an evaluation."""

    schema_uri: str | None = Field(default=None, alias="$schema")
    schema_version: Literal["1.0", "1.1", "1.2"] = "1.0"
    producer: Producer
    run: Run = Field(default_factory=Run)
    metrics: Annotated[dict[Name, Metric], Field(min_length=1)]
    metadata: dict[str, Any] = {}
    unmeasured: dict[Name, str] | None = None
    cases: Cases | None = None

    @model_validator(mode="after")
    def _validate_version(self) -> Self:
        if self.schema_version == "1.0" and (self.cases or self.unmeasured is not None):
            raise ValueError('`cases` and `unmeasured` need "schema_version": "1.1"')
        if self.cases and self.schema_version < self.cases.min_schema_version:
            raise ValueError(
                f'these `cases` need "schema_version": "{self.cases.min_schema_version}"'
            )
        return self

    @cached_property
    def models(self) -> dict[str, list[str]]:
        """The ids of the "model" and "judge", if the export has them. Not serialized."""
        return {}

    @cached_property
    def table(self) -> TableProfile | None:
        """How the run was read, if it was converted from a table. Not serialized."""
        return None

    def get_column(self, metric: str) -> Column | None:
        return self.cases.columns.get(metric) if self.cases else None

    def get_identity(self, field: IdentityField) -> str | None:
        """Return `metadata[field]` if it is a non-blank string."""
        value = self.metadata.get(field)
        return value if isinstance(value, str) and value.strip() else None

    def get_unmeasured_reason(self, metric: str) -> str | None:
        """Return the reason why `metric` has no value, if the run records one."""
        return (self.unmeasured or {}).get(metric)

    def to_document(self) -> dict[str, Any]:
        """Return the JSON value that is stored and digested."""
        header = self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"cases"})
        return header | ({"cases": self.cases.to_document()} if self.cases else {})

    @cached_property
    def stored_digest(self) -> str | None:
        """The digest before redaction, if the run's file contains secrets."""
        return None

    def digest(self) -> str:
        return self.stored_digest or compute_digest(self.to_document())

    def to_json(self) -> str:
        """Serialize with one value per line, for readable diffs."""
        return b"".join(self.iter_json_chunks()).decode()

    def iter_json_chunks(self) -> Iterator[bytes]:
        """Yield the text of `to_json` in UTF-8 chunks, to limit memory use."""
        yield from iter_indented_json(self.to_document())
        yield b"\n"
