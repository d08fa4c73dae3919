"""Matches cases between runs: by id, by scoring hash and by position."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalforge_core.alignment.scopes import RunView
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.flags import Flag
from evalforge_core.models.cases import Cases, Column, RowHashes, hash_position
from evalforge_core.storage.migrations import restore_former_scoring
from evalforge_core.text import counted

ROW_LABEL = re.compile(r"(.* )?row \d+")
_ADD_IDS_ADVICE = (
    f"Give each case an id, and start again with init RUN {Flag.ID_COLUMN} KEY "
    f"{Flag.REFRESH} {Flag.FORCE}."
)
# Short answers can turn up in another row by chance.
_MAX_MOVED_FRACTION = 0.01
# Likelier where another of the row's texts stayed, though that one may be a mere numbering.
_MAX_PARTLY_MOVED_FRACTION = 0.1


def align_case_ids(candidate: Cases, baseline: Cases) -> Cases:
    """Return `candidate`, in its row order, under the baseline's ids and scoring hashes.

    A case has another id if its evaluator renamed or renumbered it, or if an earlier version
    wrote the baseline. The candidate may hold any subset of the cases.
    """
    changes: dict[str, object] = {}
    if candidate.id == baseline.id and not candidate.former:
        changes["id"] = baseline.id  # Shared texts compare at once, as each slice and metric does.
    elif renamed := _find_renamed_rows(candidate, baseline):
        changes["id"] = [renamed.get(row, case) for row, case in enumerate(candidate.id)]
    if candidate.former_scoring is not None and baseline.former_scoring is None:
        changes["former_scoring"] = None
        changes["columns"] = {
            name: restore_former_scoring(column, candidate.former_scoring)
            for name, column in candidate.columns.items()
        }
    return candidate.model_copy(update=changes) if changes else candidate


def find_position_error(candidate: Cases, baseline: Cases) -> str | None:
    """Return the reason why cases without an id cannot pair by position, or None."""
    if "position" not in (candidate.id_source, baseline.id_source):
        return None
    max_count = max(len(candidate.id), len(baseline.id))
    positions = set(map(hash_position, range(1, max_count + 1)))
    candidate_positions, baseline_positions = (
        positions.intersection(run.id) for run in (candidate, baseline)
    )
    if (
        candidate_positions
        and baseline_positions
        and len(candidate_positions) != len(baseline_positions)
    ):
        return (
            f"The rows have no id or input, so they pair by position, but the candidate has "
            f"{len(candidate_positions):,} and the baseline {len(baseline_positions):,}. "
            f"{_ADD_IDS_ADVICE}"
        )
    candidate_marks, baseline_marks = (
        _index_by_mark(candidate, candidate_positions),
        _index_by_mark(baseline, baseline_positions),
    )
    matches = [
        (case, baseline_marks[mark])
        for mark, case in candidate_marks.items()
        if mark in baseline_marks
    ]
    stayed = {case for case, before in matches if case == before}
    moved = {case for case, before in matches if case != before}
    have_moved = len(moved - stayed) > max(1, _MAX_MOVED_FRACTION * len(stayed))
    if have_moved or len(moved) > max(2, _MAX_PARTLY_MOVED_FRACTION * len(stayed)):
        return (
            f"The rows have no id or input, so they pair by position, but their text shows "
            f"that {counted(len(moved), 'row')} moved. {_ADD_IDS_ADVICE}"
        )
    return None


def _find_renamed_rows(candidate: Cases, baseline: Cases) -> dict[int, str]:
    """Return the baseline's id for each row that is one of its cases under another id."""
    if not (candidate.content or candidate.former or baseline.content):
        return {}
    baseline_ids, present = set(baseline.id), set(candidate.id)
    if candidate.former and not baseline.former and baseline_ids != present:
        # Renumbered positions overlap the old ones, so a shared id proves nothing here.
        former = {row: ids.split()[0] for row, ids in enumerate(candidate.former) if ids}
        if baseline_ids == {former.get(row, case) for row, case in enumerate(candidate.id)}:
            return former
    unpaired: dict[str, set[str]] = defaultdict(set)
    labelled: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row, case in enumerate(baseline.id):
        if case not in present:
            for name in {case, (baseline.content and baseline.content[row]) or case}:
                unpaired[name].add(case)
                labelled[name, baseline.label[row]].add(case)
    if not unpaired:
        return {}
    claims: dict[int, str] = {}
    for row, case in enumerate(candidate.id):
        if case not in baseline_ids and (
            shared := [n for n in _iter_aliases(candidate, row) if n in unpaired]
        ):
            claims[row] = shared[0]
    claimants = defaultdict(set)
    for row, name in claims.items():
        claimants[name].add(candidate.id[row])
    renamed = {}
    for row, name in claims.items():
        # Where several cases have the same content, only the label can say which is which.
        is_plain = len(unpaired[name]) == len(claimants[name]) == 1
        matches = unpaired[name] if is_plain else labelled[name, candidate.label[row]]
        if len(matches) == 1:
            [renamed[row]] = matches
    return renamed


