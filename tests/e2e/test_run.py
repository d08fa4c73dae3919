"""`evalforge run` in a git repository with no EvalForge files."""

import json
import shlex
import sys
from itertools import cycle
from pathlib import Path

import pytest

from evalforge_core import InputError, gate, pool
from support import build_policy, build_run, read_json
from support.team import parse_suggested_command

EVALUATOR = """
import json, os, re
from itertools import cycle
from pathlib import Path

provider = json.loads(Path(os.environ["PROVIDER"]).read_text())
code = json.loads(Path("code.json").read_text())
rows = ["id,topic,model,correct,error"]
for n in range(code.get("size", 20)):
    if n not in code.get("removed", []) and re.search(os.environ["EVALFORGE_PATTERN"], f"q{n}"):
        cell = "fail," if n in code["broken"] + provider["broken"] else "pass,"
        cell = ",401 no key" if provider.get("is_down") else cell
        rows.append(f"q{n},{'ab'[n % 2]},{provider['model']},{cell}")
with open(os.environ["PROVIDER"] + ".calls", "a") as calls:
    print(len(rows) - 1, file=calls)
Path("results.csv").write_text("\\n".join(rows))
"""
COMMAND = f"{shlex.quote(sys.executable)} evaluate.py"
OPTIONS = "--command", COMMAND, "--results", "results.csv"
RUN = "run", *OPTIONS, "--against", "main"


class Project:
    def __init__(self, provider_file):
        self.provider_file = provider_file

    def set_code(self, broken=(), **fields):
        Path("code.json").write_text(json.dumps({"broken": broken, **fields}))

    def set_provider(self, broken=(), model="gpt-x-1120", **fields):
        self.provider_file.write_text(json.dumps({"broken": broken, "model": model, **fields}))

    def pop_call_counts(self):
        path = Path(f"{self.provider_file}.calls")
        counts = list(map(int, path.read_text().split()))
        path.unlink()
        return counts


@pytest.fixture
def project(repository, tmp_path_factory, monkeypatch):
    project = Project(tmp_path_factory.mktemp("provider") / "state.json")
    monkeypatch.setenv("PROVIDER", str(project.provider_file))
    Path("evaluate.py").write_text(EVALUATOR)
    project.set_code()
    project.set_provider()
    repository.commit()
    repository.create_branch("change")
    return project


@pytest.fixture
def initialized(project, cli):
    assert cli("init", "--runs", 5, *OPTIONS).code == 0
    assert project.pop_call_counts() == [20] * 5
    return project


def test_run_without_baseline_blames_one_broken_case(project, cli, repository):
    project.set_code([3])
    result = cli(*RUN, "--json", "report.json")
    assert (result.code, result.out.startswith("BLOCKED: 1 case broke.")) == (1, True)
    assert "on main, failed" in result.out
    assert read_json("report.json")["status"] == "regression"
    assert set(project.pop_call_counts()[2:]) == {1}
    assert Path("results.csv").read_text().count("\n") == 20
    assert repository("status", "--porcelain").split() == ["M", "code.json"]
    assert cli("verify", "report.json").code == 0
    assert cli(*parse_suggested_command(result.out, "explain")).code == 0
    assert cli(*RUN, "--accept-changes").code == 0


def test_run_unchanged_evaluates_each_side_once(project, cli):
    result = cli(*RUN)
    assert (result.code, result.out) == (0, "PASSED: No regression in 20 cases.\n")
    assert project.pop_call_counts() == [20, 20]


def test_run_with_provider_break_warns_and_blames_only_the_change(initialized, cli):
    initialized.set_provider([0, 1, 2], "gpt-x-0107")
    result = cli(*RUN)
    assert result.code == 0
    assert "3 cases now fail on main too" in result.out
    assert "The model is now gpt-x-0107 (was gpt-x-1120)" in result.out.replace("`", "")
    initialized.set_code([7])
    assert cli(*RUN, "--json", "report.json").code == 1
    counts = read_json("report.json")["case_counts"]
    assert (counts["broken"], counts["inherited"]) == (1, 3)
    assert cli("verify", "report.json").code == 0


