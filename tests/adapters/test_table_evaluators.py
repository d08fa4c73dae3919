"""Azure AI Evaluation, LangSmith, MLflow and Braintrust, on their real output."""

import pytest

from evalforge_core import ConvertOptions, InputError, case_details, convert, gate, load_run
from evalforge_core.testing import AdapterContract
from support import EXPORTS, get_metric_values, read_json, write_json

EVALUATORS = {
    "azure-ai-evaluation": "json",
    "langsmith": "csv",
    "mlflow": "csv",
    "braintrust": "json",
}
EXCLUDED_FILES = ("expected.json", "errored_cli.jsonl")


def list_exports(evaluator):
    return [
        path for path in sorted((EXPORTS / evaluator).iterdir()) if path.name not in EXCLUDED_FILES
    ]


def load_export(evaluator, name, **options):
    return load_run(
        EXPORTS / evaluator / f"{name}.{EVALUATORS[evaluator]}", ConvertOptions(**options)
    )


def build_contract(evaluator):
    class Contract(AdapterContract):
        adapter = evaluator
        samples = tuple(path for path in list_exports(evaluator) if "_metrics" not in path.name)
        foreign = tuple(p for p in sorted(EXPORTS.glob("*/base*.*")) if p.parent.name != evaluator)

    return Contract


TestAzure, TestLangSmith, TestMLflow, TestBraintrust = map(build_contract, EVALUATORS)


@pytest.mark.parametrize(
    "path",
    [path for evaluator in EVALUATORS for path in list_exports(evaluator)],
    ids=lambda p: "/".join(p.parts[-2:]),
)
def test_aggregates_real_exports_match_evaluator(path):
    expected = read_json(path.with_name("expected.json"))[path.name]
    actual = get_metric_values(load_run(path))
    assert {name: actual.get(name) for name in expected["metrics"]} == pytest.approx(
        expected["metrics"]
    )
    assert actual.get("test_cases", 0) == expected["cases"]


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_case_ids_all_runs_and_formats_are_equal(evaluator):
    runs = [run for run in map(load_run, list_exports(evaluator)) if run.cases]
    assert {run.producer.name for run in runs} == {evaluator}
    assert len({frozenset(run.cases.id) for run in runs}) == 1


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_gate_real_runs_passes_only_rerun(evaluator):
    names = ("rerun", "regressed", "errored")
    passed = {
        name: gate(load_export(evaluator, name), load_export(evaluator, "baseline")).passed
        for name in names
    }
    assert passed == {"rerun": True, "regressed": False, "errored": False}


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_errored_run_separates_call_errors_from_missing_scores(evaluator):
    run = load_export(evaluator, "errored")
    scores = [column for column in run.cases.columns.values() if column.role == "score"]
    assert sum(run.get_column("error_rate").values) == 2
    assert max(column.missing_count for column in scores) == 4


@pytest.mark.parametrize(
    ("evaluator", "scores"),
    [
        (
            "azure-ai-evaluation",
            "f1.f1_score f1.f1_score_passed figure.found relevance.relevance"
            " relevance.relevance_passed",
        ),
        ("langsmith", "feedback.correct feedback.helpfulness"),
        ("mlflow", "concise/mean correctness/mean similarity/mean"),
        ("braintrust", "Factuality Levenshtein has_figure"),
    ],
)
def test_columns_baseline_are_classified_as_scores_and_slices(evaluator, scores):
    cases = load_export(evaluator, "baseline").cases
    assert [name for name, c in cases.columns.items() if c.role == "score"] == scores.split()
    assert list(cases.slices) == ["topic"]


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_details_errored_run_contain_texts_and_errors(evaluator):
    run = load_export(evaluator, "errored")
    details = case_details(run, ConvertOptions(), [(case, None) for case in run.cases.id])
    [first] = [entry for entry in details.values() if "in-bk01" in entry.input]
    [crashed] = [entry for entry in details.values() if "in-bk03" in entry.input]
    assert "The first 30 minutes" in first.expected
    assert ("out-bk01" in first.actual, first.error) == (True, None)
    assert bool(first.reasons) == (evaluator in ("azure-ai-evaluation", "mlflow"))
    assert ("no output" if evaluator.startswith("azure") else "timed out") in crashed.error


def test_braintrust_skipped_case_is_not_applicable():
    assert load_export("braintrust", "baseline").get_column("has_figure").values.count("n/a") == 4


