"""Reading an export in two processes returns the same run as reading it in one."""

import os
import sys

import pytest

from evalforge_core import ConvertOptions, InputError, load_run, parallel
from evalforge_core.exports import parallel_read
from evalforge_core.exports.rows import Rows
from support import EXPORTS, read_json, write_json

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it forks only on Linux"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]

EXCLUDED = {"expected.json", "filter-no-match.json", "nan-cost-dropped-row.json"}
EXPORT_PATHS = [
    path
    for path in sorted([*EXPORTS.glob("promptfoo/*.json"), *EXPORTS.glob("deepeval/v4.3*.json")])
    if path.name not in EXCLUDED
]


@pytest.fixture
def read_and_compare(monkeypatch):
    def read(path, **options):
        serial_run = load_run(path, ConvertOptions(**options))
        joined, extend = [], Rows.extend
        monkeypatch.setattr(Rows, "extend", lambda *args: joined.append(extend(*args)))
        force_parallel_read(monkeypatch)
        parallel_run = load_run(
            path, ConvertOptions(**options, progress=lambda name, fraction: None)
        )
        assert joined
        assert parallel_run.to_json() == serial_run.to_json()
        assert list(parallel_run.cases.origins.index) == list(serial_run.cases.origins.index)
        return parallel_run

    return read


def force_parallel_read(monkeypatch):
    monkeypatch.setattr(parallel_read, "_MIN_PARALLEL_ROWS", 0)
    monkeypatch.setattr(parallel, "_has_spare_core", lambda: True)


@pytest.mark.parametrize("path", EXPORT_PATHS, ids=lambda path: path.name)
def test_parallel_read_of_real_export_equals_serial(path, read_and_compare):
    read_and_compare(path)


def test_parallel_read_merges_state_from_one_half(read_and_compare, tmp_path):
    rows = read_json(EXPORTS / "promptfoo/baseline.json")["results"]["results"]
    rows[0]["namedScores"]["early"] = rows[-1]["namedScores"]["late"] = 1
    rows[-1]["testCase"]["metadata"] = {"pluginId": "pii", "severity": "low", "topic": "a " * 30}
    run = read_and_compare(write_json(tmp_path / "rows.json", rows), id_column="description")
    assert run.cases.slices.keys() == {"plugin", "strategy", "tags"}


def test_parallel_read_keeps_spans_with_case(read_and_compare, tmp_path):
    cases = read_json(EXPORTS / "deepeval/v4.3.1_baseline.result.json")["test_results"]
    span = {"name": "retrieve", "metrics_data": [{"name": "Step", "score": 1}]}
    path = write_json(tmp_path / "spans.json", [cases[0], span, span, span, cases[1], span])
    assert len(read_and_compare(path).cases.id) == 2


@pytest.mark.parametrize("index", [1, 38])
def test_parallel_read_invalid_row_raises_and_reaps_child(index, monkeypatch, tmp_path):
    rows = read_json(EXPORTS / "promptfoo/baseline.json")["results"]["results"]
    rows[index]["success"] = "perhaps"
    force_parallel_read(monkeypatch)
    children, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: children.append(fork()) or children[-1])
    with pytest.raises(InputError, match=rf"\[{index}\]"):
        load_run(write_json(tmp_path / "rows.json", rows))
    with pytest.raises(ChildProcessError):
        os.waitpid(children[0], os.WNOHANG)


def test_parallel_read_without_fork_runs_serially(monkeypatch):
    def raise_blocking_error():
        raise BlockingIOError

    serial_run = load_run(EXPORTS / "promptfoo/provider-errors.json")
    force_parallel_read(monkeypatch)
    monkeypatch.setattr(os, "fork", raise_blocking_error)
    assert load_run(EXPORTS / "promptfoo/provider-errors.json").to_json() == serial_run.to_json()
