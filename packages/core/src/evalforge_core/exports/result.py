"""The results that an adapter yields, and the specifications of their metrics."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from evalforge_core.models.base import Direction
from evalforge_core.models.cases import NOT_APPLICABLE, Cell, Role


class Result(msgspec.Struct, kw_only=True, gc=False):
    """One row of an export. Only `label`, `variant` and numbers are stored as they are."""

    case: Any
    """The dataset side of the case, as a JSON value to hash. None: identify it by position."""
    scores: Mapping[str, Cell]
    """None or NaN is a missing score. A metric that is omitted does not apply."""
    label: str | None = None
    own_id: str | None = None
    """The evaluator's id for the case. It distinguishes cases with an equal `case`."""
    recheck_id: str | None = None
    """What selects the case in a rerun, if not `own_id`. It is no part of the case's id."""
    former: tuple[Any, str | None] | None = None
    """The `case` and `own_id` of an earlier adapter version, if they differ."""
    index: int | None = None
    """The key that `Adapter.details` receives. Default: the count of preceding results."""
    row: int | None = None
    """The case's position in the dataset, from 1, if the file's order is not that."""
    variant: str = ""
    scoring: Mapping[str, Hashable] = {}
    """For each metric, how it was scored (judge, threshold), as a JSON value to hash."""
    reference: Any = None
    """Dataset fields that only some of the evaluator's formats contain, to hash."""
    weights: Mapping[str, float] = {}
    """The row's weight in the evaluator's mean; 1 if omitted."""
    fields: Mapping[str, Any] = {}
    """The fields that the options `slice_by`, `id_column` and `label_from` may name."""
    unscored: bool = False
    """The row was not evaluated: every score that it omits is missing."""
    errored: bool | Literal["n/a"] = NOT_APPLICABLE
    latency_ms: Cell = NOT_APPLICABLE
    cost_usd: Cell = NOT_APPLICABLE
    input_tokens: Cell = NOT_APPLICABLE
    output_tokens: Cell = NOT_APPLICABLE


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """A metric's specification. An undeclared metric gets these defaults."""

    name: str | None = None
    """The name in the artifact, if it is not the key in `Result.scores`."""
    direction: Direction = "neutral"
    unit: str = "score"
    role: Role = "score"
    range: tuple[float, float] | None = (0.0, 1.0)
    """Dropped, which leaves the metric unbounded, if any score lies outside it."""
    average: Literal["rows", "cases"] = "rows"
    """Whether the evaluator's mean is over rows, or averages each case's repeats first."""


STANDARD_METRICS = {
    "errored": MetricSpec(name="error_rate", direction="lower", unit="ratio", role="measure"),
    "latency_ms": MetricSpec(
        name="latency_ms", direction="lower", unit="ms", role="measure", range=None
    ),
    "cost_usd": MetricSpec(
        name="total_cost_usd", direction="lower", unit="usd", role="total", range=None
    ),
    "input_tokens": MetricSpec(name="input_tokens", unit="tokens", role="total", range=None),
    "output_tokens": MetricSpec(name="output_tokens", unit="tokens", role="total", range=None),
}
"""The metric that each of these fields of a Result feeds."""
