"""Selects the cases and metrics of a run that `accept` records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evalforge_core.alignment.call_outcomes import find_cached_rows, get_score_columns
from evalforge_core.alignment.case_matching import build_signature_getter
from evalforge_core.baseline.update import BaselineUpdater, Key, Score
from evalforge_core.engine.budgets import measure_budgets
from evalforge_core.engine.case_status import CaseClassifier, CaseKey, ClassifiedCase
from evalforge_core.engine.case_test import CaseTest
from evalforge_core.engine.evaluate import Decision
from evalforge_core.engine.mean_test import MeanTest
from evalforge_core.engine.measurement import Measurement
from evalforge_core.errors import InputError
from evalforge_core.models.report import CaseResult, CaseStatus
from evalforge_core.redaction import redact_text
from evalforge_core.report.case_results import build_case_results
from evalforge_core.text import quote, suggest

_GAIN_P_VALUE = 0.005
_MIN_HISTORY_LENGTH = 3


class ChangeSelector:
    def __init__(self, result: Decision, updater: BaselineUpdater) -> None:
        self._decision, self._updater = result, updater
        self._classifier = CaseClassifier(result.verdicts, result.runs, lists_all=True)
        self._drifts: dict[CaseKey, ClassifiedCase] = {}
        # Rechecks, or a suite that never varies, make a suspect likelier broken than not.
        for verdict in result.verdicts:
            if verdict.reason == "near" and (test := verdict.measurement.case_test):
                is_stable = test.table.has_repeats and not test.flaky
                self._mark_broken(
                    test, [n for n in test.broken if is_stable or test.count_rechecks(n)]
                )
        has_suspects = bool(self._select_by_status("suspect"))
        for key, case in self._classifier.cases.items():
            # A recorded fix can only block, so it is doubted only on a short, noisy history.
            is_doubtful = has_suspects and len(case.case.baseline) < _MIN_HISTORY_LENGTH
            if case.status == "better" and not is_doubtful:
                self._classifier.cases[key] = case._replace(status="fixed")

    def select_changed(self) -> set[Key]:
        """Return the cases that were added, edited or removed, or that moved beyond noise."""
        keys = self._updater.rows.keys() ^ self._updater.old_labels.keys()
        keys |= self._select_by_status("broken", "fixed", "added", "gone", "edited", "rescored")
        return keys - self.select_doubtful()

    def select_rescored(self) -> set[Score]:
        """Return the scores to replace in cases whose other metrics keep their history."""
        new, old = self._updater.run.cases, self._updater.old.cases
        assert new is not None
        assert old is not None
        get_new, get_old, selected = build_signature_getter(new), build_signature_getter(old), set()
        keys = self._select_by_status("rescored")
        rows = defaultdict(list)
        for row, case in enumerate(old.id):
            if (key := (old.get_variant_name(row), case)) in keys and key in self._updater.rows:
                rows[key].append(row)
        for key, [row, *others] in rows.items():
            before, after = get_old(row), get_new(self._updater.rows[key][0])
            if not others and before.reference == after.reference:
                hashes = after.scoring.items()
                selected |= {
                    (key, name) for name, value in hashes if before.scoring.get(name) != value
                }
        return selected

    def select_drifted(self) -> set[Score]:
        """Return the scores that moved with a mean that clearly changed."""
        falls = [v.measurement for v in self._decision.verdicts if v.outcome == "fail"]
        gains = [
            gain
            for gain in self._find_gains()
            if gain.scores
            and gain.case_test
            and MeanTest(gain, gain.scores).result.p < _GAIN_P_VALUE
        ]
        return self.select_scores(
            m
            for m in (*falls, *gains)
            if m.case_test and not (m.case_test.table.is_pass_fail and m.case_test.suspects)
        )

    def select_doubtful(self) -> set[Key]:
        """Return the cases that moved within noise. A recorded failure is not defended."""
        return self._select_by_status("suspect", "better")

    def _mark_broken(self, test: CaseTest, indexes: list[int]) -> None:
        table, cases = test.table, self._classifier.cases
        for index in indexes:
            key = table.scope.variant, table.get_identity(table.get_case(index))[0]
            if key in cases and cases[key].status == "suspect":
                cases[key] = cases[key]._replace(status="broken")

    def select_unscored(self) -> set[Key]:
        """The cases whose calls failed, or that lack a score which the baseline has."""
        tables = filter(
            None, (source.variant_scores for source in self._classifier.sources.values())
        )
        return self._updater.find_unscored() | {
            self._updater.get_key(table.scope.variant, table.get_identity(case)[0])
            for table in tables
            for case in table.missing
            if case.status == "missing"
        }

    def select_metrics(self) -> list[str]:
        """New metrics, figures that got clearly better, and a cost or latency that moved far."""
        run, old = self._updater.run, self._updater.old
        moved = [
            budget.metric
            for budget in measure_budgets(self._decision.runs)
            for fall in [budget._replace(baseline=budget.candidate, candidate=budget.baseline)]
            if budget.is_notable or (fall.is_notable and not find_cached_rows(run))
        ]
        gains = self.select_aggregates(gain for gain in self._find_gains() if not gain.errors)
        return [*(name for name in run.metrics if name not in old.metrics), *gains, *moved]

    def select_scores(
        self, results: Iterable[Measurement], *, slightly: bool = False
    ) -> set[Score]:
        """The scores behind these results that left their range or, `slightly`, just moved."""
        selected, scores = set(), get_score_columns(self._updater.run)
        for measurement in results:
            if not ((test := measurement.case_test) and measurement.check.metric in scores):
                continue
            table = test.table
            for index, size in table.changes.items():
                old, new = test.get_baseline(index), test.get_unselected(index)
                if slightly or not min(old) <= sum(new) / len(new) <= max(old):
                    key = table.scope.variant, table.get_identity(table.get_case(index))[0]
                    selected.add((self._updater.get_key(*key), measurement.check.metric))
                    status: CaseStatus = "fixed" if size * measurement.direction > 0 else "worse"
                    self._drifts.setdefault(
                        key, ClassifiedCase(status, measurement, table.get_case(index))
                    )
        unscored = self._updater.find_unscored()
        return {score for score in selected if score[0] not in unscored}

    def select_aggregates(self, results: Iterable[Measurement]) -> list[str]:
        """These results' metrics that are not judged case by case, such as a cost."""
        scores = get_score_columns(self._updater.run)
        return [f.check.metric for f in results if not (f.case_test and f.check.metric in scores)]

    def select_named(self, names: Sequence[str]) -> set[Key]:
        """The cases with these labels or ids. An edited case is one case under two ids."""
        updater, keys = self._updater, set()
        removed = {
            key: label for key, label in updater.old_labels.items() if key not in updater.rows
        }
        labels = removed | updater.labels
        for name in map(redact_text, names):
            matches = {key for key, label in labels.items() if name in (label, key[1])}
            if not matches:
                candidates = list(labels.values())
                cause = f"no case is named {quote(name)}. {suggest(name, candidates)}"
                raise InputError(cause, fix="give a label or id from the report")
            edited = {labels[key] for key in matches if key not in updater.old_labels}
            keys |= matches | {key for key, label in removed.items() if label in edited}
        return keys

    def build_results(self, keys: set[Key], scores: Iterable[Score] = ()) -> list[CaseResult]:
        """What happened to these cases, and to those that only had these scores replaced."""
        findings, drifted = self._classifier.cases, {key for key, _ in scores} - keys
        findings |= {
            k: finding
            for k, finding in self._drifts.items()
            if self._updater.get_key(*k) in drifted
        }
        selected = keys | drifted
        return build_case_results(
            self._classifier, [k for k in findings if self._updater.get_key(*k) in selected]
        )

    def _select_by_status(self, *statuses: CaseStatus) -> set[Key]:
        return {
            self._updater.get_key(*key)
            for key, finding in self._classifier.cases.items()
            if finding.status in statuses
        }

    def _find_gains(self) -> list[Measurement]:
        """The results that would fail if better were worse."""
        inverted = (
            replace(measurement, sign=-measurement.sign, variant_test=None)
            for measurement in self._decision.measurements
            if measurement.rule.is_allowance and not measurement.check.by
        )
        return [measurement for measurement in inverted if not measurement.meets_limit]
