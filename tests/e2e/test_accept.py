import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

from evalforge_core import accept, load_run, pool
from evalforge_core.models.cases import filter_scores
from support import DATA, ROOT, read_json, write_json
from support.team import (
    BASELINE,
    build_rows,
    format_question,
    parse_suggested_command,
    prepare_recheck_command,
    read_case_records,
    write_csv,
    write_reruns,
    write_results,
)

COST_CHECK = "  - {id: cost, metric: total_cost_usd, op: delta_lte, value: 0.1, relative: true}\n"


def read_history(number, metric="accuracy"):
    return read_case_records()[format_question(number)]["scores"][metric]


def assert_accepts(cli, *arguments, run="results.csv"):
    """Accept `run`, and assert that it then passes and leaves nothing to accept."""
    result = cli("accept", run, *arguments)
    assert result.code == 0
    assert cli("gate", run).code == 0
    assert cli("accept", run).out.startswith("Nothing to accept")
    return result


def test_accept_flaky_cases_changes_nothing(cli, started):
    result = cli("accept", write_results(run_index=1))
    assert result.out.startswith("Nothing to accept")
    assert "Using evalforge-baseline.json and evalforge-policy.yaml." in result.out
    assert not started("status", "--porcelain")


def test_accept_one_fixed_case_changes_one_line(cli, started):
    write_results(fixed=[30], run_index=1)
    assert (
        f"fixed  {format_question(30)}  failed 5 of 5 before, passed now" in assert_accepts(cli).out
    )
    assert started.count_changed_lines() == (1, 1)


def test_accept_evaluator_export_changes_only_affected_lines(cli, repository):
    directory = ROOT / "examples/promptfoo"
    cli("init", directory / "baseline.json", directory / "rerun.json")
    repository.commit()
    count = int(assert_accepts(cli, run=directory / "regressed.json").out.split()[1])
    assert repository.count_changed_lines() == (count, count)


def test_accept_adjacent_lines_on_two_branches_merge(cli, started):
    labels = list(read_case_records())
    pairs = list(pairwise(labels))
    for pair in (pairs[0], pairs[-1]):
        for label in pair:
            started.create_branch(f"case-{labels.index(label)}")
            assert cli("accept", write_results(), "--case", label).code == 0
            started.commit()
        started.merge(*(f"case-{labels.index(label)}" for label in pair))
        assert [len(read_case_records()[label]["scores"]["accuracy"]) for label in pair] == [1, 1]


def test_accept_failure_within_noise_is_skipped(cli, started):
    result = cli("accept", write_results(failing=[3], fixed=[30]))
    assert f"Left out, as noise can explain the move: `{format_question(3)}`" in result.out
    assert (read_history(3), read_history(30)) == ([1] * 5, [1])


def test_accept_blocked_run_updates_each_case(cli, started):
    write_results(failing=range(8))
    assert assert_accepts(cli).out.count("passed 5 of 5 before, failed now") == 8
    assert started.count_changed_lines() == (8, 8)


def test_accept_case_blocked_by_strict_policy_is_included(cli, started):
    with Path("evalforge-policy.yaml").open("a") as policy:
        policy.write("  - {id: exact, metric: accuracy, op: broken_lte, value: 0}\n")
    assert cli("gate", write_results(failing=[3])).code == 1
    assert "Left out" not in assert_accepts(cli).out


def test_accept_cases_beyond_report_limit_are_all_listed(cli):
    cli("init", write_results(size=1500))
    write_results(size=1500, failing=range(900, 1500))
    assert assert_accepts(cli).out.count("passed before, failed now") == 600


def test_accept_unbounded_score_without_shared_cases_succeeds(cli):
    cli("init", write_results(reward=lambda n: 150.5 + n), "--higher", "reward")
    assert cli("gate", write_results(reward=lambda n: 150.5 + n, input="Another")).code == 1
    assert_accepts(cli, "--force")


def test_accept_named_case_leaves_others_unchanged(cli, started):
    result = cli("accept", write_results(failing=range(10), size=41), "--case", format_question(3))
    assert result.out.startswith("Accepted 1 changed case.")
    assert started.count_changed_lines() == (1, 1)
    assert cli("gate", "results.csv").code == 1


