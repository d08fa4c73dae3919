"""The base class of adapters."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from evalforge_core.models.details import CaseDetails
from evalforge_core.storage.source import Source
lazy from evalforge_core.exports.export import Export
lazy from evalforge_core.exports.launch import LaunchCommand, LaunchRequest
lazy from evalforge_core.exports.result import Result
lazy from evalforge_core.exports.rows import Rows


class Adapter(ABC):
    """Reads one evaluator's exports. It keeps no state between files."""

    name: ClassVar[str]
    """The value of `ConvertOptions.adapter`, and the artifact's producer name."""
    formats: ClassVar[str] = ""
    options: ClassVar[Mapping[str, str]] = {}
    """The help text of each key that `ConvertOptions.adapter_options` may set."""
    last_resort: ClassVar[bool] = False
    """Whether any other adapter that recognises the file takes precedence."""
    evaluator: ClassVar[str | None] = None
    """The name for `evalforge run NAME`, if `build_command` is implemented."""

    @abstractmethod
    def recognises(self, source: Source) -> bool:
        """Return whether the start of `source` has this format."""

    @abstractmethod
    def read(self, export: Export) -> Iterable[Result] | Rows:
        """Yield the results, raising InputError for an invalid file."""

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        """Return the details of the results whose `Result.index` is in `wanted`."""
        return {}

    def run_files(self, folder: Path) -> Sequence[Path]:
        """Return the run's shards if `folder` is the evaluator's output directory for one run."""
        return ()

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        """Return the command that evaluates `request.cases` with the evaluator's cache off."""
        raise NotImplementedError
