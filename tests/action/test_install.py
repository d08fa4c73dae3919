"""The install, from an index on loopback."""

import re
import shutil
import subprocess
import zipfile

import pytest

from action.composite import ROOT
from action.fake_job import PASSING_GATE


def test_environment_on_second_gate_is_reused(job):
    step = job.run()
    assert (step.code, step.log) == (0, "")
    assert job.read_invocation()[0].startswith(str(job.temp_directory))
    shutil.rmtree(job.index)
    assert job.run().code == 0


def test_environment_with_changed_source_is_not_reused(job):
    job.run()
    job.set_gate(PASSING_GATE + "sys.exit(1)")
    assert job.run().code == 1


def test_install_with_pip_and_uv_config_follows_only_pip(job, tmp_path):
    settings = tmp_path / "pip.conf"
    settings.write_text(f"[global]\nindex-url = {job.url}/absent\n[install]\nindex-url = {job.url}")
    (job.workspace / "uv.toml").write_text("not TOML")
    step = job.run(PIP_CONFIG_FILE=str(settings), PIP_INDEX_URL="", UV_CONSTRAINT="absent.txt")
    assert (step.code, step.log) == (0, "")


def test_install_with_no_index_uses_find_links(job):
    (job.workspace / "pip.py").write_text("raise SystemExit(9)")
    links = " ".join(str(job.index / name) for name in ("needed", "uv", "backend"))
    variables = {"PIP_INDEX_URL": f"{job.url}/absent", "PIP_REQUIRE_VIRTUALENV": "1"}
    step = job.run(PIP_NO_INDEX="1", PIP_FIND_LINKS=links, **variables)
    assert step.code == 0, step.log


def test_install_with_extra_index_searches_it(job):
    step = job.run(PIP_INDEX_URL=f"{job.url}/absent", PIP_EXTRA_INDEX_URL=job.url)
    assert step.code == 0, step.log


def test_install_with_newer_backend_on_index_uses_pin(job):
    job.publish_wheel("backend", {"backend.py": "exit(9)"}, version=2)
    assert job.run().code == 0


def test_install_with_workspace_on_pythonpath_ignores_it(job):
    (job.workspace / "backend.py").write_text("exit(9)")
    assert job.run(PYTHONPATH=str(job.workspace)).code == 0


@pytest.mark.parametrize("package", ["needed", "backend", "uv"])
def test_install_with_hash_mismatch_fails(job, stale_reports, package):
    stale_reports[0].write_text('{"passed": true}')
    with zipfile.ZipFile(job.index / package / f"{package}-1-py3-none-any.whl", "a") as wheel:
        wheel.writestr("extra.py", "")
    # Without the index's hashes, only the pins can detect the change.
    page = job.index / package / "index.html"
    page.write_text(re.sub(r"#sha256=\w+", "", page.read_text()))
    step = job.run()
    assert (step.code, step.outputs["exit-code"], step.outputs["passed"]) == (2, "2", "false")
    assert "could not be installed" in step.summary
    assert re.search("Hash mismatch|DO NOT MATCH THE HASHES", step.summary)
    assert [path for path in stale_reports if path.exists()] == stale_reports[:1]
    assert not list(job.temp_directory.glob("*/ready"))


def test_install_with_plugin_keeps_pinned_versions(job):
    job.publish_wheel("needed", {"needed.py": "exit(9)"}, version=2)
    job.publish_wheel("helper", {"helper.py": ""})
    job.publish_wheel("mine", {"mine.py": "import helper"}, dependencies=["needed", "helper"])
    job.set_gate("import mine" + PASSING_GATE)
    step = job.run({"plugins": "mine==1"})
    assert step.code == 0, step.log
    assert job.run().code == 3


@pytest.mark.parametrize("dependency", ["evalforge-ci", "needed>1"])
def test_install_with_conflicting_plugin_fails(job, dependency):
    job.publish_wheel("needed", {"needed.py": ""}, version=2)
    job.publish_wheel("evalforge_ci", {"unrelated.py": ""})
    job.publish_wheel("mine", {"mine.py": ""}, dependencies=[dependency])
    step = job.run({"plugins": "mine"})
    assert step.code == 2
    assert "`plugins` could not be installed" in step.summary
    assert "No solution found" in step.summary


@pytest.mark.parametrize(
    "gate", ["", "import absent", "exit(3)", "import os; os.kill(os.getpid(), 9)"]
)
def test_gate_without_report_gives_no_verdict(job, gate):
    job.set_gate(gate)
    step = job.run()
    assert (step.code, step.outputs["exit-code"], step.outputs["passed"]) == (3, "3", "false")


def test_command_output_in_later_step_is_executable(action, workspace):
    command = [action().outputs["command"], "convert", "candidate.json", "-o", "run.json"]
    subprocess.run(command, cwd=workspace, check=True)
    assert action(candidate="run.json").code == 0


def test_runtime_pins_for_every_package_have_hashes():
    """The install has no --require-hashes, so uv would accept a pin without one."""
    pins = (ROOT / "requirements" / "runtime.txt").read_text().replace("\\\n", "").splitlines()
    assert [pin for pin in pins if not re.match(r"\S+==\S+ .*--hash=sha256:", pin)] == []


def test_install_with_plugin_directory_loads_plugin(action, workspace):
    shutil.copytree(ROOT / "examples" / "plugin", workspace / "my plugin")
    step = action(plugins="./my plugin")
    assert step.code == 0, step.log
    assert "badge" in subprocess.check_output([step.outputs["command"], "plugins"], text=True)
