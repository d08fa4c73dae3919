"""Reads a command's runs and policy, from the working tree or from a trusted git ref."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from evalforge_core.alignment.normalize import match_name_spelling
from evalforge_core.api.stored_options import apply_stored_identities, get_mapping, like_baseline
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.ingest.convert import Conversion, convert, convert_source, refuse_unused
from evalforge_core.ingest.directories import runs_in, sort_naturally
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline
from evalforge_core.models.options import ConvertOptions
from evalforge_core.models.policy import Policy
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.parallel import map_files
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.policy_file import read_policy
from evalforge_core.storage.source import StrPath, open_source, wrap_read_errors
from evalforge_core.text import plain, quote
lazy from evalforge_core.api import table_checks
lazy from evalforge_core.storage.git import TrustedRef

DEFAULT_BASELINE = Path("evalforge-baseline.json")
DEFAULT_POLICY = Path("evalforge-policy.yaml")
DEFAULT_OPTIONS = ConvertOptions()

Paths = StrPath | Sequence[StrPath] | None


def to_path_list(paths: Paths) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())


def format_defaults_remark(*paths: StrPath | None) -> str:
    return f"Using {' and '.join(str(path) for path in paths if path)}."


def is_export(run: Artifact) -> bool:
    return bool(run.cases and run.cases.origins)


def find_repository_root() -> Path:
    """Return the root of the enclosing git repository, or else the working directory."""
    cwd = Path.cwd()
    return next((path for path in (cwd, *cwd.parents) if (path / ".git").exists()), cwd)


def to_repository_path(path: StrPath) -> str:
    """Return `path` relative to the repository root, or only its name if it is outside."""
    root, real = find_repository_root(), Path(os.path.realpath(path))
    relative = real.relative_to(root).as_posix() if real.is_relative_to(root) else Path(path).name
    return plain(relative)


class InputReader:
    """Reads the policy and baselines from `trusted_ref`, if set, and other runs from disk."""

    def __init__(
        self, options: ConvertOptions, plugins: Plugins | None, trusted_ref: str | None = None
    ) -> None:
        self.options = self._user_options = options
        self.plugins = plugins or Plugins()
        self.conversions: dict[str, Conversion] = {}
        self.warnings: list[str] = []
        self.keeps_variants = True
        """Whether runs must pair with the variants of a baseline that has no mapping."""
        self.trusted = None if trusted_ref is None else TrustedRef(trusted_ref)

    def find_defaults(self, *, is_optional: bool = False) -> tuple[Path | None, Path | None]:
        """Return the default baseline and policy paths, each None if it does not exist."""
        paths = DEFAULT_BASELINE, DEFAULT_POLICY
        existing = [path for path in paths if self.trusted and self.trusted.exists(path)]
        # If only the working tree has them, reading them from the ref raises the helpful error.
        if not (existing or (is_optional and self.trusted)):
            existing = [path for path in paths if path.exists()]
        baseline, policy = (path if path in existing else None for path in paths)
        return baseline, policy

    def read_policy(self, path: StrPath, *, use_ref: bool = True) -> tuple[Policy, dict[str, int]]:
        """Return the policy and each check's line number. Later reads include its slices."""
        with (self.trusted.open if self.trusted and use_ref else open_source)(path) as source:
            policy, line_numbers = read_policy(source)
        keys = {key for check in policy.checks for key in (*(check.where or ()), check.by) if key}
        slices = [*self.options.optional_slices, *sorted(keys - {"variant"})]
        directions = {check.metric: check.direction for check in policy.checks if check.direction}
        directions |= self.options.policy_directions  # The trusted policy is read first.
        self.options = replace(self.options, optional_slices=slices, policy_directions=directions)
        return policy, line_numbers

    def read_baselines(self, paths: Sequence[StrPath], *, use_ref: bool = True) -> list[Artifact]:
        options = replace(self.options, allow_absent=True, source_revision=None)
        if not (use_ref and (ref := self.trusted)):
            return self.read_together(
                self.list_runs(paths),
                lambda file, mapping: self._convert(
                    file, replace(options, mapping=mapping or options.mapping)
                ),
            )
        files = [
            f
            for path in paths
            for f in (ref.list_files(path) if ref.is_directory(path) else [path])
        ]
        if paths and not files:
            raise InputError("the directory contains no run at the trusted ref", file=str(paths[0]))
        runs = []
        for file in files:
            with ref.open(file) as source:
                self.conversions[source.name] = convert_source(source, options, self.plugins)
                runs.append(self.conversions[source.name].artifact)
            options = replace(options, mapping=options.mapping or get_mapping(runs[-1]))
        return runs

    def read_stored_baseline(self, path: StrPath) -> Artifact:
        """Read the baseline to overwrite. Reject an export or a summary, which would be lost."""
        if Path(path).is_file():
            run = InputReader(DEFAULT_OPTIONS, self.plugins).read_baselines([path])[0]
            if type(run) in (Artifact, Baseline) and not is_export(run):
                return run
        cause = "it is not a baseline that EvalForge wrote"
        raise InputError(cause, file=str(path), fix="name the file that `evalforge init` wrote")

    def read_together(
        self, paths: Sequence[StrPath], read: Callable[[StrPath, TableMapping | None], Artifact]
    ) -> list[Artifact]:
        """Read `paths` by one mapping: that of the largest table, which has the most evidence."""
        files = [path for path in paths if Path(path).is_file()]  # A pipe can be read only once.
        try:
            runs = self.read_all(paths, lambda path: read(path, None))
        except InputError as error:  # A few rows may be unreadable without a mapping.
            if len(files) < max(2, len(paths)):
                raise
            largest_file = max(files, key=lambda path: Path(path).stat().st_size)
            if not (table := read(largest_file, None).table):
                raise error from None
            return self.read_all(paths, lambda path: read(path, table.mapping))
        profiles = [(run.table, len(run.cases.id)) for run in runs if run.table and run.cases]
        if not profiles:
            return runs
        statuses = sorted({*profile.mapping.statuses for profile, _ in profiles})
        mapping = max(profiles, key=itemgetter(1))[0].mapping.model_copy(
            update={"statuses": statuses}
        )
        return [
            read(path, mapping)
            if run.table and run.table.mapping != mapping and path in files
            else run
            for path, run in zip(paths, runs, strict=True)
        ]

    def read_all(
        self, paths: Sequence[StrPath], read: Callable[[StrPath], Artifact]
    ) -> list[Artifact]:
        """Map `read` over `paths` in parallel, and collect the subprocesses' `conversions`."""
        results = map_files(lambda path: (read(path), self.conversions[os.fspath(path)]), paths)
        for path, (_, conversion) in zip(paths, results, strict=True):
            self.conversions[os.fspath(path)] = conversion
        return [run for run, _ in results]

    def list_runs(self, paths: Sequence[StrPath]) -> list[StrPath]:
        """Return the distinct runs in `paths` in natural order, with directories expanded."""
        runs = (run for path in paths for run in runs_in(path, self.options, self.plugins))
        return list(sort_naturally({os.path.realpath(run): run for run in runs}.values()))

    def read_candidate(
        self, path: StrPath, baseline: Artifact | None, mapping: TableMapping | None = None
    ) -> Artifact:
        """Read `path` with the conversion options stored in `baseline`, or with `mapping`."""
        options = like_baseline(self.options, baseline)
        variants = options.baseline_variants if self.keeps_variants else ()
        options = replace(options, mapping=mapping or options.mapping, baseline_variants=variants)
        try:
            run = match_name_spelling(self._convert(path, options), baseline)
            return apply_stored_identities(run, baseline)
        except InputError:
            if baseline and options.adapter != self.options.adapter:
                self._validate_producer(path, baseline)
            raise

    def compare_tables(self, path: StrPath, run: Artifact, baseline: Artifact | None) -> list[str]:
        """Return advice on the mapping of `run`. Raise if the mapping could hide a regression."""
        if not (run.table and baseline):
            return []
        with wrap_read_errors(str(path)):
            table_checks.validate_not_appended(run, baseline, self.options)
            table_checks.validate_unscored_verdicts(run, baseline)
            table_checks.validate_sparse_flags(run, baseline)
            warnings = table_checks.list_open_questions(run, baseline)
        if column := table_checks.find_pairing_column(run, baseline):
            warnings.append(table_checks.format_pairing_advice(column, baseline))
        return warnings

    def collect_notes(self) -> list[str]:
        """Return the conversion notes. Raise if an option applied to no run."""
        refuse_unused(list(self.conversions.values()), self._user_options)
        files = {note: file for file, result in self.conversions.items() for note in result.notes}
        return [f"{file}: {note}" for note, file in files.items()]

    def _validate_producer(self, path: StrPath, baseline: Artifact) -> None:
        """Raise if `path` is from another evaluator: the stored adapter's error would mislead."""
        try:
            name = convert(path, options=self.options, plugins=self.plugins).artifact.producer.name
        except InputError:
            return
        if name != baseline.producer.name:
            command = f"evalforge init RUN {Flag.REFRESH} {Flag.FORCE}"
            raise InputError(
                f"it is from {quote(name)}, and the baseline from {quote(baseline.producer.name)}",
                file=os.fspath(path),
                fix=f"check the file, or start again with `{command}`",
            )

    def _convert(self, path: StrPath, options: ConvertOptions) -> Artifact:
        self.conversions[os.fspath(path)] = convert(path, options=options, plugins=self.plugins)
        return self.conversions[os.fspath(path)].artifact
