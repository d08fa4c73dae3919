import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

import evalforge_core
from support import ROOT, read_json
from support.team import (
    format_question,
    parse_suggested_command,
    prepare_recheck_command,
    read_case_records,
    write_reruns,
    write_results,
)

FILE = Path("evalforge.yaml")
TRUSTED = ("--trusted-ref", "main")
SCHEMA = ROOT / "docs/schemas/suites.json"


def build_entry(name, **keys):
    files = {"results": f"{name}.csv", "baseline": f"evals/{name}.json"}
    return files | {"policy": f"evals/{name}.yaml"} | keys


def configure(**suites):
    FILE.write_text(yaml.safe_dump({"suites": suites}, sort_keys=False))


def write_suite_results(name, **changes):
    return write_results(f"{name}.csv", flaky=(), **changes)


@pytest.fixture
def two_suites(cli, repository):
    configure(chat=build_entry("chat"), search=build_entry("search"))
    write_suite_results("chat")
    write_suite_results("search")
    assert cli("init").code == 0
    repository.commit()
    return repository


def test_gate_suites_writes_one_report_per_format(cli, two_suites):
    write_suite_results("search", failing=range(8))
    formats = ("json", "junit", "sarif", "markdown", "html")
    result = cli("gate", *(f"--{name}=report.{name}" for name in formats))
    assert (result.code, "Passed: chat." in result.out) == (1, True)
    report = read_json("report.json")
    jsonschema.validate(report, read_json(ROOT / "docs/schemas/report.json"))
    verdicts = [(suite["name"], suite["passed"]) for suite in report["suites"]]
    assert verdicts == [("chat", True), ("search", False)]
    assert {case["suite"] for case in report["cases"] if case["status"] == "broken"} == {"search"}
    names = [case.get("name") for case in ElementTree.parse("report.junit").iter("testcase")]
    assert names == ["accuracy [search]", "accuracy [chat]"]
    [finding] = read_json("report.sarif")["runs"][0]["results"]
    assert "evals/search.yaml" in json.dumps(finding["locations"])
    for name in formats[1:]:
        text = Path(f"report.{name}").read_text(encoding="utf-8")
        assert all(suite["evidence"]["candidate"]["sha256"] in text for suite in report["suites"])
    assert format_question(0) in cli(*parse_suggested_command(result.out, "explain")).out
    assert cli(*parse_suggested_command(result.out, "accept")).code == cli("gate").code == 0


def test_gate_single_run_report_omits_suites(cli, two_suites):
    cli("gate", "chat.csv", "-b", "evals/chat.json", "--json", "report.json")
    assert '"suite' not in Path("report.json").read_text(encoding="utf-8")


def test_gate_many_suites_stays_within_line_limits(cli):
    names = [f"s{n}" for n in range(12)]
    configure(**{name: build_entry(name) for name in names})
    for changes, code, max_lines in (({}, 0, 8), ({"failing": range(15)}, 1, 30)):
        for name in names:
            write_suite_results(name, total_cost_usd=0.01)
        cli("init", "--force")
        for name in names:
            write_suite_results(name, total_cost_usd=0.02, size=41, **changes)
        result = cli("gate")
        assert result.code == code
        assert len((result.out + result.err).splitlines()) <= max_lines


