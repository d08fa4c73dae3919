"""Coverage-guided fuzzing of the readers. Run it with `nox -s fuzz`.

Each distinct crash is saved in build/fuzz, and belongs in tests/data/fuzz once it is fixed.
"""

import argparse
import faulthandler
import hashlib
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import damage

FINDINGS_DIRECTORY = Path("build/fuzz")
MAX_INPUT_BYTES = 200_000
INPUT_TIMEOUT_SECONDS = 20


def monitor_branches():
    """Return a set that receives each branch of the project's code when it is first taken."""
    branches, monitoring = set(), sys.monitoring

    def record_branch(code, source, destination):
        if "evalforge_" in code.co_filename:
            branches.add((code, source, destination))
        return monitoring.DISABLE

    monitoring.use_tool_id(monitoring.COVERAGE_ID, "fuzz")
    events = monitoring.events.BRANCH_LEFT, monitoring.events.BRANCH_RIGHT
    for event in events:
        monitoring.register_callback(monitoring.COVERAGE_ID, event, record_branch)
    monitoring.set_events(monitoring.COVERAGE_ID, sum(events))
    return branches


def save_finding(target, suffix, content, error):
    cause = error.__cause__ or error
    frames = traceback.extract_tb(cause.__traceback__)[-2:]
    key = hashlib.sha256(f"{type(cause)}{frames}".encode()).hexdigest()[:8]
    path = FINDINGS_DIRECTORY / f"{target}-{key}{suffix}"
    if not path.exists():
        path.write_bytes(content)
        traceback.print_exception(cause, limit=-3)


def fuzz_reader(target, seconds, directory, branches):
    """Mutate the seeds of `target`. An input that takes a new branch becomes a seed."""
    corpus, intact = damage.build_seeds(target), damage.load_intact_run(target, directory)
    rng, deadline, input_count = random.Random(), time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        suffix, content = rng.choice(corpus)
        for _ in range(rng.choice([1, 1, 2, 4])):
            content = damage.mutate_content(content, rng)[:MAX_INPUT_BYTES]
        path, branch_count = directory / f"input{suffix}", len(branches)
        path.write_bytes(content)
        input_count += 1
        faulthandler.dump_traceback_later(INPUT_TIMEOUT_SECONDS, exit=True)
        try:
            damage.check_reader(target, path, intact)
        except Exception as error:
            save_finding(target, suffix, content, error)
        if len(branches) > branch_count:
            corpus.append((suffix, content))
    faulthandler.cancel_dump_traceback_later()
    print(f"{target}: {input_count:,} inputs, {len(corpus)} in the corpus")


def main():
    parser = argparse.ArgumentParser(prog="nox -s fuzz --")
    parser.add_argument("readers", nargs="*", choices=damage.TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_intermixed_args()
    FINDINGS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    branches = monitor_branches()
    for target in arguments.readers or damage.TARGETS:
        sys.monitoring.restart_events()
        branches.clear()
        with tempfile.TemporaryDirectory() as directory:
            fuzz_reader(target, arguments.seconds, Path(directory), branches)
    if findings := list(FINDINGS_DIRECTORY.iterdir()):
        sys.exit(f"{len(findings)} findings in {FINDINGS_DIRECTORY}")


if __name__ == "__main__":
    main()
