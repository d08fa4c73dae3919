"""Measures how often the built-in policy blocks, by seeded simulation through the gate itself.

Run it with `nox -s error_rates`. It needs the real reruns in ../shared/reruns/, or in the directory
that RERUNS names. Arguments choose tables by name, and DRAWS scales the number of draws. It reports
on the odd-numbered model runs; HALF=0 selects the even-numbered ones, which are for tuning.
"""

import os
import random
import sys
from functools import cache
from multiprocessing import Pool
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from simulation import (  # noqa: E402
    FittedSystem,
    JudgedSystem,
    ReplayedSystem,
    fit_rate_weights,
    read_judged_scores,
    read_pass_counts,
)

from evalforge_core import ConvertOptions, gate, load_run, pool, starter  # noqa: E402
from support import build_run  # noqa: E402

RERUNS = Path(os.environ.get("RERUNS") or ROOT.parent / "shared" / "reruns")
SCALE = float(os.environ.get("DRAWS", 1))
COUNTS = read_pass_counts(RERUNS / "passes-of-ten.csv")[int(os.environ.get("HALF", 1)) :: 2]


@cache
def get_weights():
    return list(map(fit_rate_weights, COUNTS))


def scale_draws(count):
    return max(1, round(count * SCALE))


def format_percent(outcomes):
    outcomes = list(outcomes)
    return f"{100 * sum(outcomes) / len(outcomes):.1f}"


def set_stable(system, count, rate, **options):
    return system.set_rates(count, 0.98, 1, rate, **options)


def break_beside(system, other_rows):
    return None if other_rows is None else set_stable(system, 1, 0)


# Each scenario changes a system, and returns the rows to blame, or None if the draw does not fit.
SCENARIOS = {
    "Unchanged": lambda system: [],
    "Unchanged, one baseline run": lambda system: [],
    "Unchanged, graded": lambda system: [],
    "One case always fails": lambda system: set_stable(system, 1, 0),
    "The same, one baseline run": lambda system: set_stable(system, 1, 0),
    "The same, beside a fix": lambda system: break_beside(system, system.set_rates(1, 0, 0.02, 1)),
    "One stable case fails half the time": lambda system: set_stable(system, 1, 0.5),
    "Three such cases": lambda system: set_stable(system, 3, 0.5),
    "A flaky case now always fails": lambda system: system.set_rates(1, 0.6, 0.9, 0),
    "A 10-point fall over all cases": lambda system: system.lower_mean(0.1),
    "One graded case falls by 2 of 10": lambda system: system.lower_case(2),
    "One graded case falls by 3 of 10": lambda system: system.lower_case(3),
    "The provider breaks three cases": lambda system: set_stable(system, 3, 0, is_external=True),
    "The same and the change a fourth: only that is blamed": lambda system: break_beside(
        system, set_stable(system, 3, 0, is_external=True)
    ),
    "The provider lowers all cases by 10 points": lambda system: system.lower_mean(
        0.1, is_external=True
    ),
}


def simulate_scenario(name, has_control):
    """Return the percentage blocked, the extra evaluations in percent, and the launches."""
    rng, results = random.Random(name), []
    judged_scores = read_judged_scores(RERUNS / "judged/dotnet-unchanged.csv")
    while len(results) < scale_draws(2000 if name.startswith("Unchanged") else 600):
        system = (
            JudgedSystem(rng, judged_scores)
            if "graded" in name
            else FittedSystem(rng, get_weights())
        )
        baseline = pool([system.run() for _ in range(1 if "one baseline" in name else 5)])
        if (rows := SCENARIOS[name](system)) is None:
            continue
        control = system.run_control if has_control else None
        report = gate(
            system.run(is_changed=True), baseline, rerun=system.run_recheck, control=control
        )
        blamed = [int(case.label[1:]) for case in report.cases if case.status == "broken"]
        is_counted = not report.passed and ("is blamed" not in name or blamed == rows)
        results.append((is_counted, system.evaluation_count / system.size, system.launch_count))
    blocks, costs, launches = zip(*results, strict=True)
    return [format_percent(blocks), format_percent(costs), f"{sum(launches) / len(launches):.1f}"]


def build_recheck_row(name):
    return [name, *simulate_scenario(name, has_control=False)]


def build_control_row(name):
    return [name, *simulate_scenario(name, has_control=True)]


def generate_systems(draws, seed, **options):
    rng = random.Random(f"{seed} {sorted(options.items())}")
    return (ReplayedSystem(rng, COUNTS, **options) for _ in range(scale_draws(draws)))


def measure_blocks(draws, run_count, options, *, broken_count=0, drop=0.0, has_rechecks=False):
    def is_blocked(system):
        baseline = pool([system.run() for _ in range(run_count)])
        system.apply_regression(broken_count, drop)
        rerun = system.run_recheck if has_rechecks else None
        return not gate(system.run(is_changed=True), baseline, rerun=rerun).passed

    systems = generate_systems(draws, (run_count, broken_count, drop), **options)
    return format_percent(map(is_blocked, systems))


def build_breaks_row(size, run_count, has_rechecks):
    cells = [
        measure_blocks(
            200 if n else 1000, run_count, {"size": size}, broken_count=n, has_rechecks=has_rechecks
        )
        for n in (0, 1, 2, 4, 6)
    ]
    return [size, run_count, "yes" if has_rechecks else "no", *cells]


def build_noise_row(name, options):
    return [name, *(measure_blocks(500, run_count, options) for run_count in (1, 2, 3, 5))]


