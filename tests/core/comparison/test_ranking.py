"""The rankings and recommendation of `compare_runs`."""

from itertools import combinations, permutations
from random import Random

import pytest

from evalforge_core import Artifact, compare_runs, gate, pool
from evalforge_core.comparison import ranking
from support import build_run, build_summary_run


def build_scores(count, total=40):
    return [1.0] * count + [0.0] * (total - count)


def build_run_with_cost(scores, cost, **keys):
    document = build_run(scores, **keys).to_document()
    size = len(scores)
    document["metrics"]["total_cost_usd"] = {"value": cost * size, "unit": "usd"}
    document["cases"]["columns"]["total_cost_usd"] = {"role": "total", "values": [cost] * size}
    return Artifact.model_validate(document)


def get_standings(comparison):
    names = [compared.name for compared in comparison.runs]
    return dict(zip(names, comparison.scores[0].standings, strict=True))


def test_compare_clear_lead_reports_winner_and_cost():
    comparison = compare_runs(
        {
            "a": build_run_with_cost(build_scores(20), 0.001),
            "b": build_run_with_cost(build_scores(36), 0.004),
        }
    )
    assert get_standings(comparison) == {"a": "behind", "b": "best"}
    assert comparison.answer == "`b` is the best: `q` is 90%, against 50% for `a`."
    assert comparison.remarks == ["The run `b` costs 4 times as much as `a`."]
    assert (comparison.differing_count, comparison.differing_cases[0].results) == (
        16,
        ["failed", "passed"],
    )


def test_compare_lower_direction_chooses_lowest():
    runs = {
        name: build_run(build_scores(n), direction="lower") for name, n in (("a", 2), ("b", 20))
    }
    assert compare_runs(runs).choice == "a"


def test_compare_neutral_direction_is_not_ranked():
    runs = {
        name: build_run(build_scores(n), direction="neutral") for name, n in (("a", 2), ("b", 20))
    }
    comparison = compare_runs(runs)
    assert (comparison.choice, comparison.differing_count) == (None, 18)
    assert "--higher" in comparison.warnings[0]


def test_compare_tie_chooses_cheapest_in_any_order():
    runs = {
        "a": build_run_with_cost(build_scores(36), 0.004),
        "b": build_run_with_cost(build_scores(35), 0.002),
    }
    runs["c"] = build_run_with_cost(build_scores(10), 0.0001)
    for order in permutations(runs.items()):
        comparison = compare_runs(dict(order))
        assert (comparison.choice, set(comparison.leaders)) == ("b", {"a", "b"})


def test_compare_wide_gap_on_few_cases_ignores_cost():
    comparison = compare_runs(
        {
            "a": build_run_with_cost(build_scores(8, 8), 0.01),
            "b": build_run_with_cost(build_scores(7, 8), 0.001),
        }
    )
    assert (get_standings(comparison), comparison.choice) == ({"a": "tied", "b": "tied"}, None)
    assert comparison.answer.startswith("No clear winner. `q` is 100% for `a` and 88% for `b`")


def test_compare_different_leaders_per_score_has_no_winner():
    good, bad = build_scores(38), build_scores(10)
    comparison = compare_runs(
        {"a": build_run({"x": good, "y": bad}), "b": build_run({"x": bad, "y": good})}
    )
    assert comparison.answer.endswith("`a` leads on `x`; `b` leads on `y`.")
    assert comparison.leaders == []


def test_compare_variants_with_repeats_reports_cost_per_call():
    ids = [f"c{n}" for n in range(40)]
    variants = ["once"] * 40 + ["twice"] * 80
    both = build_run_with_cost(
        build_scores(10) + build_scores(38) * 2, 0.002, ids=ids * 3, variants=variants
    )
    comparison = compare_runs({"file": both})
    assert get_standings(comparison) == {"once": "behind", "twice": "best"}
    assert comparison.cost.values == pytest.approx([0.002, 0.002])
    assert comparison.differing_cases[0].results == ["failed", "passed 2 of 2"]


@pytest.mark.parametrize("missing_count", [3, 12, 30])
@pytest.mark.parametrize("rest", [[], [None]], ids=["dropped", "unscored"])
def test_compare_run_missing_hard_cases_is_never_chosen(missing_count, rest):
    lossy = build_run_with_cost([1.0] * (40 - missing_count) + rest * missing_count, 0.001)
    comparison = compare_runs(
        {"whole": build_run_with_cost(build_scores(39), 0.01), "lossy": lossy}
    )
    assert comparison.choice != "lossy"
    assert get_standings(comparison)["lossy"] == "incomplete"
    assert (comparison.scores[0].values, comparison.scores[0].missing) == (
        [1, 1],
        [0, missing_count],
    )
    assert comparison.warnings[0].startswith("`lossy`")


