"""The location of each converted row in its export. Not serialized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReorderedColumn[T]:
    """A lazy view of `cells`, which are in export order, in artifact order."""

    cells: Sequence[T]
    order: Sequence[int]

    def __getitem__(self, row: int) -> T:
        return self.cells[self.order[row]]

    def __len__(self) -> int:
        return len(self.order)


@dataclass(frozen=True)
class Origins:
    """Columns with an entry for each row of `Cases`."""

    file: ReorderedColumn[str]
    row: ReorderedColumn[int]
    """The position in the dataset, from 1."""
    native_id: ReorderedColumn[str | None]
    """The evaluator's id for the case, which selects it in a recheck."""
    index: ReorderedColumn[int]
    """The index that the adapter's `details` takes."""
    stamps: Mapping[str, tuple[int, int] | None]
    """Each file's size and modification time when it was read; None if it cannot be reopened."""
