"""`record`, `history`, `cases` and `bisect`."""

import csv
import json
import random
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from evalforge_core import ConvertOptions, load_history, record_run
from support import DATA, ROOT, read_json
from support.team import read_case_records, write_csv, write_reruns, write_results

RERUNS = ROOT.parent / "shared/reruns/judged"


def record_runs(count, get_overrides, history="evalforge-history"):
    """Record one run a day, the last one yesterday."""
    start = datetime.now(UTC) - timedelta(days=count, minutes=1)
    for index in range(count):
        path = write_results(run_index=index, **get_overrides(index))
        options = ConvertOptions(source_revision=f"rev{index}")
        record_run(path, history, time=start + timedelta(days=index), options=options)


def test_record_stores_revision_and_time_and_no_case_text(cli, repository):
    commit = repository.commit() or repository("rev-parse", "HEAD")
    assert (
        cli("record", write_results(answer="Secret answer"), "--time", "2026-03-01T12:00").code == 0
    )
    [path] = Path("evalforge-history").iterdir()
    record = read_json(path)
    assert record["run"]["source_revision"] == commit.strip()
    assert record["metadata"]["record"]["time"] == "2026-03-01T12:00:00+00:00"
    assert ("Secret" in path.read_text(), "Text 1" in path.read_text()) == (False, False)
    assert cli("record", "results.csv", "--time", "yesterday").code == 2


def test_concurrent_records_of_one_run_all_survive(cli):
    path, time = write_results(), datetime.now(UTC)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: record_run(path, "history", time=time), range(8)))
    assert len(load_history("history").runs) == 8


def test_history_names_step_with_its_cases_and_model(cli):
    record_runs(
        20, lambda n: {"failing": range(4 * (n >= 17)), "model": "new" if n >= 17 else "old"}
    )
    result = cli("history", "--json", "history.json")
    [point] = read_json("history.json")["change_points"]
    assert (point["revision"], point["previous_revision"], point["case_count"]) == (
        "rev17",
        "rev16",
        4,
    )
    assert "The model became new (was old)" in result.out
    assert "failing since rev17, 3 days ago" in cli("history", "Question 2?").out
    assert "No change" in cli("history", "Question 38?").out
    assert cli("history", "--json", "history.json").code == 0
    assert sorted(path.name for path in Path().glob("*history.json*")) == ["history.json"]


def test_history_ignores_added_and_removed_cases(cli):
    def get_overrides(index):
        omitted = [30, 31, 32] if index >= 20 else []
        return {"size": 50 if index >= 10 else 40, "failing": range(40, 50), "omitted": omitted}

    record_runs(30, get_overrides)
    assert load_history().change_points == []


def test_history_follows_slide_and_latency(cli):
    rng = random.Random(0)
    record_runs(
        40,
        lambda index: {
            "accuracy": lambda _: 0.8 - 0.002 * index + rng.gauss(0, 0.03),
            "latency_ms": lambda _: rng.gauss(900 if index >= 25 else 500, 50),
        },
    )
    points = {point.metric: point for point in load_history().change_points}
    assert (points["accuracy"].kind, points["accuracy"].is_worse) == ("slide", True)
    assert (points["latency_ms"].kind, points["latency_ms"].revision) == ("step", "rev25")


@pytest.mark.skipif(not RERUNS.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    ("name", "expected", "max_count"),
    [("msbuild-history", {"9bcc11c", "dcdad22"}, 4), ("dotnet-unchanged", set(), 0)],
)
def test_history_of_real_runs_finds_known_changes(cli, name, expected, max_count):
    for row in csv.DictReader((RERUNS / f"{name}.csv").read_text().splitlines()):
        time, options = row.pop("date"), ConvertOptions(source_revision=row.pop("commit"))
        path = write_csv("run.csv", [{"id": key, "score": value} for key, value in row.items()])
        record_run(path, time=datetime.fromisoformat(time), options=options)
    revisions = [point.revision for point in load_history().change_points]
    assert (expected <= set(revisions), len(revisions) <= max_count) == (True, True)


def test_history_reads_released_record_and_names_foreign_file(cli):
    Path("history").mkdir()
    shutil.copy(DATA / "formats/record-1.json", "history")
    assert load_history("history").runs[0].revision == "9bcc11c"
    Path("history/notes.json").write_text("{}")
    result = cli("history", "--history", "history")
    assert (result.code, "notes.json" in result.err) == (2, True)


def test_init_from_history_takes_runs_since_latest_change(cli):
    record_runs(14, lambda index: {"failing": range(8 * (index >= 10))})
    assert cli("init", "--history", "evalforge-history").code == 0
    assert read_case_records()["Question 0?"]["scores"]["accuracy"] == [0] * 4
    assert cli("gate", write_results(failing=range(8))).code == 0


def test_each_suite_has_its_own_history(cli):
    suites = {
        name: {"results": write_results(f"{name}.csv"), "baseline": f"{name}.json"} for name in "ab"
    }
    Path("evalforge.yaml").write_text(json.dumps({"suites": suites}))
    assert cli("record").out.count("Recorded") == 2
    assert "--suite a" in cli("history").err
    assert (cli("history", "--suite", "b").code, cli("cases", "--suite", "b").code) == (0, 0)


