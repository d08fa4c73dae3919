"""Prints how much faster the Action installs and gates, from a cold cache, than the peer does."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from action.composite import EXAMPLE, PYTHON, run_action

PEER = "evalforge-ci==0.6.0"  # Another project's package, which only this benchmark installs.
FILES = {name: f"{name}.json" for name in ("candidate", "baseline", "policy")}
NO_CACHE_VARIABLES = {"PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def run_action_gate(directory):
    step = run_action(directory, directory / "temp", FILES, NO_CACHE_VARIABLES)
    if step.code:
        sys.exit(step.log)


def run_peer_gate(directory):
    """Install and run the peer. Its venv omits pip, whose installation would add time."""
    venv_directory = directory / "temp"
    reports = ["--json=r.json", "--junit=r.xml", "--sarif=r.sarif", "--markdown=r.md"]
    gate = ["gate", "candidate.json", "--baseline=baseline.json", "--policy=policy.json", *reports]
    for command in (
        [PYTHON, "-m", "venv", "--without-pip", venv_directory],
        [PYTHON, "-m", "pip", "--python", venv_directory / "bin" / "python", "install", PEER],
        [venv_directory / "bin" / "evalforge", *gate],
    ):
        subprocess.run(
            command,
            cwd=directory,
            env=os.environ | NO_CACHE_VARIABLES,
            capture_output=True,
            check=True,
        )


def measure_seconds(run_gate, directory):
    start = time.perf_counter()
    run_gate(directory)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    times = {"the Action": [], "a second gate": [], "the peer": []}
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as temp_directory:
            first, second = (shutil.copytree(EXAMPLE, Path(temp_directory, name)) for name in "ab")
            times["the Action"].append(measure_seconds(run_action_gate, first))
            times["a second gate"].append(measure_seconds(run_action_gate, first))
            times["the peer"].append(measure_seconds(run_peer_gate, second))
    medians = {name: statistics.median(durations) for name, durations in times.items()}
    for name, durations in times.items():
        print(
            f"{name}: median {medians[name]:.2f} s ({min(durations):.2f} to {max(durations):.2f})"
        )
    print(f"cold install and gate: {medians['the peer'] / medians['the Action']:.1f}x as fast")


if __name__ == "__main__":
    main()
