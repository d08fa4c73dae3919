"""Every real export converts to the aggregates that its evaluator reports."""

import re

import pytest

from evalforge_core import InputError, load_run
from support import EXPORTS, get_metric_values, read_expected_metrics

REJECTED = {
    "baseline.csv": "CSV rounds its scores",
    "filter-no-match.json": "no result rows",
    "nan-cost-dropped-row.json": "counts 3 results .* has 2 rows",
}


def parametrize_exports(evaluator, exclude=()):
    cases = {
        name: reported
        for name, reported in read_expected_metrics(evaluator).items()
        if name not in exclude
    }
    return pytest.mark.parametrize(("name", "reported"), cases.items(), ids=list(cases))


def count_cells(artifact, metric, cell):
    return artifact.get_column(metric).values.count(cell)


@pytest.mark.parametrize(("name", "cause"), REJECTED.items())
def test_promptfoo_invalid_export_raises(name, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_run(EXPORTS / "promptfoo" / name)
    assert caught.value.fix
    assert caught.value.file.endswith(name)


@parametrize_exports("promptfoo", exclude=REJECTED)
def test_promptfoo_metrics_match_reported(name, reported):
    artifact = load_run(EXPORTS / "promptfoo" / name)

    metrics, columns = get_metric_values(artifact), reported["columns"]
    assert metrics["result_rows"] == reported["rows"]
    assert metrics["promptfoo_pass_rate"] == pytest.approx(reported["passes"] / reported["rows"])
    errors = 2 if reported["errors"] is None else reported["errors"]
    assert metrics["error_rate"] == pytest.approx(errors / reported["rows"])
    assert metrics.get("total_cost_usd", 0) == pytest.approx(sum(c["cost"] for c in columns))
    assert metrics.get("input_tokens", 0) == reported["tokens"]["prompt"]
    assert metrics.get("output_tokens", 0) == reported["tokens"]["completion"]
    for variant, column in zip(artifact.cases.variants, columns, strict=True):
        assert variant == f"{column['provider']} / {column['prompt']}"
        aggregates = {
            "promptfoo_pass_rate": column["pass_rate"],
            "promptfoo_mean_score": column["mean_score"],
            "promptfoo_cached_rate": (column["cache_hits"] or 0) / column["rows"],
            "latency_ms": column["total_latency_ms"] / column["rows"],
            **column["named_score_means"],
            **column["derived_metrics"],
        }
        if errors == reported["rows"]:
            aggregates["latency_ms"] = None
        for metric, aggregate in aggregates.items():
            by_variant = artifact.get_column(metric).by_variant
            actual = by_variant[variant] if by_variant else metrics.get(metric)
            assert actual == pytest.approx(aggregate), metric


@parametrize_exports("ragas")
def test_ragas_metrics_match_reported(name, reported):
    artifact = load_run(EXPORTS / "ragas" / name)

    assert artifact.producer.name == "ragas"
    assert get_metric_values(artifact)["result_rows"] == reported["rows"]
    assert get_metric_values(artifact)["test_cases"] == reported.get(
        "distinct_user_inputs", reported["rows"]
    )
    scores = {name for name, column in artifact.cases.columns.items() if column.role == "score"}
    assert scores - {"temperature"} == reported["metrics"].keys()
    for metric, aggregates in reported["metrics"].items():
        mean = aggregates.get("pass_rate", aggregates.get("mean"))
        assert get_metric_values(artifact).get(metric) == pytest.approx(mean), metric
        assert count_cells(artifact, metric, None) == aggregates["missing"]
        assert (metric in artifact.unmeasured) == (mean is None)


@parametrize_exports("deepeval")
def test_deepeval_metrics_match_reported(name, reported):
    artifact = load_run(EXPORTS / "deepeval" / name)

    assert get_metric_values(artifact)["deepeval_pass_rate"] == pytest.approx(reported["pass_rate"])
    for title, aggregates in reported["metrics"].items():
        prefix = ""
        if title in ("Hallucination", "Bias", "Toxicity", "Misuse"):
            prefix = "v4_" if aggregates["better"] == "higher" else "v3_"
        metric = f"deepeval_{prefix}{re.sub('[^a-z0-9]+', '_', title.lower()).strip('_')}"
        assert get_metric_values(artifact).get(metric) == pytest.approx(aggregates["mean"]), metric
        assert count_cells(artifact, metric, None) >= aggregates["errored"]
        if aggregates["mean"] is not None:
            assert artifact.metrics[metric].direction == aggregates["better"], metric


@parametrize_exports("inspect")
def test_inspect_metrics_match_reported(name, reported):
    artifact = load_run(EXPORTS / "inspect" / name)

    metrics = get_metric_values(artifact)
    assert artifact.producer.version == reported["producer_version"]
    assert (metrics["result_rows"], metrics["test_cases"]) == (
        reported["rows"],
        reported["distinct_ids"],
    )
    for metric, aggregates in reported["metrics"].items():
        assert metrics[metric] == pytest.approx(aggregates.get("accuracy", aggregates.get("mean")))
        assert count_cells(artifact, metric, None) == reported["errored"]


@parametrize_exports("pydantic-evals")
def test_pydantic_evals_metrics_match_reported(name, reported):
    artifact = load_run(EXPORTS / "pydantic-evals" / name)

    metrics = get_metric_values(artifact)
    assert metrics["result_rows"] == reported["rows"] + reported["task_failures"]
    assert metrics["test_cases"] == 30
    assert metrics["pydantic_evals_assertion_pass_rate"] == pytest.approx(
        reported["assertion_pass_rate"]
    )
    for metric, mean in (reported["scores"] | reported["metrics"]).items():
        assert metrics[metric] == pytest.approx(mean)
    assert (
        count_cells(artifact, "FactRecall", None)
        == reported["task_failures"] + reported["evaluator_failures"]
    )
    assert count_cells(artifact, "EqualsExpected", None) == reported["task_failures"]
