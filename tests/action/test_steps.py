import json
import re

import pytest

from action.composite import ACTION, TOKEN
from support import read_json, write_json

REPORTS = {
    "json": "evalforge-report.json",
    "junit": "evalforge-junit.xml",
    "sarif": "evalforge.sarif",
    "markdown": "evalforge-summary.md",
}
INJECTION_TEXT = "a\n::error::b\r##[error]c \x1b[31m%0A, @name ```\n<b>"


def list_reports(workspace):
    return [name for name in REPORTS.values() if (workspace / name).exists()]


def get_check_annotations(step):
    return [line for line in step.get_workflow_commands() if " file=" in line]


def write_failing_checks(workspace, count, **overrides):
    check = {"metric": "quality", "op": "gte", "value": 1} | overrides
    checks = [check | {"id": f"c{n}"} for n in range(count)]
    write_json(workspace / "policy.json", {"checks": checks})


@pytest.mark.parametrize(
    ("candidate", "code", "passed"),
    [("candidate.json", 0, "true"), ("changed-dataset.json", 1, "false")],
)
def test_action_with_verdict_writes_outputs_reports_and_summary(
    action, workspace, candidate, code, passed
):
    step = action(candidate=candidate)
    assert step.code == code, step.log
    expected = {"exit-code": str(code), "passed": passed, "html": "", **REPORTS}
    assert {name: step.outputs[name] for name in expected} == expected
    assert list_reports(workspace) == list(REPORTS.values())
    assert read_json(workspace / REPORTS["json"])["passed"] is (code == 0)
    assert step.summary == (workspace / REPORTS["markdown"]).read_text(encoding="utf-8")
    assert len(get_check_annotations(step)) == 2 * code
    assert step.job_changes == ""
    assert TOKEN not in step.log


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"candidate": "absent.json"}, "absent.json"),
        ({"accept_changes": "yes"}, "true or false"),
        ({"candidate": "a.json\nb.json"}, "evalforge convert"),
        ({"candidate": "--help"}, "--help"),
        ({"policy": "--help"}, "--help"),
        ({"job_summary": "yes"}, "true or false"),
        ({"comment": "False"}, "true or false"),
        ({"run": "pytest"}, "`run` and `candidate` are both set"),
        ({"candidate": "", "run": "true", "command": "x"}, "`run` and `command` are both set"),
        ({"candidate": "", "run": "pytest 'a"}, "cannot be split"),
        ({"candidate": "", "run": "--help"}, "no adapter runs"),
        ({"candidate": "", "command": "x"}, "`command` and `results`"),
        ({"against": "main"}, "needs `run` or `command`"),
        ({"html": "a\npassed=true"}, "several lines"),
    ],
)
def test_action_with_invalid_input_gives_no_verdict(
    action, workspace, stale_reports, inputs, cause
):
    step = action(**inputs)
    assert step.code == 2
    assert (step.outputs["exit-code"], step.outputs["passed"]) == ("2", "false")
    assert step.outputs["status"] == "not_evaluated"
    assert not any(step.outputs[name] for name in (*REPORTS, "sarif-category"))
    assert list_reports(workspace) == []
    assert "NO VERDICT" in step.summary
    assert cause in step.summary
    [annotation] = step.get_workflow_commands()
    assert annotation.startswith("::error ")
    assert cause in annotation


@pytest.mark.parametrize("inputs", [{"candidate": "absent.json"}, {"comment": "yes"}, {}])
def test_action_with_run_at_report_path_preserves_file(action, workspace, inputs):
    before = (workspace / "changed-dataset.json").read_bytes()
    assert action(json="changed-dataset.json", **inputs).code == 2
    assert (workspace / "changed-dataset.json").read_bytes() == before


def test_sarif_category_per_gate_is_stable_and_unique(action):
    first, repeated, other = action(), action(), action(candidate="changed-dataset.json")
    assert first.outputs["sarif-category"] == repeated.outputs["sarif-category"]
    assert first.outputs["sarif-category"] != other.outputs["sarif-category"]


def test_job_summary_when_disabled_is_empty(action):
    assert action(job_summary="false").summary == ""
    assert action(job_summary="false", candidate="absent.json").summary == ""


