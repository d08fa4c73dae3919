"""Simulated systems whose runs are as noisy as real ones."""

import csv
import math
from collections import Counter

from support import build_run

JUDGE_DEVIATIONS = {"graded": 0.1, "rated": 0.12}
RATES = [step / 50 for step in range(51)]


def read_pass_counts(path):
    """For each run of a real model, return how many of ten samples passed on each case."""
    with path.open(newline="") as file:
        return [[int(digit, 16) for digit in row["passes"]] for row in csv.DictReader(file)]


def read_judged_scores(path):
    """Return each case's real scores from 0 to 10, from a file with one row for each run."""
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [
        [float(cell) for cell in column if cell] for column in list(zip(*rows, strict=True))[2:]
    ]


def fit_rate_weights(counts):
    """Fit a distribution over `RATES` to `counts` by expectation maximization."""
    weights = [1.0] * len(RATES)
    groups = [([r**k * (1 - r) ** (10 - k) for r in RATES], n) for k, n in Counter(counts).items()]
    for _ in range(300):
        scales = [n / math.sumprod(weights, likelihoods) for likelihoods, n in groups]
        columns = zip(*(likelihoods for likelihoods, _ in groups), strict=True)
        weights = [w * math.sumprod(scales, c) for w, c in zip(weights, columns, strict=True)]
    return weights


class System:
    """Runs the base revision, or with `is_changed` the candidate. Counts its evaluations."""

    bounds = (0, 1)

    def __init__(self, rng, size, metrics=1, slices=0, timeouts=0.0):
        self.rng, self.size, self.timeouts = rng, size, timeouts
        self.metrics = [f"m{n}" for n in range(metrics)]
        self.topics = {"topic": [f"t{n % slices}" for n in range(size)]} if slices else {}
        self.evaluation_count = self.launch_count = 0

    def run(self, rows=None, *, is_changed=False):
        rows = range(self.size) if rows is None else rows

        def draw_cell(metric, row):
            is_timeout = self.timeouts and self.rng.random() < self.timeouts
            return None if is_timeout else self.draw_score(metric, row, is_changed)

        return build_run(
            {metric: [draw_cell(metric, row) for row in rows] for metric in self.metrics},
            ids=[f"c{row:04}" for row in rows],
            bounds=self.bounds,
            slices={key: [cells[row] for row in rows] for key, cells in self.topics.items()},
        )

    def run_recheck(self, cases, *, is_changed=True):
        self.evaluation_count += len(cases)
        self.launch_count += 1
        return self.run([int(case.label[1:]) for case in cases], is_changed=is_changed)

    def run_control(self, cases):
        return self.run_recheck(cases, is_changed=False)


class FittedSystem(System):
    """Each evaluation is a fresh draw at a rate from a real model's fitted distribution."""

    def __init__(self, rng, all_weights, size=50):
        super().__init__(rng, size)
        self.rates = rng.choices(RATES, rng.choice(all_weights), k=size)
        self.changed_rates = list(self.rates)

    def draw_score(self, metric, row, is_changed):
        return int(self.rng.random() < (self.changed_rates if is_changed else self.rates)[row])

    def set_rates(self, count, low, high, rate, *, is_external=False):
        """Move `count` cases rated `low` to `high` to `rate`, and return them or None."""
        rows = [
            n for n, old in enumerate(self.changed_rates) if low <= old == self.rates[n] <= high
        ]
        rows = self.rng.sample(rows, count) if len(rows) >= count else None
        for row in rows or ():
            self.changed_rates[row] = rate
            self.rates[row] = rate if is_external else self.rates[row]
        return rows

    def lower_mean(self, fall, *, is_external=False):
        factor = 1 - fall * self.size / sum(self.rates)
        self.changed_rates = [rate * factor for rate in self.rates]
        self.rates = list(self.changed_rates) if is_external else self.rates
        return []


class JudgedSystem(System):
    """Resamples real ratings from 0 to 10."""

    bounds = (0, 10)

    def __init__(self, rng, all_scores, size=50):
        super().__init__(rng, size)
        self.scores, self.falls = rng.choices(all_scores, k=size), {}

    def draw_score(self, metric, row, is_changed):
        return max(0, self.rng.choice(self.scores[row]) - is_changed * self.falls.get(row, 0))

    def lower_case(self, fall):
        rows = [n for n, scores in enumerate(self.scores) if sum(scores) >= 7 * len(scores)]
        self.falls = {self.rng.choice(rows): fall}
        return list(self.falls)


class ReplayedSystem(System):
    """Pass/fail cases replay a real run's ten samples in a new order.

    Graded and rated cases are synthetic: a true level, which a judge reads with normal noise.
    """

    def __init__(self, rng, all_counts, size=50, kind="pass/fail", **options):
        super().__init__(rng, size, **options)
        self.kind, self.bounds, counts = (
            kind,
            None if kind == "rated" else (0, 1),
            rng.choice(all_counts),
        )
        self.levels = {
            metric: [count / 10 for count in rng.sample(counts, size)]
            if kind == "pass/fail"
            else [rng.uniform(0.5, 0.9) for _ in range(size)]
            for metric in self.metrics
        }
        self.samples = {}
        self.apply_regression()

    def apply_regression(self, broken_count=0, drop=0.0):
        """Make cases that always passed always fail, or lower the mean, on the first metric."""
        levels = self.levels["m0"]
        stable = [row for row, level in enumerate(levels) if level == 1]
        self.broken = set(self.rng.sample(stable, min(broken_count, len(stable))))
        # A drop in a pass rate takes each pass away with the same probability.
        widths = {"pass/fail": (sum(levels) or 1) / self.size, "graded": 1, "rated": 4}
        self.shift = drop / widths[self.kind]

    def draw_score(self, metric, row, is_changed):
        level, is_changed = self.levels[metric][row], is_changed and metric == "m0"
        shift = self.shift * is_changed
        if self.kind != "pass/fail":
            score = min(1, max(0, self.rng.gauss(level - shift, JUDGE_DEVIATIONS[self.kind])))
            return round(score, 3) if self.kind == "graded" else 1 + round(4 * score)
        if not (remaining := self.samples.get((metric, row))):
            remaining = self.samples[metric, row] = [int(n < round(level * 10)) for n in range(10)]
            self.rng.shuffle(remaining)
        is_failure = (is_changed and row in self.broken) or (shift and self.rng.random() < shift)
        return remaining.pop() * (not is_failure)
