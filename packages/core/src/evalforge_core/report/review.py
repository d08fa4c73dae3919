"""What a change's own baseline and policy add to the decision on the trusted ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from evalforge_core.engine.evaluate import Decision
from evalforge_core.text import quote_all


class WeakeningKind(StrEnum):
    LOWERED = "lowers"
    EDITED = "edits and lowers"
    REMOVED = "removes"
    RETAGGED = "moves out of a checked slice"
    VARIANT_REMOVED = "removes the variant"
    BASELINE_REMOVED = "removes the baseline"
    READING_CHANGED = "reads later runs with another"
    METRIC_LOWERED = "lowers the metric"
    METRIC_CHANGED = "drops or redefines the metric"


class Weakening(NamedTuple):
    """A case or metric that the change's baseline defends less than the trusted one."""

    kind: WeakeningKind
    name: str
    case_id: str | None = None


@dataclass(frozen=True)
class Review:
    weakenings: Sequence[Weakening] = ()
    is_approved: bool = False
    """Whether an approval was both needed and given."""
    decision: Decision | None = None
    """The last decision against the change's own files."""
    error: str | None = None
    """Why the change's own files cannot be read."""

    @property
    def is_rejected(self) -> bool:
        """Whether the change's own files would block every later run."""
        return bool(self.error or (self.decision and self.decision.blocks))

    @property
    def needs_approval(self) -> bool:
        return bool(self.weakenings) and not self.is_approved


def describe_weakenings(weakenings: Sequence[Weakening]) -> str:
    """Return a clause such as "lowers `a`, `b`; removes `c`"."""
    names = {
        kind: dict.fromkeys(item.name for item in weakenings if item.kind == kind)
        for kind in WeakeningKind
    }
    clauses = (f"{kind} {quote_all(filter(None, names[kind]), 5)}" for kind in names if names[kind])
    return "; ".join(map(str.rstrip, clauses))
