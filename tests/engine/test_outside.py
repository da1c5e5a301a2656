"""`jp.customers` gives the simulator's customers and its regret."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxprice as jp

HORIZON = 300
TERMS = [{}, pytest.param({"cost": 0.25, "menu": [0.5, 1.25, 1.75], "stock": 0.3}, marks=pytest.mark.slow)]


def simulated(market):
    return jp.simulate(jp.policies.get("uniform"), market, HORIZON, [2], seed=7).replay(2)


@pytest.mark.slow
@pytest.mark.parametrize("terms", TERMS)
def test_customers_are_the_simulators(terms):
    market = jp.markets.get("logistic", **terms)
    run, met = simulated(market), jp.customers(market, HORIZON, seed=7, replication=2)
    assert isinstance(met.contexts, np.ndarray) and isinstance(met.valuations, np.ndarray)
    np.testing.assert_allclose(met.contexts, run.contexts, atol=1e-6)
    wanted = np.asarray(run.prices) <= met.valuations
    np.testing.assert_array_equal(wanted & (wanted.cumsum() <= (met.stock or HORIZON)), run.sales)
    np.testing.assert_allclose(met.regret(run.prices), run.regret, rtol=1e-5, atol=1e-4)
    with pytest.raises(jp.InputError, match="each of 300 rounds, got 2"):
        met.regret([1, 1])


@pytest.mark.slow
def test_valuations_follow_the_noise_law_even_past_the_price_range():
    market = jp.Market([0.5], 1.0, p_max=2.0, contexts=jp.contexts.Uniform(1), noise=jp.noise.Logistic(0.5))
    met = jp.customers(market, 1000)
    assert met.valuations.min() < 0 and met.valuations.max() > 2
    noise = met.valuations - 1 - 0.5 * met.contexts[:, 0]
    assert scipy.stats.kstest(noise, scipy.stats.logistic(scale=0.5).cdf).pvalue > 0.01


@pytest.mark.slow
def test_rising_demand_has_no_valuations():
    market = jp.DemandMarket(lambda c, p: 0.5 + 0.4 * jnp.sin(9 * p), 2.0, jp.contexts.Uniform(1))
    with pytest.warns(RuntimeWarning, match="demand rises with the price"):
        jp.customers(market, HORIZON)