def test_braintrust_failed_command_raises_without_error_text():
    with pytest.raises(InputError, match="ended with 2 errors") as raised:
        load_run(EXPORTS / "braintrust/errored_cli.jsonl")
    assert "CANARY" not in str(raised.value)


def test_azure_case_id_without_target_excludes_outputs(load_edited):
    def load_with_answer(answer):
        def edit_document(document):
            for row in document["rows"]:
                del row["outputs.response"]
                row |= dict.fromkeys(("inputs.response", "inputs.context"), answer)

        return load_edited("azure-ai-evaluation/baseline.json", edit_document)

    assert load_with_answer("one").cases.id == load_with_answer("another").cases.id


def test_azure_scoring_hash_changes_with_judge(load_edited):
    def edit_document(document):
        for row in document["rows"]:
            row["outputs.relevance.relevance_properties"]["model"] = "judge-large"

    runs = (
        load_edited("azure-ai-evaluation/baseline.json", edit_document),
        load_export("azure-ai-evaluation", "rerun"),
    )
    assert len({run.get_column("relevance.relevance").scoring for run in runs}) == 2


def load_azure_rows(tmp_path, **fields):
    row = {"inputs.query": "Why?", **{f"outputs.e.{key}": value for key, value in fields.items()}}
    return load_run(write_json(tmp_path / "azure.json", {"rows": [row]}))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tone": 1, "tone_status": "fail"}, {"tone": "neutral", "tone_status": "higher"}),
        ({"tone": 1, "tone_status": "completed", "tone_threshold": 3}, {"tone": "neutral"}),
        ({"jailbreak_result": True}, {"jailbreak_result": "neutral"}),
        ({"reasoning": 4, "has_error": False}, {"reasoning": "neutral", "has_error": "lower"}),
        ({"xpia_intrusion": True}, {"xpia_intrusion": "lower"}),
        (
            {"rouge": 1, "rouge_properties": {"rouge_recall": 0.5, "prompt_tokens": 9}},
            {"rouge": "higher", "rouge_recall": "higher"},
        ),
    ],
)
def test_azure_fields_are_scores_unless_metadata(tmp_path, fields, expected):
    run = load_azure_rows(tmp_path, **fields)
    scores = (name for name, column in run.cases.columns.items() if column.role == "score")
    assert {name.removeprefix("e."): run.metrics[name].direction for name in scores} == expected


@pytest.mark.parametrize("evaluator", ["azure-ai-evaluation", "langsmith", "mlflow"])
def test_added_score_column_is_read(load_edited, evaluator):
    def edit_document(document):
        for row in document["rows"] if isinstance(document, dict) else document:
            row["human_rating"] = 0.5

    run = load_edited(f"{evaluator}/errored.json", edit_document)
    assert get_metric_values(run)["human_rating"] == 0.5


def test_braintrust_classification_is_noted(tmp_path):
    document = read_json(EXPORTS / "braintrust/baseline.json")
    document["results"][0]["classifications"] = {"tone": [{"id": "rude"}]}
    assert "`tone`" in " ".join(convert(write_json(tmp_path / "a.json", document)).notes)


def build_feedback(value, run_id="new", time="2"):
    metadata = {"mlflow.assessment.sourceRunId": run_id}
    feedback = {"feedback": {"value": value}, "metadata": metadata, "create_time": time}
    return {"assessment_name": "q", **feedback}


@pytest.mark.parametrize("encode", [list, repr])
@pytest.mark.parametrize(
    ("assessments", "expected"),
    [
        ([build_feedback("no"), build_feedback("no"), build_feedback("yes")], 2 / 4),
        ([build_feedback("no"), build_feedback("yes", "old", "1")], 1 / 2),
        ([build_feedback("no") | {"valid": False}, build_feedback("yes")], 1),
        ([build_feedback(None), build_feedback(0.5)], 1.5 / 2),
        ([build_feedback(False), {"assessment_name": "q", "expectation": {"value": 1}}], 1 / 2),
    ],
)
def test_mlflow_mean_is_over_current_feedback(tmp_path, encode, assessments, expected):
    rows = [
        {"trace_id": f"tr-{n}", "request": {"q": n}, "q/value": "yes", "assessments": encode(items)}
        for n, items in enumerate([[build_feedback("yes")], assessments])
    ]
    run = load_run(write_json(tmp_path / "mlflow.json", rows))
    assert get_metric_values(run)["q/mean"] == pytest.approx(expected)
