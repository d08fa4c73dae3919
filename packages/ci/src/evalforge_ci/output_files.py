"""Atomic writes of output files, with protection for inputs and for unrelated files.

Only a report that EvalForge wrote is ever removed. A stale artifact or baseline is renamed to a
backup. A failed command changes no other file; a successful one raises InputError rather than
replace a run or a policy, and backs up any other file.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

from evalforge_ci import console, file_signatures
from evalforge_ci.paths import is_nonempty_file, is_same_file, is_stream, resolve_path
from evalforge_core import EvalForgeError, InputError, load_policy, load_run
lazy from evalforge_ci.locking import Snapshot, lock_unchanged


def prepare_reports(reports: Sequence[tuple[str, Path]], inputs: Iterable[Path | None]) -> None:
    """Validate and clear the paths of `reports`. Call it first, so a kill leaves no stale one."""
    paths = [path for _, path in reports]
    validate_distinct_paths(paths, inputs)
    file_signatures.remove_reports(paths)
    for name, path in reports:
        # A plugin's earlier report may parse as a table or a summary.
        if is_nonempty_file(path) and (
            name in file_signatures.BUILT_IN_REPORTS or file_signatures.is_stored_run(path)
        ):
            _reject_run_or_policy(path, "a report")


def write_reports(reports: Iterable[tuple[Path, str]]) -> None:
    """Write all of `reports` or none, to paths that `prepare_reports` has validated."""
    contents: dict[Path, list[bytes]] = {}
    checksums = {}
    for path, text in reports:
        content = text.encode(errors="replace")
        contents.setdefault(path, []).append(content)
        if not (is_stream(path) or file_signatures.is_built_in_report(content)):
            checksum_path = file_signatures.get_checksum_path(resolve_path(path))
            checksums[checksum_path] = [file_signatures.format_checksum(content)]
    write_all(contents | checksums, back_up=[path for path in contents if is_nonempty_file(path)])


@contextmanager
def rename_stale_run_on_error(path: Path | None) -> Iterator[None]:
    """Rename the run at `path` if the body raises, so that no later gate reads it as current."""
    try:
        yield
    except Exception:
        if path and is_nonempty_file(path) and file_signatures.is_stored_run(path):
            with suppress(OSError):
                _rename_to_backup(path)
        raise


def write_artifact(path: Path, content: Iterable[bytes]) -> None:
    is_unrelated = is_nonempty_file(path) and not file_signatures.is_artifact(path)
    if is_unrelated:
        _reject_run_or_policy(path, "an artifact")
    write_all({path: content}, back_up=[path] if is_unrelated else [])


def validate_distinct_paths(outputs: Sequence[Path], inputs: Iterable[Path | None]) -> None:
    """Raise InputError if one of `outputs` is the same file as an input or another output."""
    input_paths = [path for path in inputs if path]
    for index, output in enumerate(outputs):
        for role, others in (("an input", input_paths), ("another output", outputs[:index])):
            if not is_stream(output) and any(is_same_file(output, other) for other in others):
                cause = f"this output is also {role}"
                raise InputError(cause, file=str(output), fix="choose another path")


def _reject_run_or_policy(path: Path, replacement: str) -> None:
    for role, load in (("a policy", load_policy), ("a run or a baseline", load_run)):
        try:
            load(path)
        except EvalForgeError:
            continue
        raise InputError(
            f"this is {role}, and it would be replaced by {replacement}",
            file=str(path),
            fix="the path after an output flag is written to: name a new file there",
        )


def _rename_to_backup(path: Path) -> None:
    target = resolve_path(path)
    backups = (Path(f"{target}.old{n if n > 1 else ''}") for n in count(1))
    backup = next(backup for backup in backups if not os.path.lexists(backup))
    target.rename(backup)
    console.print_notes([f"Moved the earlier {path} to {backup.name}."])


def write_all(
    contents: Mapping[Path, Iterable[bytes]],
    *,
    back_up: Iterable[Path] = (),
    snapshot: Snapshot | None = None,
) -> None:
    """Write `contents` to temporary files, and rename them only once all are complete.

    Existing files in `back_up` are backed up, not replaced. With `snapshot`, no file is replaced
    unless all still match it.
    """
    temporary_paths: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if not is_stream(path):
                target = resolve_path(path)
                name = f".{target.name[:80]}.{os.urandom(4).hex()}.tmp"
                temporary_paths[path] = target.with_name(name)
                with _wrap_write_errors(path):
                    _write_temporary(temporary_paths[path], target, content)
        for path, content in contents.items():
            if path not in temporary_paths:
                with _wrap_write_errors(path), path.open("ab") as stream:
                    stream.writelines(content)
        with nullcontext() if snapshot is None else lock_unchanged(temporary_paths, snapshot):
            for path in back_up:
                with _wrap_write_errors(path):
                    _rename_to_backup(path)
            for path, temporary in temporary_paths.items():
                with _wrap_write_errors(path):
                    temporary.replace(resolve_path(path))
    finally:
        for temporary in temporary_paths.values():
            with suppress(OSError):
                temporary.unlink()


def _write_temporary(temporary: Path, target: Path, content: Iterable[bytes]) -> None:
    temporary.parent.mkdir(parents=True, exist_ok=True)
    with temporary.open("xb") as file:
        file.writelines(content)
    if target.is_file():
        temporary.chmod(stat.S_IMODE(target.stat().st_mode))


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"it cannot be written: {error.strerror}"
        fix = "check the path, its directory's permissions and the free space"
        raise InputError(cause, file=str(path), fix=fix) from None