@pytest.mark.parametrize("results", ["none.csv", "out", "out/*.csv", "evals", "evals/*"])
def test_gate_suite_without_results_blocks(cli, two_suites, results):
    Path("out").mkdir()
    configure(chat=build_entry("chat"), search=build_entry("search", results=results))
    result = cli("gate", "--junit", "report.xml")
    assert (result.code, "Suite search: No results" in result.out) == (1, True)
    assert ElementTree.parse("report.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize("results", ["out", "out/*.csv", "**/run-?.csv"])
def test_suite_directory_or_pattern_must_match_one_run(cli, two_suites, results):
    configure(chat=build_entry("chat", results=results))
    write_suite_results("out/run-1")
    assert cli("gate").code == 0
    write_suite_results("out/run-2")
    result = cli("gate")
    assert (result.code, "suite `chat`: the match is ambiguous" in result.err) == (2, True)


def test_gate_suite_option_selects_subset(cli, two_suites):
    Path("search.csv").unlink()
    result = cli("gate", "--suite", "chat")
    assert (result.code, "leaves them out: search" in result.out) == (0, True)
    assert "`search`?" in cli("gate", "--suite", "serch").err
    result = cli("gate", write_suite_results("other", failing=range(8)), "--suite", "search")
    assert parse_suggested_command(result.out, "accept") == [
        "accept",
        "other.csv",
        "--suite",
        "search",
    ]
    assert cli(*parse_suggested_command(result.out, "accept")).code == 0


@pytest.mark.parametrize(
    "arguments",
    [("gate", "-b", "evals/chat.json"), ("gate", "--recheck-with", "true"), ("accept", "--case=a")],
)
def test_suites_single_run_options_are_rejected(cli, two_suites, arguments):
    assert cli(*arguments).code == 2


def test_accept_suites_writes_all_or_nothing(cli, two_suites):
    write_suite_results("chat", failing=range(8))
    write_suite_results("search", size=10)
    assert "suite `search`" in cli("accept").err
    Path("search.csv").unlink()
    assert cli("accept").code == 2
    assert not two_suites("status", "--porcelain")
    write_suite_results("search", fixed=[30])
    assert cli("accept").code == cli("gate").code == 0
    assert len(two_suites("status", "--porcelain").splitlines()) == 2


def test_init_suites_adds_reruns_and_keeps_existing_policy(cli, two_suites):
    assert cli("init").code == 2
    configure(chat=build_entry("chat"), new=build_entry("new", policy="evals/chat.yaml"))
    assert (
        "evalforge init --suite new"
        in cli("gate", write_suite_results("new"), "--suite", "new").err
    )
    assert cli("init", *write_reruns(), "--suite", "new").code == cli("init", "--add").code == 0
    assert len(read_case_records("evals/new.json")[format_question(0)]["noise"]["accuracy"]) == 1
    assert not two_suites("diff", "evals/chat.yaml")


@pytest.mark.parametrize("key", ["recheck", "recheck-with", "recheck_with"])
def test_suite_paths_and_rechecks_are_relative_to_config(cli, two_suites, monkeypatch, key):
    command = prepare_recheck_command(3, results="chat.csv")
    configure(chat=build_entry("chat", **{key: command}))
    write_suite_results("chat", failing=[3])
    monkeypatch.chdir("evals")
    result = cli("gate")
    assert (result.code, "1 case broke" in result.out) == (1, True)
    assert cli(*parse_suggested_command(result.out, "accept")).code == cli("gate").code == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"from": "table", "slice-by": "team", "lower": "drift", "option": "error=none"},
        {
            "adapter": "table",
            "slice_by": ["team"],
            "lower": ["drift"],
            "options": {"error": "none"},
        },
    ],
)
def test_suite_conversion_options_are_applied(cli, keys):
    configure(chat=build_entry("chat", **keys))
    jsonschema.validate(yaml.safe_load(FILE.read_text()), read_json(SCHEMA))
    write_suite_results("chat", team=lambda n: "ab"[n % 2], drift=0.1)
    assert cli("init").code == 0
    options = read_json("evals/chat.json")["options"]
    assert (options["slice_by"], options["lower"]) == (["team"], ["drift"])
    assert options["adapter_options"] == {"error": "none"}
    write_suite_results("chat", team=lambda n: "ab"[n % 2], drift=0.9)
    assert cli(*parse_suggested_command(cli("gate").out, "explain")).code == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("suites: {}", "must not be empty"),
        ("suites:\n  a:\n    result: a.csv", "line 3, suites.a.result: unknown key `result`"),
        ("suites:\n  a: {results: a.csv}", "needs a `baseline`"),
        ("suites:\n  a: {results: a, policy: p, slice-by: a, slice_by: b}", "twice"),
        ("suites:\n  a: {results: a, policy: p, option: 3}", "NAME=VALUE"),
        ("suites:\n  a:", "must be an object"),
        ("- a", "must be an object"),
    ],
)
def test_suites_file_error_names_location(cli, text, message):
    FILE.write_text(text)
    result = cli("gate")
    assert (result.code, result.err[:21], message in result.err) == (
        2,
        "error: evalforge.yaml",
        True,
    )


