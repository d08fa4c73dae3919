"""Every part of a report comes from the same statuses and outcomes."""

from support import EXPORTS, read_json
from support.team import write_reruns, write_results


def test_failed_calls_lead_and_show_their_error(cli):
    files = EXPORTS / "langsmith/errored.csv", "-b", EXPORTS / "langsmith/baseline.csv"
    result = cli("gate", *files, "--details", "--json", "report.json")
    first, second, *_ = read_json("report.json")["cases"]
    assert [(case["label"], case["status"]) for case in (first, second)] == [
        ("row 3", "missing"),
        ("row 7", "missing"),
    ]
    assert first["details"]["error"].splitlines()[0][:40] in result.out
    assert "errored.csv 'row 3'" in result.out


def test_limit_missed_within_noise_is_not_called_a_pass(cli):
    write_results("old.csv", recall=lambda index: 1)
    write_results("new.csv", failing=range(12), recall=lambda index: int(index > 0))
    lines = cli("gate", "new.csv", "-b", "old.csv", "--verbose").out.splitlines()
    assert not [line for line in lines if "recall" in line and line.startswith(("PASS", "Within"))]
    assert "Past a limit, but not blocking: recall." in lines


def test_one_stray_failure_keeps_topic_in_headline(cli):
    def get_topic(index):
        return "refunds" if index < 8 else "other"

    cli("init", *write_reruns(topic=get_topic))
    result = cli("gate", write_results(failing=[*range(6), 20], topic=get_topic))
    assert result.out.startswith("BLOCKED: 7 cases broke, 6 of them in topic refunds.")
    assert "Using" not in result.out


def test_one_timeout_in_baseline_sets_no_low_bar(cli):
    write_results("old.csv", size=200, error=lambda index: "" if index else "timeout")
    result = cli("gate", write_results(size=200, error=""), "-b", "old.csv", "--verbose")
    assert (result.code, "low bar" in result.out) == (0, False)


def test_next_step_keeps_repeated_key_option(cli):
    write_results("old.csv", turn=1)
    write_results("new.csv", turn=1, failing=range(12))
    result = cli("gate", "new.csv", "-b", "old.csv", "--option", "key=id", "--option", "key=turn")
    assert "--option key=id,turn" in result.out