def test_run_with_outage_is_not_evaluated(initialized, cli):
    initialized.set_provider(is_down=True)
    assert cli(*RUN, "--json", "report.json").code == 1
    assert read_json("report.json")["status"] == "not_evaluated"


def test_run_with_outage_on_base_is_refused(project, cli):
    project.set_provider(is_down=True)
    result = cli(*RUN)
    assert (result.code, "`main`: over a quarter of its calls failed" in result.err) == (2, True)


def test_run_with_stale_results_is_refused(initialized, cli):
    assert Path("results.csv").exists()
    result = cli("run", "--command", "echo no key; true", "--results", "results.csv")
    assert (result.code, "wrote no export" in result.err, "no key" in result.err) == (2, True, True)


def test_gate_with_failing_control_command_clears_nothing(initialized, cli):
    initialized.set_provider([0, 1, 2])
    result = cli("run", *OPTIONS, "--control-with", "exit 3")
    assert (result.code, "The control failed" in result.out) == (1, True)


def test_run_subset_evaluates_and_gates_only_its_cases(initialized, cli):
    initialized.set_code([3])
    result = cli("run", *OPTIONS, "--only", "topic=a", "--json", "report.json")
    assert (result.code, "10 cases left out" in result.out) == (0, True)
    assert initialized.pop_call_counts() == [10]
    assert cli("verify", "report.json").code == 0
    assert cli("run", *OPTIONS, "--case", "q3").code == 1
    assert set(initialized.pop_call_counts()) == {1}
    assert cli("run", *OPTIONS, "--only", "topic=c").code == 2


def test_suite_command_serves_run_init_and_accept(project, cli, repository):
    suite = {"run": COMMAND, "results": "results.csv", "baseline": "baseline.json"}
    Path("evalforge.yaml").write_text(json.dumps({"suites": {"shop": suite}}))
    assert cli("run", "--against", "main").code == 0
    assert cli("init", "--runs", 3).code == 0
    project.set_code([3], size=21)
    assert cli("run", "--against", "main", "--json", "report.json").code == 1
    assert cli("verify", "report.json").code == 0
    assert cli("accept").code == 0
    scores = {
        case["label"]: case["scores"]["correct"] for case in read_json("baseline.json")["cases"]
    }
    assert (scores["q3"], scores["q20"], scores["q0"]) == ([0] * 5, [1] * 5, [1] * 3)
    assert cli("run").code == 0


def build_evaluator(failing):
    def evaluate(cases):
        ids = [case.label for case in cases]
        return build_run([int(int(name[1:]) not in failing) for name in ids], ids=ids)

    return evaluate


def gate_with_control(failing, control, policy=None):
    candidate = build_run([int(n not in failing) for n in range(50)])
    baseline = pool([build_run([1] * 50)] * 5)
    return gate(candidate, baseline, policy, rerun=build_evaluator(failing), control=control)


def test_control_sharing_broad_fall_passes_unless_change_falls_further():
    assert gate_with_control(range(20), build_evaluator(range(20))).passed
    assert not gate_with_control(range(21), build_evaluator(range(20))).passed
    assert not gate_with_control(range(35), build_evaluator(range(20))).passed


def test_control_does_not_lift_floor():
    floor = build_policy({"op": "gte", "value": 0.9})
    assert not gate_with_control(range(20), build_evaluator(range(20)), floor).passed


def test_control_without_scores_clears_nothing():
    def evaluate_without_scores(cases):
        return build_run([None] * len(cases), ids=[case.label for case in cases])

    def raise_input_error(_):
        raise InputError("no network")

    for control in (evaluate_without_scores, raise_input_error):
        assert not gate_with_control([3], control).passed


def gate_with_new_judge(control_judge, failing=()):
    def build_judged_run(judge, ids, failing=()):
        return build_run([int(name not in failing) for name in ids], ids=ids, scoring=judge)

    ids, requests = [f"c{n}" for n in range(20)], []

    def run_control(cases):
        requests.append(len(cases))
        return build_judged_run(control_judge, [case.label for case in cases])

    report = gate(
        build_judged_run("new", ids, failing),
        pool([build_judged_run("old", ids)] * 5),
        rerun=lambda cases: build_judged_run("new", [case.label for case in cases], failing),
        control=run_control,
    )
    return report, requests


