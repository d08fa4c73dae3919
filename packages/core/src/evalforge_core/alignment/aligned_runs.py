"""A candidate and its baseline, aligned once for all of a policy's checks."""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from evalforge_core.alignment.call_outcomes import (
    clear_crashes,
    exclude_rows,
    find_cached_repeats,
    find_cached_rows,
    get_score_columns,
    has_intermittent_crashes,
)
from evalforge_core.alignment.case_matching import find_dropped_rows, find_position_error
from evalforge_core.alignment.identity import find_identity_mismatch, find_unmet_requirements
from evalforge_core.alignment.normalize import Normalizer, OutcomeRules
from evalforge_core.alignment.paired_scores import PairedScores, Source
from evalforge_core.alignment.pairing import PairingOptions, build_paired_scores
from evalforge_core.alignment.rechecks import (
    MatchedRun,
    ScoresByRow,
    collect_scores,
    fail_persistent_crashes,
    find_repaired_rows,
    impute_missing_scores,
    match_run,
)
from evalforge_core.alignment.run_identity import is_baseline_run
from evalforge_core.alignment.scopes import Scope, Scopes
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import HistoryColumn, list_histories
from evalforge_core.models.cases import Cell
from evalforge_core.models.policy import Comparison
from evalforge_core.storage.migrations import redact_variants


@dataclass(frozen=True)
class GateInputs:
    """The runs that a gate receives."""

    candidate: Artifact
    baseline: Artifact | None = None
    rechecks: Sequence[Artifact] = ()
    proposed: Artifact | None = None
    """The pull request's baseline, where `baseline` is a trusted copy."""
    is_trusted: bool = False
    """If true, only retired cases may be absent: a change could delete the case that it broke."""
    controls: Sequence[Artifact] = ()
    """Runs of the base revision, made alongside the rechecks."""
    approved_ids: Set[str] = frozenset()
    """Cases whose new level was approved, so that the base revision is no reference for them."""


