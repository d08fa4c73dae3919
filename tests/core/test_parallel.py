"""Reading and pooling several runs, serially and in a forked process."""

import json
import sys
from pathlib import Path

import pytest

from evalforge_core import InputError, gate_files, init_files, load_run, parallel, pool
from evalforge_core.report import builder
from support import team

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def enable_fork(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("it forks only on Linux")

    def enable():
        monkeypatch.setattr(parallel, "_has_spare_core", lambda: True)
        monkeypatch.setattr(parallel, "_is_large_file", lambda path: True)
        monkeypatch.setattr(builder, "_MIN_PARALLEL_ROWS", 0)

    return enable


def test_pool_of_five_reruns_keeps_five_scores_per_case():
    baseline = pool(list(map(load_run, team.write_reruns())))
    assert {len(record["scores"]["accuracy"]) for record in baseline.stored.cases} == {5}


def test_forked_gate_and_init_match_serial_results(enable_fork):
    runs, candidate = team.write_reruns(), team.write_results(failing=range(8))
    serial_results = gate_files(candidate, runs), init_files(runs).baseline.to_json()
    enable_fork()
    assert (gate_files(candidate, runs), init_files(runs).baseline.to_json()) == serial_results


def test_error_in_child_process_names_its_file(enable_fork):
    runs = team.write_reruns()
    Path(runs[-1]).write_text('id,accuracy\n"cut short')
    enable_fork()
    with pytest.raises(InputError) as caught:
        init_files(runs)
    assert caught.value.file == runs[-1]


@pytest.mark.parametrize(
    "change",
    [{"lable": "a"}, {"variant": "b"}, {"slices": {"": "c"}}, {"scores": {"accuracy": [True]}}],
)
def test_load_run_with_invalid_later_record_raises(change):
    document = json.loads(pool(list(map(load_run, team.write_reruns()))).to_json())
    document["cases"][20] |= change
    team.BASELINE.write_text(json.dumps(document))
    with pytest.raises(InputError):
        load_run(team.BASELINE)
