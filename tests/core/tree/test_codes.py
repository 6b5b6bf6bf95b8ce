import math

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import gammaln

from flowshift.core.tree import codes


@pytest.mark.parametrize(("number", "logs"), [(1, 0), (2, 1), (4, 2 + 1), (16, 4 + 2 + 1)])
def test_the_integer_code_adds_repeated_logarithms(number, logs):
    assert codes.integer_bits(number) == pytest.approx(1.518567 + logs)


def test_the_integer_code_obeys_the_kraft_inequality():
    assert 0.7 < sum(2 ** -codes.integer_bits(number) for number in range(1, 5000)) < 1


@pytest.mark.parametrize(("rate", "exponent"), [(0.3, 1), (3, 2), (100, 7)])
def test_a_leaf_costs_its_likelihood_and_the_integral_of_the_fisher_information(rate, exponent):
    counts = np.random.default_rng(0).poisson(rate, 400)
    likelihood = -stats.poisson.logpmf(counts, counts.mean()).sum() / math.log(2)
    fisher, _ = integrate.quad(lambda mean: mean**-0.5, 0, 2**exponent)
    complexity = math.log2(math.sqrt(400 / math.tau) * fisher) + codes.integer_bits(exponent)
    factorials = gammaln(counts + 1).sum() / math.log(2)
    assert codes.poisson_bits(counts.sum(), 400) + factorials == pytest.approx(
        likelihood + complexity
    )


def test_the_nml_approximation_is_near_the_exact_sum():
    observations, exponent = 200, 3
    totals = np.arange(observations * 2**exponent + 1)
    exact = math.log2(stats.poisson.pmf(totals, totals).sum())
    ours = codes.rate_bits(observations * 7, observations) - codes.integer_bits(exponent)
    assert ours == pytest.approx(exact, abs=0.05)


def test_saved_bits_are_a_likelihood_ratio():
    ratio = stats.poisson.logpmf(30, 30) - stats.poisson.logpmf(30, 12)
    assert codes.saved_bits(30, 12) == pytest.approx(ratio / math.log(2))
    assert codes.saved_bits(0, 2) == pytest.approx(2 / math.log(2))


def test_a_shape_costs_the_entropy_of_its_node_kinds():
    assert codes.shape_bits(1) == 0
    assert codes.shape_bits(4) == pytest.approx(7 * stats.entropy([3, 4], base=2))


@pytest.mark.parametrize("rate", [0.05, 3, 500])
def test_poisson_noise_has_no_spread_at_any_rate(rate):
    counts = np.random.default_rng(0).poisson(rate, (2000, 400))
    spreads = [codes.spread_bits(each.sum(), (each**2).sum(), 400) for each in counts]
    assert np.mean(spreads) == pytest.approx(0, abs=2)
    assert np.std(spreads) == pytest.approx(math.sqrt(400), rel=0.1)


def test_a_change_costs_more_the_rarer_changes_have_been():
    assert codes.transition_bits(0, 9) == pytest.approx(math.log2(0.95 / 0.05))
    assert codes.transition_bits(2, 4) == 0
