"""Each directory of data/field is one kind of defect, with the commands that reproduce it."""

import json
import re
import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest

from support import DATA, read_json

CASE_DIRECTORIES = sorted(case.parent for case in (DATA / "field").glob("*/*/case.json"))


@pytest.mark.parametrize(
    "directory", CASE_DIRECTORIES, ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_field_case_steps_match_expected(directory, cli, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    for step in read_json(directory / "case.json")["steps"]:
        guarded = [*step.get("keeps", []), *step.get("survives", [])]
        before = {name: Path(name).read_bytes() for name in guarded}

        result = cli(*step["run"].split())

        output = result.out + result.err
        if result.code in (1, 2) and "or_asks" in step and step["or_asks"] in output:
            continue
        assert result.code in step.get("exit", [0]), f"{step['run']}\n{output}"
        assert [text for text in step.get("says", []) if text.lower() not in output.lower()] == []
        assert [text for text in step.get("never", []) if text in output] == []
        files = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
        assert all(files.get(name) == before[name] for name in step.get("keeps", []))
        assert all(before[name] in files.values() for name in step.get("survives", []))
        assert_next_steps_run(result.out, cli, tmp_path)
        if result.code == 0 and step.keys() & {"metrics", "unmeasured"}:
            assert_metrics(json.loads(result.out)["metrics"], step)


def assert_next_steps_run(output, cli, directory):
    """Each suggested command without a placeholder works when pasted."""
    for command in re.findall(r":  +evalforge (.+)", output):
        if not re.search(r"COMMAND|OLD-RUN|NEW-RUN", command):
            with tempfile.TemporaryDirectory() as copy:
                shutil.copytree(directory, copy, dirs_exist_ok=True)
                with chdir(copy):
                    result = cli(*shlex.split(command))
            assert result.code < 2, f"{command}\n{result.err}"


def assert_metrics(metrics, step):
    values = {name.lower(): metric["value"] for name, metric in metrics.items()}
    for substring, expected in step.get("metrics", {}).items():
        matches = [value for name, value in values.items() if substring.lower() in name]
        assert pytest.approx(expected, abs=1e-4) in matches, substring
    assert values.keys().isdisjoint(step.get("unmeasured", []))
