"""Finds what a change's baseline defends less than the trusted one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean, variance

from evalforge_core.alignment.aligned_runs import AlignedRuns, GateInputs
from evalforge_core.alignment.call_outcomes import get_score_columns
from evalforge_core.alignment.case_matching import find_absent_rows
from evalforge_core.alignment.paired_scores import ROUNDING
from evalforge_core.alignment.rechecks import ScoresByRow
from evalforge_core.alignment.scales import infer_ranges
from evalforge_core.alignment.scopes import VARIANT
from evalforge_core.baseline.merge import APPROVED_RUNS
from evalforge_core.baseline.rewording import find_rewordings
from evalforge_core.baseline.score_changes import ScoreChange, find_lowered_keys
from evalforge_core.engine.operators import DIRECTION_SIGNS
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.baseline import Baseline, HistoryColumn, get_row_history
from evalforge_core.models.cases import Cases, filter_scores
from evalforge_core.models.options import StoredOptions
from evalforge_core.models.policy import Comparison, Policy
from evalforge_core.report.review import Weakening, WeakeningKind
from evalforge_core.text import to_text

_MAX_MEASURE_RISE = 0.1
_ASSUMED_DEVIATION = 0.04
_MAX_FITTED_CASES = 200
_MAPPING_KEYS = {"rows", "metric", "run"}

type _Key = tuple[str, str]
"""A case's variant, as the trusted baseline names it, and its id."""


def find_weakenings(
    trusted: Artifact, proposed: Artifact, policy: Policy, rechecks: ScoresByRow, *, is_sample: bool
) -> list[Weakening]:
    """With `is_sample`, `trusted` is one fresh run, whose single scores prove little.

    `rechecks` has further scores for the rows of `proposed`.
    """
    runs = AlignedRuns(GateInputs(proposed, trusted), Comparison())
    assert runs.baseline is not None
    weakenings = [] if is_sample else list(_find_metric_weakenings(trusted, proposed, policy))
    if isinstance(trusted, Baseline) and isinstance(proposed, Baseline) and not is_sample:
        names = _find_changed_options(trusted.stored.options, proposed.stored.options)
        weakenings += (Weakening(WeakeningKind.READING_CHANGED, name) for name in names)
    if runs.baseline.cases and runs.first_run.cases:
        weakenings += _CaseComparison(runs, policy, rechecks, is_sample).find_weakenings()
    return weakenings


def _find_changed_options(old: StoredOptions, new: StoredOptions) -> list[str]:
    """Return the stored options that could turn a later failure into a pass."""
    before, after = (
        dict(options.adapter_options)
        | (
            options.mapping.model_dump(include=_MAPPING_KEYS)
            if options.mapping and old.mapping
            else {}
        )
        for options in (old, new)
    )
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _find_metric_weakenings(old: Artifact, new: Artifact, policy: Policy) -> Iterator[Weakening]:
    for name in dict.fromkeys(check.metric for check in policy.checks):
        before, after, column = old.metrics.get(name), new.metrics.get(name), old.get_column(name)
        if not before or (name in COUNT_METRICS and old.cases):
            continue
        has_cases, new_column = column and column.values, new.get_column(name)
        if (
            not after
            or before.direction not in (after.direction, "neutral")
            or (has_cases and not (new_column and new_column.values))
            or (column and new_column and _is_wider(column.range, new_column.range))
        ):
            yield Weakening(WeakeningKind.METRIC_CHANGED, name)
        elif not (column and has_cases and column.role == "score"):
            change, sign = after.value - before.value, DIRECTION_SIGNS[after.direction]
            if column and column.role == "total" and old.cases and new.cases:
                change = after.value * len(old.cases.id) / len(new.cases.id) - before.value
            allowance = (_MAX_MEASURE_RISE if old.cases else ROUNDING) * abs(before.value)
            if (-sign * change if sign else abs(change)) > allowance:
                yield Weakening(WeakeningKind.METRIC_LOWERED, name)