def _iter_aliases(cases: Cases, row: int) -> Iterator[str]:
    yield (cases.content and cases.content[row]) or cases.id[row]
    yield from ((cases.former and cases.former[row]) or "").split()


def _index_by_mark(cases: Cases, by_position: set[str]) -> dict[str, str]:
    """Map each label or text hash that is unique to one case to that case's id."""
    owners: dict[str, str | None] = {}
    for row, case in enumerate(cases.id):
        if case in by_position:
            marks = ((cases.marks and cases.marks[row]) or "").split()
            label = cases.label[row]
            for mark in marks if ROW_LABEL.fullmatch(label) else [*marks, label]:
                owners[mark] = case if owners.get(mark, case) == case else None
    return {mark: case for mark, case in owners.items() if case}


class Signature(NamedTuple):
    """The hashes of a row's reference fields and scoring configuration."""

    reference: str | None
    scoring: dict[str, str]


def build_signature_getter(cases: Cases) -> Callable[[int], Signature]:
    hashes = {name: column.scoring for name, column in cases.columns.items() if column.scoring}

    def get_signature(row: int) -> Signature:
        if not hashes:
            return Signature(_get_hash(cases.reference, row), {})
        scoring = {
            name: digest
            for name, row_values in hashes.items()
            if (digest := _get_hash(row_values, row))
        }
        return Signature(_get_hash(cases.reference, row), scoring)

    return get_signature


def is_compatible(first: Signature, second: Signature) -> bool:
    """Return whether every hash that both signatures have is equal."""
    if first.reference and second.reference and first.reference != second.reference:
        return False
    return all(second.scoring.get(name, digest) == digest for name, digest in first.scoring.items())


def build_pairing_keys(sides: list[RunView], columns: list[Column]) -> list[list[Any]]:
    """Return a pairing key for each row of each of `sides`."""
    keys: list[list[Any]] = [side.ids for side in sides]
    for hashes in ([c.scoring for c in columns], [side.cases.reference for side in sides]):
        if None in hashes or (isinstance(hashes[0], str) and hashes[0] == hashes[-1]):
            continue
        row_hashes = list(map(_expand_hashes, sides, hashes, strict=False))
        has_repeats = any(side.case_count < len(side.rows) for side in sides)
        if has_repeats or sides[0].ids != sides[-1].ids or row_hashes[0] != row_hashes[-1]:
            row_hashes = (
                _fill_unknown(sides, row_hashes)
                if any(None in row_values for row_values in row_hashes)
                else row_hashes
            )
            keys = [list(zip(*both, strict=True)) for both in zip(keys, row_hashes, strict=True)]
    return keys


def _get_hash(hashes: RowHashes, row: int) -> str | None:
    return hashes[row] if isinstance(hashes, list) else hashes


def _expand_hashes(side: RunView, hashes: RowHashes) -> list[str | None]:
    return side.select_cells(hashes) if isinstance(hashes, list) else [hashes] * len(side.rows)


def _fill_unknown(sides: list[RunView], hashes: list[list[str | None]]) -> list[list[str | None]]:
    """A row that does not show its hash, such as a failed one, takes that of its case."""
    rows = [
        list(zip(side.ids, row_values, strict=True))
        for side, row_values in zip(sides, hashes, strict=True)
    ]
    fallbacks = [
        dict(sorted((row for row in row_values if row[1]), reverse=True)) for row_values in rows
    ]
    return [
        [digest or first.get(case) or second.get(case) for case, digest in row_values]
        for row_values, first, second in zip(rows, fallbacks, reversed(fallbacks), strict=True)
    ]


def find_dropped_rows(baseline: Cases, candidate: Cases, proposed: Cases) -> set[int]:
    """Return the rows of `baseline` that neither `candidate` nor `proposed` has."""
    absent = find_absent_rows(baseline, candidate)
    return absent and absent & find_absent_rows(baseline, align_case_ids(proposed, baseline))


def find_absent_rows(baseline: Cases, other: Cases) -> set[int]:
    pairs = pair_variants(get_variant_names(other), get_variant_names(baseline))
    names = {new: old for new, old, _ in pairs if new is not None}
    rows = defaultdict(list)
    for row, case in enumerate(other.id):
        rows[names[other.get_variant_name(row)], case].append(row)
    hashes, other_hashes = build_signature_getter(baseline), build_signature_getter(other)
    return {
        row
        for row, case in enumerate(baseline.id)
        # A variant that is gone as a whole is more than a few retired cases.
        if (variant := baseline.get_variant_name(row)) in names.values()
        if not any(
            is_compatible(hashes(row), other_hashes(n)) for n in rows.get((variant, case), ())
        )
    }
