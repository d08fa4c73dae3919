"""`--trusted-ref` and `verify`."""

import subprocess
from pathlib import Path

import pytest

from support import EXPORTS, read_json, write_json

GATE = ["gate", "candidate.json", "-b", "ci/baseline.json", "-p", "ci/policy.json"]


def build_policy(tolerance):
    return {"checks": [{"id": "q", "metric": "q", "op": "delta_gte", "value": -tolerance}]}


@pytest.fixture
def repository(cli):
    Path("ci").mkdir()
    write_json(Path("ci/policy.json"), build_policy(0.02))
    write_json(Path("ci/baseline.json"), {"q": 0.9})
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    write_json(Path("candidate.json"), {"q": 0.5})


@pytest.mark.usefixtures("repository")
class TestTrustedRef:
    @pytest.mark.parametrize(
        ("role", "weaker"), [("policy", build_policy(1)), ("baseline", {"q": 0.1})]
    )
    def test_gate_weakened_working_tree_file_still_blocks(self, role, weaker, cli):
        assert "differs" not in cli(*GATE, "--trusted-ref", "main").out
        write_json(Path(f"ci/{role}.json"), weaker)
        assert cli(*GATE).code == 0

        result = cli(*GATE, "--trusted-ref", "main", "--json", "report")

        assert (result.code, f"working tree's {role} differs" in result.out) == (1, True)
        assert cli("verify", "report", "--candidate", *GATE[1:], "--trusted-ref", "main").code == 0

    def test_gate_deleted_or_symlinked_working_tree_file_still_blocks(self, cli):
        Path("ci/baseline.json").unlink()
        Path("ci/policy.json").unlink()
        Path("ci/policy.json").symlink_to(write_json(Path("weak.json").absolute(), build_policy(1)))
        assert cli(*GATE, "--trusted-ref", "main").code == 1

    def test_gate_from_subdirectory_resolves_paths(self, cli, monkeypatch):
        monkeypatch.chdir("ci")
        assert (
            cli(
                "gate",
                "../candidate.json",
                "-b",
                "baseline.json",
                "-p",
                "policy.json",
                "--trusted-ref",
                "HEAD",
            ).code
            == 1
        )

    @pytest.mark.parametrize("ref", ["absent", "--output=x", ""])
    def test_gate_missing_ref_suggests_fetch(self, ref, cli):
        result = cli(*GATE, f"--trusted-ref={ref}")
        assert (result.code, "git fetch" in result.err) == (2, True)

    @pytest.mark.parametrize("path", ["candidate.json", "../outside.json"])
    def test_gate_file_missing_at_ref_suggests_merge(self, path, cli):
        result = cli(*GATE[:2], "-b", path, "--trusted-ref", "main")
        assert (result.code, "merge the file" in result.err) == (2, True)


def test_gate_trusted_ref_outside_repository_suggests_checkout(cli):
    assert "git checkout" in cli(*GATE, "--trusted-ref", "main").err


class TestVerify:
    inputs = (
        EXPORTS / "promptfoo/candidate-regression.json",
        "-b",
        EXPORTS / "promptfoo/baseline.json",
    )

    @pytest.fixture(autouse=True)
    def report(self, cli):
        assert cli("gate", *self.inputs, "--json", "report").code == 1

    def test_verify_blocked_report_with_same_inputs_exits_0(self, cli):
        assert cli("verify", "report", "--candidate", *self.inputs).code == 0

    def test_verify_different_inputs_exits_1(self, cli):
        result = cli("verify", "report", "--candidate", self.inputs[2], *self.inputs[1:])
        assert (result.code, "candidate sha256" in result.out) == (1, True)

    @pytest.mark.parametrize(
        "tamper",
        [
            lambda report: report.update(passed=True),
            lambda report: report["checks"][0].update(outcome="pass"),
            lambda report: report["checks"][0].update(observed=0),
            lambda report: report["checks"].pop(),
            lambda report: report["checks"].reverse(),
            lambda report: report["evidence"].update(policy_sha256="0"),
            lambda report: report["evidence"].update(baseline=None),
        ],
    )
    def test_verify_edited_report_exits_1(self, tamper, cli):
        report = read_json("report")
        tamper(report)
        write_json(Path("report"), report)
        assert cli("verify", "report", "--candidate", *self.inputs).code == 1

    def test_verify_non_report_file_exits_2(self, cli):
        assert cli("verify", self.inputs[0], "--candidate", *self.inputs).code == 2
