"""Termination signals, I/O failures, concurrent writers, duplicate lines and the score limit."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from evalforge_ci import locking
from evalforge_ci import output_files as outputs
from evalforge_core import InputError, Rechecks, accept, accept_files, limits, load_run
from evalforge_core.baseline.merge import pool
from evalforge_core.exports.rows import iter_batches_within_score_limit
from support import build_run

BASELINE = Path("evalforge-baseline.json")
COMMAND = [sys.executable, "-m", "evalforge_ci"]
COPY_EXPORT = 'cp new.csv "$EVALFORGE_OUTPUT"'
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and a shell")


def write_run(path, failing_index=None):
    rows = [f"c{n},Question {n}?,{'fail' if n == failing_index else 'pass'}" for n in range(50)]
    Path(path).write_text("\n".join(["id,question,correct", *rows]))
    return path


@pytest.fixture
def project(cli):
    assert cli("init", *(write_run(f"{number}.csv") for number in range(5))).code == 0
    write_run("new.csv", 10)
    Path("evalforge.yaml").write_text(f"suites:\n  a: {{results: 0.csv, baseline: {BASELINE}}}\n")


@posix_only
@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("interface", ["cli", "api"])
def test_recheck_on_signal_terminates_and_removes_export(tmp_path, signal_name, interface):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    recheck = f"{COPY_EXPORT}; sleep 600 & echo started; wait"
    script = (
        "import sys, evalforge_core as core\n"
        "core.accept_files('new.csv', rechecks=core.Rechecks(command=sys.argv[1]))"
    )
    commands = {
        "cli": [*COMMAND, "gate", "new.csv", "--recheck-with", recheck],
        "api": [sys.executable, "-c", script, recheck],
    }
    number = signal.Signals[signal_name]
    with subprocess.Popen(
        commands[interface],
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert b"started\n" in iter(process.stderr.readline, b"")
        process.send_signal(number)
        process.communicate(timeout=60)  # End of file requires that `sleep` has exited too.
    assert process.returncode == -number
    assert list(temporary_directory.iterdir()) == []


@posix_only
@pytest.mark.usefixtures("project")
def test_recheck_keeps_host_signal_handler_and_runs_in_any_thread():
    received = []
    previous_handler = signal.signal(signal.SIGHUP, lambda number, _: received.append(number))
    try:
        rechecks = Rechecks(command=f"kill -HUP {os.getpid()}; {COPY_EXPORT}")
        assert accept_files("new.csv", rechecks=rechecks)[1].cases
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert set(received) == {signal.SIGHUP}
    with ThreadPoolExecutor() as executor:
        future = executor.submit(accept_files, "new.csv", rechecks=Rechecks(command=COPY_EXPORT))
        assert future.result()[1].cases


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("arguments", ["gate new.csv --recheck-with true", "gate utf16.csv"])
def test_gate_unwritable_temporary_directory_reports_io_error(cli, monkeypatch, arguments):
    Path("utf16.csv").write_text(Path("new.csv").read_text(), encoding="utf-16")
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", "absent")
        result = cli(*arguments.split())
    assert result.code in (1, 2)
    assert "TMPDIR" in result.out + result.err


@posix_only
@pytest.mark.usefixtures("project")
def test_gate_failed_temporary_write_reports_io_error():
    script = f"ulimit -f 1; {shlex.join(COMMAND)} gate /dev/stdin"
    export = Path("new.csv").read_bytes() * 2
    result = subprocess.run(script, shell=True, input=export, capture_output=True)
    assert result.returncode == 2
    assert b"TMPDIR" in result.stderr


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    "arguments",
    [
        "accept new.csv --case c10",
        "accept new.csv --case c10 --suite a",
        "init 0.csv --add",
        "init 0.csv --refresh",
        "init 0.csv --force",
        "init --add",
        "init --refresh",
    ],
)
def test_baseline_concurrent_change_is_not_overwritten(cli, monkeypatch, arguments):
    write_all, expected = outputs.write_all, {}

    def write_after_other_command(*args, **kwargs):
        monkeypatch.setattr(outputs, "write_all", write_all)
        assert cli("accept", write_run("other.csv", 20), "--case", "c20").code == 0
        expected.update({path: path.read_bytes() for path in Path().iterdir()})
        write_all(*args, **kwargs)

    monkeypatch.setattr(outputs, "write_all", write_after_other_command)
    result = cli(*arguments.split())
    assert result.code == 2
    assert "another process changed it" in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == expected
    assert cli(*arguments.split()).code == 0


def test_lock_excludes_second_writer_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "_LOCK_TIMEOUT_SECONDS", 0)
    path = tmp_path / "baseline.json"
    with locking.lock_unchanged([path], {}), pytest.raises(InputError, match="held its lock"):
        outputs.write_all({path: [b"{}"]}, snapshot={})
    outputs.write_all({path: [b"{}"]}, snapshot={})
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize("distance", [1, 7])
@pytest.mark.parametrize("scores", ["[1, 1, 1, 1, 1]", "[0]"])
def test_baseline_duplicate_line_is_rejected(cli, distance, scores):
    lines = BASELINE.read_text().splitlines()
    index = next(n for n, line in enumerate(lines) if '"label"' in line)
    lines.insert(index + distance, lines[index].replace("[1, 1, 1, 1, 1]", scores))
    BASELINE.write_text("\n".join(lines))
    result = cli("gate", "new.csv")
    assert result.code == 2
    assert f"line {index + distance + 1}: the case" in result.err
    assert f"duplicate of line {index + 1}" in result.err


def reload_baseline(baseline, directory):
    (directory / BASELINE).write_bytes(b"".join(baseline.iter_json_chunks()))
    return load_run(directory / BASELINE)


@pytest.mark.parametrize(
    "fields",
    [
        {"scoring": ["x", "y"]},
        {"reference": ["x", "y"]},
        {"slices": {"topic": ["x", "y"]}},
        {"variants": ["x", "y"]},
    ],
)
def test_baseline_distinct_lines_of_one_case_are_kept(tmp_path, fields):
    assert reload_baseline(pool([build_run([1, 0], ids="aa", **fields)]), tmp_path).cases.id == [
        "a",
        "a",
    ]


def test_accept_merges_lines_that_only_a_removed_metric_distinguished(tmp_path):
    old = build_run({"q": [1, 0], "removed": [1, 1]}, ids="aa")
    old.cases.columns["removed"] = build_run([1, 1], scoring=["x", "y"]).cases.columns["q"]
    baseline = accept(build_run([1, 0], ids="aa"), pool([old]), force=True).baseline
    [line] = reload_baseline(baseline, tmp_path).stored.cases
    assert line["scores"] == {"q": [1, 0]}


def build_sparse_file(layout, row_count, metric_count):
    names = [f"accuracy_{n % metric_count}" for n in range(row_count)]
    rows = list(enumerate(names))
    records = [{"id": f"c{n}", name: 1} for n, name in rows]
    match layout:
        case "lines.jsonl":
            return "\n".join(map(json.dumps, records))
        case "list.json":
            return json.dumps(records)
        case "nested.json":
            return json.dumps([{"id": f"c{n}", "scores": {name: 1}} for n, name in rows])
        case "named.json":
            return json.dumps(
                [{"id": f"c{n}", "scores": [{"name": name, "score": 1}]} for n, name in rows]
            )
        case "long.csv":
            return "id,metric,score\n" + "".join(f"c{n},{name},1\n" for n, name in rows)
        case "wide.csv":
            header = ",".join(["id", *names[:metric_count]])
            return header + "".join(f"\nc{n},1" + "," * (metric_count - 1) for n, _ in rows)
    cases = [{"label": "c", "id": f"c{n}", "scores": {name: [1]}} for n, name in rows]
    head = {"baseline_version": 1, "producer": {"name": "table", "version": "1"}}
    return json.dumps(
        head | {"metrics": {name: {"role": "score"} for name in names}, "cases": cases}
    )


@pytest.mark.parametrize(
    "layout",
    ["lines.jsonl", "list.json", "nested.json", "named.json", "long.csv", "wide.csv", "base.json"],
)
def test_score_limit_applies_before_columns_are_allocated(tmp_path, monkeypatch, layout):
    row_count, metric_count = 6_000, 1_000
    monkeypatch.setattr(limits, "SCORE_CELLS", (row_count - 1) * metric_count)
    path = tmp_path / layout
    load_run(write_run(tmp_path / "small.csv"))  # Imports must not count toward the peak.
    path.write_text(build_sparse_file(layout, row_count, metric_count))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="past the limit"):
            load_run(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4 * limits.SCORE_CELLS  # A stored score takes 8 bytes.


def test_buffered_sparse_rows_keep_their_order():
    rows = [{f"m{n % 500}": n} for n in range(1_000)]
    assert [row for batch in iter_batches_within_score_limit(rows, list) for row in batch] == rows