@pytest.mark.parametrize("source", [(), ("--history", "history")])
def test_cases_lists_flaky_failing_new_and_slow_cases(cli, source):
    columns = {"latency_ms": lambda index: 100 + index, "cost_usd": lambda index: 1 / (index + 1)}
    record_runs(6, lambda index: columns | {"size": 41 if index == 5 else 40}, "history")
    cli("init", *write_reruns(**columns))
    cli("accept", write_results(size=41, **columns))
    assert cli("cases", *source, "--json", "cases.json").code == 0
    labels = {
        key: [case["label"][9:-1] for case in cases]
        for key, cases in read_json("cases.json").items()
        if isinstance(cases, list)
    }
    assert (labels["flaky"], labels["always_failing"]) == (["38", "39"], ["30", "31", "32"])
    assert (labels["short_history"], labels["slowest"][0], labels["most_expensive"][0]) == (
        ["40"],
        "40",
        "0",
    )


EVALUATOR = """
import json, os, pathlib, re, sys
state = json.loads(pathlib.Path("state.json").read_text())
calls = pathlib.Path(os.environ["CALLS"])
calls.write_text(calls.read_text() + "x")
if state["cannot_run"]:
    sys.exit("cannot import the app")
is_broken = state["is_broken"] or "OUTAGE" in os.environ or len(calls.read_text()) == 5
rows = [f"q{n},{'fail' if n == 3 and is_broken else 'pass'}" for n in range(5)]
rows = [row for row in rows if re.search(os.environ["EVALFORGE_PATTERN"], row[:2])]
pathlib.Path("results.csv").write_text("\\n".join(["id,correct", *rows]))
"""


@pytest.fixture
def create_commits(repository, tmp_path_factory, monkeypatch):
    calls = tmp_path_factory.mktemp("calls") / "calls"
    calls.touch()
    monkeypatch.setenv("CALLS", str(calls))
    Path("evaluate.py").write_text(EVALUATOR)
    suite = {"run": f"{shlex.quote(sys.executable)} evaluate.py", "results": "results.csv"}
    Path("evalforge.yaml").write_text(json.dumps({"suites": {"shop": suite}}))

    def create_commits(first_bad, cannot_run=()):
        for index in range(8):
            state = {"n": index, "is_broken": index >= first_bad, "cannot_run": index in cannot_run}
            Path("state.json").write_text(json.dumps(state))
            repository.commit()
        return repository("rev-list", "--reverse", "HEAD").split()

    return create_commits


def test_bisect_finds_commit_despite_flake_and_unrunnable_commit(cli, create_commits, repository):
    commits = create_commits(6, cannot_run=[4])
    result = cli("bisect", "q3", "--good", commits[0], "--json", "report.json")
    assert (result.code, read_json("report.json")["commits"]) == (0, [commits[6]])
    assert repository("status", "--porcelain").strip() == ""


def test_bisect_gives_range_if_neighbour_cannot_run(cli, create_commits):
    commits = create_commits(4, cannot_run=[3])
    result = cli("bisect", "q3", "--good", commits[0], "--json", "report.json")
    assert (result.code, read_json("report.json")["commits"]) == (1, commits[3:5])
    assert "cannot import the app" in result.out


def test_bisect_with_failing_good_revision_blames_no_commit(cli, create_commits, monkeypatch):
    commits = create_commits(99)
    assert "no worse" in cli("bisect", "q3", "--good", commits[0]).out
    monkeypatch.setenv("OUTAGE", "1")
    assert "outside the repository" in cli("bisect", "q3", "--good", commits[0]).out
    assert cli("bisect", "nothing", "--good", commits[0]).code == 2


def test_init_add_from_history_skips_runs_that_it_has(cli):
    record_runs(6, lambda index: {"latency_ms": lambda row: 100 + index + row})
    assert cli("init", *sorted(Path("evalforge-history").iterdir())[:4]).code == 0
    assert cli("init", "--history", "evalforge-history", "--add").code == 0
    assert len(read_json("evalforge-baseline.json")["runs"]) == 6


def test_recent_fall_is_named_and_not_learned_as_noise(cli):
    record_runs(12, lambda index: {"failing": range(20 * (index >= 10))})
    assert cli("history").out.startswith("The scores got worse at rev10, too recently")
    cli("init", "--history", "evalforge-history")
    assert read_case_records()["Question 0?"]["scores"]["accuracy"] == [0, 0]


def test_latest_partial_run_hides_no_case(cli):
    record_runs(
        13, lambda index: {"failing": [15] * (index >= 7), "size": 3 if index == 12 else 40}
    )
    assert "The latest run lacks most scores" in cli("history").out
    assert "failing since rev7" in cli("history", "Question 15?").out


def test_graded_case_that_fell_is_listed_with_real_figures(cli):
    rng = random.Random(1)

    def get_overrides(index):
        return {"accuracy": lambda n: (0.2 if n == 3 and index >= 7 else 0.8) + rng.gauss(0, 0.03)}

    record_runs(14, get_overrides)
    history = load_history()
    assert [(case.label, case.run) for case in history.failing] == [("Question 3?", 7)]
    assert {point.revision for point in history.change_points} <= {"rev7"}


def test_unknown_direction_calls_no_case_failing(cli):
    record_runs(12, lambda index: {"toxicity": lambda n: int(n == (index >= 6)), "accuracy": 1})
    assert (load_history().failing, "0 always failing" in cli("cases").out) == ([], True)


def test_record_keeps_options_for_later_records_and_init(cli):
    options = "--option", "words=fine:1,meh:0", "--higher", "grade"
    cli("record", write_results(grade="fine"), *options)
    cli("record", write_results(grade="fine", run_index=1))
    assert cli("init", "--history", "evalforge-history").code == 0
    assert [cli("gate", write_results(grade=word)).code for word in ("fine", "meh")] == [0, 1]
    assert cli("record", "evalforge-baseline.json").code == 2
