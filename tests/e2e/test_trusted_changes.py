"""What needs approval, where the baseline comes from a trusted ref."""

from pathlib import Path

import pytest

from support import read_json
from support.team import (
    BASELINE,
    build_rows,
    format_question,
    write_csv,
    write_reruns,
    write_results,
)

POLICY = Path("evalforge-policy.yaml")


@pytest.fixture
def gate(cli, started):
    return lambda *arguments: cli("gate", "results.csv", "--trusted-ref", "main", *arguments)


def commit_policy(repository, text):
    POLICY.write_text(POLICY.read_text() + text)
    repository.commit()


def assert_needs_approval(gate, text):
    result = gate("--json", "report.json", "--junit", "report.xml")
    assert (result.code, text in result.out) == (1, True), result.out
    assert read_json("report.json")["status"] == "needs_approval"
    assert "Needs approval" in Path("report.xml").read_text()
    assert gate("--accept-changes").code == 0


@pytest.mark.parametrize(("count", "code"), [(4, 0), (5, 1)])
def test_max_retired_limits_removals_without_approval(cli, gate, started, count, code):
    commit_policy(started, "comparison: {max_retired: 0.1}\n")
    cli("accept", write_results(omitted=range(count)), "--force")
    assert (gate().code, gate("--accept-changes").code) == (code, 0)


def test_max_retired_holds_within_checked_slice(cli, gate, started):
    def get_topic(index):
        return "safety" if index < 5 else "general"

    cli("init", *write_reruns(topic=get_topic), "--force")
    commit_policy(started, "comparison: {max_retired: 0.1}\n")
    cli("accept", write_results(omitted=[0], topic=get_topic))
    assert_needs_approval(gate, "removes `Question 0?`")


def test_removing_passing_case_needs_approval_unlike_failing_one(cli, gate):
    cli("accept", write_results(omitted=[30]))
    assert gate().code == 0
    cli("accept", write_results(omitted=[0], size=41))
    assert_needs_approval(gate, "removes `Question 0?`")


def test_lowered_baseline_needs_approval_though_run_passes(cli, gate):
    cli("accept", write_results(failing=[1]), "--case", format_question(1))
    write_results()
    assert_needs_approval(gate, "lowers `Question 1?`")


def test_added_failures_need_approval_once_they_hide_a_break(cli, gate):
    for index, code in enumerate([0, 0, 1]):
        cli("init", write_results(failing=[1], run_index=index), "--add", "--force")
        write_results()
        assert gate().code == code


@pytest.mark.parametrize("field", ["id", "input"])
def test_edited_case_needs_approval_only_if_it_fails(cli, gate, started, field):
    table = build_rows()
    table[0] |= {"input": "Text 0.", field: table[0][field] + "."}
    cli("accept", write_csv("results.csv", table))
    assert gate().code == 0
    started("restore", ".")
    table[0]["accuracy"] = 0
    cli("accept", write_csv("results.csv", table))
    assert_needs_approval(gate, "edits and lowers `Question 0?`")


def test_moving_case_out_of_checked_slice_needs_approval(cli, gate, started):
    cli("init", *write_reruns(topic=lambda n: "safety" if n < 9 else "other"), "--force")
    commit_policy(
        started, "  - {id: x, metric: accuracy, op: gte, value: 0, where: {topic: safety}}"
    )
    cli("init", *write_reruns(topic=lambda n: "safety" if 0 < n < 9 else "other"), "--refresh")
    write_results(topic=lambda n: "safety" if n < 9 else "other")
    assert_needs_approval(gate, "moves out of a checked slice `Question 0?`")


def test_small_falls_in_every_case_need_approval(cli, gate, started):
    cli("init", *write_reruns(accuracy=0.9), "--force")
    started.commit()
    cli("init", *write_reruns(accuracy=0.89), "--refresh")
    write_results(accuracy=0.9)
    assert_needs_approval(gate, "lowers `Question")


def test_gain_in_one_metric_offsets_no_fall_in_another(cli, gate, started):
    cli("init", *write_reruns(accuracy=0.9, recall=0.5), "--force")
    started.commit()
    cli("init", *write_reruns(accuracy=0.85, recall=0.9), "--refresh")
    write_results(accuracy=0.9, recall=0.9)
    assert_needs_approval(gate, "lowers `Question")


