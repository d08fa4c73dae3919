"""The normalization that `gate`, `accept` and `compare` apply to runs before pairing them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from evalforge_core.alignment.call_outcomes import apply_outcomes
from evalforge_core.alignment.case_matching import align_case_ids
from evalforge_core.alignment.scales import Scale, apply_ranges, infer_ranges
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.cases import Cases, RowHashes
from evalforge_core.storage.migrations import redact_variants
from evalforge_core.text import loose


class Normalizer(NamedTuple):
    """Rewrites runs in terms of one `reference` run. Rows keep their order."""

    reference: Artifact
    group_keys: list[str]
    """The slices whose groups stand in for cases that each run generates anew."""

    @classmethod
    def from_runs(cls, runs: Sequence[Artifact], reference: Artifact) -> Normalizer:
        pairs = [(run.cases, reference.cases) for run in runs]
        keys = max((_find_group_keys(*pair) for pair in pairs), key=len)
        keys = keys or max((_find_group_keys(*reversed(pair)) for pair in pairs), key=len)
        return cls(_normalize_cases(reference, keys), keys)

    def normalize_cases(self, run: Artifact) -> Artifact:
        """Return `run` with redacted variants, and generated cases grouped."""
        return _normalize_cases(run, self.group_keys)

    def align_run(self, run: Artifact) -> Artifact:
        """Return `run` normalized, under the reference's case ids and scoring hashes."""
        run = self.normalize_cases(run)
        if not (run.cases and self.reference.cases):
            return run
        return _replace_cases(run, align_case_ids(run.cases, self.reference.cases))


class OutcomeRules(NamedTuple):
    """How scores become outcomes: on a common range, with failed calls and judges accounted for."""

    ranges: dict[str, Scale]
    crashes_are_missing: bool

    @classmethod
    def from_runs(cls, runs: Sequence[Artifact], *, crashes_are_missing: bool) -> OutcomeRules:
        return cls(infer_ranges(runs), crashes_are_missing)

    def apply(self, run: Artifact) -> Artifact:
        run = apply_ranges(run, self.ranges)
        return apply_outcomes(run, crashes_are_missing=self.crashes_are_missing)


def match_name_spelling(run: Artifact, other: Artifact | None) -> Artifact:
    """Return `run` with `other`'s spelling of names that differ only in case or spacing."""
    if other is None:
        return run
    names = _map_spellings([*run.metrics, *(run.unmeasured or ())], other.metrics)
    keys = _map_spellings(run.cases.slices, other.cases.slices) if run.cases and other.cases else {}
    if not (names or keys):
        return run
    cases = run.cases and run.cases.model_copy(
        update={
            "columns": _rename_keys(run.cases.columns, names),
            "slices": _rename_keys(run.cases.slices, keys),
        }
    )
    unmeasured = run.unmeasured and _rename_keys(run.unmeasured, names)
    metrics = _rename_keys(run.metrics, names)
    return run.model_copy(update={"metrics": metrics, "unmeasured": unmeasured, "cases": cases})


def _map_spellings(names: Collection[str], reference_names: Collection[str]) -> dict[str, str]:
    added = [name for name in names if name not in reference_names]
    removed = [name for name in reference_names if name not in names]
    uses, spellings = Counter(map(loose, [*added, *removed])), {loose(n): n for n in removed}
    return {n: spellings[loose(n)] for n in added if loose(n) in spellings and uses[loose(n)] == 2}


def _rename_keys[T](items: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {names.get(name, name): value for name, value in items.items()}


def _replace_cases(run: Artifact, cases: Cases) -> Artifact:
    return run if cases is run.cases else run.model_copy(update={"cases": cases})


def _normalize_cases(run: Artifact, group_keys: list[str]) -> Artifact:
    if not run.cases:
        return run
    cases = redact_variants(run.cases)
    if group_keys and cases.slices.keys() >= set(group_keys):
        cases = _group_generated_cases(cases, group_keys)
    return _replace_cases(run, cases)


def _find_group_keys(cases: Cases | None, reference: Cases | None) -> list[str]:
    """Return the `drawn_by` slices of `cases`, unless the generated cases already pair."""
    keys = (cases and cases.drawn_by) or []
    if not (keys and cases and reference and reference.slices.keys() >= set(keys)):
        return []
    rows = zip(reference.id, reference.slices[keys[0]], strict=True)
    return [] if {case for case, group in rows if group} <= set(cases.id) else keys


def _group_generated_cases(cases: Cases, keys: list[str]) -> Cases:
    """Return `cases` with the generated rows of each group as repeats of one case."""
    groups = [
        " / ".join(map(str, filter(None, values))) if values[0] else None
        for values in zip(*(cases.slices[key] for key in keys), strict=True)
    ]

    def rename_rows(names: list[str]) -> list[str]:
        return [group or name for group, name in zip(groups, names, strict=True)]

    def clear_hashes(hashes: RowHashes) -> RowHashes:
        if not isinstance(hashes, list):
            return hashes and (None if all(groups) else clear_hashes([hashes] * len(groups)))
        return [None if group else digest for group, digest in zip(groups, hashes, strict=True)]

    columns = {
        name: column.model_copy(update={"scoring": clear_hashes(column.scoring)})
        for name, column in cases.columns.items()
    }
    changes = {"id": rename_rows(cases.id), "label": rename_rows(cases.label), "columns": columns}
    return cases.model_copy(update=changes | {"reference": clear_hashes(cases.reference)})