def test_compare_lead_with_missing_cases_is_incomplete():
    comparison = compare_runs({"a": build_run([0.0] * 8 + [1.0] * 32), "b": build_run([1.0] * 30)})
    assert get_standings(comparison) == {"a": "tied", "b": "incomplete"}


def test_compare_few_missing_scores_still_ranks():
    a, b = build_scores(900, 1000), build_scores(700, 1000)
    a[:20], b[20:40] = [None] * 20, [None] * 20
    assert get_standings(compare_runs({"a": build_run(a), "b": build_run(b)})) == {
        "a": "best",
        "b": "behind",
    }


def test_compare_dropped_failed_repeats_give_no_lead():
    ids, flaky = [f"c{n}" for n in range(40)], build_scores(20)
    whole = build_run(build_scores(40) * 2 + flaky, ids=ids * 3)
    trimmed = build_run(build_scores(40) * 2 + flaky[:20], ids=ids * 2 + ids[:20])
    comparison = compare_runs({"whole": whole, "trimmed": trimmed})
    assert get_standings(comparison) == {"whole": "tied", "trimmed": "incomplete"}
    assert "`trimmed` lost some repeats of 20 cases" in comparison.warnings[0]


def test_compare_tiny_run_keeps_shared_cases_of_others():
    comparison = compare_runs(
        {
            "tiny": build_run([1.0] * 3),
            "a": build_run(build_scores(36)),
            "b": build_run(build_scores(20)),
        }
    )
    assert get_standings(comparison) == {"tiny": "incomplete", "a": "best", "b": "behind"}
    assert (comparison.scores[0].shared_cases, comparison.choice) == (40, "a")


def test_compare_run_missing_whole_score_is_not_chosen():
    whole, lossy = ({"x": build_scores(30), "y": y} for y in (build_scores(30), [None] * 40))
    comparison = compare_runs({"whole": build_run(whole), "lossy": build_run(lossy)})
    assert (comparison.leaders, comparison.warnings) == (
        ["whole"],
        ["`lossy` has no score for `y`."],
    )


def test_compare_rescored_cases_are_excluded():
    lenient = build_run(build_scores(40), scoring=["s"] * 20 + ["lenient"] * 20)
    comparison = compare_runs({"a": build_run(build_scores(20), scoring="s"), "b": lenient})
    assert (comparison.scores[0].values, comparison.choice) == ([1, 1], None)
    assert "20 cases in different ways" in comparison.warnings[0]


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        (build_run(build_scores(40), ids=[f"x{n}" for n in range(40)]), "share no case"),
        (build_run([50.0] * 40, bounds=(0, 100)), "different scales"),
        (build_run([50.0] * 40, bounds=None), "different scales"),
        (build_run(build_scores(40), scoring="other"), "different ways"),
    ],
)
def test_compare_incompatible_runs_are_not_ranked(other, warning):
    comparison = compare_runs({"a": build_run(build_scores(20), scoring="s"), "b": other})
    assert (comparison.answer, comparison.choice) == ("These runs cannot be ranked.", None)
    assert warning in comparison.warnings[0]


def test_compare_summaries_are_untested():
    comparison = compare_runs({"a": build_summary_run(0.8), "b": build_summary_run(0.9)})
    assert comparison.answer.startswith("`b` leads on `q`. Telling that from noise needs")
    assert (get_standings(comparison), comparison.choice) == (
        {"a": "untested", "b": "untested"},
        None,
    )


def test_compare_summary_among_runs_still_ranks_others():
    comparison = compare_runs(
        {
            "a": build_run(build_scores(36)),
            "b": build_run(build_scores(20)),
            "c": build_summary_run(1, "other"),
        }
    )
    assert comparison.answer.startswith("`a` is the best of those that can be ranked")


def test_compare_graded_case_names_worst_run():
    [case] = compare_runs({"a": build_run([0.9, 0.5]), "b": build_run([0.3, 0.6])}).differing_cases
    assert (case.label, case.story) == ("c0", "`q` 0.3 (best: 0.9) with `b`")


def test_compare_baseline_uses_history():
    comparison = compare_runs(
        {"old": pool([build_run(build_scores(38))] * 3), "new": build_run(build_scores(33))}
    )
    assert get_standings(comparison) == {"old": "best", "new": "behind"}
    assert (comparison.differing_cases[0].results, comparison.warnings) == (
        ["passed 3 of 3", "failed"],
        [],
    )