def build_drops_row(size):
    return [size, *(measure_blocks(400, count, {"size": size}, drop=0.1) for count in (1, 5))]


def build_stated_drop_row(name, options):
    """Apply the drop that an unchanged run's report states as detectable."""
    cells = []
    for run_count in (1, 2, 5):
        outcomes = []
        for system in generate_systems(150, ("stated", run_count), **options):
            baseline = pool([system.run() for _ in range(run_count)])
            if drop := gate(system.run(), baseline).checks[0].interval.detectable_drop:
                system.apply_regression(drop=drop)
                outcomes.append(not gate(system.run(is_changed=True), baseline).passed)
        cells.append(format_percent(outcomes) if len(outcomes) > 20 * SCALE else "none")
    return [name, *cells]


def build_claims_row(size, run_count):
    """Break as many cases as `init` says that the gate catches."""
    outcomes = {False: [], True: []}
    for system in generate_systems(200, ("claims", run_count), size=size):
        initial = starter([system.run() for _ in range(run_count)])
        for has_rechecks, count in (
            (False, initial.reach.without),
            (True, initial.reach.with_rechecks),
        ):
            system.apply_regression(count)
            rerun = system.run_recheck if has_rechecks else None
            report = gate(system.run(is_changed=True), initial.baseline, rerun=rerun)
            outcomes[has_rechecks].append(not report.passed)
    return [size, run_count, *map(format_percent, outcomes.values())]


def build_series_row(name):
    paths = sorted((RERUNS / name).glob("run*.csv"))
    scores = paths[0].read_text().splitlines()[0].split(",")[1:]
    runs = [load_run(path, ConvertOptions(higher=scores, id_column="id")) for path in paths]
    blocks = [not gate(run, [other for other in runs if other is not run]).passed for run in runs]
    return [name, f"{sum(blocks)} of {len(runs)}"]


def build_replay_row(has_control):
    """Gate runs 58 to 73 of a real history against runs 52 to 56. Neighbors are the control."""
    lines = (RERUNS / "judged/msbuild-history.csv").read_text().splitlines()[1:]
    runs = [
        build_run([float(cell) if cell else None for cell in line.split(",")[2:]], bounds=(0, 10))
        for line in lines
    ]
    blocks = []
    for number in range(58, 74):
        neighbors = sorted(set(range(57, 74)) - {number}, key=lambda other: abs(other - number))
        controls = [runs[other - 1] for other in neighbors[:4]] if has_control else []
        blocks.append(not gate(runs[number - 1], pool(runs[51:56]), controls=controls).passed)
    return ["yes" if has_control else "no", f"{sum(blocks)} of {len(blocks)}"]


SLICED = {"metrics": 5, "slices": 10}
NOISE = {
    "1 pass/fail metric": {},
    "1 pass/fail, 2% timeouts": {"timeouts": 0.02},
    "1 pass/fail, 10 slices, 2% timeouts": {"slices": 10, "timeouts": 0.02},
    "5 pass/fail": {"metrics": 5},
    "5 pass/fail, 10 slices, 2% timeouts": SLICED | {"timeouts": 0.02},
    "5 graded, 10 slices": SLICED | {"kind": "graded"},
    "5 graded, 10 slices, 0.5% timeouts": SLICED | {"kind": "graded", "timeouts": 0.005},
    "5 graded, 10 slices, 2% timeouts": SLICED | {"kind": "graded", "timeouts": 0.02},
    "5 rated 1 to 5, 10 slices, 2% timeouts": SLICED | {"kind": "rated", "timeouts": 0.02},
}
STATED = {
    f"{size} cases, {metrics} {kind}": {"size": size, "kind": kind, "metrics": metrics}
    for kind in ("pass/fail", "graded", "rated")
    for size, metrics in ((20, 1), (50, 1), (50, 3), (200, 1))
}
COST_HEADER = ["Blocked", "Extra evaluations", "Launches"]
SIZES = ((20, 5), (50, 1), (50, 3), (50, 5), (200, 5))
TABLES = {
    "rechecks": (["With rechecks", *COST_HEADER], build_recheck_row, list(zip(SCENARIOS))),
    "control": (["With a control", *COST_HEADER], build_control_row, list(zip(SCENARIOS))),
    "breaks": (
        ["Cases", "Baseline runs", "Rechecks", "Unchanged", "1 broken", "2", "4", "6"],
        build_breaks_row,
        [(*size, has_rechecks) for size in SIZES for has_rechecks in (False, True)],
    ),
    "noise": (
        ["Unchanged, 50 cases", "1 run", "2", "3", "5"],
        build_noise_row,
        list(NOISE.items()),
    ),
    "drops": (["10-point drop: cases", "1 run", "5"], build_drops_row, [(50,), (200,)]),
    "stated": (["Stated drop", "1 run", "2", "5"], build_stated_drop_row, list(STATED.items())),
    "claims": (
        ["Cases", "Runs", "As many as init says", "With rechecks"],
        build_claims_row,
        [(20, 5), (50, 2), (50, 3), (50, 5), (200, 5)],
    ),
    "series": (["Real series", "Blocked"], build_series_row, [("agent",), ("rag",)]),
    "replay": (["Control", "Blocked"], build_replay_row, [(False,), (True,)]),
}

if __name__ == "__main__":
    with Pool() as workers:
        for table in sys.argv[1:] or TABLES:
            header, build_row, arguments = TABLES[table]
            lines = [header, ["---"] * len(header), *workers.starmap(build_row, arguments, 1)]
            print(
                "", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True
            )