def test_commands_without_run_or_suites_file_fail(cli):
    assert all("there is no evalforge.yaml" in cli(name).err for name in ("gate", "accept", "init"))


def test_trusted_ref_ignores_removed_or_redirected_suite(cli, two_suites):
    write_suite_results("search", failing=range(8))
    for change in (
        lambda: configure(chat=build_entry("chat")),
        lambda: configure(
            chat=build_entry("chat"), search=build_entry("search", results="chat.csv")
        ),
        lambda: configure(search=build_entry("search", baseline="search.csv")),
        lambda: (FILE.unlink(), shutil.rmtree("evals")),
    ):
        change()
        result = cli("gate", *TRUSTED)
        assert (result.code, "Suite search: 8 cases broke" in result.out) == (1, True), result.out
    Path("search.csv").unlink()
    assert "Needs approval: the change removes this suite" in cli("gate", *TRUSTED).out


def test_trusted_ref_ignores_proposed_recheck_command(cli, two_suites):
    configure(chat=build_entry("chat", recheck="touch ran"), search=build_entry("search"))
    write_suite_results("chat", failing=range(8))
    assert (cli("gate", *TRUSTED).code, Path("ran").exists()) == (1, False)


def test_trusted_ref_skips_unmerged_suite(cli, two_suites):
    configure(chat=build_entry("chat"), search=build_entry("search"), new=build_entry("new"))
    result = cli("gate", *TRUSTED)
    assert (result.code, "Suite new: Once merged, it would block" in result.out) == (1, True)
    assert cli("init", write_suite_results("new"), "--suite", "new").code == 0
    result = cli("gate", *TRUSTED)
    assert (result.code, "not gated until it is merged: new" in result.out) == (0, True)
    assert "once it is merged" in cli("gate", *TRUSTED, "--suite", "new").err


def test_trusted_ref_without_suites_file_explains_fix(cli, started):
    configure(chat=build_entry("chat"))
    result = cli("gate", *TRUSTED)
    assert (result.code, "has no evalforge.yaml yet" in result.err) == (2, True)


def test_suites_headline_names_retired_cases_and_accepted_drop(cli, two_suites):
    write_suite_results("chat", omitted=[0])
    write_suite_results("search", failing=range(8))
    cli("accept")
    assert cli("gate", *TRUSTED).code == 1
    headline = cli("gate", *TRUSTED, "--accept-changes").out.splitlines()[0]
    assert "Suite search: A drop was accepted. 8 cases broke." in headline
    assert f"The change removes `{format_question(0)}`" in headline


def test_approved_change_removes_suite_and_repairs_suites_file(cli, two_suites, repository):
    configure(chat=build_entry("chat"))
    Path("search.csv").unlink()
    assert [cli("gate", *TRUSTED, *extra).code for extra in ([], ["--accept-changes"])] == [1, 0]
    FILE.write_text("suites: [")
    repository.commit()
    configure(chat=build_entry("chat"))
    assert [cli("gate", *TRUSTED, *extra).code for extra in ([], ["--accept-changes"])] == [2, 0]


def test_verify_suites_detects_changed_results(cli, two_suites):
    cli("gate", "--json", "report.json")
    assert cli("verify", "report.json").code == 0
    write_suite_results("search", fixed=[30])
    assert cli("verify", "report.json").code == 1


def test_suites_python_api_works_from_other_directory(two_suites, monkeypatch, tmp_path):
    write_suite_results("search", failing=range(8))
    monkeypatch.chdir(tmp_path.parent)
    report = evalforge_core.gate_suites(path=tmp_path / FILE)
    assert [suite.passed for suite in report.suites] == [True, False]
    [(suite, _, acceptance)] = evalforge_core.accept_suites(["search"], path=tmp_path / FILE)
    assert (suite.baselines, len(acceptance.cases)) == ([tmp_path / "evals/search.json"], 8)


def test_init_suite_warns_on_unknown_direction(cli):
    configure(chat=build_entry("chat"))
    write_suite_results("chat", grade=0.5)
    assert "Direction unknown for grade" in cli("init").err.replace("`", "")
    Path("evals/chat.yaml").unlink()  # As the policy's comment says.
    assert "Direction unknown" not in cli("init", "--force", "--higher", "grade").err
    assert "no_change" not in Path("evals/chat.yaml").read_text()
