import random

import pytest

from evalforge_core.history.bisect import Commit, ScoreKey, bisect_commits
from evalforge_core.stats.change_points import Change, find_changes


@pytest.mark.parametrize("size", [10, 100])
def test_noise_seldom_has_a_change(size):
    rng = random.Random(size)
    assert sum(bool(find_changes([rng.gauss(0, 1) for _ in range(size)])) for _ in range(100)) <= 3


def test_deterministic_step_is_a_change_and_one_outlier_is_not():
    assert find_changes([1] * 5 + [0] * 3) == [Change(5, 5, 1, 0)]
    assert find_changes([1] * 10 + [0] + [1] * 10) == []


def test_short_dip_in_long_series_has_two_steps():
    rng = random.Random(0)
    values = [rng.gauss(0, 1) - 6 * (500 <= index < 510) for index in range(1000)]
    assert [change.start for change in find_changes(values)] == [500, 510]


def test_bisection_of_flaky_case_is_right_in_few_evaluations():
    rng, commits = random.Random(0), [Commit(str(index), "") for index in range(65)]

    def bisect(first_bad):
        return bisect_commits(
            commits,
            lambda commit: {
                ScoreKey(None, "q", True): float(
                    int(commit.hash) < first_bad and rng.random() < 0.9
                )
            },
        )

    results = {str(index): bisect(index) for index in range(1, 65)}
    assert sum(result.commits == [name] for name, result in results.items()) >= 61
    assert sum(result.evaluation_count for result in results.values()) <= 30 * 64
