"""Properties of the gate that hold for any scores."""

import hashlib
import json
import random
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from evalforge_core import ConvertOptions, convert, gate, load_run
from support import EXPORTS, build_policy, build_run, read_json

SCORE = st.sampled_from([0, 0.25, 0.5, 1, 1, 1])
RULES = st.sampled_from(
    [
        None,
        {"op": "gte", "value": 0.6},
        {"op": "gte", "value": 0.6, "confidence": 0.9},
        {"op": "gte", "value": 0.25, "stat": "p25"},
        {"op": "gte", "value": 0.5, "by": "topic"},
        {"op": "delta_gte", "value": -0.1},
        {"op": "delta_gte", "value": -0.1, "relative": True},
        {"op": "no_regression", "value": 0.02, "confidence": 0.95, "by": "topic"},
        {"op": "broken_lte", "value": 1},
    ]
)
ROWS = st.lists(st.tuples(SCORE, SCORE, SCORE, SCORE), min_size=2, max_size=25)


def build_two_metric_run(rows, first, keep=None):
    indexes = range(len(rows)) if keep is None else keep
    columns = {"q": [rows[n][first] for n in indexes], "r": [rows[n][first + 1] for n in indexes]}
    return build_run(
        columns, ids=[f"c{n}" for n in indexes], slices={"topic": [f"t{n % 3}" for n in indexes]}
    )


@given(ROWS, st.sampled_from([None, "mean", "min", "p95"]), st.booleans())
def test_gate_of_fully_scored_run_against_itself_passes(rows, stat, relative):
    same = build_two_metric_run(rows, 0)
    strict = {"op": "no_regression", "value": 0, "stat": stat, "relative": relative, "by": "topic"}
    assert gate(same, same).passed
    assert gate(same, same, build_policy(strict, {"op": "broken_lte", "value": 0})).passed


@settings(max_examples=400)
@given(ROWS, RULES, st.sets(st.integers(0, 24), min_size=1), st.sampled_from([None, "n/a", "gone"]))
def test_gate_with_missing_score_is_no_better_than_worst_score(rows, rule, missing, loss_kind):
    rules, baseline = rule and build_policy(rule), build_two_metric_run(rows, 2)
    missing = {n % (len(rows) - 1) for n in missing}
    worst = build_two_metric_run([(0, 0) if n in missing else row for n, row in enumerate(rows)], 0)
    if loss_kind == "gone":
        incomplete = build_two_metric_run(
            rows, 0, keep=[n for n in range(len(rows)) if n not in missing]
        )
    else:
        incomplete = build_two_metric_run(
            [(loss_kind, loss_kind) if n in missing else row for n, row in enumerate(rows)], 0
        )

    assert gate(incomplete, baseline, rules).passed <= gate(worst, baseline, rules).passed


def shuffle_keys(value, rng):
    if isinstance(value, dict):
        return {key: shuffle_keys(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffle_keys(item, rng) for item in value] if isinstance(value, list) else value


SUITES = {
    "promptfoo/matrix-2x2.json": ("promptfoo/matrix-2x2.json", lambda d: d["results"]["results"]),
    "promptfoo/repeat-3.json": ("promptfoo/repeat-3.json", lambda d: d["results"]["results"]),
    "promptfoo/array-vars.json": ("promptfoo/array-vars.json", lambda d: d["results"]["results"]),
    "promptfoo/provider-errors.json": (
        "promptfoo/baseline.json",
        lambda d: d["results"]["results"],
    ),
    "ragas/candidate_judge_failures.records.json": ("ragas/baseline.records.json", list),
    "deepeval/v4.3.1_errored.result.json": (
        "deepeval/v4.3.1_baseline.result.json",
        lambda d: d["test_results"],
    ),
}


@settings(max_examples=30)
@given(st.sampled_from(sorted(SUITES)), st.integers(0, 2**32), st.integers(1, 3))
def test_gate_with_shuffled_rows_keys_and_shards_is_unchanged(name, seed, shards):
    rng = random.Random(seed)
    baseline, get_rows = SUITES[name]
    rows = [shuffle_keys(row, rng) for row in get_rows(read_json(EXPORTS / name))]
    rng.shuffle(rows)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{n}.json") for n in rng.sample(range(shards), shards)]
        for n, path in enumerate(paths):
            path.write_text(json.dumps(rows[n::shards]))
        shuffled = convert(*paths, options=ConvertOptions(adapter=name.split("/")[0])).artifact

    def compute_verdicts(candidate):
        checks = gate(candidate, load_run(EXPORTS / baseline)).checks
        return {check.title: (check.outcome, check.observed, check.interval) for check in checks}

    original = load_run(EXPORTS / name)
    assert shuffled.metadata == original.metadata
    assert compute_verdicts(shuffled) == compute_verdicts(original)


@settings(max_examples=20)
@given(
    st.lists(
        st.floats(-1e100, 1e100) | st.floats(0, 1e-3) | st.sampled_from([None, "n/a"]), min_size=1
    ),
    st.text(),
)
def test_digest_of_long_columns_matches_canonical_json(cells, text):
    scores = [0.5] * 5000 + cells
    artifact = build_run(
        scores, bounds=None, ids=[f"{text}\x7f\u2028e{n}" for n in range(len(scores))]
    )
    dumped = artifact.model_dump(mode="json", by_alias=True, exclude_none=True)
    canonical = json.dumps(dumped, sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    assert artifact.digest() == hashlib.sha256(canonical.encode()).hexdigest()
    assert json.loads(artifact.to_json()) == dumped
