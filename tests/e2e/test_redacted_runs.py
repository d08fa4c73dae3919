"""Secrets reach no stored file or report, and the cases with secrets still pair and recheck."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from evalforge_core import load_run
from evalforge_core.execution.name_pattern import build_pattern
from evalforge_core.exports.labels import to_label
from evalforge_core.redaction import redact_message, redact_text
from evalforge_core.storage.documents import read_artifact
from evalforge_core.storage.source import open_source

BASELINE = Path("evalforge-baseline.json")
SECRET_NAMES = [
    "test[https://bot:INVENTED@llm.invalid/v1?api_key=INVENTED-q0]",
    "test[password=INVENTED] twice",
    "mail to INVENTED@example.com now",
    "key sk-INVENTED0123456789abcdef",
    "x" * 175 + " https://bot:INVENTEDINVENTED@llm.invalid",
]
PADDED_NAMES = ["c0 ", "\tc0", "c  0\n1", "\u00a0c0\x85", " " + "long " * 60]
RECHECK_SCRIPT = """
import csv, os, re, shutil
shutil.copy(os.environ["EVALFORGE_CASES"], "requested.json")
header, *rows = csv.reader(open("old.csv", encoding="utf-8"))
selected = [row for row in rows if re.search(os.environ["EVALFORGE_PATTERN"], row[0])]
assert len(selected) == 1
with open(os.environ["EVALFORGE_OUTPUT"], "w", encoding="utf-8", newline="") as file:
    csv.writer(file).writerows([header, *selected])
"""


def write_runs(first_name, models=("small",)):
    """Write old.csv, in which 50 cases pass, and new.csv, in which `first_name` fails."""
    names = [first_name, *(f"c{index}" for index in range(1, 50))]
    for file_name, failing_name in (("old.csv", None), ("new.csv", first_name)):
        with Path(file_name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["name", "question", "model", "correct"])
            writer.writerows(
                [name, f"Question {index}?", model, "fail" if name == failing_name else "pass"]
                for model in models
                for index, name in enumerate(names)
            )


def assert_no_secret(*results):
    texts = [result.out + result.err for result in results]
    texts += [path.read_text("utf-8") for path in Path().glob("evalforge-*")]
    assert [text for text in texts if "INVENTED" in text] == []


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_redaction_is_idempotent_and_the_pattern_matches_the_original(name):
    redacted = redact_text(to_label(name))
    assert "INVENTED" not in redacted
    assert redact_text(redacted) == redact_message(redacted) == redacted
    assert redacted != redact_text(to_label(name.replace("INVENTED", "DIFFERENT")))
    assert re.search(build_pattern([redacted]), name)


@pytest.mark.parametrize("name", ["pass@k.mean", "recall@top5.mean", "a::b[n=1]", "Why? Task-1"])
def test_redaction_ordinary_names_are_unchanged(name):
    assert redact_text(name) == name


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_no_command_prints_or_stores_a_secret(cli, name):
    write_runs(name, models=["INVENTED1@example.com", "INVENTED2@example.com"])
    Path("new.csv").rename(candidate := "token=INVENTED .csv")
    formats = ("json", "markdown", "html", "junit", "sarif")
    flags = [word for suffix in formats for word in (f"--{suffix}", f"evalforge-report.{suffix}")]
    results = [cli("init", "old.csv"), cli("gate", candidate, "--details", *flags)]
    printed = json.loads(Path("evalforge-report.json").read_bytes())["cases"][0]["label"]
    results += [
        cli("compare", "old.csv", candidate),
        cli("explain", candidate, printed),
        cli("accept", candidate, "--case", printed),
        cli("gate", "absent?key=INVENTED"),
    ]
    assert [result.code for result in results[2:]] == [0, 0, 0, 2]
    assert len(load_run(BASELINE).cases.variants) == 2
    assert_no_secret(*results)


def test_baseline_unredacted_keeps_digest_and_pairs(cli):
    name, models = SECRET_NAMES[0], ["INVENTED1@example.com", "INVENTED2@example.com"]
    write_runs(name, models)
    cli("init", "old.csv")
    text = BASELINE.read_text("utf-8")
    for original in (name, *models):
        text = text.replace(redact_text(original), original)
    BASELINE.write_text(text, "utf-8")
    assert text.count("INVENTED") > 100
    with open_source(BASELINE) as source:
        assert load_run(BASELINE).digest() == read_artifact(source).digest()

    results = [cli("gate", "old.csv"), cli("gate", "new.csv")]
    results.append(cli("accept", "new.csv", "--case", name))
    assert (results[0].code, results[2].code) == (0, 0)
    assert_no_secret(*results)


@pytest.mark.parametrize("name", PADDED_NAMES)
def test_pattern_of_stored_label_matches_padded_name(name):
    assert re.search(build_pattern([to_label(name)]), name)


@pytest.mark.parametrize("name", [*PADDED_NAMES, *SECRET_NAMES])
def test_recheck_selects_exported_name(cli, name):
    write_runs(name)
    Path("runs").mkdir()
    for index in range(5):
        Path("old.csv").copy(f"runs/{index}.csv")
    cli("init", "runs")
    Path("recheck.py").write_text(RECHECK_SCRIPT)
    result = cli("gate", "new.csv", "--recheck-with", f"{shlex.quote(sys.executable)} recheck.py")
    assert result.code == 0, result.out
    assert [case["label"] for case in json.loads(Path("requested.json").read_bytes())] == [name]
    assert_no_secret(result)
