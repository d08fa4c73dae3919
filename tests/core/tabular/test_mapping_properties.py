"""Properties of seeded random tables."""

import csv
import json
import random
import uuid

import pytest

from evalforge_core import InputError, gate_files, init_files, load_run

CASE_COLUMNS = {
    "id": lambda n: f"c{n}",
    "task_id": lambda n: f"t{n}",
    "question": lambda n: f"What is item {n}?",
    "slug": lambda n: f"item-{n}",
    "suite": lambda n: f"s{n % 3}",
    "turn": lambda n: n % 2,
    "expected": lambda n: f"a{n % 4}",
    "judge_model": lambda _: "judge-1",
    "commit": lambda _: "abc123",
    "status": lambda _: "completed",
    "error": lambda _: "",
}
OUTPUT_COLUMNS = {
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    "desk": lambda rng: rng.choice(["sales", "legal"]),
    "alarms": lambda rng: rng.choice([[], ["comma"]]),
    "story": lambda rng: f"The agent planned {rng.randrange(9)} meals and ordered the vegetables.",
    "latency_ms": lambda rng: rng.randrange(900),
}
# The usual values, and the collapsed one.
SCORE_COLUMNS = {
    "correct": ([True] * 9 + [False], False),
    "result": (["pass"] * 9 + ["fail"], "fail"),
    "similarity": ([0.8, 0.85, 0.9], 0.0),
    "tone": ([4, 5], 1),
    "wer": ([0.05, 0.1], 1.0),
}


def generate_rows(rng):
    case_columns = rng.sample(list(CASE_COLUMNS), rng.randint(0, 5))
    output_columns = rng.sample(list(OUTPUT_COLUMNS), rng.randint(0, 3))
    scores = rng.sample(list(SCORE_COLUMNS), rng.randint(1, 3))
    variants = rng.choice([[{}], [{"model": "m1"}], [{"model": "m1"}, {"model": "m2"}]])
    indexes = [*range(rng.randint(15, 30))] * rng.randint(1, 3)
    return scores, [
        variant
        | {name: CASE_COLUMNS[name](n) for name in case_columns}
        | {name: OUTPUT_COLUMNS[name](rng) for name in output_columns}
        | {name: rng.choice(SCORE_COLUMNS[name][0]) for name in scores}
        for variant in variants
        for n in indexes
    ]


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        elif path.suffix == ".json":
            json.dump({"run": {"results": rows}}, file)
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def is_passing(candidate, baseline):
    try:
        return gate_files(candidate, baseline).passed
    except InputError:
        return False


@pytest.mark.parametrize("seed", range(60))
def test_gate_table_passes_itself_and_blocks_each_collapsed_score(seed, tmp_path):
    rng = random.Random(seed)
    scores, rows = generate_rows(rng)
    suffix = rng.choice([".csv", ".json", ".jsonl"])
    export, stored = write_rows(tmp_path / f"old{suffix}", rows), tmp_path / "baseline.json"
    stored.write_text(init_files(export).baseline.to_json())

    assert load_run(export).table.mapping.scores.keys() >= set(scores)
    for baseline in (export, stored):
        assert gate_files(export, baseline).passed
        for name in scores:
            collapsed = [row | {name: SCORE_COLUMNS[name][1]} for row in rows]
            assert not is_passing(write_rows(tmp_path / f"new{suffix}", collapsed), baseline), name
