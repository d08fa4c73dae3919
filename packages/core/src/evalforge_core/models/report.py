"""The report: a verdict and its evidence. Sentences enclose user text in backticks."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from evalforge_core.models.artifact import Producer, Run
from evalforge_core.models.base import Direction, Model
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.policy import Operator, Severity

Outcome = Literal["pass", "warn", "fail", "error"]
Status = Literal["passed", "regression", "not_evaluated", "needs_approval"]
State = Literal["holds", "inconclusive", "violated"]
ChangeKind = Literal["worse", "better", "changed", "missing", "removed", "rescored", "added"]
CaseStatus = Literal[
    "broken",
    "worse",
    "missing",
    "gone",
    "edited",
    "rescored",
    "retired",
    "suspect",
    "inherited",
    "fixed",
    "better",
    "flaky",
    "added",
    "unchanged",
]
_EVIDENCE_SINCE_1_2 = "control_sha256", "only", "only_cases", "exports"
_SINCE_1_1 = {
    "": ("accepted", "summary", "cases", "case_counts"),
    "evidence": ("recheck_sha256", "own_baseline_sha256"),
}


class Interval(Model):
    """Bounds on `observed`, each one-sided. None is unbounded.

    For a percentile they bound a share of cases instead, as `of` says.
    """

    low: float | None
    high: float | None
    confidence: float
    state: State
    of: Literal["observed", "share"] = "observed"
    detectable_drop: float | None = None
    cases_needed: int | None = None


class CaseScore(Model):
    id: str
    label: str
    baseline: float | None = None
    candidate: float | None = None


class Location(Model):
    """A check's line in the policy file, or the candidate file for the built-in policy."""

    path: str
    line: int = 1


class CheckResult(Model):
    """One check, on one variant and slice.

    `expected` is the policy's value, `limit` that value with its sign, and `wants` the side of
    it that passes. With `relative`, these and `observed` are shares of the baseline.
    """

    id: str
    metric: str
    op: Operator
    expected: float
    actual: float | None = None
    baseline: float | None = None
    observed: float | None = None
    severity: Severity
    outcome: Outcome
    message: str
    description: str = ""
    variant: str | None = None
    slice: dict[str, str] = {}
    stat: str | None = None
    relative: bool = False
    limit: float | None = None
    wants: Literal["higher", "lower"] | None = None
    interval: Interval | None = None
    cases: int | None = None
    missing_share: float | None = None
    counts: dict[ChangeKind, int] = {}
    within_noise: bool = False
    """Whether it passes although `observed` misses `limit`."""
    broken_count: int | None = None
    """Set if broken cases, and not the mean, decide the outcome."""
    worst_cases: list[CaseScore] = []
    location: Location | None = None
    suite: str | None = None

    @property
    def blocks(self) -> bool:
        return self.outcome in ("fail", "error")

    @property
    def scope(self) -> str:
        """The suite, variant and slice in words; empty for the whole of a single run."""
        parts = [f"{key}={value}" for key, value in self.slice.items()]
        return ", ".join(filter(None, [self.suite, self.variant, *parts]))

    @property
    def title(self) -> str:
        return f"{self.id} [{self.scope}]" if self.scope else self.id


class CaseChanges(Model):
    """The cases of one metric and variant that changed in one way, largest change first.

    `cases` is capped; `total` counts them all.
    """

    metric: str
    variant: str | None = None
    kind: ChangeKind
    total: int
    cases: list[CaseScore]
    suite: str | None = None


class CaseHistory(Model):
    """One metric's scores for a case, oldest first. None is a missing score."""

    metric: str
    baseline: list[float | None] = []
    candidate: list[float | None] = []
    rechecks: list[float | None] = []
    control: list[float | None] = []


class CaseResult(Model):
    """What happened to one case, over all the metrics that were checked."""

    id: str
    label: str
    variant: str | None = None
    status: CaseStatus
    story: str = ""
    """Such as "passed 5 of 5 before, failed 5 of 5 now"."""
    worse_by: float = 0.0
    """The largest regression, as a fraction of its metric's range; negative if improved."""
    slices: dict[str, list[str]] = {}
    history: list[CaseHistory] = []
    """The metric with the largest change is first."""
    file: str | None = None
    row: int | None = None
    details: CaseDetails | None = None
    baseline_details: CaseDetails | None = None
    suite: str | None = None


