"""What the first release wrote still works. Its own command made data/formats/first-release."""

import shutil

import pytest

from support import DATA, read_json, write_json


@pytest.fixture(autouse=True)
def project(cli, tmp_path):
    shutil.copytree(DATA / "formats/first-release", tmp_path, dirs_exist_ok=True)


def test_first_release_baseline_supports_gate_and_accept(cli):
    assert [cli("gate", name).code for name in ("old.csv", "new.csv")] == [0, 1]
    assert cli("accept", "new.csv").code == 0
    assert cli("gate", "new.csv").code == 0


def test_verify_first_release_starter_report_succeeds(cli):
    result = cli("verify", "starter-report.json", "--candidate", "new.csv")
    assert (result.code, result.out.split(":")[0]) == (0, "VERIFIED")


def test_verify_first_release_builtin_report_reports_method_change(cli):
    result = cli("verify", "built-in-report.json", "--candidate", "new.csv", "-b", "old.csv")
    assert (result.code, result.out.split(":")[0], "differ" in result.out) == (
        0,
        "METHOD CHANGED",
        False,
    )


def test_verify_method_change_rejects_other_run_and_forged_verdict(cli, tmp_path):
    inputs = ("--candidate", "new.csv", "-b", "old.csv")
    assert (
        cli("verify", "built-in-report.json", "--candidate", "old.csv", "-b", "old.csv").code == 1
    )
    report = read_json("built-in-report.json") | {"passed": True}
    assert cli("verify", write_json(tmp_path / "forged.json", report), *inputs).code == 1
    report["checks"] = [check | {"outcome": "pass"} for check in report["checks"]]
    assert cli("verify", write_json(tmp_path / "forged.json", report), *inputs).code == 2
