"""Rechecks: through the API, and with a real shell command."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from evalforge_core import InputError, gate, pool
from evalforge_core.execution.name_pattern import build_pattern
from support import build_policy, build_run, read_json

IDS = [f"c{n}" for n in range(50)]


def build_suite_run(**overrides):
    return build_run([overrides.get(case, 1) for case in IDS])


BASELINE = pool([build_suite_run(c0=n % 2, c1=0) for n in range(5)])


class FakeEvaluator:
    """Returns the next of `scores` for each requested case, or 1 for an unlisted case."""

    def __init__(self, **scores):
        self.scores, self.requests = scores, []

    def __call__(self, requests):
        labels = sorted(case.label for case in requests)
        self.requests.append(labels)
        round_index = len(self.requests) - 1
        values = [self.scores.get(label, [1]) for label in labels]
        return build_run([cells[min(round_index, len(cells) - 1)] for cells in values], ids=labels)


def test_recheck_failing_every_round_confirms_broken_case():
    evaluator = FakeEvaluator(c7=[0])
    report = gate(build_suite_run(c0=0, c1=0, c7=0), BASELINE, rerun=evaluator)
    assert (report.passed, evaluator.requests[-1], report.case_counts["broken"]) == (
        False,
        ["c7"],
        1,
    )
    count = len(evaluator.requests) + 1
    assert report.cases[0].story == f"passed 5 of 5 before, failed {count} of {count} now"


def test_recheck_with_repeated_passes_clears_suspects():
    evaluator = FakeEvaluator(c1=[0], c7=[0, 1], c8=[1])
    report = gate(build_suite_run(c1=0, c7=0, c8=0), BASELINE, rerun=evaluator)
    assert (report.passed, evaluator.requests[-1]) == (True, ["c7"])
    assert (report.summary.warnings, report.case_counts["flaky"]) == ([], 3)


def test_recheck_of_flaky_case_that_now_always_fails_blocks():
    baseline = pool([build_suite_run(c0=int(n != 2)) for n in range(5)])
    assert not gate(build_suite_run(c0=0), baseline, rerun=FakeEvaluator(c0=[0])).passed
    assert gate(build_suite_run(c0=0), baseline, rerun=FakeEvaluator(c0=[1])).passed


def test_recheck_without_broken_or_missing_cases_is_skipped():
    evaluator = FakeEvaluator()
    assert gate(build_suite_run(c0=0), BASELINE, rerun=evaluator).passed
    assert evaluator.requests == []


def test_confirmed_break_beside_confirmed_fix_blocks():
    report = gate(build_suite_run(c7=0), BASELINE, rerun=FakeEvaluator(c7=[0]))
    assert (report.passed, report.case_counts["broken"]) == (False, 1)


def test_mean_in_doubt_reruns_whole_suite_once():
    def build_noisy_run(offset, failing_count=0):
        return build_run([int((n + offset) % 2 and n >= failing_count) for n in range(50)])

    evaluator = FakeEvaluator()
    baseline = pool([build_noisy_run(offset) for offset in range(4)])
    assert gate(build_noisy_run(0, 22), baseline, rerun=evaluator).passed
    assert [len(request) for request in evaluator.requests].count(50) == 1


@pytest.mark.parametrize("budget", [0, 1])
def test_exhausted_budget_is_stated_and_not_exceeded(budget):
    evaluator = FakeEvaluator(c7=[1])
    report = gate(build_suite_run(c1=0, c7=0), BASELINE, rerun=evaluator, recheck_budget=budget)
    assert (report.passed, sum(map(len, evaluator.requests))) == (True, budget)
    assert "1 case may have broken" in report.summary.reason
    assert "ran out" in report.summary.reason


def test_suspect_whose_rechecks_have_no_score_blocks():
    evaluator = FakeEvaluator(c7=[None])
    assert not gate(build_suite_run(c1=0, c7=0), BASELINE, rerun=evaluator).passed
    assert len(evaluator.requests) == 2


def test_recheck_of_many_failures_still_blocks():
    candidate = build_suite_run(c1=0, **dict.fromkeys(IDS[10:20], 0))
    assert not gate(candidate, BASELINE, rerun=FakeEvaluator()).passed


def test_recheck_with_one_pass_in_eight_blocks():
    rechecks = [build_run([int(n == 0)], ids=["c7"]) for n in range(8)]
    assert not gate(build_suite_run(c1=0, c7=0), BASELINE, rechecks=rechecks).passed
    assert gate(build_suite_run(c1=0, c7=0), BASELINE, rechecks=rechecks[:2]).passed


def test_recheck_with_two_passes_in_twenty_blocks():
    ids = [case for case in IDS for _ in range(10)]
    recheck = build_run([1, 1] + [0] * 8, ids=["c0"] * 10)
    assert not gate(
        build_run([0] * 10 + [1] * 490, ids=ids), build_run([1] * 500, ids=ids), rechecks=[recheck]
    ).passed


def test_confirmed_breaks_with_fixes_on_other_metric_block():
    baseline = pool([build_run({"safe": [1] * 50, "right": [0] * 4 + [1] * 46})] * 5)
    candidate = build_run({"safe": [1] * 46 + [0] * 4, "right": [1] * 50})
    assert not gate(candidate, baseline, rerun=lambda _: candidate).passed


def test_recheck_of_subset_of_broken_cases_blocks():
    candidate = build_suite_run(c1=0, c7=0, c8=0, c9=0)
    assert not gate(candidate, BASELINE, rechecks=[build_run([1, 1], ids=["c7", "c8"])]).passed


def test_recheck_fills_missing_scores_before_evaluation():
    candidate = build_suite_run(c1=0, c7=None, c8=None, c9=None)
    assert not gate(candidate, BASELINE).passed
    assert gate(candidate, BASELINE, rerun=FakeEvaluator()).passed
    assert gate(candidate, BASELINE, rerun=FakeEvaluator(c7=[0])).case_counts["broken"] == 1


def test_recheck_with_score_still_missing_blocks():
    candidate = build_suite_run(c1=0, c7=None, c8=0)
    assert not gate(candidate, BASELINE, rerun=FakeEvaluator(c7=[None])).passed


def test_recheck_for_check_without_confidence_only_fills_missing_scores():
    minimum, recheck = build_policy({"op": "gte", "value": 1}), [build_run([1], ids=["c7"])]
    assert gate(build_suite_run(c7=None), None, minimum, rechecks=recheck).passed
    assert not gate(build_suite_run(c7=0), None, minimum, rechecks=recheck).passed


def test_recheck_with_short_history_cases_still_confirms():
    larger_run = build_run([1] * 70)
    baseline = pool(
        [*(build_suite_run(c0=n % 2, c2=n % 2, c3=n % 2) for n in range(4)), larger_run]
    )
    assert not gate(
        build_run([int(n != 7) for n in range(70)]), baseline, rerun=FakeEvaluator(c7=[0])
    ).passed


def test_recheck_with_other_scoring_or_variant_is_ignored():
    def build_judged_run(cells, ids=None, judge="a", model="x"):
        return build_run(cells, ids=ids, scoring=judge, variants=[model] * len(cells))

    candidate, baseline = (
        build_judged_run([0] * 3 + [1] * 47),
        pool([build_judged_run([1] * 50)] * 5),
    )
    for options, passed in (({}, True), ({"judge": "b"}, False), ({"model": "y"}, False)):
        assert (
            gate(candidate, baseline, rechecks=[build_judged_run([1] * 3, **options)] * 4).passed
            == passed
        )


def test_rerun_raising_input_error_blocks():
    def raise_input_error(_):
        raise InputError("no network")

    report = gate(build_suite_run(c1=0, c7=0), BASELINE, rerun=raise_input_error)
    assert (report.passed, "no network" in report.summary.reason) == (False, True)


@pytest.mark.parametrize(
    "label", ["a.b*(c)[d]|e\\f^$?+{1}/", "two\nlines\x00", "ü 礼貌 🚢", "- #&~"]
)
def test_build_pattern_matches_only_its_labels(label):
    pattern = build_pattern([label, "other"])
    matches = [bool(re.search(pattern, text)) for text in (label, "other", f"x{label}", "others")]
    assert matches == [True, True, False, False]


SHELL_LABEL = "$(touch pwned); `touch pwned` 'q7'"
RERUN = """
import csv, json, os, re
cases = json.load(open(os.environ["EVALFORGE_CASES"]))
print(json.dumps(cases), file=open("requests", "a"))
rows = list(csv.reader(open("again.csv")))
selected = [row for row in rows[1:] if re.search(os.environ["EVALFORGE_PATTERN"], row[0])]
csv.writer(open(os.environ["EVALFORGE_OUTPUT"], "w")).writerows([rows[0], *selected])
"""
COMMAND = f"{shlex.quote(sys.executable)} rerun.py"


def write_export(name, failing=(), cached=0):
    rows = (
        f"{SHELL_LABEL if n == 7 else f'q{n}'},{'fail' if n in failing else 'pass'},{cached}\n"
        for n in range(40)
    )
    Path(name).write_text("id,correct,cached\n" + "".join(rows))


@pytest.fixture
def project(cli):
    Path("runs").mkdir()
    for n in range(5):
        write_export(f"runs/{n}.csv")
    assert cli("init", "runs").code == 0
    Path("rerun.py").write_text(RERUN)


@pytest.mark.usefixtures("project")
class TestCommand:
    @pytest.mark.parametrize(("recheck", "code", "rounds"), [([7], 1, 2), ([], 0, 4)])
    def test_command_receives_cases_as_data(self, recheck, code, rounds, cli):
        write_export("new.csv", [7])
        write_export("again.csv", recheck)

        assert cli("gate", "new.csv", "--recheck-with", COMMAND).code == code

        requests = list(map(json.loads, Path("requests").read_text().splitlines()))
        assert requests == [[{"label": SHELL_LABEL, "row": 8, "id": SHELL_LABEL}]] * rounds
        assert not Path("pwned").exists()

    @pytest.mark.parametrize(
        ("command", "expected_text"),
        [
            ("true", "wrote no export"),
            ("exit 3", "exit code 3"),
            (f"{COMMAND}; exit 1", "exit code 1"),
            ('echo nonsense > "$EVALFORGE_OUTPUT"', "cannot be read"),
            ('cp cached.csv "$EVALFORGE_OUTPUT"', "no fresh result"),
            ('head -3 again.csv > "$EVALFORGE_OUTPUT"', "no fresh result"),
        ],
    )
    def test_command_failure_blocks(self, command, expected_text, cli):
        write_export("new.csv", [7, 8])
        write_export("again.csv")
        write_export("cached.csv", cached=1)
        process = cli("gate", "new.csv", "--recheck-with", command)
        assert (process.code, expected_text in process.out) == (1, True)

    def test_command_timeout_blocks(self, cli):
        write_export("new.csv", [7, 8])
        process = cli("gate", "new.csv", "--recheck-with", "sleep 60", "--recheck-timeout", "0.1")
        assert (process.code, "did not finish" in process.out) == (1, True)

    def test_command_exit_code_with_failing_case_is_ignored(self, cli):
        write_export("new.csv", [7])
        write_export("again.csv", [7])
        process = cli("gate", "new.csv", "--recheck-with", f"{COMMAND}; exit 100")
        assert (process.code, "3 of 3 now" in process.out, "recheck failed" in process.out) == (
            1,
            True,
            False,
        )

    def test_verify_requires_same_rechecks(self, cli):
        write_export("new.csv", [7, 8])
        write_export("again.csv")
        assert cli("gate", "new.csv", "--recheck", "again.csv", "--json", "report").code == 0
        assert len(read_json("report")["evidence"]["recheck_sha256"]) == 1
        verify = ("verify", "report", "--candidate", "new.csv")
        assert [
            cli(*verify, *arguments).code for arguments in ([], ["--recheck", "again.csv"])
        ] == [1, 0]

    @pytest.mark.parametrize("has_timeouts", [False, True])
    def test_case_that_always_crashes_is_broken(self, has_timeouts, cli):
        def write_errors(name, error_row):
            rows = (f"q{n},{',KeyError' if n == error_row else 'pass,'}\n" for n in range(40))
            Path(name).write_text("id,correct,error\n" + "".join(rows))

        for n in range(5):
            write_errors(f"runs/{n}.csv", 20 if has_timeouts and not n else None)
        cli("init", "runs", "--force")
        write_errors("new.csv", 0)
        result = cli("gate", "new.csv", "--recheck-with", 'head -2 new.csv > "$EVALFORGE_OUTPUT"')
        assert (result.code, result.out.startswith("BLOCKED: 1 case broke")) == (1, True)
        assert "recheck failed" not in result.out

    def test_timeout_among_repeats_is_rechecked(self, cli):
        rows = [f"q{n},pass,\n" for n in range(40) for _ in range(3)]
        for n in range(5):
            Path(f"runs/{n}.csv").write_text("id,correct,error\n" + "".join(rows))
        cli("init", "runs", "--force")
        rows[0] = rows[3] = rows[6] = ""
        Path("new.csv").write_text(
            "id,correct,error\nq0,,timeout\nq1,,timeout\nq2,,timeout\n" + "".join(rows)
        )
        assert cli("gate", "new.csv").code == 1
        result = cli(
            "gate", "new.csv", "--recheck-with", 'head -10 runs/0.csv > "$EVALFORGE_OUTPUT"'
        )
        assert (result.code, "3 calls failed at first" in result.out) == (0, True)