def test_accept_named_removed_or_edited_case_is_applied(cli, started):
    table = build_rows(omitted=[1, 2])
    table[0]["input"] = "Reworded"
    old = read_case_records()
    cli(
        "accept",
        write_csv("results.csv", table),
        "--case",
        format_question(0),
        "--case",
        format_question(1),
    )
    assert len(read_json(BASELINE)["cases"]) == 39
    assert old.keys() - read_case_records().keys() == {format_question(1)}
    assert read_case_records()[format_question(0)]["id"] != old[format_question(0)]["id"]


def test_accept_unknown_case_is_rejected(cli, started):
    result = cli("accept", write_results(), "--case", "Question 3")
    assert (result.code, format_question(3) in result.err) == (2, True)


def test_accept_with_rechecks_records_only_confirmed_changes(cli, started):
    write_results(failing=[3, 4], fixed=[30, 31])
    cli("accept", "results.csv", "--recheck-with", prepare_recheck_command(3, 31))
    assert (read_history(3), read_history(30)) == ([0] * 5, [1] * 5)
    assert started.count_changed_lines() == (2, 2)


def test_accept_failed_recheck_changes_nothing(cli, started):
    assert cli("accept", write_results(failing=[3]), "--recheck-with", "exit 1").code == 2
    assert not started("status", "--porcelain")


def test_accept_recheck_file_fills_missing_score(cli, started):
    table = build_rows(size=41)
    write_csv("again.csv", table[40:])
    table[40]["accuracy"] = ""
    result = cli("accept", write_csv("results.csv", table))
    assert f"Left out, with no score in this run: `{format_question(40)}`" in result.out
    assert format_question(40) not in read_case_records()
    cli("accept", "results.csv", "--recheck", "again.csv")
    assert read_history(40) == [1]


def test_accept_failed_call_is_not_recorded(cli, repository):
    cli("init", *write_reruns(error=""))
    before = BASELINE.read_bytes()
    write_results(failing=[3], error=lambda n: "timeout" * (n == 3))
    assert format_question(3) in cli("accept", "results.csv").out
    assert cli("accept", "results.csv", "--case", format_question(3)).code == 2
    assert BASELINE.read_bytes() == before


@pytest.mark.parametrize(
    "changes", [{"size": 20}, {"accuracy": lambda n: 1 if n % 2 else ""}], ids=["shard", "outage"]
)
def test_accept_partial_run_requires_force(cli, started, changes):
    result = cli("accept", write_results(**changes))
    assert (result.code, "--force" in result.err) == (2, True)
    assert not started("status", "--porcelain")
    assert cli("accept", "results.csv", "--force").out.startswith("Accepted")
    assert read_history(0) == [1] * 5


def test_accept_other_evaluator_run_is_rejected(cli, started):
    result = cli("accept", ROOT / "examples/promptfoo/baseline.json")
    assert (result.code, "it is from `promptfoo`" in result.err) == (2, True)
    assert not started("status", "--porcelain")


def test_accept_export_as_baseline_is_rejected(cli):
    result = cli("accept", write_results(failing=range(9)), "-b", write_results("old.csv"))
    assert (result.code, "not a baseline that EvalForge wrote" in result.err) == (2, True)


def test_accept_artifact_as_baseline_is_converted(cli):
    cli("convert", write_results(), "-o", BASELINE)
    write_results(failing=range(8))
    assert_accepts(cli)
    assert (read_history(0), read_history(20)) == ([0], [1])


@pytest.mark.parametrize("stored", sorted((DATA / "formats").glob("artifact-*.json")))
def test_accept_artifact_of_any_release_is_converted(cli, stored):
    shutil.copy(stored, BASELINE)
    assert cli("accept", stored).code == 0
    assert "baseline_version" in read_json(BASELINE)


def test_accept_summary_updates_metrics(cli):
    cli("init", write_json(Path("old.json"), {"accuracy": 0.9, "f1": 0.8}))
    run = write_json(Path("new.json"), {"accuracy": 0.7, "f1": 0.8})
    result = cli(*parse_suggested_command(cli("gate", run).out, "accept"))
    assert "accuracy goes from 0.9 to 0.7" in result.out
    assert cli("gate", run).code == 0
    assert cli("gate", write_json(run, {"accuracy": 0.7, "f1": 0.6})).code == 1


