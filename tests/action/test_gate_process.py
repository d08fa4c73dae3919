"""The gate subprocess: its arguments and environment, and the handling of its result."""

import json
import os
import signal

from action.composite import PYTHON, TOKEN
from action.fake_job import PASSING_GATE

NO_REPORTS = dict.fromkeys(("json", "junit", "sarif", "markdown"), "")


def get_gate_arguments(job, inputs):
    step = job.run(NO_REPORTS | inputs)
    assert step.code == 0, step.log
    return [
        argument
        for argument in job.read_invocation()[1][1:]
        if not argument.startswith("--report=")
    ]


def test_gate_with_inputs_receives_matching_arguments(job):
    script = 'cd evals\n  ./run "$EVALFORGE_OUTPUT" # $(not yet)'
    inputs = {
        "baseline": "runs/\n -b.json\n",
        "recheck": "a.json\nb c.json",
        "recheck-with": script,
    }
    inputs |= dict.fromkeys(("details", "no-default-slices", "verbose"), "true")
    assert get_gate_arguments(job, inputs) == [
        *("gate", "candidate.json", "--baseline=runs/", "--baseline=-b.json"),
        *("--recheck=a.json", "--recheck=b c.json", f"--recheck-with={script}"),
        *("--details", "--no-default-slices", "--verbose"),
    ]
    assert get_gate_arguments(job, {"candidate": "", "accept-changes": ""}) == ["gate"]


def test_gate_with_recheck_inherits_only_job_environment(job):
    job_variables = {"PATH": f"{PYTHON.parent}:/job/bin:{os.defpath}", "VIRTUAL_ENV": "/job"}
    job_variables |= {"PYTHONPATH": "src", "JUDGE_KEY": "k", "UV_PYTHON": "3.12"}
    job.run({"recheck-with": "true"}, GH_TOKEN=TOKEN, **job_variables)
    prefix, _, variables = job.read_invocation()
    assert {name: variables[name] for name in job_variables} == job_variables
    assert not [name for name in variables if name.startswith("EVALFORGE_")]
    assert TOKEN not in json.dumps(job.read_invocation())
    assert prefix not in json.dumps(variables)


def test_recheck_output_on_error_is_logged_but_not_published(job):
    lines = ["error: a private prompt", "::error::x", "error: no such file", "Fix: name one"]
    job.set_gate(f"print(*{lines}, sep='\\n'); exit(2)")
    step = job.run()
    assert "a private prompt" in step.log
    assert "private" not in step.summary
    assert step.get_workflow_commands() == ["::error title=EvalForge::no such file%0AFix: name one"]
    assert step.outputs["reason"] == "no such file"


def test_gate_with_background_process_does_not_block_step(job):
    start_process = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    job.set_gate(PASSING_GATE + start_process)
    step = job.run()
    os.kill(int(step.log), signal.SIGTERM)
    assert step.code == 0


def test_reason_when_blocked_is_first_annotation_and_output(job):
    checks = [{"id": "c", "metric": "m", "message": "fell", "outcome": "fail"}] * 20
    report = {"summary": {"reason": "7 cases broke\npassed=true"}, "checks": checks}
    job.set_gate(PASSING_GATE + "exit(1)")
    step = job.run(REPORT=json.dumps(report))
    assert (step.outputs["reason"], step.outputs["passed"]) == (
        "7 cases broke passed=true",
        "false",
    )
    assert (
        step.get_workflow_commands()[0]
        == "::error title=EvalForge%3A BLOCKED::7 cases broke passed=true"
    )
    assert len(step.get_workflow_commands()) == 9
    assert step.get_workflow_commands()[-1].endswith("13 more.")


def test_gate_killed_after_writing_leaves_no_report(job, stale_reports):
    text = stale_reports[0].read_text(encoding="utf-8")
    job.set_gate(f"import os; open({stale_reports[0].name!r}, 'x').write({text!r}); os._exit(137)")
    assert "status 137" in job.run().summary
    assert not stale_reports[0].exists()
