"""Reads a change's own baseline and policy from the working tree, beside the trusted ones."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_POLICY, InputReader
from evalforge_core.api.stored_options import like_baseline
from evalforge_core.baseline.merge import merge_baselines
from evalforge_core.baseline.review import Proposal
from evalforge_core.errors import InputError
from evalforge_core.models.artifact import Artifact
from evalforge_core.storage.source import StrPath
from evalforge_core.text import quote
lazy from evalforge_core.policy.defaults import builtin_policy


class GateFiles(NamedTuple):
    baselines: Sequence[StrPath]
    policy: StrPath | None


def find_working_defaults(trusted: GateFiles) -> GateFiles:
    """Return the default files that apply after a merge. A deleted baseline stays an error."""
    has_baseline = trusted.baselines or DEFAULT_BASELINE.exists()
    return GateFiles(
        [DEFAULT_BASELINE] if has_baseline else [],
        DEFAULT_POLICY if DEFAULT_POLICY.exists() else None,
    )


def list_changed_roles(reader: InputReader, trusted: GateFiles, working: GateFiles) -> list[str]:
    if not reader.trusted:
        return []
    roles = {
        "policy": [[files.policy] if files.policy else [] for files in (trusted, working)],
        "baseline": [list(files.baselines) for files in (trusted, working)],
    }
    return [
        role
        for role, (old, new) in roles.items()
        if old != new or any(map(reader.trusted.is_modified, new))
    ]


def read_proposal(
    reader: InputReader,
    files: GateFiles,
    changed_roles: Sequence[str],
    candidate: StrPath,
    trusted: Artifact | None,
    *,
    has_base: bool,
) -> Proposal:
    """Read the files of `changed_roles`. It must precede the candidate, to add their slices."""
    baseline = policy = run = None
    try:
        if "policy" in changed_roles and files.policy:
            policy = reader.read_policy(files.policy, use_ref=False)[0]
        is_dropped = has_base and not any(map(os.path.lexists, files.baselines))
        if "baseline" in changed_roles and not is_dropped:
            if not files.baselines:
                raise InputError("it names no baseline")
            baseline = merge_baselines(reader.read_baselines(files.baselines, use_ref=False))
            if like_baseline(reader.options, baseline) != like_baseline(reader.options, trusted):
                run = reader.read_candidate(candidate, baseline)
        if changed_roles and not files.policy and (reference := baseline or trusted):
            policy = builtin_policy(run or reader.read_candidate(candidate, reference), reference)
    except InputError as error:
        location = ", ".join(filter(None, [error.file and quote(error.file), error.place]))
        return Proposal(error=": ".join(filter(None, [location, error.cause.rstrip(".")])) + ".")
    return Proposal(
        baseline, policy, run, drops_baseline=is_dropped and "baseline" in changed_roles
    )
