"""Gates a scripted project with each real evaluator. Run it with `nox -s evaluators`."""

import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from environment import SCRIPT_DIRECTORY, install, read_code_blocks, run_offline

# For each scenario: the evaluator, and the arguments of `evalforge run`, or None for its recipe.
SCENARIOS = {
    "promptfoo": ("promptfoo", ""),
    "promptfoo-no-description": ("promptfoo", "-c no-description.cjs"),
    "pytest": ("pytest", "v1.0/plain_pytest.py"),
    "pytest-repeat": ("pytest", "v1.0/plain_pytest.py --count 2"),
    "deepeval": ("deepeval", ""),
    "inspect": ("inspect", "task.py@orders"),
    "inspect-two-tasks": ("inspect", "task.py@first_orders task.py@numbered_orders"),
    "lm-eval": ("lm-eval", "--model dummy --tasks lm_eval_task.yaml"),
    "pydantic-evals": ("pydantic-evals", None),
}
GIT = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"


def prepare_run(run, directory, evaluator, arguments):
    """Commit the project to main, and return the command that gates the working tree."""
    (directory / "with_pytest.py").rename(directory / "test_app.py")
    run(f"git init -qb main && git add . && {GIT} commit -qm base && git switch -qc change")
    return f"evalforge run {evaluator} --against main -- {arguments}"


def prepare_recipe(run, directory):
    """Create a baseline, and return the commands on the page of pydantic-evals."""
    script, gate_command, *_ = read_code_blocks("pydantic-evals", "## Rechecks")
    imports = "from shop import app as task\nfrom with_pydantic_evals import dataset\n"
    (directory / "run_evals.py").write_text(imports + script, encoding="utf-8")
    results = Path(gate_command.split()[2])
    for index, events in enumerate(([], ["flake-3"], [], ["flake-11"])):
        create_events(directory, events)
        run(f"python run_evals.py && mv {results} run-{index}{results.suffix}")
    run("evalforge init run-*")
    return f"python run_evals.py && {gate_command}"


def create_events(directory, events):
    """Create the files that control the app and the judge, and reset the call log."""
    for stale in directory.glob("broken-*"):
        stale.unlink()
    for event in events:
        (directory / event).touch()
    (directory / "calls").write_text("")


def list_rechecked_cases(directory):
    """Return the cases that the working tree's app answered more often than case 0."""
    counts = Counter((directory / "calls").read_text().split())
    assert len(counts) == 30, counts
    return {case for case, count in counts.items() if count > counts["0"]}


def check_scenario(evaluator, arguments, bin_directory, directory):
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(SCRIPT_DIRECTORY / "shop", directory)
    run = partial(run_offline, bin_directory=bin_directory, cwd=directory)
    if arguments is None:
        command = prepare_recipe(run, directory)
    else:
        command = prepare_run(run, directory, evaluator, arguments)

    create_events(directory, ["broken-7"])
    output = run(command, exit_codes=[1])
    assert "1 case broke" in output or "2 cases broke" in output, output
    assert list_rechecked_cases(directory) == {"7"}, output

    create_events(directory, ["flake-7", "timeout-20"] if evaluator != "lm-eval" else ["flake-7"])
    output = run(command)
    assert {"7"} <= list_rechecked_cases(directory) <= {"7", "20"}, output


if __name__ == "__main__":
    work_directory, *names = sys.argv[1:]
    root, bin_directories = Path(work_directory).resolve(), {}
    for name, (evaluator, arguments) in SCENARIOS.items():
        if not names or name in names or evaluator in names:
            if evaluator not in bin_directories:
                bin_directories[evaluator] = install(evaluator, root)
            directory = root / f"{name}-rechecks"
            check_scenario(evaluator, arguments, bin_directories[evaluator], directory)
            print(f"{name}: one broken case blocks; a flaky judge passes")
