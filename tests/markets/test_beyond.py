"""The six named markets outside the paper's setting, against their formulas in NumPy."""

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

import jaxprice as jp
from tests.markets import brute_force

expit, T = scipy.special.expit, 300


def dot(contexts, *slopes):
    return (contexts * slopes).sum(axis=1, keepdims=True)


def moving(progress):
    return lambda x, p: expit((2 - progress / 2 + (1 - 2 * progress) * dot(x, 0.3) - p) / 0.25)


FORMULAS = {
    "cox": (12, lambda x, p: np.interp(p, [1, 4, 10], [1, 0.5, 0]) ** np.exp(dot(x, 4 / 5**0.5))),
    "elastic": (6, lambda x, p: expit(3 + dot(x, 1, 0.5, 0) - (2 + dot(x, 0, 0.4, 1)) * p)),
    "scaled": (8, lambda x, p: 1 / (1 + (p / (1.5 * np.exp(dot(x, 0.5, -0.4, 0.2)))) ** 5)),
    "sharp": (2, lambda x, p: expit((1 + dot(x, 0.25, 0.25, 0.1) - p) / 0.001)),
    "shift": (4, moving(np.arange(T)[:, None] >= T // 2)),
    "drift": (4, moving(np.arange(T)[:, None] / (T - 1))),
}


@jax.jit
def survey(market):
    market, rounds = market.over(np.int32(T)), np.arange(T, dtype=np.int32)
    contexts = market.contexts.sample(jax.random.key(0), T)
    anywhere = jax.random.uniform(jax.random.key(1), (T,)) * market.p_max
    return (
        contexts,
        anywhere,
        market.demand_at(contexts, anywhere, rounds),
        *market.oracle().best(contexts, rounds),
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_it_has_its_formula_and_a_global_clairvoyant_under_any_cost_and_floor(name):
    p_max, demand = FORMULAS[name]
    for cost, p_min in ((0, 0), (0.1 * p_max, 0.3 * p_max)):
        market = jp.markets.get(name, cost=cost, p_min=p_min)
        contexts, anywhere, chances, prices, best = (np.asarray(x, float) for x in survey(market))
        np.testing.assert_allclose(chances, demand(contexts, anywhere[:, None])[:, 0], atol=1e-4)
        grid = brute_force.allowed_prices(p_max, p_min, points=24_001)[None]
        brute = ((grid - cost) * demand(contexts, grid)).max(axis=1)
        np.testing.assert_allclose(best, brute, atol=1e-5 * p_max)
        np.testing.assert_allclose(best, (prices - cost) * demand(contexts, prices[:, None])[:, 0], atol=1e-5)
        assert market.p_max == p_max and prices.min() >= np.float32(p_min)


def test_the_ball_is_filled_evenly():
    radii = np.linalg.norm(jp.markets.get("cox").contexts.sample(jax.random.key(0), 4000), axis=1)
    assert scipy.stats.kstest((radii / 0.5) ** 5, "uniform").pvalue > 0.01


@pytest.mark.parametrize("name", FORMULAS)
def test_overrides(name):
    market = jp.markets.get(name, d=7, p_max=20, menu=[1, 2], stock=0.5)
    assert (market.d, market.p_max, list(market.menu), market.stock) == (7, 20, [1, 2], 0.5)
    with pytest.raises(jp.InputError, match="did you mean 'cost'"):
        jp.markets.get(name, cots=1)
