"""Seeded sequences of pull requests, merged whenever their required check passes."""

import os
import random
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import pytest

from support.team import BASELINE, write_csv

POLICY = Path("evalforge-policy.yaml")
COPY_COMMAND = 'cp suite.table "$EVALFORGE_OUTPUT"'
RUN = "run", "--command", COPY_COMMAND, "--results", "results.csv", "--against", "main"
GATE = "gate", "results.csv", "--trusted-ref", "main", "--recheck-with", COPY_COMMAND


class Project:
    """Each case keeps its key in `cases` through every edit, so the test can follow it."""

    def __init__(self, cli, seed, has_baseline):
        self.cli, self.rng, self.has_baseline = cli, random.Random(seed), has_baseline
        self.cases = {
            n: {"id": f"case {n}", "question": f"Why {n}?", "topic": "ab"[n % 2], "correct": 1}
            for n in range(20)
        }
        self.target = 0

    def write_results(self):
        write_csv("suite.table", list(self.cases.values()))
        return write_csv("results.csv", list(self.cases.values()))

    def check(self, *options):
        self.write_results()
        return self.cli(*(GATE if self.has_baseline else RUN), *options)

    def break_case(self):
        self.cases[self.target]["correct"] = 0

    def fix_case(self):
        self.cases[self.target]["correct"] = 1

    def edit_case(self):
        self.cases[self.target]["question"] += "."

    def rename_case(self):
        self.cases[self.target]["id"] += " again"

    def retag_case(self):
        self.cases[self.target]["topic"] = "c"

    def delete_case(self):
        del self.cases[self.target]

    def accept_run(self):
        self.cli("accept", self.write_results())

    def accept_case(self):
        self.cli("accept", self.write_results(), "--case", self.cases[self.target]["id"])

    def add_night(self):
        self.cli("init", self.write_results(), "--add", "--force")

    def replace_baseline(self):
        self.cli("init", self.write_results(), "--force")

    def corrupt_file(self):
        path, text = self.rng.choice(
            [(BASELINE, "=======\n"), (POLICY, "  - {id: x, metric: corect, op: gte, value: 0}\n")]
        )
        with path.open("a") as file:
            file.write(text)

    def make_change(self):
        edits = [self.break_case] * 3 + [self.fix_case, self.edit_case, self.rename_case]
        edits += [self.retag_case, self.delete_case]
        records = [self.accept_run] * 3 + [self.accept_case, self.add_night] * 2
        records = records * self.has_baseline + [self.replace_baseline, self.corrupt_file]
        if self.target not in self.cases or self.rng.random() < 0.3:
            self.target = self.rng.choice(list(self.cases))
        for operations, count in ((edits, 2), (records, 1), (edits, 1)):
            for operation in self.rng.choices(operations, k=self.rng.randint(0, count)):
                with suppress(KeyError):  # An earlier operation deleted the case.
                    operation()


@pytest.mark.parametrize("has_baseline", [True, False])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_main_loses_no_passing_case_without_approval(cli, repository, seed, has_baseline):
    project = Project(cli, seed, has_baseline)
    project.write_results()
    if has_baseline:
        assert (
            cli(
                "init",
                *(write_csv(f"runs/{n}.csv", list(project.cases.values())) for n in range(5)),
            ).code
            == 0
        )
    repository.commit()
    for index in range(10):
        repository.create_branch(f"change-{index}")
        before = deepcopy(project.cases)
        project.make_change()
        project.write_results()
        Path("change.txt").write_text(str(index))
        repository.commit()
        result = project.check()
        if result.code == 0:
            passing = [key for key, case in before.items() if case["correct"]]
            assert all(project.cases.get(key, {}).get("correct") for key in passing), result.out
        elif project.rng.random() < 0.3:
            result = project.check("--accept-changes")
        if result.code:
            project.cases = before
            repository("switch", "main")
            continue
        repository.merge(f"change-{index}")
        # Main must stay usable: a change that records its current run passes once approved.
        repository.create_branch(f"repair-{index}")
        project.accept_run()
        assert (repair := project.check("--accept-changes")).code == 0, repair.out + repair.err
        repository("restore", ".")