class Step(Model):
    """A command to run next. Users' text in it is quoted for a POSIX shell."""

    purpose: str
    command: str


class Summary(Model):
    """The verdict in plain words, for the top of every report."""

    reason: str
    """The one main reason, without the word PASSED or BLOCKED."""
    shown: list[CaseStatus] = []
    """Which cases to list below the reason."""
    findings: list[str] = []
    """Other reasons for a block."""
    warnings: list[str] = []
    """Non-blocking problems, each with the reason why it did not block."""
    remarks: list[str] = []
    """What was ignored or assumed."""
    next_steps: list[Step] = []


class MetricRow(Model):
    """The evaluator's own figures, checked or not. None is unmeasured."""

    name: str
    variant: str | None = None
    unit: str
    direction: Direction
    candidate: float | None
    baseline: float | None
    checked: bool
    suite: str | None = None


class RunEvidence(Model):
    sha256: str
    producer: Producer
    run: Run
    dataset_fingerprint: str | None
    metric_version: str | None


class KeptExports(Model):
    """The exports that `evalforge run` kept, for `verify`."""

    candidate: str
    base: list[str] = []
    trusted_ref: str | None = None
    rechecks: list[str] = []
    controls: list[str] = []


class Evidence(Model):
    digest_format: str
    policy_sha256: str
    candidate: RunEvidence
    baseline: RunEvidence | None
    recheck_sha256: list[str] = []
    own_baseline_sha256: str | None = None
    """The digest of the proposed baseline, if it retired cases or accepted a regression."""
    control_sha256: list[str] = []
    only: dict[str, list[str]] = {}
    only_cases: list[str] = []
    """With `only`, the part of the suite that was gated."""
    exports: KeptExports | None = None


class SuiteResult(Model):
    """One suite's own verdict. It has no evidence if it had no results."""

    name: str
    passed: bool
    accepted: bool = False
    reason: str
    policy_name: str = ""
    builtin_policy: dict[str, Any] | None = None
    evidence: Evidence | None = None


class Report(Model):
    """The decision of one gate."""

    schema_version: Literal["1.0", "1.1", "1.2"] = "1.2"
    policy_name: str
    passed: bool
    status: Status | None = None
    """Why it did not pass. Reports before version 1.2 have none."""
    accepted: bool = False
    """Whether it passed only because the proposed baseline accepts a regression."""
    summary: Summary | None = None
    suites: list[SuiteResult] = []
    """Set in a multi-suite report, whose `evidence` combines the suites' digests."""
    checks: list[CheckResult]
    cases: list[CaseResult] = []
    """Worst first. Every broken case is here; each other status is capped."""
    case_counts: dict[CaseStatus, int] = {}
    notices: list[str] = []
    changes: list[CaseChanges] = []
    metrics: list[MetricRow] = []
    builtin_policy: dict[str, Any] | None = None
    evidence: Evidence

    @model_serializer(mode="wrap")
    def _serialize_for_version(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        document: dict[str, Any] = dump(self)
        if not self.suites:
            document.pop("suites", None)
            for section in ("checks", "cases", "changes", "metrics"):
                for item in document.get(section, ()):
                    item.pop("suite", None)
        if self.schema_version != "1.2":
            document.pop("status", None)
            for part in (document, *document.get("suites", ())):
                for key in _EVIDENCE_SINCE_1_2:
                    (part.get("evidence") or {}).pop(key, None)
            for check in document.get("checks", ()):
                for key in ("within_noise", "broken_count"):
                    check.pop(key, None)
            for history in [*case["history"] for case in document.get("cases", ())]:
                history.pop("control", None)
        if self.schema_version == "1.0":
            for section, keys in _SINCE_1_1.items():
                for key in keys:
                    (document.get(section, {}) if section else document).pop(key, None)
        return document
