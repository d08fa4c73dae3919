"""The project's workflow and those in the recipes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from action.composite import ACTION, ROOT

PLACEHOLDER = "OWNER/evalforge@COMMIT"


@pytest.fixture
def repository(tmp_path):
    """The recipes call the Action beside them here, so that their inputs are checked too."""
    workflows = tmp_path / ".github" / "workflows"
    shutil.copytree(ROOT / ".github" / "workflows", workflows)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".git").mkdir()
    for page in (ROOT / "docs").glob("*.md"):
        blocks = re.findall(r"```yaml\n(name: .*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for index, block in enumerate(block for block in blocks if "\njobs:" in block):
            text = block.replace(
                f"uses: {PLACEHOLDER}", "uses: ./ # zizmor: ignore[self-repository]"
            )
            (workflows / f"{page.stem}-{index}.yml").write_text(text, encoding="utf-8")
    assert len(list(workflows.iterdir())) >= 3
    return tmp_path


def run_linter(directory, *command):
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return result.returncode and result.stdout + result.stderr


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_on_workflows_reports_nothing(repository):
    assert not run_linter(repository, "actionlint")


def test_zizmor_on_action_and_workflows_reports_nothing(repository):
    zizmor = Path(sys.executable).with_name("zizmor")
    files = ["action.yml", *repository.glob(".github/workflows/*")]
    assert not run_linter(repository, zizmor, "--offline", "--strict-collection", *files)


def test_third_party_actions_in_all_files_are_pinned(repository):
    for path in (ROOT / "action.yml", *repository.glob(".github/workflows/*")):
        for name in re.findall(r"uses: (\S+)", path.read_text(encoding="utf-8")):
            assert re.fullmatch(r"\./|[\w/-]+@[0-9a-f]{40}", name)


def test_inputs_in_gate_step_are_passed_only_as_variables():
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    assert {k: v for k, v in steps[-1]["env"].items() if k != "EVALFORGE_PYTHON"} == {
        f"EVALFORGE_INPUT_{name.upper().replace('-', '_')}": f"${{{{ inputs.{name} }}}}"
        for name in ACTION["inputs"]
    }


def test_manual_for_each_input_and_output_has_entry():
    manual = (ROOT / "docs" / "action.md").read_text(encoding="utf-8")
    assert [
        name for name in ACTION["inputs"] | ACTION["outputs"] if f"`{name}`" not in manual
    ] == []


def test_gitlab_recipe_on_any_result_uploads_junit_report():
    manual = (ROOT / "docs" / "gitlab.md").read_text(encoding="utf-8")
    job = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["evalforge"]
    assert job["artifacts"]["when"] == "always"
    assert f"--junit {job['artifacts']['reports']['junit']}" in job["script"][-1]
