"""A contract suite for adapters. Subclass `AdapterContract` in a pytest module."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from evalforge_core.errors import InputError
from evalforge_core.exports.adapter import Adapter
from evalforge_core.ingest.convert import load_run
from evalforge_core.ingest.details import read_row_details
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.options import ConvertOptions
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import StrPath, open_source

_FOREIGN_FILES = {
    "summary.json": '{"accuracy": 0.9, "model": "small", "by_topic": {"fares": 0.7}}',
    "package.json": '{"name": "app", "version": "1.0.0", "scripts": {"test": "jest"}}',
    "results.json": '{"version": 1, "results": [{"id": 1, "ok": true}], "cases": [1]}',
    "list.json": "[1, 2, 3]",
    "events.jsonl": '{"level": "info"}\n{"level": "error"}\n',
    "broken.json": '{"results": [',
    "notes.txt": "Nothing to see here.\n",
}
_SENTENCE = re.compile(r"[^\W\d_]{2,}(?: [^\W\d_]+){3,}|CANARY[\w-]*")


class AdapterContract:
    """The tests that every adapter must pass. Set `adapter` and `samples`; the rest is optional."""

    adapter: ClassVar[str]
    """The name of an installed adapter."""
    samples: ClassVar[Sequence[StrPath]]
    """Real exports that it converts: files, or directories whose largest file contains the rows."""
    foreign: ClassVar[Sequence[StrPath]] = ()
    """More files that it must not claim."""
    options: ClassVar[ConvertOptions] = ConvertOptions()
    label_fields: ClassVar[Sequence[str]] = ("name", "description", "id")
    """The JSON keys whose text is a case's label, and so may be stored."""

    def test_recognises_its_samples(self) -> None:
        assert self.samples, "give at least one sample"
        for path in map(Path, self.samples):
            assert self._is_recognised(path), f"{path} is not recognised"

    def test_claims_no_foreign_file(self) -> None:
        for path in map(Path, self.foreign):
            assert not self._is_recognised(path), f"{path} is claimed"
        if Plugins().adapter(self.adapter).last_resort:
            return  # It is meant to accept what no other adapter recognises.
        with tempfile.TemporaryDirectory() as directory:
            for name, text in _FOREIGN_FILES.items():
                path = Path(directory, name)
                path.write_bytes(text.encode())
                assert not self._is_recognised(path), f"a file containing {text} is claimed"

    def test_output_is_repeatable(self) -> None:
        for path in map(Path, self.samples):
            first = self._convert_sample(path).to_json()
            with _copy_sample(path, name=f"moved{path.suffix}") as moved:
                assert self._convert_sample(moved).to_json() == first, (
                    f"{path} converts differently"
                )
            assert Artifact.model_validate(json.loads(first)).to_json() == first

    def test_ids_survive_reordering(self) -> None:
        for path in map(Path, self.samples):
            original = self._convert_sample(path)
            if content := self._reverse_rows_with_ids(path, original):
                with _copy_sample(path, content) as copy:
                    actual = _list_scores_by_id(self._convert_sample(copy))
                assert actual == _list_scores_by_id(original), (
                    f"ids in {path} depend on the rows' order"
                )

    def test_no_text_leaks(self) -> None:
        for path in map(Path, self.samples):
            stored = json.dumps(self._convert_sample(path).to_document(), ensure_ascii=False)
            texts = [item for file in _list_files(path) for item in _extract_texts(file)]
            # Names of cases, metrics and variants are meant to be stored.
            names = [text for key, text in texts if key in (None, "label", *self.label_fields)]
            for key, text in texts:
                for sentence in _SENTENCE.findall(text):
                    is_leak = sentence in stored and not any(sentence in name for name in names)
                    assert not is_leak, f"{sentence!r} from {key!r} in {path} reaches the artifact"

    def test_a_truncated_file_is_refused(self) -> None:
        for path in map(Path, self.samples):
            with (
                _copy_sample(path, self.truncated(_find_rows_file(path))) as copy,
                suppress(InputError),
            ):
                self._convert_sample(copy)
                raise AssertionError(f"half of {path} converts; raise InputError instead")

    def test_details_belong_to_their_rows(self) -> None:
        if type(Plugins().adapter(self.adapter)).details is Adapter.details:
            return  # The method is optional.
        for path in map(Path, self.samples):
            run = self._convert_sample(path)
            rows = range(len(run.cases.id) if run.cases else 0)
            details = self._read_details(run, rows)
            assert details.keys() == set(rows), f"some rows of {path} have no details"
            for row in (*rows[:1], *rows[-1:]):
                single = self._read_details(run, [row])
                assert single == {row: details[row]}, f"details in {path} depend on the other rows"
            if content := self._reverse_rows_with_ids(path, run):
                with _copy_sample(path, content) as copy:
                    other = self._convert_sample(copy)
                    actual = _list_details_by_id(other, self._read_details(other, rows))
                assert actual == _list_details_by_id(run, details), (
                    f"details in {path} are another row's"
                )

    def reordered(self, path: Path) -> bytes | None:
        """Return `path` with its rows reversed, or None. Override it for an unusual format."""
        content = path.read_bytes()
        with suppress(ValueError):
            document = json.loads(content)
            tables = [rows for _, rows in _walk_json(document) if _is_table(rows)]
            max(tables, key=lambda rows: len(json.dumps(rows))).reverse()
            return json.dumps(document).encode()
        lines = [line + b"\n" for line in content.rstrip(b"\n").split(b"\n")]
        if content.startswith(b"{"):
            return b"".join(reversed(lines)) if path.suffix == ".jsonl" else None
        is_row_a_line = not any(line.count(b'"') % 2 for line in lines)
        is_csv = path.suffix in (".csv", ".tsv") and is_row_a_line
        return b"".join([lines[0], *reversed(lines[1:])]) if is_csv else None

    def truncated(self, path: Path) -> bytes:
        """Return `path` cut in the middle of a row. Override it for an unusual format."""
        content = path.read_bytes()
        line_start = content.rfind(b"\n", 0, len(content) // 2) + 1
        return content[: line_start + 2 if line_start else len(content) // 2]

    def _reverse_rows_with_ids(self, path: Path, run: Artifact) -> bytes | None:
        has_ids = run.cases and run.cases.id_source != "position"
        return self.reordered(_find_rows_file(path)) if has_ids else None

    def _read_details(self, run: Artifact, rows: Sequence[int]) -> dict[int, CaseDetails]:
        return read_row_details(run, {row: row for row in rows}, self.options, Plugins())

    def _convert_sample(self, path: Path) -> Artifact:
        return load_run(path, replace(self.options, adapter=self.adapter))

    def _is_recognised(self, path: Path) -> bool:
        if path.is_dir():
            return bool(Plugins().adapter(self.adapter).run_files(path))
        with open_source(path) as source:
            return Plugins().adapter(self.adapter).recognises(source)


@contextmanager
def _copy_sample(sample: Path, rows: bytes | None = None, name: str = "") -> Iterator[Path]:
    """Copy `sample` to a temporary directory. `rows` replaces its largest file's content."""
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, name or sample.name)
        if sample.is_dir():
            shutil.copytree(sample, copy, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(sample, copy)
        if rows is not None:
            _find_rows_file(copy).write_bytes(rows)
        yield copy


def _list_files(sample: Path) -> list[Path]:
    return sorted(filter(Path.is_file, sample.rglob("*"))) if sample.is_dir() else [sample]


def _find_rows_file(sample: Path) -> Path:
    return max(_list_files(sample), key=lambda file: file.stat().st_size)


def _walk_json(value: Any, key: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """Yield every nested value with its key. Keys are also yielded, under None."""
    yield key, value
    if isinstance(value, dict):
        for name, member in value.items():
            yield None, name
            yield from _walk_json(member, name)
    elif isinstance(value, list):
        for item in value:
            yield from _walk_json(item, key)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict)


def _extract_texts(path: Path) -> Iterator[tuple[str | None, str]]:
    text = path.read_bytes().decode(errors="replace")
    for documents in ([text], text.strip().split("\n")):
        with suppress(ValueError):
            items = _walk_json(list(map(json.loads, documents)))
            return ((key, value) for key, value in items if isinstance(value, str))
    header, _, body = text.partition("\n")
    return iter([(None, header), ("a row", body)])


def _list_scores_by_id(artifact: Artifact) -> list[str]:
    assert artifact.cases is not None
    columns = [column.values for column in artifact.cases.columns.values() if column.values]
    return sorted(map(repr, zip(artifact.cases.id, *columns, strict=True)))


def _list_details_by_id(artifact: Artifact, details: dict[int, CaseDetails]) -> list[str]:
    assert artifact.cases is not None
    return sorted(f"{artifact.cases.id[row]} {text!r}" for row, text in details.items())
