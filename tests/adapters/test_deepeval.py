import uuid

import pytest

from evalforge_core import ConvertOptions, InputError, gate, load_run
from support import EXPORTS, get_metric_values

SAFETY = "deepeval/v4.3.1_safety_baseline.result.json"
RUN = "deepeval/v4.3.1_baseline.testrun.json"
RESULT = "deepeval/v4.3.1_baseline.result.json"


def load_export(name, **options):
    return load_run(EXPORTS / "deepeval" / name, ConvertOptions(**options))


def update_metrics(change):
    def apply_edit(document):
        for case in document["test_results"]:
            for data in case["metrics_data"]:
                change(data)

    return apply_edit


@pytest.mark.parametrize("scenario", ["baseline", "conversational", "errored"])
def test_ids_and_scoring_match_across_formats_and_versions(scenario):
    runs = [load_run(path) for path in (EXPORTS / "deepeval").glob(f"v[34].?.?_{scenario}.*")]
    assert len({run.metadata["dataset_fingerprint"] for run in runs}) == 1
    shared = set.intersection(*(set(run.cases.columns) for run in runs)) - {"deepeval_pass_rate"}
    assert all(len({run.get_column(name).scoring for run in runs}) == 1 for name in shared)


def test_case_with_all_metrics_skipped_is_missing():
    run = load_export("v4.3.1_skipped.result.json")
    row = run.cases.label.index("kb-002")
    assert run.get_column("deepeval_pass_rate").values[row] is None
    assert run.get_column("deepeval_faithfulness").values[row] is None


def test_classifier_becomes_separate_metric():
    run = load_export("v4.3.1_classifier.result.json")
    assert run.metrics["deepeval_routing_classifier"].direction == "higher"
    assert get_metric_values(run)["deepeval_routing_classifier"] < 1


def test_direction_without_verdicts_uses_producer_version(load_edited):
    score_only = update_metrics(lambda data: data.update(threshold=None, success=None))
    with pytest.raises(InputError, match="--producer-version"):
        load_edited(SAFETY, score_only)
    assert (
        load_edited(SAFETY, score_only, producer_version="4.1.10")
        .metrics["deepeval_v3_bias"]
        .direction
        == "lower"
    )
    assert (
        load_edited(SAFETY, score_only, producer_version="4.2.0")
        .metrics["deepeval_v4_bias"]
        .direction
        == "higher"
    )
    with pytest.raises(InputError, match="conflict"):
        load_edited(SAFETY, producer_version="3.8.1")


def test_direction_conflict_raises_unless_overridden(load_edited):
    def flip_verdict(document):
        document["testCases"][0]["metricsData"][0]["success"] = False

    with pytest.raises(InputError, match="conflict"):
        load_edited(RUN, flip_verdict)
    assert (
        load_edited(RUN, flip_verdict, higher=["deepeval_answer_relevancy"])
        .metrics["deepeval_answer_relevancy"]
        .direction
        == "higher"
    )


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [("state the expected facts", "exist", False), ("Compare the answer", "Other steps", True)],
)
def test_geval_scoring_hash_depends_on_criteria(old, new, is_same, load_edited):
    name = "deepeval/v4.3.1_baseline.result.json"
    reworded = update_metrics(
        lambda data: data.update(verbose_logs=data["verbose_logs"].replace(old, new))
    )
    assert (load_edited(name, reworded).metadata == load_edited(name).metadata) == is_same


def test_gate_with_changed_expected_tools_counts_rescored(load_edited):
    changed = load_edited(
        RUN, lambda run: run["testCases"][0].update(expectedTools=[{"name": "x"}])
    )
    assert gate(changed, load_edited(RUN)).checks[0].counts["rescored"] == 1


def test_read_trace_includes_span_metrics(load_edited):
    def add_spans(run):
        span = {"metricsData": [{"name": "Step", "score": 0.2, "threshold": 0.5, "success": False}]}
        run["testCases"][0]["trace"] = {"llmSpans": [span]}

    assert get_metric_values(load_edited(RUN, add_spans))["deepeval_step"] == 0.2


def test_metric_names_with_same_slug_are_distinct(load_edited):
    titles = {"Faithfulness": "Pass Rate", "Answer Relevancy": "a/b", "Hallucination": "a b"}
    run = load_edited(
        "deepeval/v4.3.1_baseline.result.json",
        update_metrics(lambda d: d.update(name=titles.get(d["name"], "x"))),
    )
    assert sum(column.role == "score" for column in run.cases.columns.values()) == 5
    assert get_metric_values(run)["deepeval_pass_rate"] == 25 / 30


