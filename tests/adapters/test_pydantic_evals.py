import pytest

from evalforge_core import convert, gate, load_run
from support import EXPORTS, get_metric_values

REPORT = "pydantic-evals/baseline.json"
RATE = "pydantic_evals_assertion_pass_rate"


def load_export(name):
    return load_run(EXPORTS / "pydantic-evals" / name)


def test_gate_with_regression_lists_cases():
    report = gate(load_export("candidate_regressed.json"), load_export("baseline.json"))
    [worse] = [c for c in report.changes if (c.metric, c.kind) == ("EqualsExpected", "worse")]
    assert not report.passed
    assert all(case.label.startswith("kb-") and case.candidate == 0 for case in worse.cases)


def test_case_ids_with_repeats_and_failures_are_unchanged():
    runs = map(load_export, ("baseline.json", "baseline_repeat3.json", "candidate_failures.json"))
    assert len({run.metadata["dataset_fingerprint"] for run in runs}) == 1
    assert gate(load_export("baseline.json"), load_export("baseline_repeat3.json")).passed


def test_failed_evaluator_marks_all_its_scores_missing(load_edited):
    def add_failure(report):
        case = report["cases"][0]
        del case["assertions"]["no_false_promise"]
        case["evaluator_failures"] = [{"name": "Style", "source": {"name": "Style"}}]

    missing = {
        name
        for name, column in load_edited(REPORT, add_failure).cases.columns.items()
        if column.role == "score" and column.missing_count
    }
    assert missing == {"no_false_promise", RATE}


def test_gate_with_changed_evaluator_counts_rescored(load_edited):
    changed = load_edited(
        REPORT, lambda r: r["cases"][0]["scores"]["FactRecall"].update(evaluator_version="2")
    )
    assert [
        check.metric
        for check in gate(changed, load_export("baseline.json")).checks
        if "rescored" in check.counts and ".by-" not in check.id
    ] == ["FactRecall"]


def test_labels_are_skipped_with_note():
    assert convert(EXPORTS / REPORT).notes[0] == "Left out `length`: labels are text, not scores."


@pytest.mark.parametrize(
    ("arguments", "score_range"), [({}, [1, 5]), ({"score_range": [0, 10]}, [0, 10])]
)
def test_geval_score_has_direction_and_range(arguments, score_range, load_edited):
    def add_geval_score(report):
        for case in report["cases"]:
            source = {"name": "GEval", "arguments": {"criteria": "clear", **arguments}}
            case["scores"]["clarity"] = {"value": 3, "source": source}

    run = load_edited(REPORT, add_geval_score)
    assert (run.metrics["clarity"].direction, run.get_column("clarity").range) == (
        "higher",
        score_range,
    )


def test_error_rate_counts_only_task_exceptions():
    metrics = get_metric_values(load_export("candidate_failures.json"))
    assert (metrics["error_rate"], metrics["pydantic_evals_grader_error_rate"]) == (3 / 30, 2 / 30)
