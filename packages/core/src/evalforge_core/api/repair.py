"""Lets an approved change replace trusted files that no gate can use."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_POLICY, Paths, to_path_list
from evalforge_core.api.proposal import GateFiles
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.policy import Policy
from evalforge_core.models.report import Report
from evalforge_core.storage.source import StrPath
lazy from evalforge_core.storage.git import TrustedRef


def add_repair_hint(error: InputError) -> InputError:
    hint = f"If this change repairs that, gate it with {Flag.ACCEPT_CHANGES}"
    error.fix = f"{error.fix}. {hint}" if error.fix else hint
    return error


def record_repair(report: Report, error: InputError, reason: str | None = None) -> Report:
    """Return `report` marked as approved despite `error` on the trusted side."""
    assert report.summary is not None
    warning = f"The trusted revision cannot gate this run ({error.cause.rstrip('.')}), so the "
    warnings = [f"{warning}approved change replaces it.", *report.summary.warnings]
    summary = report.summary.model_copy(
        update={"warnings": warnings, "reason": reason or report.summary.reason}
    )
    return report.model_copy(update={"summary": summary, "accepted": report.passed})


def allow_repair[**P](gate_files: Callable[P, Report]) -> Callable[P, Report]:
    """Where `gate_files` raises on files that the change edits, gate with the change's own."""
    call: Callable[..., Report] = gate_files

    @wraps(gate_files)
    def gate_or_repair(
        candidate: StrPath,
        baseline: Paths = None,
        policy: StrPath | Policy | None = None,
        **keywords: Any,
    ) -> Report:
        try:
            return call(candidate, baseline, policy, **keywords)
        except InputError as error:
            if not (ref := keywords.get("trusted_ref")):
                raise
            files = GateFiles(
                to_path_list(baseline), None if isinstance(policy, Policy) else policy
            )
            working = keywords.pop("working_files", None) or files
            paths = [*working.baselines, *to_path_list(working.policy)]
            paths = paths or [DEFAULT_BASELINE, DEFAULT_POLICY]
            if working == files and not any(map(TrustedRef(ref).is_modified, paths)):
                raise
            if not keywords.get("accept_changes"):
                raise add_repair_hint(error) from None
            cause = error
        keywords |= {"trusted_ref": None, "accept_changes": False}
        report = call(candidate, working.baselines, working.policy or policy, **keywords)
        return record_repair(report, cause)

    wrapper: Any = gate_or_repair
    return wrapper  # type: ignore[no-any-return]