def test_cost_and_latency_exclude_judge():
    run = load_export("v4.3.1_judge_costs.testrun.json")
    assert run.get_column("total_cost_usd").values[run.cases.label.index("kb-001")] == 0.000364
    assert run.get_column("latency_ms").values[run.cases.label.index("kb-001")] == 300


def test_read_link_only_file_raises(load_edited):
    with pytest.raises(InputError, match="only a link"):
        load_edited(RUN, lambda _: {"testRunLink": "https://example.com/run"})


@pytest.mark.parametrize(
    ("name", "label"),
    [("test_a[Where is it?]", "test_a (row 1)"), ("test_a[kb-1]", "test_a[kb-1]")],
)
def test_label_excludes_pytest_text_parameters(name, label, load_edited):
    assert label in load_edited(RUN, lambda run: run["testCases"][0].update(name=name)).cases.label


def add_expectations(condition):
    """Return an edit that adds `condition` as an expectation, in either format."""
    verdicts = [{"kind": "MUST", "condition": condition, "status": "pass"}] if condition else []
    expectations = {"success": True, "score": 1.0, "verdicts": verdicts}

    def apply_edit(document):
        for case in document.get("testCases", ()):
            case["expectationsData"] = expectations | {"evaluationModel": "judge"}
        for case in document.get("test_results", ()):
            settings = {"threshold": 1.0, "strict_mode": True, "evaluation_model": "judge"}
            case["metrics_data"].append(
                {
                    "name": "Expectations",
                    "expectations_data": expectations,
                    **expectations,
                    **settings,
                }
            )

    return apply_edit


def test_expectations_become_metric_and_affect_scoring(load_edited):
    run, result = (
        load_edited(RUN, add_expectations("be kind")),
        load_edited(RESULT, add_expectations("be kind")),
    )
    weakened = load_edited(RUN, add_expectations("be text"))
    assert get_metric_values(run)["deepeval_expectations"] == 1
    for name in ("deepeval_expectations", "deepeval_pass_rate"):
        assert run.get_column(name).scoring == result.get_column(name).scoring
        assert run.get_column(name).scoring != weakened.get_column(name).scoring
    assert (
        load_edited(RUN, add_expectations(None)).get_column("deepeval_expectations").scoring is None
    )


def test_legacy_scoring_hash_excludes_expectations(load_edited):
    run = load_edited(RUN, add_expectations("be kind"))
    legacy_hash = run.cases.former_scoring[run.get_column("deepeval_pass_rate").scoring]
    assert legacy_hash == load_edited(RUN).get_column("deepeval_pass_rate").scoring


def test_case_ids_with_images_are_stable_and_distinct(load_edited):
    def add_images(document):
        for case in document["test_results"]:
            text = f"Describe [DEEPEVAL:IMAGE:{uuid.uuid4().hex}]"
            case.update(input=text, expected_output=None, context=None, multimodal=True)

    first, second = load_edited(RESULT, add_images), load_edited(RESULT, add_images)
    assert first.cases.id == second.cases.id
    assert get_metric_values(first)["test_cases"] == 30


def test_span_rows_merge_into_preceding_case(load_edited):
    step = {"name": "Step", "score": 0.8, "threshold": 0.5, "success": True}
    span = {"name": "retrieve", "success": False, "input": "search", "metrics_data": [step]}

    def add_spans(document):
        document["test_results"] = [
            row for case in document["test_results"] for row in (case, span, span)
        ]

    metrics = get_metric_values(load_edited(RESULT, add_spans))
    assert (metrics["result_rows"], metrics["deepeval_pass_rate"]) == (30, 25 / 30)
    assert metrics["deepeval_step"] == pytest.approx(0.8)


def test_error_rate_excludes_judge_failures():
    metrics = get_metric_values(load_export("v4.3.1_errored.result.json"))
    assert (metrics["error_rate"], metrics["deepeval_grader_error_rate"]) == (0, 5 / 30)


def test_error_rate_includes_app_exceptions(load_edited):
    crashed = {"success": False, "metricsData": [], "trace": {"status": "ERRORED"}}
    run = load_edited(RUN, lambda run: run["testCases"][0].update(crashed))
    result = load_edited(
        RESULT, lambda r: r["test_results"][0].update(actual_output=None, metrics_data=[])
    )
    assert get_metric_values(run)["error_rate"] == get_metric_values(result)["error_rate"] == 1 / 30
    assert get_metric_values(load_export("v4.3.1_skipped.result.json"))["error_rate"] == 0


@pytest.mark.parametrize(
    "name", [".latest_run_full.json", ".latest_test_run.json", "20270104_1200"]
)
def test_load_run_reads_deepeval_directory(name, tmp_path):
    (tmp_path / name).write_bytes((EXPORTS / RUN).read_bytes())
    assert get_metric_values(load_run(tmp_path)) == get_metric_values(load_run(EXPORTS / RUN))
