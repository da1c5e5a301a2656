"""The clairvoyant and the fluid bound are right on awkward markets, or the run stops with the cause."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, ndtri, wrightomega

import jaxprice as jp

pytestmark = pytest.mark.slow

ONE = jp.contexts.Uniform(1)
CONTEXTS = np.linspace(-1, 1, 21)[:, None]


def logit_best(valuation, cost=0.0, scale=0.25):
    return scale * wrightomega((valuation - cost) / scale - 1).real


def bound(market, horizon=1000, seeds=1):
    """What a price of zero loses."""
    return jp.simulate(jp.policies.get("fixed", price=0.0), market, horizon, seeds).summary()


def test_prices_just_under_each_whole_number_sell_better():
    def demand(context, price, sigmoid=jax.nn.sigmoid, where=jnp.where):
        return sigmoid((70 + 9 * context[..., 0] - price) / 6) * where(price % 1 >= 0.97, 1, 0.9)

    prices = np.arange(0, 200, 0.001)[:, None]
    best = (prices * demand(CONTEXTS, prices, expit, np.where)).max(axis=0)
    np.testing.assert_allclose(jp.DemandMarket(demand, 200.0, ONE).best_revenue(CONTEXTS), best, rtol=2e-4)


def test_a_noise_law_with_many_steps():
    class Stairs(jp.noise.Noise):
        def tail(self, z):
            return jax.nn.sigmoid(-4 * z) * jnp.where((z * 40) % 1 < 0.1, 1, 0.8)

    market, prices = (
        jp.Market([0.3], 1.0, p_max=3.0, contexts=ONE, noise=Stairs()),
        np.linspace(0, 3, 60_001)[:, None],
    )
    z = prices - 1 - 0.3 * CONTEXTS.T
    best = (prices * expit(-4 * z) * np.where((z * 40) % 1 < 0.1, 1, 0.8)).max(axis=0)
    np.testing.assert_allclose(market.best_revenue(CONTEXTS), best, rtol=5e-4)


@pytest.mark.parametrize("p_max", [4.0, 400.0, 1e5])
def test_a_loose_p_max_changes_no_best_revenue(p_max):
    market = jp.Market([0.5], 2.0, p_max=p_max, contexts=ONE, noise=jp.noise.Logistic(0.25))
    np.testing.assert_allclose(market.best_revenue(CONTEXTS), logit_best(2 + 0.5 * CONTEXTS[:, 0]), rtol=1e-4)


class Always:
    def __init__(self, d, p_max, horizon, rng):
        pass

    def price(self, context):
        return 1.2345

    def update(self, context, price, sale):
        pass


ENTRIES = {
    "simulate": lambda market: jp.simulate(jp.policies.get("fixed", price=1.2345), market, 50, 2),
    "replicate": lambda market: jp.replicate(
        jp.policies.get("fixed", price=1.2345), market, 50, jax.random.key(0)
    ),
    "python": lambda market: jp.simulate(jp.PythonPolicy(Always, processes=0), market, 50, 2),
}


def spike(height):
    return jp.DemandMarket(lambda c, p: jnp.where(jnp.abs(p - 1.2345) < 1e-6, height, 1 - p / 2), 2.0, ONE)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_price_that_beats_the_best_stops_the_run(entry):
    with pytest.raises(
        jp.InputError, match=r"price 1\.2345 earns 1\.111\d from the customer \[.*\] of round"
    ):
        ENTRIES[entry](spike(0.9))


@pytest.mark.parametrize(("entry", "height"), [("simulate", 1.5), ("python", 1.5), ("simulate", np.nan)])
def test_a_demand_that_is_no_probability_stops_the_run(entry, height):
    with pytest.raises(jp.InputError, match=rf"is {height} for the context \[.*\] at the price 1\.2345"):
        ENTRIES[entry](spike(height))


def test_a_demand_above_one_is_refused_though_only_the_clairvoyant_meets_it():
    market = jp.DemandMarket(lambda c, p: 4.9 - 4 * p, 2.0, ONE)
    for use in (ENTRIES["simulate"], lambda market: market.best_price(CONTEXTS)):
        with pytest.raises(jp.InputError, match=r"is 2\.4\d* for the context .* at the price 0\.61"):
            use(market)


def exact_bound(valuations, stock):
    def dual(log_cost):
        return logit_best(valuations, np.exp(log_cost)).mean() + stock * np.exp(log_cost)

    return minimize_scalar(dual, bounds=(-20, 7), method="bounded").fun


@pytest.mark.parametrize(
    ("law", "stock", "p_max"),
    [("Empirical", 0.005, 900.0), ("Empirical", 0.3, 3e4), ("Sequence", 0.05, 900.0)],
)
def test_the_fluid_bound_is_exact_on_skewed_rows(law, stock, p_max):
    rows = np.random.default_rng(1).lognormal(0, 1.4, (5000, 1))
    laws = {"contexts": getattr(jp.contexts, law)(rows), "noise": jp.noise.Logistic(0.25)}
    found = bound(jp.Market([1.0], 1.0, p_max=p_max, stock=stock, **laws), seeds=2)
    met = rows[:1000] if law == "Sequence" else rows
    assert found.mean == pytest.approx(1000 * exact_bound(1 + met, stock), rel=5e-4) and found.stderr == 0


def test_a_sampled_bound_has_its_error_in_the_interval(tmp_path):
    class Skewed(jp.contexts.Contexts):
        d: int = jp.setting(1)

        def sample(self, key, n):
            return jnp.exp(1.2 * jax.random.normal(key, (n, 1)))

    market = jp.Market([1.0], 1.0, p_max=2000.0, contexts=Skewed(), noise=jp.noise.Logistic(0.25), stock=0.05)
    quantiles = np.exp(1.2 * ndtri((np.arange(10**6) + 0.5) / 10**6))
    found, exact = bound(market, seeds=2), 1000 * exact_bound(1 + quantiles, 0.05)
    assert abs(found.mean - exact) < 3 * found.stderr < 0.03 * exact
    results = jp.Study(market, "fixed:price=0", 1000, 2).run(tmp_path)
    assert jp.report.summarise(results)[0]["low"] == pytest.approx(found.low)
    assert results.curve(results.cells[0])[1].high[-1] == pytest.approx(found.high)
