"""Compares a change's own `evalforge.yaml` with the trusted one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evalforge_core.api.gate_files import gate_files
from evalforge_core.api.inputs import InputReader
from evalforge_core.api.proposal import GateFiles
from evalforge_core.api.repair import add_repair_hint
from evalforge_core.api.runner import Runner
from evalforge_core.api.suite_config import Suite, load_suites
from evalforge_core.errors import InputError
from evalforge_core.formatting.overview import summary_of
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import StrPath
lazy from evalforge_core.storage.git import TrustedRef


class SuiteSelection(NamedTuple):
    trusted: dict[str, Suite]
    """The suites to gate, by name."""
    working: dict[str, Suite] | None = None
    """The working tree's suites, if its file differs."""

    def get_working_files(self, name: str, *, has_base: bool) -> GateFiles | None:
        """With `has_base`, the base revision serves where a baseline does not exist."""
        if not (suite := (self.working or self.trusted).get(name)):
            return None
        return GateFiles([p for p in suite.baselines if p.exists() or not has_base], suite.policy)


def select_suites(
    names: Sequence[str],
    path: StrPath,
    trusted: TrustedRef | None,
    *,
    is_approved: bool,
    has_base: bool,
) -> SuiteSelection:
    """With `has_base`, the base revision can gate the suites of a first `evalforge.yaml`."""
    working = None
    if trusted and has_base and not trusted.exists(path):
        trusted = None
    if trusted and trusted.is_modified(path):
        # An error in the working tree's file must be reported before it is merged.
        working = {s.name: s for s in load_suites((), path)} if Path(path).exists() else {}
    try:
        suites = {suite.name: suite for suite in load_suites((), path, trusted)}
    except InputError as error:
        if not (working and is_approved):
            raise add_repair_hint(error) if working else error from None
        suites = working
    if working and is_approved:  # It may move results, and is still held to the trusted files.
        kept = {
            name: replace(working[name], baselines=suite.baselines, policy=suite.policy)
            for name, suite in suites.items()
            if name in working
        }
        suites = kept or working
    for name in suites.keys() & (working or {}).keys():  # The change is evaluated as it will run.
        suites[name] = replace(suites[name], runner=(working or {})[name].runner)
    if not suites.keys() >= set(names):
        load_suites(names, path, trusted)  # Raises, with a spelling suggestion.
    return SuiteSelection(suites, working)


def load_base_runners(base_commit: str, path: StrPath) -> dict[str, Runner | None]:
    """Return each suite's command at `base_commit`. Where it has none, the change's serves."""
    with suppress(InputError):
        return {
            suite.name: suite.runner for suite in load_suites((), path, TrustedRef(base_commit))
        }
    return {}


def find_suite_error(suite: Suite, plugins: Plugins, *, has_base: bool) -> str | None:
    """Return why the new `suite` would block. Without its results, only its files are read."""
    baselines = [path for path in suite.baselines if path.exists() or not has_base]
    reader = InputReader(suite.options, plugins)
    try:
        if suite.policy:
            reader.read_policy(suite.policy)
        reader.read_baselines(baselines)
        if (baselines or not has_base) and (run := suite.find_run(plugins)):
            report = gate_files(
                run, baselines, suite.policy, options=suite.options, plugins=plugins
            )
            return None if report.passed else summary_of(report).reason
    except InputError as error:
        return error.format_lines()[0]
    return None
