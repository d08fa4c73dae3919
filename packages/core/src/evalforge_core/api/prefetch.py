"""Lets a later gate read a filtered clone's trusted ref without access to `origin`."""

from collections.abc import Iterable
from contextlib import suppress

from evalforge_core.api.inputs import DEFAULT_BASELINE, DEFAULT_POLICY
from evalforge_core.api.suite_config import load_suites
from evalforge_core.errors import InputError
from evalforge_core.storage.git import TrustedRef
from evalforge_core.storage.source import StrPath, create_temporary_file


def download_trusted_files(trusted: TrustedRef, extra_paths: Iterable[StrPath]) -> None:
    """Read each file once, so that git caches it. The gate reports missing or invalid files."""
    paths = [*extra_paths, DEFAULT_BASELINE, DEFAULT_POLICY]
    with suppress(InputError):
        for suite in load_suites(trusted=trusted):
            paths += filter(None, [*suite.baselines, suite.policy])
    for path in paths:
        for file in filter(trusted.is_file, [path, *trusted.list_files(path)]):
            with create_temporary_file() as copy:
                trusted.copy(file, copy)
