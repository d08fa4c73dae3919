"""Paths and builders that the tests share."""

import json
from pathlib import Path

import pytest

from evalforge_core import Artifact, Policy, gate

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
EXPORTS = DATA / "exports"


def require_shared_path(path):
    """Return `path` resolved in ../shared, or skip the test if it does not exist."""
    full_path = ROOT.parent / "shared" / path
    if not full_path.exists():
        pytest.skip(f"../shared/{path} is absent")
    return full_path


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def read_expected_metrics(evaluator):
    return read_json(EXPORTS / evaluator / "expected.json")


def get_metric_values(artifact):
    return {name: metric.value for name, metric in artifact.metrics.items()}


def build_summary_run(value, name="q", direction="higher", unit="ratio", **fields):
    """Build an artifact with one aggregate metric and no cases."""
    metrics = {name: {"value": value, "unit": unit, "direction": direction}}
    document = {"producer": {"name": "test", "version": "1"}, "metrics": metrics}
    return Artifact.model_validate(document | fields)


def build_run(
    scores,
    *,
    ids=None,
    direction="higher",
    bounds=(0, 1),
    role="score",
    scoring=None,
    variants=None,
    **cases,
):
    """Build an artifact with cases. `scores` is metric `q`'s column, or a dict of columns."""
    columns = scores if isinstance(scores, dict) else {"q": scores}
    row_count = len(next(iter(columns.values())))
    ids = list(ids or (f"c{n}" for n in range(row_count)))
    names = list(dict.fromkeys(variants or ()))

    def aggregate_cells(cells):
        scored = [cell for cell in cells if cell not in (None, "n/a")]
        return sum(scored) / (1 if role == "total" else len(scored)) if scored else None

    def aggregate_by_variant(cells):
        means = {
            n: aggregate_cells([c for c, v in zip(cells, variants, strict=True) if v == n])
            for n in names
        }
        return {name: value for name, value in means.items() if value is not None}

    aggregates = {name: aggregate_cells(cells) for name, cells in columns.items()}
    metrics = {
        name: {"value": value, "direction": direction}
        for name, value in aggregates.items()
        if value is not None
    }
    return Artifact.model_validate(
        {
            "schema_version": "1.1",
            "producer": {"name": "test", "version": "1"},
            "metrics": metrics | {"test_cases": {"value": len(set(ids)), "unit": "count"}},
            "unmeasured": dict.fromkeys(aggregates.keys() - metrics.keys(), "no case has a score"),
            "metadata": cases.pop("metadata", {}),
            "cases": {
                "id_source": "content",
                "id": ids,
                "label": ids,
                "variants": names,
                "variant": [names.index(name) for name in variants] if len(names) > 1 else None,
                "columns": {
                    name: {
                        "role": role,
                        "range": bounds and list(bounds),
                        "scoring": scoring,
                        "by_variant": aggregate_by_variant(cells) if len(names) > 1 else None,
                        "values": list(cells),
                    }
                    for name, cells in columns.items()
                },
                **cases,
            },
        }
    )


def build_policy(*checks, **fields):
    """Build a policy. Each of `checks` defaults to metric `q` and a numbered id."""
    check_documents = [{"id": f"c{n}", "metric": "q", **check} for n, check in enumerate(checks)]
    return Policy.model_validate({"checks": check_documents, **fields})


def evaluate_check_scopes(candidate, baseline, op, value, comparison=None, **fields):
    single_check_policy = build_policy(
        {"op": op, "value": value, **fields}, comparison=comparison or {}
    )
    return gate(candidate, baseline, single_check_policy).checks


def evaluate_check(*arguments, **fields):
    [check] = evaluate_check_scopes(*arguments, **fields)
    return check


def build_flipped_scores(case_count, broken_count=0, fixed_count=0):
    """Return candidate and baseline binary scores with these counts of changed cases."""
    unchanged = [1] * (case_count - broken_count - fixed_count)
    return [0] * broken_count + [1] * fixed_count + unchanged, [1] * broken_count + [
        0
    ] * fixed_count + unchanged


def build_sliced_run(scores, names="aabb", **fields):
    return build_run(scores, slices={"topic": list(names)}, **fields)


def list_scope_outcomes(checks):
    return [(check.scope, check.outcome) for check in checks]