@pytest.mark.parametrize("shift", [-0.1, 0.1])
def test_accept_graded_shift_updates_every_case(cli, shift):
    def build_graded_scores(turn, offset=0.0):
        return {"faithfulness": lambda n: round(0.7 + offset + (n * 7 + turn * 3) % 10 / 200, 3)}

    cli(
        "init",
        *(
            write_results(f"{turn}.csv", run_index=turn, **build_graded_scores(turn))
            for turn in range(5)
        ),
    )
    write_results(**build_graded_scores(6, shift))
    assert cli("gate", "results.csv").code == (shift < 0)
    result = assert_accepts(cli)
    assert result.out.count("  worse  " if shift < 0 else "  fixed  ") == 40
    assert result.out.count("faithfulness") == 41
    assert read_history(38) == [0, 1, 0, 1, 0]
    assert cli("gate", write_results(**build_graded_scores(7, shift))).code == 0
    assert cli("gate", write_results(**build_graded_scores(7, shift - 0.08))).code == 1


@pytest.mark.parametrize("cost", [0.012, 0.02, 0.005])
def test_accept_changed_cost_keeps_score_history(cli, cost):
    cli("init", *write_reruns(total_cost_usd=0.01))
    with Path("evalforge-policy.yaml").open("a") as policy:
        policy.write(COST_CHECK)
    assert cli("gate", write_results(total_cost_usd=cost)).code == (cost > 0.01)
    assert "total_cost_usd goes from 0.4" in assert_accepts(cli).out
    assert read_history(0) == [1] * 5
    assert cli("gate", write_results(total_cost_usd=cost * 1.2)).code == 1


def test_accept_new_metric_is_added_with_warning(cli, started):
    write_results(faithfulness=0.9)
    result = assert_accepts(cli)
    assert "faithfulness is new, at 0.9" in result.out
    assert "The policy has no check on `faithfulness`" in result.err
    assert read_history(0) == [1] * 5


def test_accept_removed_metric_requires_force(cli):
    cli("init", *write_reruns(faithfulness=0.9))
    assert cli("gate", write_results()).code == 1
    assert cli("accept", "results.csv").code == 2
    result = cli("accept", "results.csv", "--force")
    assert "faithfulness is gone" in result.out
    assert "`faithfulness` blocks even on this run" in result.err
    assert read_history(0) == [1] * 5


def test_accept_change_in_one_variant_changes_one_line(cli, repository):
    def write_two_variants(path, **changes):
        return write_csv(path, build_rows(model="large") + build_rows(model="small", **changes))

    cli("init", *(write_two_variants(f"{turn}.csv") for turn in range(3)))
    repository.commit()
    write_two_variants("results.csv", fixed=[30])
    assert f"{format_question(30)} [small]" in assert_accepts(cli).out
    assert repository.count_changed_lines() == (1, 1)
    write_csv("results.csv", build_rows(model="small", fixed=[30]) + build_rows(model="large"))
    assert cli("accept", "results.csv").out.startswith("Nothing to accept")


def test_accept_new_and_replaced_variants_keep_history(cli):
    cli(
        "init",
        *(write_csv(f"{n}.csv", build_rows(model="a") + build_rows(model="b")) for n in range(3)),
    )
    write_csv("results.csv", build_rows(model="a") + build_rows(model="c", failing=range(8)))
    assert "The variants are now `a`, `c`" in assert_accepts(cli).out
    write_csv(
        "results.csv",
        build_rows(model="a") + build_rows(model="c", failing=range(8)) + build_rows(model="d"),
    )
    assert_accepts(cli)
    sizes = [len(line["scores"]["accuracy"]) for line in read_json(BASELINE)["cases"]]
    assert (len(sizes), sizes.count(3)) == (120, 72)


def test_accept_new_dataset_fingerprint_keeps_history(cli):
    cli("init", *write_reruns(), "--dataset-fingerprint", "v1")
    cli("accept", write_results(size=41), "--dataset-fingerprint", "v2")
    assert read_history(0) == [1] * 5
    assert "v1" not in json.dumps(read_json(BASELINE))
    assert cli("gate", "results.csv", "--dataset-fingerprint", "v2").code == 0


def test_accept_after_change_of_judge_keeps_history_of_unchanged_metric(cli):
    directory = DATA / "field/reports/judge-change-says-failed"
    baseline = pool([load_run(directory / "old.json")] * 3)
    record = accept(load_run(directory / "new.json"), baseline).baseline.stored.cases[0]
    lengths = {name: len(filter_scores(cells)) for name, cells in record["scores"].items()}
    assert (lengths["deepeval_citation"], lengths["deepeval_helpful_geval"]) == (3, 1)