def test_rewording_hides_no_fall_in_graded_score(cli, gate, started):
    cli("init", *write_reruns(accuracy=0.9), "--force")
    started.commit()
    table = build_rows(accuracy=0.9)
    table[0] |= {"input": "Text 0.", "accuracy": 0.82}
    cli("accept", write_csv("results.csv", table))
    assert_needs_approval(gate, "edits and lowers `Question 0?`")


@pytest.mark.parametrize(
    ("label", "code"), [("How do refunds work?", 0), ("How does weather work", 1)]
)
def test_rewording_must_keep_distinctive_words(cli, gate, started, label, code):
    topics = "refund", "shipping", "warranty", "payment", "invoice"
    table = [{"id": f"How does {topic} work", "accuracy": 1} for topic in topics]
    cli("init", write_csv("results.csv", table), "--force")
    started.commit()
    table[0]["id"] = label
    cli("accept", write_csv("results.csv", table))
    assert gate().code == code


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (BASELINE, "=======\n"),
        (POLICY, "  - {id: x, metrc: accuracy, op: gte, value: 0}\n"),
        (POLICY, "  - {id: x, metric: acuracy, op: gte, value: 0}\n"),
    ],
)
def test_unusable_file_blocks_and_approved_repair_passes(gate, started, path, text):
    original = path.read_text()
    write_results()
    path.write_text(original + text)
    assert (gate().code, gate("--accept-changes").code) == (1, 1)
    started.commit()
    path.write_text(original)
    assert gate().code != 0
    assert gate("--accept-changes").code == 0


def test_metric_version_that_baseline_lacks_is_named(gate):
    write_results()
    assert "so v2 is compared with nothing" in gate("--metric-version", "v2").out


def test_retirement_requires_removal_from_run_and_baseline(cli, gate, started):
    write_results(omitted=[0])
    assert gate().code == 1
    cli("accept", "results.csv")
    write_results(failing=[0], run_index=1)
    gate("--json", "report.json")
    assert "retired" not in read_json("report.json")["case_counts"]


def test_retirement_still_gates_other_cases(cli, gate):
    cli("accept", write_results(omitted=[0], failing=range(1, 9)))
    result = gate()
    assert (result.code, result.out[:23]) == (1, "BLOCKED: 8 cases broke.")


def test_accept_changes_is_recorded_in_report(cli, gate):
    cli("accept", write_results(failing=range(8)))
    assert gate("--accept-changes", "--json", "report.json").code == 0
    report = read_json("report.json")
    assert (report["accepted"], report["case_counts"]["broken"]) == (True, 8)
    again = ("verify", "report.json", "--candidate", "results.csv", "--trusted-ref", "main")
    assert (cli(*again, "--accept-changes").code, cli(*again).code) == (0, 1)


def test_accept_changes_blocks_further_regressions(cli, gate):
    cli("accept", write_results(failing=range(8)))
    write_results(failing=range(18))
    result = gate("--accept-changes")
    assert (result.code, f"does not accept `{format_question(8)}`" in result.out) == (1, True)


def test_accept_changes_applies_trusted_policy(cli, gate, started):
    text = POLICY.read_text()
    POLICY.write_text(text + "  - {id: floor, metric: accuracy, op: gte, value: 0.8}\n")
    started.commit()
    POLICY.write_text(text)
    cli("accept", write_results(failing=range(8)))
    assert gate("--accept-changes").code == 1


def test_accept_changes_requires_trusted_ref(cli, started):
    result = cli("gate", write_results(), "--accept-changes")
    assert (result.code, "--trusted-ref" in result.err) == (2, True)


def test_trusted_ref_supplies_default_files(gate):
    BASELINE.unlink()
    POLICY.unlink()
    write_results(failing=range(8))
    result = gate("--verbose")
    assert (result.code, f"Using {BASELINE} and {POLICY}." in result.out) == (1, True)


def test_changing_scores_of_verdict_words_needs_approval(cli, gate, started):
    cli(
        "init",
        *write_reruns(grade="fine"),
        "--option",
        "words=fine:1,meh:0",
        "--higher",
        "grade",
        "--force",
    )
    started.commit()
    BASELINE.write_text(BASELINE.read_text().replace("meh:0", "meh:1"))
    write_results(grade="fine")
    assert_needs_approval(gate, "reads later runs with another words")
