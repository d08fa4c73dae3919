"""The adapter's view of one export: methods that decode it, and the run's metadata."""

import mmap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, overload

import msgspec

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.exports.result import MetricSpec
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.table_mapping import TableProfile
from evalforge_core.storage.lenient_json import build_shape_error, decode, get_decoder
from evalforge_core.storage.source import Source, StrPath, build_size_error, open_source

_ROWS_PER_UPDATE = 1024


class ReportedAggregate(NamedTuple):
    value: float | None
    weight: float | None


class Export:
    """An open export. An adapter may set its attributes at any point in `read`."""

    def __init__(self, source: Source, options: ConvertOptions) -> None:
        self.source = source
        self.options = options
        self.producer_version: str | None = None
        self.run_id: str | None = None
        self.identities: dict[str, str] = {}
        """The `dataset_fingerprint` and `metric_version` that the file declares."""
        self.metrics: dict[str, MetricSpec] = {}
        """The specification of each key of `Result.scores`."""
        self.variants: dict[str, str] = {}
        """The name for each `Result.variant`, in the evaluator's order."""
        self.models: dict[str, set[str]] = {"model": set(), "judge": set()}
        """The ids of the models that answered and judged, so that a report can show a change."""
        self.notes: list[str] = []
        """Messages for the user on what was omitted or assumed."""
        self.slice_keys: Sequence[str] = ()
        """This evaluator's default slice keys, in addition to the conventional ones."""
        self.drawn_by: Sequence[str] = ()
        """If each run generates new cases, the fields whose groups are compared between runs."""
        self.former_scoring: dict[Hashable, Hashable] | None = None
        """Maps each changed value of `Result.scoring` to its value in an earlier version."""
        self.table: TableProfile | None = None
        self.reported_aggregates: dict[tuple[str, str], ReportedAggregate] = {}
        self._mapped: mmap.mmap | None = None

    def option(self, name: str) -> str | None:
        """Return the value of the adapter option `name`."""
        return self.options.adapter_options.get(name)

    @contextmanager
    def beside(self, path: StrPath) -> Iterator[Export]:
        """Open `path`, another file of the run. Metadata set on the result is ignored."""
        if self.source.stamp is None:
            raise InputError(
                "its results are in other files, which a pipe or a git ref omits",
                fix="pass the file itself, or the artifact that `evalforge convert` creates",
            )
        with open_source(path) as source:
            yield Export(source, self.options)

    def state_figure(
        self, metric: str, value: float | None, *, weight: float | None, variant: str = ""
    ) -> None:
        """Record the evaluator's aggregate for a `metric` that the results cannot reproduce.

        Shards are merged by `weight`; None means that they cannot be.
        """
        self.reported_aggregates[metric, variant] = ReportedAggregate(value, weight)

    @overload
    def json[T](self, shape: type[T]) -> T: ...
    @overload
    def json(self, shape: Any = Any) -> Any: ...
    def json(self, shape: Any = Any) -> Any:
        """Decode the whole file. Declare long lists as `list[Raw]` and pass them to `each`."""
        self.advance(0)
        self._mapped = mmap.mmap(self.source.rewound().fileno(), 0, access=mmap.ACCESS_READ)
        return decode(self._mapped, shape)

    def each[T](
        self,
        rows: Sequence[msgspec.Raw],
        shape: type[T],
        place: str = "",
        part: range | None = None,
    ) -> Iterator[T]:
        """Decode `rows`, or those in `part`, one at a time. `place` locates the list in errors."""
        decode_row = get_decoder(shape)
        for index in range(len(rows)) if part is None else part:
            if index % _ROWS_PER_UPDATE == 0:
                self.advance(index / len(rows))
            try:
                yield decode_row(rows[index])
            except msgspec.ValidationError as error:
                raise build_shape_error(error).add_location(f"{place}[{index}]") from None

    def json_lines[T](self, shape: type[T]) -> Iterator[T]:
        """Decode the file a line at a time, skipping blank lines."""
        decode_row = get_decoder(shape)
        file = self.source.rewound()
        for line_number, line in enumerate(iter(partial(file.readline, limits.ROW_BYTES), b""), 1):
            if line_number % _ROWS_PER_UPDATE == 0:
                self.advance(file.tell() / self.source.size)
            try:
                yield decode_row(line)
            except msgspec.DecodeError:
                if not line.isspace():
                    yield _decode_line_leniently(line, shape, line_number)

    def advance(self, share: float) -> None:
        """Report the fraction `share` as read. `each` and `json_lines` call this themselves."""
        if self._mapped is not None and hasattr(mmap, "MADV_DONTNEED"):
            # Otherwise the pages already read count towards the process's resident memory.
            self._mapped.madvise(mmap.MADV_DONTNEED, 0, int(len(self._mapped) * share))
        if self.options.progress:
            self.options.progress(self.source.name, share)


def _decode_line_leniently(line: bytes, shape: Any, line_number: int) -> Any:
    try:
        if len(line) >= limits.ROW_BYTES:
            raise build_size_error(limits.ROW_BYTES, "a line")
        return decode(line, shape, first_line=line_number)
    except InputError as error:
        raise error.add_location(f"line {line_number}") from None
