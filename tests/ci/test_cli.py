import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evalforge_ci import console
from evalforge_ci.cli import COMMANDS
from support import EXPORTS, ROOT, read_json, write_json

EXAMPLE = ROOT / "examples/strict-comparison"
RAGAS = EXPORTS / "ragas"


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_for_each_command_contains_example(command, cli):
    result = cli(*command, "--help")
    assert result.code == 0
    assert f"  evalforge {''.join(command)}" in result.out.partition("Example")[2]


def test_cli_missing_or_unknown_command_exits_2(cli):
    assert (cli().code, cli("gte").code, cli("--version").out) == (2, 2, "evalforge 0.1.0+src\n")


def test_gate_strict_example_blocks_changed_dataset(cli):
    arguments = ["-b", EXAMPLE / "baseline.json", "-p", EXAMPLE / "policy.json", "--json", "report"]
    assert cli("gate", EXAMPLE / "candidate.json", *arguments).code == 0
    assert cli("gate", EXAMPLE / "changed-dataset.json", *arguments).code == 1
    messages = [check["message"] for check in read_json("report")["checks"]]
    assert [message.startswith("dataset_fingerprint mismatch") for message in messages] == [
        True
    ] * 2


def test_convert_summary_lists_missing_and_skipped_data(cli):
    assert "9 missing" in cli("convert", RAGAS / "candidate_judge_failures.csv").err
    assert (
        "Unmeasured: `faithfulness`"
        in cli("convert", RAGAS / "one_metric_all_nan.records.json").err
    )
    result = cli("convert", RAGAS / "extra_columns.records.json")
    assert "not taken as scores: `ticket_id`" in result.err
    assert "Sliced by `category`" in result.err
    assert json.loads(result.out)["schema_version"] == "1.1"


def test_convert_identity_options_are_stored(cli):
    flags = [
        "--producer-version=1",
        "--source-revision=2",
        "--dataset-fingerprint=3",
        "--metric-version=4",
    ]
    artifact = json.loads(cli("convert", RAGAS / "baseline.xlsx", *flags).out)
    assert (artifact["producer"]["version"], artifact["run"]) == ("1", {"source_revision": "2"})
    assert artifact["metadata"] == {"dataset_fingerprint": "3", "metric_version": "4"}
    assert artifact["cases"]["derived"] == []


@pytest.mark.parametrize("name", ["baseline.records.json", "baseline.scores.json"])
def test_convert_shards_in_any_order_give_same_artifact(name, cli):
    rows = read_json(RAGAS / name)
    shards = [write_json(Path(f"shard-{n + 9}.json"), rows[10 * n : 10 * n + 10]) for n in range(3)]
    merged = cli("convert", *shards).out
    assert cli("convert", *reversed(shards)).out == merged
    unsharded = json.loads(cli("convert", RAGAS / name).out)
    assert [json.loads(merged)[key] for key in ("metrics", "metadata")] == [
        unsharded["metrics"],
        unsharded["metadata"],
    ]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (RAGAS / "baseline.xlsx", "given twice"),
        (EXPORTS / "inspect/baseline.eval", "one evaluator"),
        (EXAMPLE / "baseline.json", "only exports"),
    ],
)
def test_convert_invalid_shard_exits_2(other, cause, cli):
    result = cli("convert", RAGAS / "baseline.xlsx", other)
    assert (result.code, cause in result.err) == (2, True)


def test_gate_direction_options_apply_to_stored_runs(cli):
    runs = [write_json(Path(name), {"tone": value}) for name, value in (("new", 0.9), ("old", 0.8))]
    assert cli("gate", runs[0], "-b", runs[1]).code == 1
    assert cli("gate", runs[0], "-b", runs[1], "--higher", "tone").code == 0
    assert cli("gate", runs[0], "-b", runs[1], "--higher", "tone", "--lower", "tone").code == 2


def test_gate_baseline_slices_are_checked_without_option(cli):
    cli("convert", EXPORTS / "promptfoo/baseline.json", "--slice-by", "topic", "-o", "baseline")
    result = cli("gate", EXPORTS / "promptfoo/candidate-regression-masked.json", "-b", "baseline")
    assert (result.code, "refunds" in result.out) == (1, True)


def test_gate_unstored_slice_exits_2(cli):
    cli("convert", EXPORTS / "promptfoo/baseline.json", "-o", "run")
    result = cli("gate", "run", "-b", "run", "--slice-by", "tier")
    assert (result.code, "does not store" in result.err) == (2, True)


def test_main_unexpected_exception_exits_3_without_traceback(cli, monkeypatch):
    monkeypatch.setattr("evalforge_ci.commands.gate.gate_files", lambda *_, **__: 1 / 0)
    result = cli("gate", "a", "-b", "b")
    assert (result.code, "ZeroDivisionError" in result.err, "Traceback" in result.err) == (
        3,
        True,
        False,
    )


def test_gate_artifacts_imports_no_adapter(tmp_path):
    script = (
        "import sys; from evalforge_ci.main import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    arguments = [
        "gate",
        EXAMPLE / "candidate.json",
        "-b",
        EXAMPLE / "baseline.json",
        "--json",
        tmp_path / "r",
    ]
    modules = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    assert "evalforge_ci.reporters.json" in modules
    assert not {"evalforge_core.kit", "evalforge_promptfoo", "msgspec", "rich", "yaml"} & set(
        modules
    )


def test_console_progress_and_colour_require_terminal(cli, monkeypatch):
    monkeypatch.setattr(console, "_PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(os, "environ", {})
    arguments = ["gate", RAGAS / "baseline.records.json", "-b", RAGAS / "baseline.xlsx"]
    assert "\x1b" not in "".join(cli(*arguments)[1:])
    monkeypatch.setattr(console, "_is_terminal", lambda stream: True)
    result = cli(*arguments)
    assert "Reading " in result.err
    assert "\x1b[1;32mPASSED" in result.out
