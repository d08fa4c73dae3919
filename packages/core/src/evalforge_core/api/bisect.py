"""The `bisect` command: evaluates one case in checkouts of earlier commits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from evalforge_core.alignment.call_outcomes import apply_outcomes, find_crashes, get_score_columns
from evalforge_core.alignment.case_lookup import find_case_id
from evalforge_core.alignment.case_matching import align_case_ids
from evalforge_core.alignment.scales import infer_ranges
from evalforge_core.alignment.variants import get_variant_names, pair_variants
from evalforge_core.api.inputs import DEFAULT_BASELINE, InputReader
from evalforge_core.api.run import start_session
from evalforge_core.api.runner import Runner
from evalforge_core.api.suite_config import select_suite
from evalforge_core.engine.evaluate import list_wanted_cases
from evalforge_core.errors import InputError
from evalforge_core.execution.session import RunSession
from evalforge_core.exports.launch import WantedCase
from evalforge_core.flags import Flag
from evalforge_core.history.bisect import CaseScores, Commit, ScoreKey, bisect_commits
from evalforge_core.history.scores import ScoreScale
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.cases import filter_scores
from evalforge_core.models.history import BisectResult
from evalforge_core.models.options import DEFAULT_OPTIONS, ConvertOptions
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.git import Git
from evalforge_core.text import quote


def bisect_case(
    case: str,
    good: str,
    bad: str = "HEAD",
    *,
    runner: Runner | None = None,
    suite: str | None = None,
    setup: str | None = None,
    timeout_seconds: float | None = None,
    options: ConvertOptions = DEFAULT_OPTIONS,
    plugins: Plugins | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> BisectResult:
    """Run `evalforge bisect` with `runner`, or with the `run` command of `suite`."""
    baselines = [DEFAULT_BASELINE]
    if not runner:
        entry = select_suite([suite] if suite else [], fix="name the evaluator after the case")
        if not (runner := entry.runner):
            fix = "add one to evalforge.yaml, or name the evaluator after the case"
            raise InputError(f"the suite {quote(entry.name)} has no `run` command", fix=fix)
        options, baselines = entry.merge_options(options), list(entry.baselines)
    commits = _list_commits(good, bad)
    reader = InputReader(replace(options, allow_absent=True), plugins)
    stored = reader.read_baselines([path for path in baselines if path.is_file()][:1])
    runner = replace(runner, setup=setup or runner.setup)
    with start_session(runner, reader.plugins, on_progress) as session:
        evaluator = _CaseEvaluator(session, reader, case, next(iter(stored), None), timeout_seconds)
        result = bisect_commits(commits, evaluator.evaluate)
    if result.outcome == "not_broken" and Git().run("status", "--porcelain", "-uno").stdout:
        headline = f"{result.headline} Uncommitted changes are not evaluated."
        return result.model_copy(update={"headline": headline})
    return result


def _list_commits(good: str, bad: str) -> list[Commit]:
    """Return the first-parent commits from `good` to `bad`, both included."""
    git = Git(flag=Flag.GOOD)
    first, last = map(git.resolve_commit, (good, bad))
    if not (first and last):
        raise InputError(f"{quote(bad if first else good)} is not in this clone", fix="fetch it")
    if first == last or not git.run("merge-base", "--is-ancestor", first, last).ok:
        fix = f"give {Flag.GOOD} an earlier commit; a shallow clone needs `git fetch --unshallow`"
        raise InputError(f"{quote(good)} is no ancestor of {quote(bad)}", fix=fix)
    options = "--first-parent", "--reverse", "--no-commit-header", "--format=%H %s"
    lines = git.run("rev-list", *options, f"{first}..{last}").stdout.split("\n")
    return [Commit(first, ""), *(Commit(*line.partition(" ")[::2]) for line in lines)]


class _CaseEvaluator:
    """The first evaluation, of the bad commit, settles which case is meant."""

    def __init__(
        self,
        session: RunSession,
        reader: InputReader,
        name: str,
        baseline: Artifact | None,
        timeout_seconds: float | None,
    ) -> None:
        self._session, self._reader, self._name = session, reader, name
        self._baseline, self._timeout_seconds = baseline, timeout_seconds
        self._first: Artifact | None = None
        self._is_crash = False
        self._full_run: Artifact | None = None
        self._id, self._request = "", [WantedCase(name, None, None)]
        if baseline and baseline.cases:
            with suppress(InputError):  # The case may be newer than the baseline.
                row = baseline.cases.id.index(find_case_id(baseline.cases, name))
                self._name = baseline.cases.label[row]
                self._request = list_wanted_cases(baseline, [row])

    def evaluate(self, commit: Commit) -> CaseScores:
        self._session.switch_base(commit.hash, commit.hash[:7])
        if self._first:
            return self._read_scores(self._launch(self._request), self._first)
        if self._full_run:  # It lacks the name, and another evaluation cannot change that.
            return self._read_scores(self._find_case(None), self._full_run)
        try:
            run = self._find_case(self._request)
        except InputError:  # The command may need the case's own id, which a full run shows.
            run = self._find_case(None)
        return self._read_scores(run, run)

    def _launch(self, cases: list[WantedCase] | None) -> Artifact:
        launch = self._session.launch("base", cases, self._timeout_seconds)
        return self._reader.read_candidate(launch.results, self._baseline or self._first)

    def _find_case(self, cases: list[WantedCase] | None) -> Artifact:
        run = self._full_run or self._launch(cases)
        self._full_run = None if cases else run
        if not run.cases:
            raise InputError("the export has no cases", fix="write a score for each case")
        self._id = find_case_id(run.cases, self._name)
        rows = [row for row, case in enumerate(run.cases.id) if case == self._id]
        self._first, self._is_crash = run, any(row in rows for row, _ in find_crashes(run))
        self._request = cases or list_wanted_cases(run, rows)
        return run

    def _read_scores(self, run: Artifact, first: Artifact) -> CaseScores:
        # Unless the crash is the break, a crash says nothing about the case.
        run = apply_outcomes(run, crashes_are_missing=not self._is_crash)
        if not (run.cases and first.cases):
            raise InputError("the export has no cases")
        cases, scores = align_case_ids(run.cases, first.cases), {}
        label = first.cases.label[first.cases.id.index(self._id)]
        rows = [row for row, case in enumerate(cases.id) if case == self._id]
        rows = rows or [row for row, name in enumerate(cases.label) if name == label]
        ranges = infer_ranges([self._baseline or first])
        pairs = pair_variants(get_variant_names(cases), get_variant_names(first.cases))
        for metric, column in get_score_columns(run).items():
            if metric in run.metrics and column.values:
                reference = first.metrics.get(metric) or run.metrics[metric]
                scale = ScoreScale.from_metric(reference, ranges.get(metric))
                for new, old, _ in pairs:
                    cells = [column.values[n] for n in rows if cases.get_variant_name(n) == new]
                    if not (values := scale.normalize(filter_scores(cells))):
                        continue
                    is_directed = reference.direction != "neutral"
                    scores[ScoreKey(old, metric, is_directed)] = fmean(values)
                    if not is_directed:  # As in the gate, a change either way counts.
                        scores[ScoreKey(old, f"-{metric}", False)] = 1 - fmean(values)
        if self._is_crash and rows:
            has_crashed = any(row in rows for row, _ in find_crashes(run))
            scores[ScoreKey(None, "error_rate", True)] = float(not has_crashed)
        if not scores:
            raise InputError("the case has no score" if rows else "the export lacks the case")
        return scores
