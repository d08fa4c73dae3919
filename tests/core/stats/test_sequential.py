"""The statistics against SciPy."""

import math

import pytest
from scipy import integrate, stats

from evalforge_core.stats import sequential
from evalforge_core.stats.multiplicity import adjust_p_values, count_effective_tests
from evalforge_core.stats.permutation import compute_change_p_value, compute_pairs_p_value
from evalforge_core.stats.sequential import LevelModel, RateModel, combine_factors

MODEL = RateModel.fit([[1] * 5] * 30 + [[0] * 5] * 12 + [[1, 0, 1, 1, 0]] * 8)


@pytest.mark.parametrize(("passes", "new_passes", "new_count"), [(5, 0, 1), (5, 3, 8), (3, 0, 9)])
def test_rate_factor_matches_binomial_likelihoods(passes, new_passes, new_count):
    def compute_marginal(multiplier):
        return sum(
            weight
            * stats.binom.pmf(passes, 5, rate)
            * stats.binom.pmf(new_passes, new_count, rate * multiplier)
            for weight, rate in zip(MODEL.weights, sequential._RATES, strict=True)
        )

    changed = sum(w * compute_marginal(m) for m, w in sequential._RATE_MULTIPLIERS.items())
    old, new = [1] * passes + [0] * (5 - passes), [1] * new_passes + [0] * (new_count - new_passes)
    assert MODEL.compute_factor(old, new) == pytest.approx(changed / compute_marginal(1))


@pytest.mark.parametrize("count", [1, 4])
def test_rate_factor_has_expectation_one_if_unchanged(count):
    posterior = [w * r**5 for w, r in zip(MODEL.weights, sequential._RATES, strict=True)]
    expectation = sum(
        math.sumprod(posterior, stats.binom.pmf(k, count, sequential._RATES).tolist())
        * MODEL.compute_factor([1] * 5, [1] * k + [0] * (count - k))
        for k in range(count + 1)
    )
    assert expectation / sum(posterior) == pytest.approx(1)


def test_rate_factor_with_thousands_of_repeats_is_finite():
    assert 1e6 < MODEL.compute_factor([1] * 5000, [0] * 5000) < math.inf
    assert MODEL.compute_factor([1, 0] * 2500, [0, 1] * 2500) < 1


def test_level_factor_matches_integral_over_variance():
    old, new, variance, degrees = [0.8, 0.9, 0.7], [0.5, 0.6], 0.01, sequential._VARIANCE_DEGREES

    def compute_marginal(fall):
        scores = [*old, *(score + fall for score in new)]
        squares = stats.tvar(scores) * (len(scores) - 1)
        prior = stats.invgamma(degrees / 2, scale=degrees * variance / 2)
        return integrate.quad(
            lambda v: prior.pdf(v) * v**-2 * math.exp(-squares / 2 / v), 1e-5, 5, points=[0.01, 0.1]
        )[0]

    expected = sum(map(compute_marginal, sequential._FALLS)) / 3 / compute_marginal(0)
    assert LevelModel(variance, 0).compute_factor(old, new) == pytest.approx(expected, rel=1e-4)


def test_combined_evidence_of_one_break_survives_other_cases():
    assert combine_factors([10_000, *[0] * 49], 50) >= 100
    assert combine_factors([1] * 50, 50) == pytest.approx(1)


def test_change_p_value_matches_mcnemar():
    assert compute_change_p_value([-1] * 9 + [1] * 2).p == pytest.approx(
        stats.chi2.sf(49 / 11, 1) / 2
    )


def test_pairs_p_value_approximates_exact_mid_p():
    pairs = [((1, 1, 1, 1), (0,))] * 5
    pairs += [(tuple(float(run != n % 4) for run in range(4)), (1,)) for n in range(4)]
    exact = stats.binom.sf(5, 9, 0.2) + stats.binom.pmf(5, 9, 0.2) / 2
    assert compute_pairs_p_value(pairs).p == pytest.approx(exact, rel=0.25)


def test_adjusted_p_values_match_benjamini_hochberg():
    p_values = [0.04, 0.001, 0.03, 0.2, 0.03]
    adjusted = adjust_p_values(dict(enumerate(p_values)), 5)
    assert [adjusted[n] for n in range(5)] == pytest.approx(stats.false_discovery_control(p_values))


def test_effective_test_count_omits_unreachable_tests():
    assert count_effective_tests([0.001, 0.002, 0.3, 0.5], 0.05) == 2
