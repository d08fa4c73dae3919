"""Derives `dataset_fingerprint` and `metric_version` for a run that declares neither."""

from functools import cached_property
from itertools import compress, groupby

from evalforge_core.models.cases import Cases, IdentityField
from evalforge_core.models.hashing import fingerprint

_LENGTH = 32


class DerivedIdentities:
    """Both hashes are part of the stored format and independent of the row order."""

    def __init__(self, cases: Cases) -> None:
        self._columns = cases.columns
        self._keys = _get_case_keys(cases)

    def compute_hash(self, field: IdentityField) -> str:
        if field == "dataset_fingerprint":
            return fingerprint(self._distinct_keys, _LENGTH)
        scoring = {
            name: [self._hash_case_scoring(c.scoring)] if isinstance(c.scoring, list) else c.scoring
            for name, c in self._columns.items()
            if c.role == "score"
        }
        return fingerprint(scoring, _LENGTH)

    @cached_property
    def _distinct_keys(self) -> list[str]:
        return [name for name, _ in groupby(sorted(self._keys))]

    @cached_property
    def _rows_by_key(self) -> list[int]:
        return sorted(range(len(self._keys)), key=self._keys.__getitem__)

    def _hash_case_scoring(self, hashes: list[str | None]) -> str:
        """Hash the distinct (case key, scoring hash) pairs, sorted and transposed."""
        if len(self._keys) == len(self._distinct_keys):
            hashes = [hashes[row] for row in self._rows_by_key]
            cases = list(compress(self._distinct_keys, hashes))
            return fingerprint([cases, list(filter(None, hashes))])
        pairs = {pair for pair in zip(self._keys, hashes, strict=True) if pair[1]}
        return fingerprint(list(zip(*sorted(pairs), strict=True)))


def _get_case_keys(cases: Cases) -> list[str]:
    """Return each row's content hash, or its id if that is ambiguous, to ignore renumbering."""
    if not cases.content:
        return cases.id
    last_ids = dict(zip(cases.content, cases.id, strict=True))
    pairs = list(zip(cases.content, cases.id, strict=True))
    ambiguous = {content for content, case in pairs if last_ids[content] != case}
    return [content if content and content not in ambiguous else case for content, case in pairs]
