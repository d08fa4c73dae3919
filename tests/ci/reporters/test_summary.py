"""The wording of a summary, beyond what the snapshots show."""

import shlex
import shutil
from pathlib import Path

import pytest

from evalforge_core import gate, gate_files, init_files
from evalforge_core.reporting import headline, markdown_sentence
from support import EXPORTS, build_policy, build_run, build_summary_run
from support.team import parse_suggested_command, write_csv, write_reruns, write_results


def list_step_purposes(report):
    return [step.purpose for step in report.summary.next_steps]


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"op": "gte", "value": 0.9}, "q is 50%; the check limit requires at least 90%. Worst: "),
        (
            {"op": "no_regression", "value": 0.1},
            "q fell from 100% to 50%; the check limit allows a",
        ),
        ({"op": "broken_lte", "value": 1}, "2 cases got worse on q; the check limit allows 1."),
    ],
)
def test_headline_exceeded_limit_states_observed_and_required(check, reason):
    baseline = build_run([1, 1, 1, 1]) if check["op"] != "gte" else None
    report = gate(build_run([0, 0, 1, 1]), baseline, build_policy(check | {"id": "limit"}))
    assert headline(report).startswith("BLOCKED: " + reason)
    assert report.summary.next_steps


def test_headline_near_miss_prints_distinct_values():
    report = gate(build_summary_run(0.8999), None, build_policy({"op": "gte", "value": 0.9}))
    assert "is 0.8999; the check c0 requires at least 0.9." in headline(report)


def test_headline_missing_scores_take_precedence():
    names = ("candidate_judge_failures", "baseline")
    report = gate_files(*(EXPORTS / f"ragas/{name}.records.json" for name in names))
    assert headline(report).startswith("BLOCKED: 9 cases got no score for faithfulness")
    assert list_step_purposes(report) == ["See why", "Rerun, then"]


def test_summary_outage_suggests_rerun_not_accept():
    report = gate_files(*(EXPORTS / f"promptfoo/{n}.json" for n in ("provider-errors", "baseline")))
    assert report.summary.reason == "5 calls failed: rerun the evaluation."
    assert "worse" not in report.summary.model_dump_json()
    assert list_step_purposes(report) == ["See why", "Rerun, then"]


def test_headline_broken_cases_prefer_topic_slice():
    names = ("candidate-regression-masked", "baseline")
    report = gate_files(*(EXPORTS / f"promptfoo/{name}.json" for name in names))
    reason = "5 cases broke, all in topic refunds. accuracy fell from 90% to 40% there."
    assert headline(report) == f"BLOCKED: {reason}"


def test_headline_broken_cases_name_variant():
    shape = {"ids": [f"c{n}" for n in range(20)] * 2, "variants": ["a"] * 20 + ["b"] * 20}
    report = gate(build_run([1] * 20 + [0] * 20, **shape), build_run([1] * 40, **shape))
    assert headline(report) == "BLOCKED: 20 cases broke, all for b. q fell from 100% to 0% there."


def test_summary_one_sided_check_warns():
    report = gate(build_summary_run(0.5), None, build_policy({"op": "lte", "value": 1}))
    assert (report.passed, "only the good side" in report.summary.warnings[0]) == (True, True)


def test_case_story_metric_name_is_quoted():
    report = gate(build_run({"@name": [0.1] * 20}), build_run({"@name": [0.9] * 20}))
    assert markdown_sentence(report.cases[0].story) == "`@name` 0.9 before, 0.1 now"


def test_explain_step_with_baseline_directory_runs(cli):
    Path("runs").mkdir()
    for name in ("baseline", "candidate-noise"):
        shutil.copy(EXPORTS / f"promptfoo/{name}.json", "runs")
    report = gate_files(EXPORTS / "promptfoo/candidate-regression.json", "runs")
    result = cli(*shlex.split(report.summary.next_steps[0].command)[1:])
    assert (result.code, "Answer before" in result.out) == (0, True)


def test_gate_details_without_text_prints_notice(cli):
    cli("convert", EXPORTS / "promptfoo/candidate-regression.json", "-o", "new.json")
    result = cli("gate", "new.json", "-b", EXPORTS / "promptfoo/baseline.json", "--details")
    assert "--details found no text" in result.out


def test_gate_pass_names_first_time_failure(cli):
    cli("init", *write_reruns())
    result = cli("gate", write_results(failing=[3]))
    assert (result.code, "1 case may have broken" in result.out) == (0, True)
    assert "Question 3?" in result.out


def test_gate_explicit_default_baseline_notes_unused_policy(cli):
    Path("evalforge-baseline.json").write_text(init_files(write_reruns()[0]).baseline.to_json())
    arguments = ("gate", write_results(), "-b", "evalforge-baseline.json")
    assert "policy" not in cli(*arguments).out
    cli("init", "runs", "--force")
    assert "leave out -b to use evalforge-policy.yaml" in cli(*arguments).out


@pytest.mark.parametrize(
    ("label", "quoted"), [("Where's it?", '"Where\'s it?"'), ("It's $5!", "'It'\"'\"'s $5!'")]
)
def test_explain_step_label_with_apostrophe_is_shell_quoted(cli, label, quoted):
    for name, score in (("old.csv", 1), ("new.csv", 0)):
        write_csv(name, [{"id": label, "input": "Text", "accuracy": score}])
    out = cli("gate", "new.csv", "-b", "old.csv").out
    assert quoted in out
    assert label in cli(*parse_suggested_command(out, "explain")).out
