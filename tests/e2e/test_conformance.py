import json

import pytest

from support import DATA, EXPORTS, read_json, require_shared_path, write_json

CASES = [
    json.loads(line) for line in (DATA / "conformance/gate-v1.jsonl").read_bytes().splitlines()
]
SCENARIOS = read_json(DATA / "conformance/scenarios.json")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_gate_v1_conformance_case_matches_expected(case, cli, tmp_path):
    for role in ("candidate", "baseline", "policy"):
        text = case.get(f"{role}_text") or json.dumps(case[role])
        (tmp_path / role).write_bytes(text.encode())
    baseline = ["-b", "baseline"] if case["baseline"] is not None else []

    result = cli("gate", "candidate", "-p", "policy", *baseline, "--json", "report")

    expected = case["expect"]
    assert result.code == expected["exit"], result.err
    if result.code == 2:
        assert not (tmp_path / "report").exists()
        return
    report = read_json(tmp_path / "report")
    evidence = report["evidence"]
    digests = {
        "candidate_sha256": evidence["candidate"]["sha256"],
        "baseline_sha256": evidence["baseline"] and evidence["baseline"]["sha256"],
        "policy_sha256": evidence["policy_sha256"],
    }
    actual = {"exit": result.code, "outcomes": [check["outcome"] for check in report["checks"]]}
    assert actual | {key: digests[key] for key in digests if key in expected} == expected


@pytest.mark.parametrize("stored", [False, True], ids=["exports", "artifacts"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_gate_scenario_returns_expected_exit_code(scenario, stored, cli, tmp_path):
    flags = scenario.get("args", [])
    runs = {role: EXPORTS / scenario[role] for role in ("candidate", "baseline") if scenario[role]}
    if stored:
        for role, path in runs.items():
            assert cli("convert", path, "-o", role, *flags).code == 0
        runs, flags = {role: role for role in runs}, []
    if "baseline" in runs:
        flags = [*flags, "-b", runs["baseline"]]
    if "policy" in scenario:
        flags = [*flags, "-p", write_json(tmp_path / "policy.json", scenario["policy"])]

    result = cli("gate", runs["candidate"], *flags)

    assert result.code == scenario["exit"], result.out + result.err


@pytest.mark.parametrize(
    ("before", "after", "broke", "fixed", "low", "high", "outcome"),
    [
        ("opus", "haiku", 21, 7, -0.137598, -0.030363, "fail"),
        ("haiku", "sonnet", 20, 13, -0.100705, 0.016725, "warn"),
        ("haiku", "opus", 7, 21, 0.030363, 0.137598, "pass"),
    ],
)
def test_gate_public_paired_results_match_reference_intervals(
    before, after, broke, fixed, low, high, outcome, cli, tmp_path
):
    baseline, candidate = (
        require_shared_path(f"paired/claude-3-{name}.csv") for name in (before, after)
    )

    cli("gate", candidate, "-b", baseline, "--higher", "pass1", "--json", "report")

    [check] = read_json(tmp_path / "report")["checks"]
    assert (check["outcome"], check["counts"]) == (outcome, {"worse": broke, "better": fixed})
    assert [check["interval"]["low"], check["interval"]["high"]] == pytest.approx(
        [low, high], abs=5e-7
    )
