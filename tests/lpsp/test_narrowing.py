"""Proposition 11, on bounds that are made to hold."""

import functools

import jax
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.reference import narrowing
from benchmarks.reference.market import tail
from jaxprice.policies.lpsp.narrowing import narrow

CUSTOMERS, CELLS = 300, 16


class Case:
    """Customers of `smooth`, intervals around their best prices, and a g-hat that errs by up to CB."""

    def __init__(self, seed, scale):
        random = np.random.default_rng(seed)
        self.valuation = random.uniform(0.6, 1.4, (CUSTOMERS, 1))
        grid = np.linspace(0, 2, 2001)[None]
        coarse = grid[0, np.argmax(self.revenue(grid), axis=1)]
        fine = coarse[:, None] + np.linspace(-1e-3, 1e-3, 201)
        self.best = fine[np.arange(CUSTOMERS), np.argmax(self.revenue(fine), axis=1)]
        self.lower = self.best * (1 - 10 ** random.uniform(-1.5, 0, CUSTOMERS))
        self.upper = self.best + (2 - self.best) * 10 ** random.uniform(-1.5, 0, CUSTOMERS)
        self.scale, self.frequency = scale, 10 ** random.uniform(0, 2.5, (CUSTOMERS, 1))

    def revenue(self, prices):
        return prices * tail(prices - self.valuation)

    def estimate(self, prices):
        bound = self.scale * (1.1 + np.cos(7 * prices))
        return tail(prices - self.valuation) + 0.999 * bound * np.sign(np.sin(self.frequency * prices)), bound

    def prices(self, lower, upper, count=400):
        return lower[:, None] + (upper - lower)[:, None] * (np.arange(count) + 0.5) / count

    def mean_gap(self, lower, upper):
        return np.mean(self.revenue(self.best[:, None]) - self.revenue(self.prices(lower, upper)), axis=1)

    def assert_nested_around_best(self, lower, upper):
        assert np.all(
            (self.lower <= lower) & (lower <= self.best) & (self.best <= upper) & (upper <= self.upper)
        )


make_case = functools.cache(Case)
CASES = list(enumerate([0, 1e-4, 1e-2, 0.2]))


@pytest.mark.parametrize(("seed", "scale"), CASES)
def test_the_practical_rule_keeps_the_best_price_and_matches_the_reference(seed, scale, float64):
    case = make_case(seed, scale)

    def estimate(prices):
        shapes = (jax.ShapeDtypeStruct(prices.shape, prices.dtype),) * 2
        return jax.pure_callback(by_rows, shapes, prices, vmap_method="expand_dims")

    def by_rows(prices):
        return tuple(values.T for values in case.estimate(np.asarray(prices).T))

    lower, upper = np.asarray(jax.jit(lambda: narrow(estimate, case.lower, case.upper, CELLS))())
    case.assert_nested_around_best(lower, upper)
    np.testing.assert_allclose((lower, upper), narrowing.narrow(case.estimate, case.lower, case.upper, CELLS))
    assert np.mean(upper - lower) < 0.9 * np.mean(case.upper - case.lower)


@functools.cache
def smooth_report():
    return jp.markets.get("smooth").check()


@pytest.mark.parametrize(("seed", "scale"), CASES)
def test_the_exact_rule_quarters_the_gap(seed, scale):
    case, report = make_case(seed, scale), smooth_report()
    kappa = report.L_r / report.sigma_r
    cells = int(np.ceil(7 * kappa))
    lower, upper = narrowing.narrow_exactly(
        case.estimate, case.lower, case.upper, cells, report.L_r, points=4
    )
    case.assert_nested_around_best(lower, upper)
    prices = case.prices(case.lower, case.upper)
    allowance = 8 / 3 * kappa * cells * np.mean(prices * case.estimate(prices)[1], axis=1)
    assert np.all(case.mean_gap(lower, upper) <= case.mean_gap(case.lower, case.upper) / 4 + allowance)
