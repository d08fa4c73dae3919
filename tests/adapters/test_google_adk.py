"""Google ADK, on the files that `adk eval` wrote for tools/evaluators/adk."""

import json
import re

import pytest

from evalforge_core import ConvertOptions, InputError, case_details, gate, load_run
from support import EXPORTS, get_metric_values, read_json, write_json

RESULTS = EXPORTS / "google-adk"


def load_results(name):
    return load_run(RESULTS / f"{name}.json")


def list_metrics(document, name):
    cases = document["eval_case_results"]
    return [m for c in cases for m in c["overall_eval_metric_results"] if m["metric_name"] == name]


@pytest.mark.parametrize(
    ("candidate", "baseline", "expected"),
    [
        ("repeats", "baseline", True),
        ("baseline", "regressed", True),
        ("regressed", "baseline", False),
        ("errored", "baseline", False),
    ],
)
def test_gate_real_runs_blocks_only_regressions(candidate, baseline, expected):
    assert gate(load_results(candidate), load_results(baseline)).passed == expected


def test_repeats_are_rows_of_one_case():
    run = load_results("repeats")
    assert (len(set(run.cases.id)), len(run.cases.id)) == (4, 8)
    assert run.models["model"] == ["scripted-1"]


def test_crash_and_unevaluated_metric_are_missing_scores():
    run = load_results("errored")
    values = get_metric_values(run)
    assert (values["adk_pass_rate"], values["error_rate"]) == (0.75, 0.25)
    assert run.get_column("verbosity").missing_count == 2
    details = case_details(run, ConvertOptions(), [(case, None) for case in run.cases.id])
    errors = sorted(entry.error[:16] for entry in details.values() if entry.error)
    assert errors == ["Not evaluated: v", "The agent raised"]


@pytest.mark.parametrize("name", ["baseline", "regressed"])
def test_custom_metric_direction_follows_verdicts(name):
    assert load_results(name).metrics["verbosity"].direction == "lower"


def test_threshold_changes_only_scoring_of_pass_rate(load_edited):
    def edit_document(document):
        for metric in list_metrics(document, "response_match_score"):
            metric["threshold"] = metric["criterion"]["threshold"] = 0.1

    runs = load_edited("google-adk/baseline.json", edit_document), load_results("baseline")
    before, after = ({n: c.scoring for n, c in run.cases.columns.items()} for run in runs)
    assert [name for name in before if before[name] != after[name]] == ["adk_pass_rate"]


def test_judge_is_recorded_and_hashed(load_edited):
    def edit_document(document):
        for metric in list_metrics(document, "verbosity"):
            metric["criterion"]["judgeModelOptions"] = {"judgeModel": "judge-x"}

    run = load_edited("google-adk/baseline.json", edit_document)
    assert run.models["judge"] == ["judge-x"]
    baseline = load_results("baseline")
    assert run.get_column("verbosity").scoring != baseline.get_column("verbosity").scoring


def convert_to_camel_case(document):
    def convert_key(match):
        return re.sub(r"_(\w)", lambda letter: letter[1].upper(), match[0])

    return json.loads(re.sub(r'"\w+":', convert_key, json.dumps(document)))


@pytest.mark.parametrize(
    "encode", [json.dumps, convert_to_camel_case, lambda document: document["eval_case_results"]]
)
def test_other_encodings_give_same_cases(load_edited, encode):
    run = load_edited("google-adk/regressed.json", encode)
    assert run.cases.columns == load_results("regressed").cases.columns
    assert run.cases.id == load_results("regressed").cases.id


def test_unknown_status_raises_input_error(load_edited):
    def edit_document(document):
        document["eval_case_results"][1]["final_eval_status"] = 5

    with pytest.raises(InputError, match="Unknown status"):
        load_edited("google-adk/baseline.json", edit_document)


def test_directory_is_one_run_unless_a_case_recurs(tmp_path):
    document = read_json(RESULTS / "baseline.json")
    write_json(tmp_path / "a.evalset_result.json", document)
    for case in document["eval_case_results"]:
        case["eval_set_id"] = "refunds"
    write_json(tmp_path / "b.evalset_result.json", document)
    assert set(load_run(tmp_path).cases.slices["eval_set_id"]) == {"orders", "refunds"}
    write_json(tmp_path / "c.evalset_result.json", document)
    with pytest.raises(InputError, match="holds 3 runs"):
        load_run(tmp_path)
