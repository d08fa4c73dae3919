"""The policy: the checks that a run must meet."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalforge_core.models.base import Direction, Model, Name
from evalforge_core.models.digest import compute_digest
from evalforge_core.text import quote

Operator = Literal[
    "gte", "lte", "delta_gte", "delta_lte", "no_regression", "no_change", "broken_lte"
]
Severity = Literal["error", "warning"]

_STAT = r"^(mean|min|max|pass[@^][1-9][0-9]?|p(100|[1-9][0-9]?(\.[0-9]+)?|0\.[0-9]*[1-9]))$"


class Check(Model):
    """One requirement on one metric. Keys that default to None are extensions."""

    id: Annotated[str, Field(pattern=r"^[^\W_][\w.-]*$")]
    metric: Name
    op: Operator
    value: float
    severity: Severity = "error"
    description: str = ""
    unit: Name | None = None
    direction: Direction | None = None
    relative: bool | None = None
    stat: Annotated[str, Field(pattern=_STAT)] | None = None
    where: Annotated[dict[Name, str | bool | int | float], Field(min_length=1)] | None = None
    by: Name | None = None
    confidence: Annotated[float, Field(gt=0.5, le=0.999999)] | None = None
    on_inconclusive: Literal["block", "pass"] | None = None
    each_case: bool | None = None
    max_missing: Annotated[float, Field(ge=0.0, le=1.0)] | None = None
    usual_missing: bool | None = None

    @property
    def tracks_cases(self) -> bool:
        """Whether the check distinguishes broken cases from flaky ones."""
        return bool(self.each_case or (self.op == "broken_lte" and self.confidence))

    @property
    def pass_k(self) -> int | None:
        """The K of `pass^K` or `pass@K`."""
        return int(self.stat[5:]) if self.stat and self.stat.startswith("pass") else None

    @property
    def percentile(self) -> float | None:
        """The quantile of `stat`, from 0 to 1; None for the mean and pass^K or pass@K."""
        if self.stat in (None, "mean") or self.pass_k:
            return None
        if self.stat in ("min", "max"):
            return float(self.stat == "max")
        return float(str(self.stat)[1:]) / 100

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        counts_cases = self.op == "broken_lte"
        if self.op in ("no_regression", "no_change", "broken_lte") and self.value < 0:
            raise ValueError(f"the value of {self.op} is an allowance: write it without a minus")
        if self.relative and (self.op in ("gte", "lte") or counts_cases):
            raise ValueError(f"`relative` applies to a change, not to {self.op}")
        if counts_cases and (self.on_inconclusive or self.percentile is not None):
            raise ValueError(
                "broken_lte counts cases, so it takes no percentile or `on_inconclusive`"
            )
        is_mean_comparison = self.stat in (None, "mean") and self.op in (
            "no_regression",
            "no_change",
        )
        if self.each_case and not (self.confidence and is_mean_comparison):
            raise ValueError(
                "`each_case` needs no_regression or no_change, a mean and `confidence`"
            )
        if self.usual_missing and self.op in ("gte", "lte"):
            raise ValueError("`usual_missing` applies to a change, not to a floor or ceiling")
        if self.confidence and self.percentile in (0, 1):
            raise ValueError("`confidence` cannot bound a minimum or maximum: use p5 or p95")
        if self.on_inconclusive and not self.confidence:
            raise ValueError("`on_inconclusive` needs `confidence`")
        return self


class Comparison(Model):
    require_same_dataset: bool = False
    require_same_producer: bool = False
    require_same_metric_version: bool = False
    allow_mismatch: bool | None = None
    max_retired: Annotated[float, Field(ge=0.0, le=1.0)] | None = None


class Policy(Model):
    """The checks of one gate."""

    schema_uri: str | None = Field(default=None, alias="$schema")
    version: Annotated[int, Field(ge=1, le=1)] = 1
    name: str = "EvalForge quality policy"
    comparison: Comparison = Field(default_factory=Comparison)
    checks: Annotated[list[Check], Field(min_length=1)]

    @field_validator("checks")
    @classmethod
    def _validate_unique_ids(cls, checks: list[Check]) -> list[Check]:
        [(check_id, count)] = Counter(check.id for check in checks).most_common(1)
        if count > 1:
            raise ValueError(f"{count} checks have the id {quote(check_id)}")
        return checks

    def to_document(self) -> dict[str, Any]:
        """Return the JSON value that is digested, with base defaults and no unset extensions."""
        dumped = self.model_dump(mode="json", by_alias=True, exclude_none=True)
        return {"$schema": None} | dumped

    def digest(self) -> str:
        return compute_digest(self.to_document())
