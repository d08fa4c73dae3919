"""Checks that two runs have the same dataset, metric version and producer."""

from collections.abc import Iterator

from evalforge_core.alignment.check_error import CheckError
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.cases import Cases, IdentityField, RowHashes
from evalforge_core.models.policy import Comparison

_FIELDS: tuple[IdentityField, ...] = ("dataset_fingerprint", "metric_version")


def find_unmet_requirements(
    rules: Comparison, candidate: Artifact, baseline: Artifact | None
) -> Iterator[CheckError]:
    """Yield an error for each requirement of `rules` that the runs violate."""
    required = rules.require_same_dataset, rules.require_same_metric_version
    fields = [field for field, is_required in zip(_FIELDS, required, strict=True) if is_required]
    if baseline is None:
        if names := fields + ["producer"] * rules.require_same_producer:
            yield CheckError("requires_baseline", names=" and ".join(names))
        return
    for field in fields:
        new, old = candidate.get_identity(field), baseline.get_identity(field)
        if new is None or old is None:
            role = "candidate" if new is None else "baseline"
            yield CheckError("no_identity", role=role, field=field)
        elif new != old:
            yield CheckError("identity_changed", field=field, candidate=new, baseline=old)
        elif (
            candidate.cases
            and baseline.cases
            and _has_different_hashes(field, candidate.cases, baseline.cases)
        ):
            yield CheckError("identity_contradicted", field=field)
    for part in ("name", "version") if rules.require_same_producer else ():
        new, old = (getattr(run.producer, part) for run in (candidate, baseline))
        if any(str(value).strip().lower() in ("", "unknown") for value in (new, old)):
            yield CheckError(f"no_producer_{part}")
        elif new != old:
            yield CheckError(
                "producer_changed", field=f"producer {part}", candidate=new, baseline=old
            )


def find_identity_mismatch(candidate: Artifact, baseline: Artifact) -> CheckError | None:
    """Return an error if stated identities differ and case pairing cannot resolve it."""
    cases = (candidate.cases, baseline.cases)
    for field in _FIELDS:
        new, old = (run.metadata.get(field) for run in (candidate, baseline))
        is_stated = all(value is not None and str(value).strip() for value in (new, old))
        is_paired = all(cases) and any(side and field in side.derived for side in cases)
        if is_stated and new != old and not is_paired:
            return CheckError("mismatch", field=field, candidate=new, baseline=old)
    return None


def _has_different_hashes(field: IdentityField, candidate: Cases, baseline: Cases) -> bool:
    if field == "dataset_fingerprint":
        hashes = [(candidate.reference, baseline.reference)]
        if candidate.id != baseline.id and set(candidate.id) != set(baseline.id):
            return True
    else:
        shared = candidate.columns.keys() & baseline.columns.keys()
        hashes = [(candidate.columns[n].scoring, baseline.columns[n].scoring) for n in shared]
    for new, old in hashes:
        if new != old or (isinstance(new, list) and candidate.id != baseline.id):
            new_pairs, old_pairs = _collect_hashes(candidate, new), _collect_hashes(baseline, old)
            in_both = dict(new_pairs).keys() & dict(old_pairs).keys()
            if any(case in in_both for case, _ in new_pairs ^ old_pairs):
                return True
    return False


def _collect_hashes(cases: Cases, hashes: RowHashes) -> set[tuple[str, str]]:
    row_hashes = hashes if isinstance(hashes, list) else [hashes] * len(cases.id)
    return {(case, digest) for case, digest in zip(cases.id, row_hashes, strict=True) if digest}
