"""Measures `history` and `bisect`: accuracy beside Apache Otava and git, and time beside `json`.

Run it with `nox -s history`. It needs the real reruns in ../shared/reruns/, or in the directory
that RERUNS names.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean

from repository import run_git
from timing import EVALFORGE, SCRIPT_DIRECTORY, build_python_command

from evalforge_core import ConvertOptions, load_history, load_run, record_run
from evalforge_core.gc_control import disable_gc
from evalforge_core.history.bisect import Commit, bisect_commits
from evalforge_core.history.records import write_record
from evalforge_core.stats.change_points import find_changes

RERUNS = Path(os.environ.get("RERUNS") or SCRIPT_DIRECTORY.parents[2] / "shared" / "reruns")
OTAVA = """import json, sys
from otava.analysis import compute_change_points as compute
print(json.dumps([[int(p.index) for p in compute(s)[0]] for s in json.load(sys.stdin)]))"""
LOAD_JSON = """import json, pathlib, sys
[json.loads(path.read_bytes()) for path in pathlib.Path(sys.argv[1]).iterdir()]"""
# `git bisect run` passes a commit if it precedes $1 and the next draw in the file $2 is "pass".
GIT_TEST = """set -- "$1" "$2" "$(git log -1 --format=%s)"; echo >> "$2.count"
test "$3" -lt "$1" && test "$(sed -n "$(wc -l < "$2.count")p" "$2")" = pass"""
SERIES_COUNT, SERIES_LENGTH, STEP_TOLERANCE = 200, 100, 3
COMMIT_COUNT, PASS_RATE, BISECTION_COUNT = 64, 0.9, 640
CASE_COUNT, START_TIME = 500, datetime(2020, 1, 1, tzinfo=UTC)
WORKLOADS = [
    *(("pass-fail", count) for count in (100, 1000, 2000)),
    *((kind, 1000) for kind in ("missing-scores", "latency-cost", "added-cases")),
]


def generate_correlated_noise(rng):
    value = rng.gauss()
    return [value := 0.4 * value + 0.917 * rng.gauss() for _ in range(SERIES_LENGTH)]


def create_generator(get_value):
    return lambda rng: [get_value(rng, run) for run in range(SERIES_LENGTH)]


# Each generator, and the runs at which a reported point is a detection. Without any, it is false.
STEP_RUNS = range(50 - STEP_TOLERANCE, 51 + STEP_TOLERANCE)
SYNTHETIC_SERIES = {
    "no change, normal noise": (create_generator(lambda rng, _: rng.gauss()), None),
    "no change, correlation 0.4": (generate_correlated_noise, None),
    "no change, 3% outliers of 6 SD": (
        create_generator(lambda rng, _: rng.gauss() - 6 * (rng.random() < 0.03)),
        None,
    ),
    "step of 1 SD": (create_generator(lambda rng, run: rng.gauss() - (run >= 50)), STEP_RUNS),
    "step of 2 SD": (create_generator(lambda rng, run: rng.gauss() - 2 * (run >= 50)), STEP_RUNS),
    "slide of 3 SD": (
        create_generator(lambda rng, run: rng.gauss() - 3 * run / SERIES_LENGTH),
        range(SERIES_LENGTH),
    ),
}


def measure_process_cpu(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return usage.ru_utime + usage.ru_stime


def measure_call_cpu(function, directory):
    start = time.process_time()
    function(directory)
    return time.process_time() - start


@disable_gc()  # As `load_history` does.
def load_json_files(directory):
    return [json.loads(path.read_bytes()) for path in directory.iterdir()]


def generate_columns(rng, kind, rates, has_regression):
    broken = range(len(rates) - 1, -1, -20) if has_regression else ()
    scores = [float(rng.random() < rate and n not in broken) for n, rate in enumerate(rates)]
    if kind == "missing-scores":
        return {"correct": [None if rng.random() < 0.02 else score for score in scores]}
    if kind != "latency-cost":
        return {"correct": scores}
    return {
        "correct": scores,
        "latency_ms": [float(rng.randint(500, 3000)) for _ in rates],
        "cost_usd": [round(rng.uniform(0.001, 0.01), 6) for _ in rates],
    }


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


class Bench:
    def __init__(self, directory, otava, rounds):
        self.directory, self.otava, self.rounds = directory, otava, rounds

    def find_otava_points(self, series):
        """Return the change points of each of `series`, with Otava's default options."""
        command = [self.otava, "-W", "ignore", "-c", OTAVA]
        return json.loads(subprocess.check_output(command, input=json.dumps(series), text=True))

    def measure_real_series(self):
        for name in ("msbuild-history", "dotnet-unchanged"):
            history, commits, means = self.directory / name, [], []
            shutil.rmtree(history, ignore_errors=True)
            for row in csv.DictReader((RERUNS / "judged" / f"{name}.csv").read_text().splitlines()):
                run_time, commit = datetime.fromisoformat(row.pop("date")), row.pop("commit")
                run = write_csv(self.directory / "run.csv", ["id", "quality"], row.items())
                options = ConvertOptions(source_revision=commit, higher=["quality"])
                record_run(run, history, baseline=os.devnull, time=run_time, options=options)
                commits.append(commit)
                means.append(fmean(float(score) for score in row.values() if score))
            results = {
                "EvalForge": [point.run for point in load_history(history).change_points],
                "Otava": self.find_otava_points([means])[0],
            }
            for tool, runs in results.items():
                points = ", ".join(f"{commits[run]} (run {run + 1})" for run in runs)
                print(f"{name}, {tool}: {points or 'none'}")

    def measure_synthetic_series(self):
        print(f"{SERIES_COUNT} series of {SERIES_LENGTH} runs | rate | EvalForge | Otava")
        for name, (generate, expected_runs) in SYNTHETIC_SERIES.items():
            rng = random.Random(name)
            series = [generate(rng) for _ in range(SERIES_COUNT)]
            starts = [[change.start for change in find_changes(values)] for values in series]
            rates = (
                fmean(any(not expected_runs or n in expected_runs for n in runs) for runs in points)
                for points in (starts, self.find_otava_points(series))
            )
            kind = "detections" if expected_runs else "false alarms"
            print(name, kind, *(f"{rate:.1%}" for rate in rates), sep=" | ")

    def measure_bisection(self):
        """Make each commit the first bad one equally often, and give both tools the same draws."""
        repository, draws_path = self.directory / "repository", self.directory / "draws"
        shutil.rmtree(repository, ignore_errors=True)
        repository.mkdir()

        def bisect_with_git(culprit, draws):
            draws_path.write_text("".join("pass\n" if draw else "fail\n" for draw in draws))
            counter = draws_path.with_suffix(".count")
            counter.write_text("")
            run_git(repository, "bisect", "start", commits[-1].hash, commits[0].hash)
            run_git(
                repository, "bisect", "run", "sh", "-c", GIT_TEST, "sh", str(culprit), draws_path
            )
            return [run_git(repository, "rev-parse", "bisect/bad").strip()], len(
                counter.read_text()
            )

        def bisect_with_evalforge(culprit, draws):
            results = iter(draws)
            result = bisect_commits(
                commits, lambda c: {"correct": float(next(results) and int(c.subject) < culprit)}
            )
            return result.commits, result.evaluation_count

        run_git(repository, "init")
        for index in range(COMMIT_COUNT + 1):
            run_git(repository, "commit", "--allow-empty", "-m", str(index))
        log = run_git(repository, "log", "--reverse", "--format=%H %s")
        commits = [Commit(*line.split()) for line in log.splitlines()]
        for tool, bisect in (
            ("bisect", bisect_with_evalforge),
            ("git bisect run", bisect_with_git),
        ):
            rng, outcomes = random.Random(1), []
            for trial in range(BISECTION_COUNT):
                culprit = trial % COMMIT_COUNT + 1
                named, count = bisect(culprit, [rng.random() < PASS_RATE for _ in range(100)])
                outcomes.append((named == [commits[culprit].hash], count))
            rate, mean_count = map(fmean, zip(*outcomes, strict=True))
            print(f"{tool}: {rate:.1%} of {BISECTION_COUNT} correct, {mean_count:.1f} evaluations")

    def generate_history(self, kind, run_count):
        """Return a cached history, in which 5% of the cases break halfway."""
        history = self.directory / f"{kind}-{run_count}"
        if len(list(history.glob("*.json"))) == run_count:
            return history
        shutil.rmtree(history, ignore_errors=True)
        rng = random.Random(1)
        rates = rng.choices([1, 0.9, 0.5, 0], [70, 20, 5, 5], k=CASE_COUNT)
        document = None
        for run in range(run_count):
            absent_count = (run_count - 1 - run) // 10 if kind == "added-cases" else 0
            columns = generate_columns(rng, kind, rates[absent_count:], run >= run_count // 2)
            # Converting every run is slow, so runs of the same cases reuse a converted one.
            if not document or len(document["cases"]["id"]) != CASE_COUNT - absent_count:
                labels = [f"case-{case}" for case in range(absent_count, CASE_COUNT)]
                rows = zip(labels, *columns.values(), strict=True)
                artifact = load_run(write_csv(self.directory / "run.csv", ["id", *columns], rows))
                path = write_record(artifact, history, None, START_TIME)
                document = json.loads(path.read_bytes())
                indexes = {label: index for index, label in enumerate(labels)}
                path.unlink()
            for name, column in document["cases"]["columns"].items():
                cells = columns[name.removeprefix("total_")]
                column["values"] = [cells[indexes[label]] for label in document["cases"]["label"]]
                aggregate = sum if column["role"] == "total" else fmean
                document["metrics"][name]["value"] = aggregate(c for c in cells if c is not None)
            document["run"]["source_revision"] = rng.randbytes(20).hex()
            document["metadata"]["record"]["time"] = (START_TIME + timedelta(run)).isoformat()
            (history / f"{run:05}.json").write_text(json.dumps(document))
        return history

    def measure_speed(self):
        """Print the least CPU time of interleaved rounds. The command's includes its start-up."""
        # An installed package has cached bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(self.directory / "bytecode")
        print("history | runs | API s | API / json | command s | command / json process")
        for kind, run_count in WORKLOADS:
            history = self.generate_history(kind, run_count)
            samples = [
                (
                    measure_call_cpu(load_history, history),
                    measure_call_cpu(load_json_files, history),
                    measure_process_cpu([EVALFORGE, "history", "--history", history]),
                    measure_process_cpu(build_python_command(LOAD_JSON, history)),
                )
                for _ in range(self.rounds)
            ]
            api, loading, command, process = map(min, zip(*samples, strict=True))
            print(
                f"{kind} | {run_count:,} | {api:.3f} | {api / loading:.2f} | "
                f"{command:.3f} | {command / process:.2f}"
            )


if __name__ == "__main__":
    parts = ["real_series", "synthetic_series", "bisection", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument(
        "--directory", type=Path, required=True, help="where generated inputs are cached"
    )
    parser.add_argument("--otava", type=Path, required=True, help="a Python that has apache-otava")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.directory.resolve(), arguments.otava.absolute(), arguments.rounds)
    for part in arguments.parts:
        getattr(bench, f"measure_{part}")()