def test_compare_pair_that_gate_blocks_is_ranked():
    large = build_run(build_scores(25, 30))
    small = build_run(build_scores(13, 26) + [1.0] * 4)
    comparison = compare_runs({"large": large, "small": small})
    assert comparison.answer == "`large` is the best: `q` is 83%, against 57% for `small`."


def test_compare_runs_that_block_each_other_are_unclear():
    a, b = (pool([build_run(build_scores(39)[::step])] * 5) for step in (1, -1))
    comparison = compare_runs({"a": a, "b": b})
    assert get_standings(comparison) == {"a": "unclear", "b": "unclear"}
    assert comparison.answer == "No clear winner: the gate blocks `a` against `b` on `q`."


def build_random_runs(random):
    size, repeat_count = random.choice([8, 20, 40]), random.choice([1, 1, 3])
    difficulties = [random.random() for _ in range(size)]
    slices = {"topic": [f"t{n % 2}" for n in range(size)]}

    def build_rerun(level):
        passes = [float(random.gauss(level, 0.15) > value) for value in difficulties]
        grades = [min(1.0, max(0.0, random.gauss(level, 0.2))) for _ in range(size)]
        grades[0] = None if random.random() < 0.1 else grades[0]
        return build_run({"x": passes, "y": grades}, slices=slices)

    levels = [random.uniform(0.7, 0.8) for _ in range(random.choice([2, 3, 4, 12]))]
    reruns = [[build_rerun(level) for _ in range(repeat_count)] for level in levels]
    return {f"m{n}": pool(runs) if runs[1:] else runs[0] for n, runs in enumerate(reruns)}


@pytest.mark.parametrize("seed", range(30))
def test_compare_never_ties_pair_that_gate_blocks(seed):
    runs = build_random_runs(Random(seed))
    comparison = compare_runs(runs)
    for pair in combinations(runs, 2):
        indexes = [list(runs).index(name) for name in pair]
        tied = {s.name for s in comparison.scores if {s.standings[n] for n in indexes} == {"tied"}}
        is_tied = not comparison.answer.startswith("No clear winner:") and (
            set(pair) <= set(comparison.leaders)
        )
        for candidate, baseline in permutations(pair) if tied or is_tied else ():
            results = gate(runs[candidate], runs[baseline]).checks
            blocking = {result.metric for result in results if result.outcome in ("fail", "error")}
            assert not (blocking if is_tied else blocking & tied)


def test_compare_many_tied_runs_gates_linear_number_of_pairs(monkeypatch):
    calls = []
    monkeypatch.setattr(ranking, "_gate_pair", lambda *runs: calls.append(runs) or {})
    runs = {f"m{n}": build_run_with_cost(build_scores(36), 1 / (n + 1)) for n in range(100)}
    comparison = compare_runs(runs)
    assert len(calls) < 2 * len(runs)
    assert (comparison.choice, len(comparison.leaders)) == ("m99", ranking.MAX_FINALISTS)
    assert "92 more runs within noise" in comparison.remarks[-1]


def test_compare_lists_cases_where_choice_differs_from_best_first():
    def build_model(passes, grades, cost):
        document = build_run_with_cost(passes, cost).to_document()
        graded = build_run({"style": grades}).to_document()
        document["metrics"] |= graded["metrics"]
        document["cases"]["columns"] |= graded["cases"]["columns"]
        return Artifact.model_validate(document)

    comparison = compare_runs(
        {
            "large": build_model([1.0] * 40, [0.9] * 40, 0.01),
            "medium": build_model([1.0] * 40, [0.9] * 39 + [0.6], 0.002),
            "small": build_model([0.0] * 40, [0.9] * 39 + [0.1], 0.001),
        }
    )
    first, second, *_ = comparison.differing_cases
    assert (comparison.choice, first.id) == ("medium", "c39")
    assert first.story == "`style` 0.6 (best: 0.9) with `medium`"
    assert second.story == "`q` failed with `small`"


def test_compare_equal_runs_keeps_false_positive_rate():
    random, false_positives = Random(1), 0
    for _ in range(100):
        runs = {
            name: build_run({m: [float(random.random() < 0.7) for _ in range(40)] for m in "xy"})
            for name in "abcd"
        }
        false_positives += any(any(score.behind) for score in compare_runs(runs).scores)
    assert false_positives <= 9  # 5% of 100, and twice its standard error.
