import math

import numpy as np
import pytest
from scipy.special import betaincinv

from crackqa.metrics.special import beta_quantile, log_ways


@pytest.mark.parametrize("total", [0, 1, 7, 8, 1000])
def test_ways_are_binomial_coefficients(total):
    chosen = np.arange(-2, total + 3)
    expected = [math.log(math.comb(total, k)) if 0 <= k <= total else -np.inf for k in chosen]
    assert log_ways(total, chosen).tolist() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("chance", [1e-9, 0.001, 0.025, 0.05, 0.5, 0.9])
def test_beta_quantiles_are_scipy_s(chance):
    random = np.random.default_rng(0)
    whole = [(a, b) for a in (1, 2, 3, 30, 1999, 10**6) for b in (1, 2, 3, 30, 1999, 10**6)]
    for a, b in [*whole, *10 ** random.uniform(0, 6, (300, 2))]:
        assert beta_quantile(a, b, chance) == pytest.approx(betaincinv(a, b, chance), abs=1e-10)


@pytest.mark.parametrize(("a", "b"), [(9e9, 1e9), (1e10, 1), (1, 1e10), (1e10, 3e5)])
def test_beta_quantiles_of_an_imagined_huge_set(a, b):
    assert beta_quantile(a, b, 0.05) == pytest.approx(betaincinv(a, b, 0.05), abs=1e-8)
