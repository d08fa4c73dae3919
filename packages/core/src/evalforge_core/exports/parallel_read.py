"""Reads the halves of a long list of rows on two cores, with the result of a serial read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol, Self

from evalforge_core.exports.export import Export
from evalforge_core.exports.result import Result
from evalforge_core.exports.rows import Rows, collect_rows
lazy from evalforge_core.parallel import run_in_fork

_MIN_PARALLEL_ROWS = 5_000
# The child process also has to pickle its results, so it reads fewer rows.
_PARENT_FRACTION = 0.54


class Accumulator(Protocol):
    """The state that an adapter accumulates while it reads rows. It must be picklable."""

    def update(self, later: Self) -> None: ...


def read_halves(
    export: Export,
    count: int,
    read: Callable[[range], Iterable[Result]],
    tally: Accumulator,
    *,
    trailing_results: Iterable[Result] = (),
    can_split_at: Callable[[int], bool] = lambda index: True,
) -> Rows:
    """Collect `read(range(count))`, then `trailing_results`, which sees the complete `tally`.

    `read` may run in a child process, where it must set only `drawn_by` on `export` and record
    other state in `tally`. The second half starts at an index for which `can_split_at` is true.
    """
    if count < _MIN_PARALLEL_ROWS:
        return collect_rows(trailing_results, export, collect_rows(read(range(count)), export))

    middle = next(filter(can_split_at, range(int(count * _PARENT_FRACTION), count)), count)

    def read_second_half() -> tuple[Rows, Accumulator, Sequence[str]]:
        export.options = replace(export.options, progress=None)
        return collect_rows(read(range(middle, count)), export), tally, export.drawn_by

    with run_in_fork(read_second_half) as get_result:
        rows = collect_rows(read(range(middle)), export)
        if second_half := get_result():
            second_rows, second_tally, drawn_by = second_half
            rows.extend(second_rows)
            tally.update(second_tally)
            export.drawn_by = export.drawn_by or drawn_by
        else:  # No core was free, or the child raised an error, which is raised again here.
            collect_rows(read(range(middle, count)), export, rows)
    return collect_rows(trailing_results, export, rows)
