"""Times whole processes in turn and prints ratios. Run it with `nox -s bench`."""

import argparse
import os
import shutil
import statistics
from pathlib import Path

from repository import create_repository
from routes import (
    FORMATS,
    TYPICAL_CASE_COUNT,
    build_command_workloads,
    build_gate_workload,
    build_run_workload,
)
from timing import (
    EVALFORGE,
    SCRIPT_DIRECTORY,
    build_init_command,
    build_python_command,
    convert_export,
    format_size,
    generate_input,
    measure,
    measure_once,
)

EXAMPLES = SCRIPT_DIRECTORY.parents[1] / "examples"
LOAD_AND_DUMP = "import json, sys\nfor p in sys.argv[1:]: json.dumps(json.load(open(p)))"
RAGAS_METRICS = (
    *("faithfulness", "context_recall", "factual_correctness(mode=f1)"),
    *("noise_sensitivity(mode=relevant)", "noise_sensitivity(mode=irrelevant)"),
    *("non_llm_context_precision_with_reference", "rouge_score(mode=fmeasure)"),
)


def build_convert_command(path):
    return [EVALFORGE, "convert", path, "-o", "out.json"]


class Bench:
    def __init__(self, directory, peer, rounds):
        self.directory, self.peer, self.rounds = directory, peer, rounds

    def measure_peer_ratios(self):
        metrics = [word for name in RAGAS_METRICS for word in ("--metric", name)]
        for name, count, flags in (
            ("promptfoo", 40_000, []),
            ("deepeval", 45_000, ["--producer-version", "4.2.2"]),
            ("ragas", 100_000, ["--producer-version", "0.4.3", *metrics]),
        ):
            path = generate_input(self.directory, name, count)
            peer_command = [self.peer, "import", name, path, "--output", "peer.json", *flags]
            cost, peer = measure(build_convert_command(path), peer_command, rounds=self.rounds)
            print(
                f"{name}, {count:,} rows, {format_size(path)}: "
                f"{peer.seconds / cost.seconds:.1f}x the peer's speed, "
                f"{cost.megabytes / peer.megabytes:.2f} of its memory "
                f"({cost.seconds:.2f} s and {peer.seconds:.2f} s)"
            )
        files = [generate_input(self.directory, kind, 100_000) for kind in ("ragas_nan", "ragas")]
        with_nan, clean = measure(*map(build_convert_command, files), rounds=self.rounds)
        print(f"ragas with bare NaN: {with_nan.seconds / clean.seconds:.2f}x a clean file's time")

    def measure_start_up(self):
        def build_gate_command(program):
            files = EXAMPLES / "strict-comparison"
            owner = "evalforge" if program == EVALFORGE else "peer"
            reports = [
                f"--{name}={owner}.{name}" for name in ("json", "junit", "sarif", "markdown")
            ]
            rules = ["-b", files / "baseline.json", "-p", files / "policy.json"]
            return [program, "gate", files / "candidate.json", *rules, *reports]

        files = shutil.copytree(
            EXAMPLES / "promptfoo", self.directory / "small", dirs_exist_ok=True
        )
        init_command, baseline, policy = build_init_command(
            [files / "baseline.json", files / "rerun.json"]
        )
        measure_once(init_command)
        typical_gate = [EVALFORGE, "gate", files / "regressed.json", "-b", baseline, "-p", policy]
        peer, *costs = measure(
            build_gate_command(self.peer), build_gate_command(EVALFORGE), typical_gate, rounds=41
        )
        for name, cost in zip(("four reports", "a 40-case export"), costs, strict=True):
            ratio = cost.seconds / peer.seconds
            print(f"small gate, {name}: {ratio:.2f} of the peer's time ({cost.seconds:.3f} s)")

    def measure_run_overhead(self):
        workload = build_run_workload(create_repository(self.directory, 500))
        seconds = statistics.median(workload.measure_cli().seconds for _ in range(self.rounds))
        print(f"run --against, 500 cases, an evaluator that copies a file: {seconds:.2f} s")

    def measure_streaming(self):
        for kind in ("promptfoo_lines", "ragas_lines", "ragas_csv"):
            path = generate_input(self.directory, kind, 150_000, FORMATS[kind][1])
            cost = measure_once(build_convert_command(path))
            print(
                f"{kind}, {format_size(path)}: peak {cost.megabytes:.0f} MB ({cost.seconds:.1f} s)"
            )
            path.unlink()

    def measure_large_gates(self):
        """Compare large gates with `json` loading and dumping the same files."""
        [start] = measure([EVALFORGE, "--version"], rounds=self.rounds)

        def compare(name, candidate, baselines):
            gate = [
                EVALFORGE,
                "gate",
                candidate,
                *(f"--baseline={baseline_run}" for baseline_run in baselines),
                "--json=gate.json",
            ]
            cost, stdlib = measure(
                gate, build_python_command(LOAD_AND_DUMP, candidate, *baselines), rounds=3
            )
            ratio = (cost.seconds - start.seconds) / stdlib.seconds
            print(f"{name}: {ratio:.2f}x json ({cost.seconds:.2f} s, {cost.megabytes:.0f} MB)")

        for kind in ("table", "suite"):
            exports = [
                generate_input(self.directory, kind, 100_000, ".csv", seed) for seed in range(1, 7)
            ]
            candidate, *baselines = map(convert_export, reversed(exports))
            init_command, baseline, _ = build_init_command(exports[:5])
            print(f"{kind}, init from 5 x 100,000: {measure_once(init_command).seconds:.2f} s")
            compare(f"{kind}, 100,000 cases, a baseline of five runs", candidate, [baseline])
            compare(f"{kind}, 100,000 cases, -b five times", candidate, baselines)
            candidate, baseline_run = (
                convert_export(generate_input(self.directory, kind, 200_000, ".csv", n))
                for n in (2, 1)
            )
            compare(f"{kind}, 200,000 cases, one run", candidate, [baseline_run])

    def measure_many_metrics(self):
        for metrics in (10, 20, 40):
            runs = [
                generate_input(self.directory, f"wide_{metrics}", 5_000, ".csv", n)
                for n in range(1, 6)
            ]
            [cost] = measure(build_init_command(runs)[0], rounds=3)
            print(f"init, 5 runs of 5,000 cases, {metrics} metrics: {cost.seconds:.2f} s")

    def measure_growth(self):
        """Measure each format and command at 1x and 10x its typical size, by each interface."""
        build_gate_workload(generate_input(self.directory, "suite", 100, ".csv")).measure_action(
            self.directory
        )  # Installs the Action.
        print("work | rows | command s | API s | Action s | MB")
        for kind, (count, suffix) in FORMATS.items():
            for rows in (count, 10 * count):
                self.print_row(
                    f"gate {kind}",
                    rows,
                    build_gate_workload(generate_input(self.directory, kind, rows, suffix)),
                )
        for count in (TYPICAL_CASE_COUNT, 10 * TYPICAL_CASE_COUNT):
            for name, workload in build_command_workloads(self.directory, count).items():
                self.print_row(name, count, workload)

    def print_row(self, name, rows, workload):
        cost, action = workload.measure_cli(), "-"
        if workload.action is not None:
            action = f"{workload.measure_action(self.directory):.2f}"
        print(
            f"{name} | {rows:,} | {cost.seconds:.2f} | {workload.measure_api():.2f} | {action} | "
            f"{cost.megabytes:.0f}"
        )


if __name__ == "__main__":
    parts = ["peer_ratios", "start_up", "run_overhead", "large_gates", "many_metrics"]
    parts += ["growth", "streaming"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument(
        "--directory", type=Path, required=True, help="where generated inputs are cached"
    )
    parser.add_argument("--peer", type=Path, required=True, help="the peer's command")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    bench = Bench(arguments.directory.resolve(), arguments.peer.absolute(), arguments.rounds)
    os.chdir(bench.directory)
    for part in arguments.parts:
        getattr(bench, f"measure_{part}")()
