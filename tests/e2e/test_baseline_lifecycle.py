"""A baseline's lifecycle over many pull requests in one git repository."""

from pathlib import Path

from support import read_json
from support.team import (
    build_rows,
    format_question,
    parse_suggested_command,
    prepare_recheck_command,
    read_case_records,
    write_csv,
    write_reruns,
    write_results,
)

TRUSTED = ("--trusted-ref", "main")
SUITES = """\
suites:
  support: {results: results.csv, baseline: evalforge-baseline.json, policy: evalforge-policy.yaml}
  search: {results: search/*.csv, baseline: search.json, policy: search.yaml}
"""


def test_baseline_lifecycle_blocks_each_regression(cli, repository):
    system = {"model": "large", "cost": 0.01, "failing": [], "fixed": [], "omitted": []}
    overrides = {}

    def write_system_results(*also_failing, run_index=0):
        table = build_rows(
            **system | {"failing": [*system["failing"], *also_failing]}, run_index=run_index
        )
        write_csv("results.csv", [row | overrides.get(row["id"], {}) for row in table])

    def run_gate(*arguments, broken=()):
        """Run the pull request's required check."""
        command = prepare_recheck_command(*system["failing"], *broken)
        return cli("gate", "results.csv", *TRUSTED, "--recheck-with", command, *arguments)

    def is_regression_blocked(*arguments, cases=(20,)):
        write_system_results(*cases)
        result = run_gate(*arguments, broken=cases)
        write_system_results()
        return result.code == 1 and all(format_question(case) in result.out for case in cases)

    def merge(branch, **regression):
        assert is_regression_blocked(**regression)
        repository.commit()
        repository.merge(branch)
        assert run_gate().code == 0
        assert is_regression_blocked()

    # The first baseline.
    assert cli("init", *write_reruns(**system)).code == 0
    repository.commit()

    # A regression in one case.
    write_system_results(3)
    result = run_gate(broken=[3])
    assert (result.code, result.out[:22]) == (1, "BLOCKED: 1 case broke.")
    assert format_question(3) in cli(*parse_suggested_command(result.out, "explain")).out

    # Noise: the flaky cases swap, and a steady one fails once.
    write_system_results(5, run_index=1)
    result = run_gate()
    assert (result.code, result.out.splitlines()[0]) == (0, "PASSED: No regression in 40 cases.")
    assert "Warning" not in result.out

    # An improvement.
    repository.create_branch("better")
    system["fixed"] = [30]
    write_system_results(run_index=1)
    assert run_gate().code == 0
    assert "failed 5 of 5 before, passed now" in cli("accept", "results.csv").out
    assert repository.count_changed_lines() == (1, 1)
    merge("better", cases=(20, 21))  # Until it is merged, the fix offsets one break.
    system["fixed"] = []
    write_system_results()
    assert run_gate(broken=[30]).code == 1
    system["fixed"] = [30]

    # Added cases.
    repository.create_branch("more")
    system["size"] = 43
    write_system_results()
    result = run_gate()
    assert (result.code, "3 new cases" in result.out) == (0, True)
    before = read_case_records()
    assert cli(*parse_suggested_command(result.out, "accept")).out.startswith(
        "Accepted 3 changed cases."
    )
    assert read_case_records().items() >= before.items()
    merge("more")

    # A reworded question.
    repository.create_branch("typo")
    overrides[format_question(7)] = {"input": "Text seven"}
    write_system_results()
    assert "edited" in cli("accept", "results.csv").out
    result = run_gate()
    assert (result.code, format_question(7) in result.out, "edited" in result.out) == (
        0,
        True,
        True,
    )
    merge("typo")

    # A removed case.
    repository.create_branch("fewer")
    system["omitted"] = [8]
    write_system_results()
    result = run_gate()
    assert (result.code, format_question(8) in result.out) == (1, True)
    assert "removed" in cli(*parse_suggested_command(result.out, "accept")).out
    result = run_gate()
    assert (result.code, f"removes `{format_question(8)}`" in result.out) == (1, True)
    assert run_gate("--accept-changes").code == 0
    merge("fewer")

    # An accepted drop.
    repository.create_branch("drop")
    system["failing"] = [9]
    write_system_results()
    assert run_gate("--accept-changes").code == 1
    assert cli(*parse_suggested_command(run_gate().out, "accept")).code == 0
    assert run_gate().code == 1
    result = run_gate("--accept-changes")
    assert (result.code, result.out[:28]) == (0, "PASSED: A drop was accepted.")
    assert format_question(9) in result.out
    assert is_regression_blocked("--accept-changes")
    merge("drop")

    # Two accepts at once.
    for name, case in (("ann", 31), ("bo", 32)):
        repository.create_branch(name)
        system["fixed"] = [30, case]
        write_system_results()
        assert cli("accept", "results.csv").code == 0
        repository.commit()
    repository.merge("ann", "bo")
    system["fixed"] = [30, 31, 32]
    assert [read_case_records()[format_question(n)]["scores"] for n in (31, 32)] == [
        {"accuracy": [1]}
    ] * 2

    # A cheaper model.
    repository.create_branch("swap")
    system |= {"model": "small", "cost": 0.002}
    write_system_results()
    result = run_gate()
    assert (result.code, "is now small (was large)" in result.out) == (0, True)
    assert cli("accept", "results.csv").code == 0
    assert read_json("evalforge-baseline.json")["variants"] == ["small"]
    assert len(read_case_records()[format_question(0)]["scores"]["accuracy"]) == 5
    merge("swap")

    # A second suite.
    Path("evalforge.yaml").write_text(SUITES)
    write_results("search/today.csv", flaky=())
    assert cli("init").code == 0
    repository.commit()
    assert cli("gate", *TRUSTED).code == 0
    write_results("search/today.csv", flaky=(), failing=range(8))
    result = cli("gate", *TRUSTED)
    assert (result.code, result.out[:37]) == (1, "BLOCKED: Suite search: 8 cases broke.")
    assert cli(*parse_suggested_command(result.out, "accept")).code == 0
    assert cli("gate", *TRUSTED, "--accept-changes").code == 0
    write_system_results(*range(10, 20))
    assert cli("gate", *TRUSTED, "--accept-changes").code == 1