def test_reports_with_custom_or_empty_paths_are_moved_or_disabled(action, workspace):
    step = action(candidate="changed-dataset.json", json="", markdown="", sarif="", junit="-o/é x")
    assert list_reports(workspace) == []
    assert (workspace / "-o" / "é x").exists()
    assert (step.outputs["junit"], step.outputs["json"]) == ("-o/é x", "")
    assert "BLOCKED" in step.summary
    assert step.get_workflow_commands()


def test_html_report_when_requested_is_written(action, workspace):
    assert action(html="report.html").outputs["html"] == "report.html"
    assert "PASSED" in (workspace / "report.html").read_text(encoding="utf-8").upper()


def test_action_with_baseline_at_report_path_preserves_file(action, workspace):
    assert action(json="./baseline.json").code == 2
    assert read_json(workspace / "baseline.json")["run"] == {"id": "baseline"}


def test_action_with_symlink_at_report_path_preserves_target(action, workspace, tmp_path):
    outside = write_json(tmp_path / "outside.json", "untouched")
    (workspace / REPORTS["json"]).symlink_to(outside)
    assert "names a symlink" in action().summary
    assert (workspace / REPORTS["json"]).is_symlink()
    assert read_json(outside) == "untouched"


def test_action_with_conversion_options_passes_them_to_gate(action, workspace):
    (workspace / "-run.csv").write_text("key,topic,a,b,c\nx,t,1,0.5,1\ny,u,0,0.25,1\n")
    step = action(
        **{"candidate": "-run.csv", "baseline": "-run.csv", "policy": "", "from": "table"},
        metric="a\r\n\n b\n",
        higher="a",
        lower="b",
        slice_by="topic",
        id_column="key",
        source_revision="--version",
        metric_version="$(v) 1",
    )
    assert step.code == 0, step.log
    report = read_json(workspace / REPORTS["json"])
    assert {check["metric"] for check in report["checks"]} == {"a", "b"}
    assert {"topic": "u"} in [check["slice"] for check in report["checks"]]
    assert report["evidence"]["candidate"]["run"]["source_revision"] == "--version"
    assert report["evidence"]["candidate"]["metric_version"] == "$(v) 1"


@pytest.mark.parametrize("command", ["gate", "run"])
def test_inputs_for_each_option_exist(cli, command):
    flags = set(re.findall(r" --(\w[\w-]*)", cli(command, "--help").out))
    assert flags - ACTION["inputs"].keys() == {"report", "help"}


def test_annotation_for_failed_check_has_policy_line(action, workspace):
    check = json.dumps({"id": "floor", "metric": "quality", "op": "gte", "value": 1})
    (workspace / "a,b.json").write_text(f'{{"checks": [\n\n{check}]}}')
    [annotation] = get_check_annotations(action(policy="a,b.json"))
    assert annotation.startswith("::error file=a%2Cb.json,line=3,title=EvalForge%3A floor::quality")


@pytest.mark.parametrize(("level", "code"), [("error", 1), ("warning", 0)])
def test_annotations_with_many_checks_stay_within_limit(action, workspace, level, code):
    write_failing_checks(workspace, 30, severity=level)
    step = action()
    assert step.code == code
    assert [line.split()[0] for line in step.get_workflow_commands()] == [f"::{level}"] * 9
    assert step.get_workflow_commands()[-1].endswith(
        f"::The reports list {30 - len(get_check_annotations(step))} more."
    )


def test_annotation_with_control_characters_is_escaped(action, workspace):
    write_failing_checks(workspace, 1, description=INJECTION_TEXT)
    step = action()
    [annotation] = get_check_annotations(step)
    assert "%250A" in annotation
    assert "##[" not in step.log
    assert "\x1b" not in step.log


def test_error_with_control_characters_is_escaped(action, workspace):
    write_json(workspace / "policy.json", {"checks": [], INJECTION_TEXT: 1})
    for step in (action(), action(comment=INJECTION_TEXT)):
        assert len(step.get_workflow_commands()) == 1
        assert "##[" not in step.log
        assert "\x1b" not in step.log
        assert all(line.startswith("    ") for line in step.summary.splitlines()[4:])


def test_action_with_workspace_modules_does_not_import_them(action, workspace):
    for name in ("json", "sitecustomize", "runner", "evalforge_ci", "typer"):
        (workspace / f"{name}.py").write_text("import os; os._exit(0)")
    step = action({"PYTHONPATH": str(workspace)}, candidate="changed-dataset.json")
    assert (step.code, step.outputs["exit-code"]) == (1, "1")