def _is_wider(old: Sequence[float] | None, new: Sequence[float] | None) -> bool:
    return bool(old and new and new[1] - new[0] > old[1] - old[0])


class _CaseComparison:
    """Scores are fractions of the trusted range, and higher is better."""

    def __init__(
        self, runs: AlignedRuns, policy: Policy, rechecks: ScoresByRow, is_sample: bool
    ) -> None:
        assert runs.baseline is not None
        assert runs.baseline.cases is not None
        assert runs.first_run.cases is not None
        self._old, self._new = runs.baseline.cases, runs.first_run.cases
        self._policy, self._rechecks, self._is_sample = policy, rechecks, is_sample
        self._removed_variants = [old for new, old, _ in runs.scopes.pairs if new is None and old]
        stored = getattr(runs.inputs.baseline, "stored", None)
        self._max_history = APPROVED_RUNS * (stored.repeats if stored else 1)
        self._is_run = not isinstance(next(iter(self._new.columns.values()), None), HistoryColumn)
        ranges, metrics = infer_ranges([runs.baseline]), runs.baseline.metrics
        self._scales: dict[str, tuple[float, float]] = {}
        for name, column in get_score_columns(runs.baseline).items():
            if name in metrics and name in self._new.columns:
                size = max(map(abs, column.score_counts), default=0.0) or 1.0
                low, high = ranges.get(name, (-size, size))
                is_lower = metrics[name].direction == "lower"
                self._scales[name] = (high, low - high) if is_lower else (low, high - low)
        variants = {new: new if old is None else old for new, old, _ in runs.scopes.pairs}
        self._old_rows, self._new_rows = defaultdict(list), defaultdict(list)
        for row, case in enumerate(self._old.id):
            self._old_rows[self._old.get_variant_name(row), case].append(row)
        for row, case in enumerate(self._new.id):
            self._new_rows[variants[self._new.get_variant_name(row)] or "", case].append(row)

    def find_weakenings(self) -> Iterator[Weakening]:
        edited_rows = find_absent_rows(self._old, self._new)
        yield from (Weakening(WeakeningKind.VARIANT_REMOVED, n) for n in self._removed_variants)
        removed = [
            k
            for k in self._old_rows
            if k not in self._new_rows and k[0] not in self._removed_variants
        ]
        old_labels = {key: self._old.label[rows[0]] for key, rows in self._old_rows.items()}
        added = {
            k: self._new.label[rows[0]] for k, rows in self._new_rows.items() if k not in old_labels
        }
        successors = find_rewordings(old_labels, removed, added)
        pairs = {key: [key] for key in self._old_rows if key in self._new_rows} | successors
        edited = {*successors, *(k for k in pairs if not edited_rows.isdisjoint(self._old_rows[k]))}
        # A fresh run's unedited cases are the gate's to test.
        compared = {key: pairs[key] for key in edited} if self._is_run else pairs
        lowered = self._find_lowered(compared, edited)
        for key in self._old_rows:
            if key in lowered:
                kind = WeakeningKind.EDITED if key in edited else WeakeningKind.LOWERED
                yield self._build_weakening(kind, key)
            elif any(self._is_retagged(key, new_key) for new_key in pairs.get(key, ())):
                yield self._build_weakening(WeakeningKind.RETAGGED, key)
        defended = [key for key in removed if key not in successors and self._is_defended(key)]
        if not self._may_retire(defended):
            yield from (self._build_weakening(WeakeningKind.REMOVED, key) for key in defended)

    def _build_weakening(self, kind: WeakeningKind, key: _Key) -> Weakening:
        return Weakening(kind, self._old.label[self._old_rows[key][0]], key[1])

    def _get_scores(
        self, cases: Cases, rows: Sequence[int], metric: str
    ) -> tuple[list[float], list[float]]:
        """Return the defended scores, and those of added runs."""
        column, (worst, width) = cases.columns[metric], self._scales[metric]
        noise = column.noise if isinstance(column, HistoryColumn) else {}
        scores = filter_scores([*get_row_history(column, row) for row in rows])
        if cases is self._new:
            scores += filter_scores([*self._rechecks.get(metric, {}).get(row, ()) for row in rows])
        added = [*noise.get(row, ()) for row in rows]
        return [(s - worst) / width for s in scores], [(s - worst) / width for s in added]

    def _is_defended(self, key: _Key) -> bool:
        scores = (self._get_scores(self._old, self._old_rows[key], m)[0] for m in self._scales)
        return not self._scales or any(max(history, default=0) > ROUNDING for history in scores)

    def _find_lowered(self, pairs: dict[_Key, list[_Key]], edited: set[_Key]) -> set[_Key]:
        changes = {metric: list(self._iter_changes(pairs, metric)) for metric in self._scales}
        # A line that is rewritten for one metric's sake takes the others' noise with it.
        rewritten = edited | {c.key for items in changes.values() for c in items if c.is_fix}
        return {
            key
            for metric, items in changes.items()
            for key in find_lowered_keys(items, rewritten, self._estimate_deviation(metric))
        }

    def _iter_changes(self, pairs: dict[_Key, list[_Key]], metric: str) -> Iterator[ScoreChange]:
        for key, new_key in ((old, new) for old in pairs for new in pairs[old]):
            old, old_noise = self._get_scores(self._old, self._old_rows[key], metric)
            new, new_noise = self._get_scores(self._new, self._new_rows[new_key], metric)
            if old and (old, old_noise) != (new, new_noise):
                is_appended = new[: len(old)] == old and len(new) <= self._max_history
                yield ScoreChange(key, old, new, old_noise, new_noise, is_appended, self._is_sample)

    def _estimate_deviation(self, metric: str) -> float:
        """Return the standard deviation of one score of a case."""
        rows = islice(self._old_rows.values(), _MAX_FITTED_CASES)
        histories = (self._get_scores(self._old, case_rows, metric)[0] for case_rows in rows)
        variances = [variance(history) for history in histories if history[1:]]
        return math.sqrt(fmean(variances)) if variances else _ASSUMED_DEVIATION

    def _is_retagged(self, old_key: _Key, new_key: _Key) -> bool:
        old_row, new_row = self._old_rows[old_key][0], self._new_rows[new_key][0]
        return any(
            to_text(value) in _get_slice_values(self._old, name, old_row)
            and to_text(value) not in _get_slice_values(self._new, name, new_row)
            for check in self._policy.checks
            for name, value in (check.where or {}).items()
        )

    def _may_retire(self, keys: list[_Key]) -> bool:
        """Return whether `max_retired` allows removing `keys` from each checked scope."""
        if not (keys and (fraction := self._policy.comparison.max_retired)):
            return False
        checks = self._policy.checks
        names = {name for c in checks for name in (*(c.where or ()), c.by) if name} - {VARIANT}

        def count_groups(members: Sequence[_Key]) -> Counter[tuple[str, ...]]:
            return Counter(
                (key[0], *group)
                for key in members
                for group in [(), *self._list_checked_slices(key, names)]
            )

        sizes = count_groups(list(self._old_rows))
        return all(
            n <= fraction * sizes[group] + ROUNDING for group, n in count_groups(keys).items()
        )

    def _list_checked_slices(self, key: _Key, names: set[str]) -> list[tuple[str, str]]:
        row, checks = self._old_rows[key][0], self._policy.checks
        return [
            (name, value)
            for name in names
            for value in _get_slice_values(self._old, name, row)
            if any(c.by == name or to_text((c.where or {}).get(name)) == value for c in checks)
        ]


def _get_slice_values(cases: Cases, name: str, row: int) -> list[str]:
    cell = cases.slices[name][row] if name in cases.slices else None
    return cell if isinstance(cell, list) else [cell] if cell else []
