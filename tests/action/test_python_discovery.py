"""How the Action selects its interpreter: the tool cache, then PATH, then setup-python."""

import os
import shutil

import pytest

from action.composite import ACTION, PYTHON, ROOT, run_script

FIND_STEP, SETUP_STEP, _ = ACTION["runs"]["steps"]
VERSION_PATCH = """
import collections, sys, sysconfig
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = {is_free_threaded}
Version = collections.namedtuple("Version", "major minor micro releaselevel serial")
sys.version_info = Version(3, {minor}, 0, "{release_level}", 0)
sys.executable = "{path}"
"""


def write_fake_python(path, minor=15, release_level="final", is_free_threaded=0):
    """Write an executable that runs its last argument as the described Python would."""
    patch = VERSION_PATCH.format(
        path=path, minor=minor, release_level=release_level, is_free_threaded=is_free_threaded
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/bash\nexec "{PYTHON}" -I -c \'{patch}\'"${{!#}}"\n')
    path.chmod(0o755)
    return str(path)


def find_python(variables):
    result = run_script(FIND_STEP["run"], ROOT, variables | {"GITHUB_ACTION_PATH": ROOT})
    assert (result.code, result.log, result.job_changes) == (0, "", "")
    return result.outputs.get("python-path")


@pytest.fixture
def no_python(tmp_path):
    """Variables for a runner with an empty PATH directory and an empty tool cache."""
    return {"PATH": str(tmp_path / "bin"), "RUNNER_TOOL_CACHE": str(tmp_path / "tool cache")}


def test_find_python_with_tool_cache_prefers_it_to_path(tmp_path, no_python):
    write_fake_python(tmp_path / "bin/python3")
    versions = tmp_path / "tool cache/Python"
    write_fake_python(versions / "3.15.0-rc.1/x64/bin/python3", release_level="candidate")
    write_fake_python(versions / "3.15.0/x64-freethreaded/bin/python3", is_free_threaded=1)
    expected = write_fake_python(versions / "3.15.1/x64/bin/python3")
    assert find_python(no_python) == expected


@pytest.mark.parametrize("name", ["python3.15", "python3", "python"])
def test_find_python_without_tool_cache_searches_path(tmp_path, no_python, name):
    expected = write_fake_python(tmp_path / "bin" / name)
    assert find_python(no_python) == expected


@pytest.mark.parametrize(
    "build", [{"minor": 14}, {"minor": 16}, {"release_level": "alpha"}, {"is_free_threaded": 1}]
)
def test_find_python_with_unsupported_build_outputs_nothing(tmp_path, no_python, build):
    write_fake_python(tmp_path / "bin/python3", **build)
    assert find_python(no_python) is None


def test_action_without_local_python_uses_setup_python(action, no_python):
    assert SETUP_STEP["with"] == {"python-version": "3.15", "update-environment": False}
    step = action(no_python, setup_python=PYTHON)
    assert (step.code, step.job_changes) == (0, ""), step.log


@pytest.mark.parametrize("setup_python", ["", shutil.which("false"), os.devnull])
def test_action_without_working_python_gives_no_verdict(action, workspace, no_python, setup_python):
    step = action(no_python, setup_python=setup_python, sarif="baseline.json")
    assert (step.code, step.outputs["exit-code"], step.outputs["passed"]) == (2, "2", "false")
    assert step.outputs["status"] == "not_evaluated"
    assert "actions/setup-python" in step.log
    assert "NO VERDICT" in step.summary
    assert (workspace / "baseline.json").exists()
