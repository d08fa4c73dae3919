"""A stand-in for your evaluation: 50 questions, a flaky judge, and one answer that is now wrong."""

import csv
import os
import random
import re
from pathlib import Path

BROKEN = "Can I return a sale item?"
FLAKY = 0.3

with Path(__file__).with_name("runs").joinpath("1.csv").open(newline="") as file:
    names = [row["name"] for row in csv.DictReader(file)]

with Path(os.environ["EVALFORGE_OUTPUT"]).open("w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["name", "correct"])
    for name in filter(re.compile(os.environ.get("EVALFORGE_PATTERN", "")).search, names):
        is_flake = name.startswith("Why") and random.random() < FLAKY
        rows.writerow([name, "fail" if name == BROKEN or is_flake else "pass"])