class AlignedRuns:
    """The scores that checks are measured on, as the evaluator reported them."""

    def __init__(self, inputs: GateInputs, rules: Comparison) -> None:
        self.inputs, self.rules = inputs, rules
        reference = inputs.baseline or inputs.candidate
        self.normalizer = normalizer = Normalizer.from_runs([inputs.candidate], reference)
        self.group_keys = normalizer.group_keys
        self.baseline = inputs.baseline and normalizer.reference
        self.first_run = normalizer.align_run(inputs.candidate)
        """The candidate before rechecks fill its missing scores."""
        self.unmet_requirements = list(
            find_unmet_requirements(
                rules, normalizer.normalize_cases(inputs.candidate), self.baseline
            )
        )
        self.mismatch = self.baseline and find_identity_mismatch(self.first_run, self.baseline)
        self.ids_differ = False
        self.position_error: str | None = None
        self.retired_rows: set[int] = set()
        """The baseline's rows that the proposed baseline omits too. The review judges those."""
        self.is_replaced = False
        """Whether it omits every row, so that nothing is left to compare."""
        if (new := self.first_run.cases) and self.baseline and (old := self.baseline.cases):
            self.ids_differ = new.id_source != old.id_source and set(new.id).isdisjoint(old.id)
            self.position_error = find_position_error(new, old)
            if inputs.proposed and inputs.proposed.cases and not self.group_keys:
                proposed = redact_variants(inputs.proposed.cases)
                self.retired_rows = find_dropped_rows(old, new, proposed)
                self.is_replaced = len(self.retired_rows) == len(old.id)
                self.retired_rows = set() if self.is_replaced else self.retired_rows
        self._outcome_rules: OutcomeRules | None = None
        self._has_free_repeats = bool(self.group_keys)
        self.rechecks = [self.match_run("recheck", run) for run in inputs.rechecks]
        self.controls = [self.match_run("control", run) for run in inputs.controls if self.baseline]
        self._reset()

    def match_run(self, source: str, run: Artifact) -> MatchedRun:
        """Find the candidate's cases in a "recheck", or the baseline's in a "control"."""
        inputs = self.inputs
        target = inputs.baseline if source == "control" and inputs.baseline else inputs.candidate
        normalize = self.normalizer.normalize_cases
        matched = match_run(normalize(run), normalize(target), is_control=source == "control")
        if source == "control" and inputs.approved_ids and target.cases:
            ids, matches = target.cases.id, matched.matches.items()
            kept = {n: rows for n, rows in matches if ids[rows[0]] not in inputs.approved_ids}
            matched = matched._replace(matches=kept)
        is_copy = source == "recheck" and is_baseline_run(run, inputs.baseline)
        return MatchedRun(run, {}, False) if is_copy else matched._replace(run=run)

    def add_run(self, source: str, matched: MatchedRun) -> None:
        """Append the observations of `matched`. The runs are not aligned again."""
        (self.controls if source == "control" else self.rechecks).append(matched)
        rechecks, controls = (
            [item.run for item in runs] for runs in (self.rechecks, self.controls)
        )
        self.inputs = replace(self.inputs, rechecks=rechecks, controls=controls)
        self._update_observations()

    def count_complete(self, source: str) -> int:
        return sum(
            run.is_complete for run in (self.controls if source == "control" else self.rechecks)
        )

    @cached_property
    def outcome_view(self) -> AlignedRuns:
        """The same runs under `OutcomeRules`, for the checks that track single cases."""
        inputs, view = self.inputs, copy(self)
        view._outcome_rules = rules = OutcomeRules.from_runs(
            [inputs.baseline or inputs.candidate],
            crashes_are_missing=bool(inputs.baseline and has_intermittent_crashes(inputs.baseline)),
        )
        view._has_free_repeats |= bool(find_cached_rows(inputs.candidate))
        repeats = find_cached_repeats(inputs.candidate)
        view.first_run = rules.apply(exclude_rows(self.first_run, repeats))
        # A call that failed in the baseline is no score: its recovery must not count as a fix.
        strict_rules = rules._replace(crashes_are_missing=True)
        view.baseline = self.baseline and strict_rules.apply(self.baseline)
        return self._add_view(view)

    @cached_property
    def floor_view(self) -> AlignedRuns:
        """The runs for floors and ceilings, which ignore the baseline of a different suite."""
        if not (self.baseline and (self.mismatch or self.rules.allow_mismatch or self.ids_differ)):
            return self
        rules = Comparison(allow_mismatch=self.rules.allow_mismatch)
        view = AlignedRuns(GateInputs(self.inputs.candidate), rules)
        view.rechecks = self.rechecks
        return self._add_view(view)

    @cached_property
    def baseline_has_missing_scores(self) -> bool:
        columns = get_score_columns(self.baseline).values() if self.baseline else ()
        return any(None in history for column in columns for history in list_histories(column))

    @cached_property
    def always_crashed_ids(self) -> set[str]:
        """The cases whose every call failed in the baseline, so that it has no score for them."""
        baseline = self.baseline
        if not (baseline and baseline.cases and (errors := baseline.get_column("error_rate"))):
            return set()
        rates = zip(baseline.cases.id, errors.values or (), strict=False)
        return {case for case, rate in rates if rate == 1}

    def has_imputed_scores(self, metric: str) -> bool:
        """Return whether rechecks supplied scores that the evaluator's aggregate omits."""
        return self.candidate.get_column(metric) is not self.first_run.get_column(metric)

    def pair_scores(
        self, scope: Scope, metric: str, *, paired: bool, summed: bool = False
    ) -> PairedScores:
        """Return the scores of `metric` in `scope`, paired once for all checks and rounds."""
        options = PairingOptions(
            paired, summed, bool(self.rules.allow_mismatch), self._has_free_repeats
        )
        key = scope, metric, options
        if key not in self._paired:
            self._paired[key] = build_paired_scores(scope, metric, options)
        if key not in self._tables:
            table, column = self._paired[key], self.baseline and self.baseline.get_column(metric)
            observations: dict[Source, Mapping[int, Sequence[Cell]]] = {
                s: rows
                for s, by_metric in self._observed.items()
                if (rows := by_metric.get(metric))
            }
            if isinstance(column, HistoryColumn) and column.noise:
                observations["noise"] = column.noise
            self._tables[key] = replace(table, observations=observations) if observations else table
        return self._tables[key]

    def _add_view(self, view: AlignedRuns) -> AlignedRuns:
        for name in ("outcome_view", "floor_view", "baseline_has_missing_scores"):
            vars(view).pop(name, None)
        view._reset()
        self._views.append(view)
        return view

    def _reset(self) -> None:
        self._views: list[AlignedRuns] = []
        self._set_candidate(self.first_run)
        self._update_observations()

    def _set_candidate(self, candidate: Artifact) -> None:
        self.candidate = candidate
        self.scopes = Scopes(
            candidate.cases, self.baseline.cases if self.baseline else None, self.retired_rows
        )
        self._paired: dict[tuple[Scope, str, PairingOptions], PairedScores] = {}

    def _update_observations(self) -> None:
        rules = self._outcome_rules

        def collect(
            runs: list[MatchedRun], run_rules: OutcomeRules | None
        ) -> tuple[ScoresByRow, ScoresByRow]:
            runs = (
                [item._replace(run=run_rules.apply(item.run)) for item in runs]
                if run_rules
                else runs
            )
            return collect_scores(runs), collect_scores(item for item in runs if item.is_complete)

        self.recheck_scores, complete_rechecks = collect(self.rechecks, rules)
        # A control that crashes must clear nothing.
        control_rules = (rules or OutcomeRules({}, True))._replace(crashes_are_missing=True)
        controls, complete_controls = collect(self.controls, control_rules)
        self._observed: dict[Source, ScoresByRow] = {
            "recheck": self.recheck_scores,
            "complete_recheck": complete_rechecks,
            "control": controls,
            "complete_control": complete_controls,
        }
        self.repaired_rows = (
            find_repaired_rows(self.first_run, self.recheck_scores) if rules else set()
        )
        """The candidate's rows whose call failed, and succeeded in a recheck."""
        candidate = impute_missing_scores(
            clear_crashes(self.first_run, self.repaired_rows), self.recheck_scores
        )
        if rules:
            candidate = fail_persistent_crashes(candidate, self.recheck_scores)
        if candidate is not self.candidate:
            self._set_candidate(candidate)
        self._tables: dict[tuple[Scope, str, PairingOptions], PairedScores] = {}
        for view in self._views:
            view._update_observations()
