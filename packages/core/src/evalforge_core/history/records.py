"""Writes and reads a history's files. Each is an artifact whose metadata has the run's time."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from evalforge_core import limits
from evalforge_core.errors import InputError
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.redaction import map_strings
from evalforge_core.models.serialization import encode_single_line
from evalforge_core.storage.documents import read_artifact
from evalforge_core.storage.source import StrPath, open_source

DEFAULT_HISTORY = Path("evalforge-history")
_MIN_YEAR = 1970
_NULL = Raw(b"null")
_Score = Annotated[float, Meta(ge=-limits.SCORE_MAGNITUDE, le=limits.SCORE_MAGNITUDE)]


class _Stamp(Struct):
    version: Literal[1]
    time: Annotated[datetime, Meta(tz=True)]
    models: dict[str, list[str]] = {}


class _Metadata(Struct):
    record: _Stamp


class _Run(Struct):
    source_revision: str | None = None


class _Metric(Struct):
    value: _Score


class _Column(Struct):
    role: str
    values: list[_Score | Literal["n/a"] | None] | None = None


class RecordCases(Struct):
    """The `Raw` fields seldom change between runs, so they are compared without decoding."""

    id: Raw
    variants: list[str] = []
    variant: Raw = _NULL
    columns: dict[str, _Column] = {}


class Record(Struct):
    metadata: _Metadata
    metrics: dict[str, _Metric]
    run: _Run = msgspec.field(default_factory=_Run)
    cases: RecordCases | None = None


_DECODER = msgspec.json.Decoder(Record)


def write_record(
    run: Artifact,
    directory: StrPath,
    revision: str | None,
    time: datetime,
    options: StoredOptions | None = None,
) -> Path:
    """Add `run` under a name that no other job can choose."""
    if isinstance(run, Baseline):
        raise InputError("a baseline is no single run", fix="record the evaluator's export")
    if not _MIN_YEAR <= time.year < datetime.max.year:
        raise InputError(f"the year {time.year} is out of range", fix="correct the time")
    time, revision = time.astimezone(UTC), map_strings(revision)
    stamp = {"version": 1, "time": time.isoformat(), "models": run.models}
    if options:
        stamp["options"] = map_strings(options.model_dump(mode="json", exclude_defaults=True))
    document: dict[str, Any] = run.to_document()
    document["metadata"] = document["metadata"] | {"record": stamp}
    document["run"] = document["run"] | ({"source_revision": revision} if revision else {})
    path = Path(directory, f"{time:%Y%m%dT%H%M%S.%fZ}-{os.urandom(4).hex()}.json")
    temporary = path.with_name(f".{path.stem}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(encode_single_line(document, shorten_floats=False) + b"\n")
        return temporary.rename(path)
    except OSError as error:
        cause = f"the run cannot be recorded: {error.strerror}"
        fix = "check the path, its permissions and the free space"
        raise InputError(cause, file=os.fspath(directory), fix=fix) from None


def read_records(directory: StrPath) -> list[tuple[Path, Record]]:
    """Return the records in `directory`, oldest first."""
    paths = sorted(Path(directory).glob("[!.]*.json"), key=os.fspath)
    if not paths:
        fix = "add a run with `evalforge record RUN`"
        raise InputError("it holds no recorded run", file=os.fspath(directory), fix=fix)
    records = [(path, _read_record(path)) for path in paths]
    return sorted(records, key=lambda item: item[1].metadata.record.time)


def read_run(path: Path) -> Artifact:
    """Read a whole record, which takes far longer than `read_records` does for each."""
    with open_source(path) as source:
        return read_artifact(source)


def _read_record(path: Path) -> Record:
    with open_source(path) as source:
        source.check_size(limits.ARTIFACT_BYTES, "a recorded run")
        try:
            return _DECODER.decode(source.rewound().read())
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            cause = f"it is not a run that `evalforge record` wrote ({error})"
            raise InputError(cause, fix="remove it from the history") from None
