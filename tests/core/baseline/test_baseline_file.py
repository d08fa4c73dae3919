"""The baseline that `init` writes, adds to and refreshes."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from evalforge_core import load_run
from support import DATA, EXPORTS, ROOT, read_json

BASELINE = Path("evalforge-baseline.json")
PROMPTFOO = EXPORTS / "promptfoo"


def write_run(name, failing=(), size=40, blank=()):
    cells = ("" if n in blank else "fail" if n in failing else "pass" for n in range(size))
    Path(name).write_text("id,correct\n" + "".join(f"q{n},{c}\n" for n, c in enumerate(cells)))
    return name


def read_history(label):
    [line] = [line for line in BASELINE.read_text().splitlines() if f'"{label}"' in line]
    return json.loads(line.rstrip(","))["scores"]["correct"]


def test_init_in_any_run_order_writes_one_line_per_case(cli):
    runs = [write_run(f"{n}.csv", [n]) for n in range(3)]
    assert cli("init", *runs).code == 0
    text = BASELINE.read_text()
    assert cli("init", *runs[::-1], "--force").code == 0
    assert (BASELINE.read_text(), read_history("q1")) == (text, [1, 0, 1])
    jsonschema.validate(read_json(BASELINE), read_json(ROOT / "docs/schemas/baseline.json"))


def test_init_keeps_every_run_and_add_stores_noise(cli):
    cli("init", *(write_run(f"run-{n}.csv", [0] * (n in (1, 3))) for n in range(1, 12)))
    assert read_history("q0") == [0, 1, 0, *[1] * 8]
    for night in range(12):
        assert cli("init", write_run("night.csv", [0] * (night == 11)), "--add").code == 0
    [record] = [record for record in read_json(BASELINE)["cases"] if record["label"] == "q0"]
    assert read_history("q0") == [0, 1, 0, *[1] * 8]
    assert list(record["noise"].values()) == [[*[1] * 9, 0]]


def test_init_add_with_identical_deterministic_rerun_is_accepted(cli):
    cli("init", write_run("first.csv"))
    assert cli("init", write_run("second.csv"), "--add").code == 0
    assert read_history("q0") == [1, 1]


def test_init_reports_detection_power_and_flaky_cases(cli):
    out = cli("init", *(write_run(f"{n}.csv", [3] * (n == 0)) for n in range(3))).out
    assert all(text in out for text in ("1 broken case with rechecks", "q3", "More runs"))
    assert "More runs" not in cli("init", write_run("a.csv"), write_run("b.csv"), "--add").out


def test_init_add_with_regression_is_rejected(cli):
    cli("init", *(write_run(f"{n}.csv") for n in range(3)))
    before = BASELINE.read_bytes()
    result = cli("init", write_run("bad.csv", range(8)), "--add")
    assert (result.code, "accept" in result.err, BASELINE.read_bytes()) == (2, True, before)
    result = cli("init", write_run("odd.csv", [5]), "--add")
    assert (result.code, "q5" in result.out + result.err) == (0, True)


def test_init_add_with_cached_rows_skips_them(cli):
    cli("init", PROMPTFOO / "cache-cold.json")
    assert cli("init", PROMPTFOO / "cache-partly-warm.json", "--add").code == 0
    cached_rates = [
        line["measures"]["promptfoo_cached_rate"] for line in read_json(BASELINE)["cases"]
    ]
    assert set(map(tuple, cached_rates)) == {(0,)}


def test_init_add_to_first_release_baseline_appends_scores(cli):
    shutil.copy(DATA / "formats/artifact-1.1.json", BASELINE)
    assert "already contains" in cli("init", PROMPTFOO / "matrix-2x2.json", "--add").err
    assert cli("init", PROMPTFOO / "matrix-2x2.json", "--add", "--force").code == 0
    assert {
        len(line["scores"]["promptfoo_pass_rate"]) for line in read_json(BASELINE)["cases"]
    } == {2}


def test_init_stores_every_conversion_option(cli):
    Path("run.csv").write_text(
        "key,name,team,bad,other\n" + "".join(f"k{n},n{n},t{n % 2},0,{n}\n" for n in range(20))
    )
    Path("new.csv").write_text(Path("run.csv").read_text().replace("t1,0", "t1,1"))
    flags = ["--from", "table", "--id-column", "key", "--label-from", "name", "--slice-by", "team"]
    assert cli("init", "run.csv", *flags, "--metric", "bad", "--lower", "bad").code == 0

    assert cli("gate", "run.csv").code == 0
    assert cli("gate", "new.csv", "--json", "report").code == 1

    first = read_json("report")["cases"][0]
    assert (first["label"], first["slices"]) == ("n1", {"team": ["t1"]})


def test_digest_of_reformatted_baseline_is_unchanged(cli):
    cli("init", PROMPTFOO / "matrix-2x2.json", PROMPTFOO / "matrix-2x2.json")
    text, stored = BASELINE.read_text(), load_run(BASELINE)
    BASELINE.write_text(json.dumps(read_json(BASELINE), indent=4, sort_keys=True))
    assert (load_run(BASELINE).digest(), stored.to_json()) == (stored.digest(), text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[1]}", "[7]}", "outside its range"),
        ('{"correct": [1]', '{"other": [1]', "`other`"),
        ('  {"label": "q1"', '<<<<<<< HEAD\n  {"label": "q1"', "merge conflict"),
        ('"baseline_version": 2', '"baseline_version": 3', "baseline_version"),
    ],
)
def test_gate_with_corrupt_baseline_is_rejected(old, new, message, cli):
    cli("init", write_run("run.csv"))
    BASELINE.write_text(BASELINE.read_text().replace(old, new, 1))
    result = cli("gate", "run.csv")
    assert (result.code, message in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "code"),
    [({"size": 36}, 0), ({"size": 35}, 2), ({"blank": range(4)}, 0), ({"blank": range(5)}, 2)],
)
def test_refresh_losing_over_ten_percent_requires_force(options, code, cli):
    cli("init", write_run("run.csv"))
    assert cli("init", write_run("new.csv", **options), "--refresh").code == code
    assert cli("init", "new.csv", "--refresh", "--force").code == 0


def test_refresh_removing_three_cases_succeeds_and_lists_them(cli):
    cli("init", write_run("run.csv", size=8))
    result = cli("init", write_run("new.csv", [0], size=5), "--refresh")
    assert (result.code, "3 cases removed" in result.out, "q7" in result.out) == (0, True, True)


def test_forced_refresh_of_unrelated_file_creates_backup(cli):
    BASELINE.write_text("mine")
    assert [
        cli("init", write_run("run.csv"), "--refresh", *force).code for force in ([], ["--force"])
    ] == [2, 0]
    assert Path(f"{BASELINE}.old").read_text() == "mine"


def test_gate_with_different_header_case_gives_same_verdicts(cli):
    for name, failing in (("old", []), ("same", []), ("bad", range(8))):
        header = "id,topic,my score" if name == "old" else "ID,Topic,My_Score"
        rows = (f"q{n},t{n % 2},{int(n not in failing)}" for n in range(20))
        Path(f"{name}.csv").write_text("\n".join([header, *rows]))
    assert cli("init", "old.csv", "--higher", "my score").code == 0
    assert [cli("gate", f"{name}.csv").code for name in ("same", "bad")] == [0, 1]
    assert cli("init", "same.csv", "--add").code == 0
    assert list(read_json(BASELINE)["metrics"]) == ["my score"]
    assert "8 cases broke" in cli("gate", "bad.csv").out


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        (".json", '{"accuracy": 0.9}', '{"accuracy": 0.1}'),
        (
            ".csv",
            *(
                "id,zork\n" + "".join(f"q{n},{int(n >= bad)}\n" for n in range(40))
                for bad in (0, 12)
            ),
        ),
    ],
    ids=["summary", "unknown direction"],
)
def test_init_add_with_regression_of_any_metric_kind_is_rejected(suffix, old, new, cli):
    Path(f"old{suffix}").write_text(old)
    Path(f"new{suffix}").write_text(new)
    cli("init", f"old{suffix}")
    assert [cli("init", f"{name}{suffix}", "--add").code for name in ("new", "old")] == [2, 0]
