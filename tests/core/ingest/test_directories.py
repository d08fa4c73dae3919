"""An evaluator's output directory is one run; any other directory contains runs."""

import shutil

import pytest

from evalforge_core import InputError, load_run, runs_in
from support import DATA, EXPORTS, get_metric_values
from support.scripted import write_script

pytestmark = pytest.mark.usefixtures("scripted")


def write_output_directory(directory):
    for n in (1, 2):
        write_script(directory / f"part-{n}.json", [{"case": n, "scores": {"q": n - 1}}])
    return directory


def test_load_run_with_output_directory_reads_one_run(tmp_path):
    directory = write_output_directory(tmp_path / "out")
    run = load_run(directory)
    assert (get_metric_values(run)["q"], runs_in(directory)) == (0.5, [directory])
    assert sorted(run.cases.origins.file) == [str(directory / f"part-{n}.json") for n in (1, 2)]


def test_runs_in_with_other_files_lists_only_runs(cli, tmp_path):
    export = EXPORTS / "promptfoo/baseline.json"
    names = ["damaged.json", "job/results.json", "out", "run-2.json", "run-10.json"]
    write_output_directory(tmp_path / "out")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/loop").symlink_to(tmp_path / "job")
    for name in (names[1], *names[3:], ".hidden.json", "evalforge-baseline.json"):
        shutil.copy(export, name)
    for name in ("policy-1.json", "policy-1.yaml"):
        shutil.copy(DATA / "formats" / name, name)
    (tmp_path / "damaged.json").write_text("")
    (tmp_path / "notes.txt").write_text("Nightly runs, kept for a week\n")
    reports = ["--json=r.json", "--junit=r.xml", "--sarif=r.sarif.json", "--html=r.html"]
    assert cli("gate", export, "-b", export, *reports).code == 0

    assert runs_in(tmp_path) == [tmp_path / name for name in names]


def test_load_run_with_directory_requires_exactly_one_run(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        load_run(tmp_path)
    write_script(tmp_path / "a.json", [{}])
    assert get_metric_values(load_run(tmp_path))["q"] == 1
    write_script(tmp_path / "b.json", [{}])
    with pytest.raises(InputError, match="holds 2 runs"):
        load_run(tmp_path)
