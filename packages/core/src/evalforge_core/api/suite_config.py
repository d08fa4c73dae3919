"""Loads the suites of `evalforge.yaml` and resolves their paths and options."""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from evalforge_core import limits
from evalforge_core.api.inputs import find_repository_root
from evalforge_core.api.rechecks import DEFAULT_TIMEOUT_SECONDS, Rechecks
from evalforge_core.api.runner import Runner
from evalforge_core.errors import EvalForgeError, InputError
from evalforge_core.flags import Flag
from evalforge_core.ingest.directories import runs_in, sort_naturally
from evalforge_core.models.options import DEFAULT_OPTIONS, OPTION_FLAGS, ConvertOptions
from evalforge_core.models.suites import SuiteEntry, SuitesFile
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import StrPath, open_source
from evalforge_core.storage.validation import translate_validation_errors
from evalforge_core.text import quote, quote_all, suggest
lazy from evalforge_core.storage import strict_yaml
lazy from evalforge_core.storage.git import TrustedRef

SUITES_FILE = Path("evalforge.yaml")


@dataclass(frozen=True)
class Suite:
    name: str
    results: Path
    """A file, a directory or a glob pattern."""
    baselines: Sequence[Path]
    policy: Path | None
    options: ConvertOptions
    rechecks: Rechecks
    excluded_paths: Sequence[Path] = ()
    """Every suite's baselines and policy, which `results` may also match."""
    runner: Runner | None = None

    def find_run(self, plugins: Plugins | None = None) -> Path | None:
        """Return the one run that `results` matches, or None."""
        if self.results.exists() and not self.results.is_dir():
            return self.results
        pattern = glob.escape(str(self.results)) if self.results.is_dir() else str(self.results)
        excluded = [path.resolve() for path in self.excluded_paths]
        runs = {
            run
            for match in glob.glob(pattern, recursive=True)  # noqa: PTH207
            for run in runs_in(match, self.options, plugins, allow_empty=True)
            if not any(map(run.resolve().is_relative_to, excluded))
        }
        if len(runs) > 1:
            listing = quote_all(sort_naturally(runs), 4)
            raise InputError(
                f"the match is ambiguous, as it has {len(runs)} runs: {listing}",
                file=os.fspath(self.results),
                fix="remove the older runs or narrow `results`. Merge shards with "
                "`evalforge convert`",
            )
        return next(iter(runs), None)

    def require_run(self, plugins: Plugins | None = None) -> Path:
        if path := self.find_run(plugins):
            return path
        fix = f"run its evaluation, or choose other suites with {Flag.SUITE}"
        raise InputError("it has no results", file=os.fspath(self.results), fix=fix)

    def merge_options(self, overrides: ConvertOptions) -> ConvertOptions:
        """Return the suite's options with the non-default values of `overrides` applied."""
        defaults = vars(DEFAULT_OPTIONS)
        values = {name: value for name, value in vars(overrides).items() if value != defaults[name]}
        values["adapter_options"] = {**self.options.adapter_options, **overrides.adapter_options}
        return replace(self.options, **values)


@contextmanager
def wrap_suite_errors(name: str) -> Iterator[None]:
    """Add the suite's `name` to the location of an error raised in the block."""
    try:
        yield
    except EvalForgeError as error:
        error.add_location(f"suite {quote(name)}")
        raise


def load_suites(
    names: Sequence[str] = (), path: StrPath | None = None, trusted: TrustedRef | None = None
) -> list[Suite]:
    """Load the suites in `names`, or all, from `path` or the nearest `evalforge.yaml`."""
    path = Path(path or find_suites_file(trusted))
    with (trusted.open if trusted else open_source)(path) as source:
        source.check_size(limits.POLICY_BYTES, "a list of suites")
        document, root = strict_yaml.parse_yaml(source.rewound().read().decode())
        with translate_validation_errors(
            SuitesFile, "suites", lambda keys: strict_yaml.find_line(root, tuple(keys))
        ):
            entries = SuitesFile.model_validate(document).suites
        if unknown := next((name for name in names if name not in entries), None):
            cause = f"there is no suite {quote(unknown)}. {suggest(unknown, entries)}"
            hint = ". A suite that this change adds can be gated once it is merged"
            raise InputError(cause, fix="correct the name" + hint * bool(trusted))
        excluded = [
            _resolve_path(path, relative_path)
            for entry in entries.values()
            for relative_path in filter(None, [*entry.baseline, entry.policy])
        ]
        selected = [name for name in entries if name in names or not names]
        return [_build_suite(name, entries[name], path, excluded) for name in selected]


def select_suite(names: Sequence[str], *, fix: str = "add one") -> Suite:
    """Return the one suite in `names`, or the only one. `fix` applies if there is no such file."""
    try:
        path = find_suites_file()
    except InputError:
        raise InputError(f"there is no {SUITES_FILE} with suites", fix=fix) from None
    suite, *others = load_suites(names, path)
    if others:
        cause = f"it takes one suite, not {quote_all(item.name for item in [suite, *others])}"
        raise InputError(cause, fix=f"choose it, as in {quote(f'{Flag.SUITE} {suite.name}')}")
    return suite


def find_suites_file(trusted: TrustedRef | None = None) -> Path:
    """Search the working directory and its parents, up to the repository root."""
    depth = len(Path.cwd().relative_to(find_repository_root()).parts)
    candidates = [Path(*[os.pardir] * level, SUITES_FILE) for level in range(depth + 1)]
    if path := next(filter(trusted.exists if trusted else Path.exists, candidates), None):
        return path
    if trusted and any(map(Path.exists, candidates)):
        raise InputError(
            f"the trusted ref {quote(trusted.ref)} has no {SUITES_FILE} yet",
            fix="merge it with its baselines and policies first, and until then name a run",
        )
    raise InputError(
        f"no run is named, and there is no {SUITES_FILE} with suites",
        fix="name the evaluator's export after the command or, for `run`, the evaluator",
    )


def _build_suite(name: str, entry: SuiteEntry, file: Path, excluded_paths: list[Path]) -> Suite:
    options = entry.model_dump(include={*OPTION_FLAGS, "no_default_slices"})
    options["default_slices"] &= not options.pop("no_default_slices")
    timeout_seconds = (
        DEFAULT_TIMEOUT_SECONDS if entry.recheck_timeout is None else entry.recheck_timeout
    )
    with wrap_suite_errors(name):
        results = _resolve_path(file, entry.results or f"{name}-results")
        return Suite(
            name,
            results,
            [_resolve_path(file, path) for path in entry.baseline],
            _resolve_path(file, entry.policy) if entry.policy else None,
            ConvertOptions(**options),
            Rechecks((), entry.recheck, timeout_seconds, file.parent),
            excluded_paths,
            _build_runner(entry, results, file.parent),
        )


def _build_runner(entry: SuiteEntry, results: Path, directory: Path) -> Runner | None:
    if not entry.run or entry.results:
        return Runner(entry.run, results, None, (), entry.setup, directory) if entry.run else None
    try:
        evaluator, *arguments = shlex.split(entry.run)
    except ValueError as error:
        raise InputError(
            f"`run` cannot be split into arguments: {error}", fix="correct it"
        ) from None
    return Runner(
        None, None, evaluator, arguments[arguments[:1] == ["--"] :], entry.setup, directory
    )


def _resolve_path(suites_file: Path, path: str) -> Path:
    if "\0" in path:
        raise InputError(f"{quote(path)} is no path", fix="correct it")
    return suites_file.parent / path
