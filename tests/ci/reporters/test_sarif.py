import json

import jsonschema
import pytest

from evalforge_ci.reporters.sarif import render
from evalforge_core import gate
from support import build_policy, build_summary_run, read_json, require_shared_path, write_json
from support.reports import REPORT_NAMES, build_large_report, get_report

POLICIES = {
    "policy.json": """{"checks": [
  {"id": "fine", "metric": "q", "op": "gte", "value": 0},

  {"id": "floor", "metric": "q", "op": "gte", "value": 0.9, "description": "id: typo"},
  {"id": "typo", "metric": "qq",
   "op": "gte", "value": 0.9}
]}""",
    "policy.yaml": """checks:
  - {id: fine, metric: q, op: gte, value: 0}
  # id: floor
  - {id: floor, metric: q, op: gte, value: 0.9}
  - id: typo
    metric: qq
    op: gte
    value: 0.9
""",
}


def render_run(report):
    [run] = json.loads(render(report))["runs"]
    return run


def read_locations(path):
    locations = {}
    for result in read_json(path)["runs"][0]["results"]:
        location = result["locations"][0]["physicalLocation"]
        locations[result["ruleId"]] = (
            location["artifactLocation"]["uri"],
            location["region"]["startLine"],
        )
    return locations


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_matches_schema(name):
    validator = jsonschema.Draft4Validator(
        read_json(require_shared_path("schemas/sarif-schema-2.1.0.json"))
    )
    assert list(validator.iter_errors(json.loads(render(get_report(name))))) == []


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_meets_github_requirements(name):
    document = json.loads(render(get_report(name)))
    [run] = document["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert document["$schema"]
    assert document["version"] == "2.1.0"
    assert "automationDetails" not in run  # It would override the upload's category.
    names = [rule["id"] for rule in rules]
    assert len(set(names)) == len(names)
    assert set(names) >= {check.id for check in get_report(name).checks}
    # On one line, only the rule id distinguishes two slices' alerts.
    used = [result["ruleId"] for result in run["results"]]
    assert len(set(used) & set(names)) == len(used)
    for rule in rules:
        assert all(rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
    for result in run["results"]:
        location = result["locations"][0]["physicalLocation"]
        assert result["message"]["text"]
        assert location["artifactLocation"]["uri"]
        assert location["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
        assert "primaryLocationLineHash" not in result["partialFingerprints"]
    fingerprints = {str(result["partialFingerprints"]) for result in run["results"]}
    assert len(fingerprints) == sum(check.outcome != "pass" for check in get_report(name).checks)


def test_result_level_reflects_blocking():
    levels = {r["ruleId"]: r["level"] for r in render_run(get_report("every outcome"))["results"]}
    assert levels == {"drop": "error", "typo": "error", "soft": "warning"}


@pytest.mark.parametrize("file", POLICIES)
def test_result_location_is_policy_line(cli, tmp_path, file):
    (tmp_path / file).write_text(POLICIES[file])
    write_json(tmp_path / "new.json", {"q": 0.5})
    assert cli("gate", "new.json", "-p", tmp_path / file, "--sarif", "out.sarif").code == 1
    assert read_locations("out.sarif") == {"floor": (file, 4), "typo": (file, 5)}


def test_result_location_for_built_in_policy_is_candidate(cli, tmp_path):
    write_json(tmp_path / "new #1.json", build_summary_run(0.5).to_document())
    write_json(tmp_path / "old.json", build_summary_run(0.9).to_document())
    assert cli("gate", "new #1.json", "-b", "old.json", "--sarif", "out.sarif").code == 1
    assert read_locations("out.sarif") == {"q": ("new%20%231.json", 1)}


@pytest.mark.parametrize(
    ("check", "title"),
    [
        ({"op": "gte", "value": 0.9}, "q must be at least 0.9"),
        ({"op": "lte", "value": 800, "stat": "p95"}, "q p95 must be at most 800"),
        ({"op": "no_regression", "value": 0.07, "relative": True}, "q may get at most 7% worse"),
        ({"op": "delta_lte", "value": 0.1}, "q must change by +0.1 or below"),
    ],
)
def test_rule_title_describes_requirement(check, title):
    [rule] = render_run(gate(build_summary_run(0.5), build_summary_run(1), build_policy(check)))[
        "tool"
    ]["driver"]["rules"]
    assert rule["shortDescription"]["text"] == title


def test_render_large_report_is_within_github_limits():
    run = render_run(build_large_report(metrics=1, slices=5001))
    assert len(run["results"]) == 5000
    assert "first 5,000 of 5,001" in str(run["invocations"])
    verbose_policy = build_policy(
        {"metric": "m" * 2000, "op": "gte", "value": 1, "description": "d" * 2000}
    )
    [rule] = render_run(gate(build_summary_run(0.5), None, verbose_policy))["tool"]["driver"][
        "rules"
    ]
    assert len(rule["shortDescription"]["text"]) == len(rule["fullDescription"]["text"]) == 1024


def test_render_user_text_creates_no_link_or_placeholder():
    run = render_run(get_report("hostile"))
    texts = [result["message"]["text"] for result in run["results"]]
    for rule in run["tool"]["driver"]["rules"]:
        texts += [rule["shortDescription"]["text"], rule["fullDescription"]["text"]]
    assert {"{{0}}" in text and "](" not in text for text in texts} == {True}
