"""Writes chosen cases and metrics of a run into a baseline, and leaves the rest as it was."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from evalforge_core.alignment.call_outcomes import find_unscored_rows
from evalforge_core.alignment.variants import get_variant_names
from evalforge_core.baseline.merge import assemble_baseline, build_header
from evalforge_core.baseline.records import CaseRecordSet
from evalforge_core.engine.evaluate import Decision
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.baseline import Baseline, StoredMetric
from evalforge_core.models.cases import Cases
from evalforge_core.models.options import StoredOptions

Key = tuple[str, str]
"""A case's variant, as the baseline names it, and its id."""
Score = tuple[Key, str]
"""One case on one metric."""

_PER_ROW = ("id", "label", "variant", "reference", "content", "marks")


class BaselineUpdater:
    """A run and its rechecks, under the baseline's case ids and variant names."""

    def __init__(self, result: Decision, old: Baseline) -> None:
        self._rechecks, self.old = result.runs.rechecks, old
        self.run = result.runs.first_run
        assert self.run.cases is not None
        assert old.cases is not None
        self._old_names = {
            name: name if old_name is None else old_name
            for name, old_name, _ in result.runs.scopes.pairs
            if name is not None
        }
        variants = [self._old_names[name] for name in get_variant_names(self.run.cases)]
        self._cases = self.run.cases.model_copy(update={"variants": variants})
        self.rows: dict[Key, list[int]] = defaultdict(list)
        for row, case in enumerate(self._cases.id):
            self.rows[self._cases.get_variant_name(row), case].append(row)
        self.labels = {key: self._cases.label[rows[0]] for key, rows in self.rows.items()}
        self.old_labels = {
            (old.cases.get_variant_name(row), case): old.cases.label[row]
            for row, case in enumerate(old.cases.id)
        }

    def find_unscored(self) -> set[Key]:
        """The cases whose every call failed or got no score, in the rechecks too."""
        rows = find_unscored_rows(self.run)
        for recheck, matches, _ in self._rechecks:
            again = find_unscored_rows(recheck)
            for row, candidate_rows in matches.items():
                rows.difference_update(() if row in again else candidate_rows)
        return {key for key, candidate_rows in self.rows.items() if rows.issuperset(candidate_rows)}

    def get_key(self, variant: str | None, case: str) -> Key:
        """A report names a variant as the run does, and not at all if there is only one."""
        if variant is None:
            return self._cases.get_variant_name(0), case
        return self._old_names.get(variant, variant), case

    def replace_cases(self, keys: Collection[Key]) -> Baseline:
        """The baseline with these cases' records rewritten, and nothing else."""
        records = self._build_records(keys)
        names = (*get_variant_names(self.old.cases), *self._cases.variants)
        variants = {name: name for name in names if records.has_variant(name)}
        metrics = {
            name: _reconcile_range(metric, self.run, name)
            for name, metric in self.old.stored.metrics.items()
        }
        return assemble_baseline(dict(self.old.stored) | {"metrics": metrics}, records, variants)

    def apply_run(
        self,
        keys: Collection[Key],
        scores: Collection[Score],
        metrics: Collection[str],
        options: StoredOptions | None,
    ) -> Baseline:
        """As `replace_cases`, with these scores and whole metrics replaced, and the run's names."""
        records, old = self._build_records(keys), self.old.stored
        for key in self.rows.keys() & self.old_labels.keys() - set(keys):
            names = [
                name for name in self._cases.columns if name in metrics or (key, name) in scores
            ]
            records.update_case(*key, self._cases, self.rows[key], names)
        header = build_header([self.run], self.old, options or old.options)
        header |= {"baseline_version": old.baseline_version, "runs": old.runs}
        header["models"] = (self.run.models or old.models) if old.baseline_version > 1 else {}
        new = header["metrics"]
        retained = {
            n: _reconcile_range(value, self.run, n) for n, value in old.metrics.items() if n in new
        }
        header["metrics"] = retained | {
            n: value for n, value in new.items() if n in metrics or n not in retained
        }
        new_names = {old_name: name for name, old_name in self._old_names.items()}
        order = dict.fromkeys([*get_variant_names(self.old.cases), *self._cases.variants])
        variants = {n: new_names[n] for n in order if n in new_names and records.has_variant(n)}
        return assemble_baseline(header, records, variants)

    def _build_records(self, keys: Collection[Key]) -> CaseRecordSet:
        records = CaseRecordSet(self.old.stored.cases, get_variant_names(self.old.cases))
        for key in keys:
            records.remove_case(*key)
        rows = {row for key in keys for row in self.rows.get(key, ())}
        sources = [(self.run, self._cases, {row: row for row in sorted(rows)})]
        for recheck, matches, _ in self._rechecks:
            row_map = {
                row: candidate_rows[0]
                for row, candidate_rows in matches.items()
                if candidate_rows[0] in rows
            }
            sources.append((recheck, self._align_recheck(recheck, row_map), row_map))
        # A call that failed says nothing of a case, so it counts only where there is nothing else.
        for run, cases, row_map in sources:
            unscored = find_unscored_rows(run)
            records.add_rows(cases, [row for row in row_map if row not in unscored])
        remaining = [
            row for key in keys if not records.has_case(*key) for row in self.rows.get(key, ())
        ]
        records.add_rows(self._cases, remaining)
        return records

    def _align_recheck(self, recheck: Artifact, row_map: dict[int, int]) -> Cases:
        """A recheck's scores, under the ids, hashes and slices of the matching candidate rows."""
        assert recheck.cases is not None
        rows, cases = [row_map.get(row, 0) for row in range(len(recheck.cases.id))], self._cases

        def select_rows(cells: Any) -> Any:
            return [cells[row] for row in rows] if isinstance(cells, list) else cells

        fields = {name: select_rows(getattr(cases, name)) for name in _PER_ROW}
        fields["slices"] = {key: select_rows(cells) for key, cells in cases.slices.items()}
        fields["columns"] = {
            name: recheck_column.model_copy(update={"scoring": select_rows(column.scoring)})
            for name, column in cases.columns.items()
            if (recheck_column := recheck.get_column(name))
        }
        return cases.model_copy(update=fields)


def _reconcile_range(metric: StoredMetric, run: Artifact, name: str) -> StoredMetric:
    """The metric without its range, if the run's scores have another."""
    column = run.get_column(name)
    if column and column.range != metric.range and metric.figures is None:
        return metric.model_copy(update={"range": None})
    return metric
