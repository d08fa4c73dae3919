"""Times whole processes, and caches the inputs that they read."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
EVALFORGE = Path(sys.executable).with_name("evalforge")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure_once(command):
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    can_block = "gate" in command or "run" in command
    if os.waitstatus_to_exitcode(status) not in ((0, 1) if can_block else (0,)):
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def measure(*commands, rounds):
    """Return the median cost of each of `commands` over `rounds` interleaved runs."""
    costs = [list(map(measure_once, commands)) for _ in range(rounds)]
    return [
        Cost(*map(statistics.median, zip(*samples, strict=True)))
        for samples in zip(*costs, strict=True)
    ]


def build_python_command(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def generate_input(directory, kind, count, suffix=".json", seed=1):
    # Generated in a subprocess: a child's peak memory starts at its parent's.
    path = directory / f"{kind}-{count}-{seed}{suffix}"
    if not path.exists():
        temp_path = path.with_suffix(".tmp")
        command = [
            sys.executable,
            SCRIPT_DIRECTORY / "inputs.py",
            kind,
            temp_path,
            str(count),
            str(seed),
        ]
        subprocess.run(command, check=True)
        temp_path.rename(path)
    return path


def convert_export(export):
    path = export.with_name(f"{export.stem}.artifact.json")
    measure_once([EVALFORGE, "convert", export, "-o", path])
    return path


def build_init_command(runs):
    """Return the `init` command for `runs`, and the baseline and policy paths that it writes."""
    baseline, policy = (
        runs[0].with_suffix(suffix) for suffix in (".baseline.json", ".policy.yaml")
    )
    return [EVALFORGE, "init", *runs, "-b", baseline, "-p", policy, "--force"], baseline, policy


def format_size(path):
    return f"{path.stat().st_size / 1e6:,.0f} MB"
