"""Restricts a gate to some of the suite's cases."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evalforge_core.alignment.normalize import Normalizer
from evalforge_core.alignment.scopes import VARIANT
from evalforge_core.errors import InputError
from evalforge_core.flags import Flag
from evalforge_core.models.artifact import COUNT_METRICS, Artifact
from evalforge_core.models.baseline import HistoryColumn
from evalforge_core.models.cases import Cases, Column, filter_scores
from evalforge_core.models.origins import ReorderedColumn
from evalforge_core.models.policy import Policy
from evalforge_core.redaction import redact_text
from evalforge_core.text import quote, suggest, to_text

_ROW_FIELDS = (
    "id",
    "label",
    "variant",
    "content",
    "former",
    "marks",
    "reference",
    "original_labels",
)
_OMITTED = "it does not apply to the selected cases"


@dataclass(frozen=True)
class Subset:
    """The cases in `only`, which has the values for each slice key, and those named in `cases`."""

    only: dict[str, list[str]] = field(default_factory=dict)
    cases: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.only or self.cases)

    def to_arguments(self) -> list[str]:
        only = [*(Flag.ONLY, f"{key}={value}") for key in self.only for value in self.only[key]]
        return only + [*(Flag.CASE, name) for name in self.cases]

    def find_rows(self, cases: Cases) -> list[int]:
        names = set(map(redact_text, self.cases))

        def is_selected(row: int) -> bool:
            if cases.label[row] in names or cases.id[row] in names:
                return True
            return bool(self.only) and all(
                _get_values(cases, key, row).intersection(values)
                for key, values in self.only.items()
            )

        return list(filter(is_selected, range(len(cases.id))))

    def validate(self, runs: Sequence[Cases]) -> None:
        """Raise if a name or value selects nothing: a typo must not shrink the gate."""
        labels = [*cases.label for cases in runs]
        names = {*labels, *[*cases.id for cases in runs]}
        if unknown := next((name for name in self.cases if redact_text(name) not in names), None):
            hint = suggest(unknown, labels)
            raise InputError(f"no case is named {quote(unknown)}. {hint}", fix="give a label or id")
        for key, values in self.only.items():
            present = {
                *_get_values(cases, key, row) for cases in runs for row in range(len(cases.id))
            }
            if unknown := next((value for value in values if value not in present), None):
                cause = f"no case has {quote(key)} {quote(unknown)}. {suggest(unknown, present)}"
                raise InputError(cause, fix=f"correct it, or store the key with {Flag.SLICE_BY}")


def apply_subset(
    subset: Subset, candidate: Artifact, baseline: Artifact | None
) -> tuple[Artifact, Artifact | None, int]:
    """Return the selected cases of both runs, and the number of cases that this leaves out."""
    if not candidate.cases or (baseline and not baseline.cases):
        cause = f"{Flag.ONLY} and {Flag.CASE} need a score for each case"
        raise InputError(cause, fix="give the evaluator's export")
    old = (baseline and baseline.cases) or candidate.cases
    new = Normalizer(baseline or candidate, []).align_run(candidate).cases or candidate.cases
    subset.validate([new, old])
    # The baseline's slice of a case counts, so retagging the case hides nothing.
    old_rows, old_ids = subset.find_rows(old), set(old.id)
    ids = {old.id[row] for row in old_rows}
    ids |= {new.id[row] for row in subset.find_rows(new)} - old_ids
    rows = [row for row, case in enumerate(new.id) if case in ids]
    if not rows or not old_rows:
        cause = f"the {'baseline' if rows else 'run'} has none of the selected cases"
        raise InputError(cause, fix="select more cases")
    selected = baseline and select_run_rows(
        baseline, [n for n, case in enumerate(old.id) if case in ids]
    )
    return select_run_rows(candidate, rows), selected, len(old_ids - ids)


def restrict_policy(policy: Policy, runs: Collection[Artifact]) -> Policy:
    """Return `policy` without the checks that the cases of `runs` cannot answer."""
    all_cases = [run.cases for run in runs if run.cases]

    def has_rows(where: dict[str, Any]) -> bool:
        return any(
            all(
                key == VARIANT or to_text(value) in _get_values(cases, key, row)
                for key, value in where.items()
            )
            for cases in all_cases
            for row in range(len(cases.id))
        )

    def is_omitted(metric: str) -> bool:
        return metric in COUNT_METRICS or any(
            run.get_unmeasured_reason(metric) == _OMITTED for run in runs
        )

    checks = [c for c in policy.checks if not is_omitted(c.metric) and has_rows(c.where or {})]
    if not checks:
        raise InputError("no check of the policy applies to the selected cases", fix="select more")
    return policy.model_copy(update={"checks": checks})


def _get_values(cases: Cases, key: str, row: int) -> set[str]:
    cell = cases.slices[key][row] if key in cases.slices else None
    return set(cell) if isinstance(cell, list) else {cell} if cell else set()


def select_run_rows(run: Artifact, rows: list[int]) -> Artifact:
    assert run.cases is not None

    def select(cells: Any) -> Any:
        return [cells[row] for row in rows] if isinstance(cells, list) else cells

    fields = {name: getattr(run.cases, name) for name in Cases.model_fields}
    fields |= {name: select(getattr(run.cases, name)) for name in _ROW_FIELDS}
    fields["slices"] = {key: select(cells) for key, cells in run.cases.slices.items()}
    variants = [run.cases.get_variant_name(row) for row in rows]
    columns, metrics, unmeasured = {}, {}, dict(run.unmeasured or {})
    for name, column in run.cases.columns.items():
        values = {
            key: select(getattr(column, key)) for key in type(column).model_fields if key != "range"
        }
        if isinstance(column, HistoryColumn):
            values["noise"] = {
                n: column.noise[row] for n, row in enumerate(rows) if row in column.noise
            }
        if column.values and column.by_variant:
            groups = {
                v: [c for c, other in zip(values["values"], variants, strict=True) if other == v]
                for v in column.by_variant
            }
            values["by_variant"] = {
                v: x for v, cells in groups.items() if (x := _aggregate(column, cells)) is not None
            }
        columns[name] = type(column).model_construct(**values, range=column.range)
        if (
            name in run.metrics
            and (value := _aggregate(column, values["values"] or [])) is not None
        ):
            metrics[name] = run.metrics[name].model_copy(update={"value": value})
        elif None not in (values["values"] or ()):
            unmeasured[name] = _OMITTED
        else:
            unmeasured.setdefault(name, "no selected case has a score")
    unmeasured |= dict.fromkeys(run.metrics.keys() - columns.keys() - set(COUNT_METRICS), _OMITTED)
    for name, size in zip(COUNT_METRICS, (len(set(fields["id"])), len(rows)), strict=True):
        metrics |= (
            {name: run.metrics[name].model_copy(update={"value": size})}
            if name in run.metrics
            else {}
        )
    labels = fields.pop("original_labels")
    cases = Cases.model_construct(**fields).model_copy(update={"columns": columns})
    origins = run.cases.origins
    if origins:
        views = {
            n: ReorderedColumn(getattr(origins, n), rows)
            for n in ("file", "row", "native_id", "index")
        }
        origins = replace(origins, **views)  # type: ignore[arg-type]
    cases = cases.model_copy(update={"origins": origins, "original_labels": labels})
    return run.model_copy(update={"cases": cases, "metrics": metrics, "unmeasured": unmeasured})


def _aggregate(column: Column, cells: Sequence[Any]) -> float | None:
    scores = filter_scores(cells)
    return math.fsum(scores) / (1 if column.role == "total" else len(scores)) if scores else None