def test_control_with_the_candidates_new_judge_replaces_baseline_scores():
    report, requests = gate_with_new_judge("new")
    assert (report.passed, requests) == (True, [1, 19])
    assert "20 cases are scored differently on" in report.summary.warnings[0]
    assert gate_with_new_judge("new", ["c3"])[0].case_counts["broken"] == 1


def test_control_with_the_old_judge_needs_approval_after_one_evaluation():
    report, requests = gate_with_new_judge("old")
    assert (report.status, requests) == ("needs_approval", [1])


@pytest.mark.parametrize(
    ("suffix", "is_shown"), [("", True), (" --key hunter2", False), (" KEY=hunter2", False)]
)
def test_next_step_repeats_command_unless_it_may_hold_a_secret(project, cli, suffix, is_shown):
    project.set_code([3])
    result = cli("run", "--command", COMMAND + suffix, *RUN[3:])
    assert (COMMAND in result.out, "hunter2" in result.out) == (is_shown, False)


def write_suite(command=COMMAND, **keys):
    suite = {"run": command, "results": "results.csv", **keys}
    Path("evalforge.yaml").write_text(json.dumps({"suites": {"shop": suite}}))


def start_next_change(repository):
    repository.commit()
    repository.merge("change")
    repository.create_branch("next")


@pytest.mark.parametrize(("broken", "code"), [("[]", 0), ("[3]", 1)])
def test_each_revision_runs_its_own_suite_command(project, cli, repository, broken, code):
    write_suite()
    start_next_change(repository)
    Path("evaluate.py").unlink()
    Path("renamed.py").write_text(EVALUATOR.replace('code["broken"]', broken))
    write_suite(COMMAND.replace("evaluate.py", "renamed.py"))
    repository.commit()
    assert cli("run", "--against", "main").code == code


def test_first_committed_baseline_hides_no_break(project, cli, repository):
    project.set_code([3])
    write_suite(baseline="baseline.json")
    cli("init", "--runs", 2)
    repository.commit()
    for arguments in (("run", "--against", "main"), (*RUN, "-b", "baseline.json")):
        assert "1 case broke" in cli(*arguments, "--json", "report.json").out
    assert cli("verify", "report.json", "-b", "baseline.json").code == 0


def test_case_that_only_the_base_revision_has_is_defended(initialized, cli, repository):
    initialized.set_code(size=21)
    start_next_change(repository)
    initialized.set_code([20], size=21)
    assert "1 case broke" in cli(*RUN, "--json", "report.json").out
    assert cli("verify", "report.json").code == 0
    initialized.set_code([21], size=22)
    assert cli(*RUN).code == 0


def test_approved_change_repairs_base_that_cannot_run(project, cli, repository):
    Path("evaluate.py").write_text("raise SystemExit(1)")
    start_next_change(repository)
    Path("evaluate.py").write_text(EVALUATOR)
    result = cli(*RUN)
    assert (result.code, "--accept-changes" in result.err) == (2, True)
    assert cli(*RUN, "--accept-changes").code == 0
    project.set_provider(is_down=True)
    assert cli(*RUN, "--accept-changes").code == 2


def test_case_that_flakes_on_both_revisions_is_not_called_inherited():
    def build_flaky_evaluator(*scores):
        remaining = cycle(scores)
        return lambda cases: build_run([next(remaining)], ids=[cases[0].label])

    report = gate(
        build_run([0] + [1] * 49),
        pool([build_run([1] * 50)] * 5),
        rerun=build_flaky_evaluator(0, 0, 1, 0),
        control=build_flaky_evaluator(0, 1),
    )
    assert (report.passed, report.summary.warnings) == (True, [])
    assert report.case_counts["flaky"] == 1


def test_approval_does_not_excuse_base_that_needs_setup(project, cli, repository):
    Path("uv.lock").write_text("old")
    start_next_change(repository)
    Path("uv.lock").write_text("new")
    result = cli(*RUN, "--accept-changes")
    assert (result.code, "--setup" in result.err) == (2, True)
