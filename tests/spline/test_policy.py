import jax
import numpy as np
import pytest
import scipy.special

import jaxprice as jp
from jaxprice.policies.spline_thompson import grid
from jaxprice.policies.spline_thompson.model import Response
from jaxprice.policies.spline_thompson.pricing import Demand, Limits

POLICY, HORIZON = jp.policies.get("spline-thompson"), 3000
ROWS = np.random.default_rng(0).uniform(-0.5, 0.5, (512, 2))
Z = np.linspace(-5, 5, 513)


def make_market(rows=ROWS, theta=(0.25, 0.25), intercept=1.0, p_max=2.0, noise=0.17, buyers=1.0):
    """Markets of one structure, so that one compiled program serves them all."""
    survival = buyers * scipy.special.ndtr(-Z) * (Z < 5)
    contexts, law = jp.contexts.Empirical(rows), jp.noise.Tabulated(noise * Z, survival)
    return jp.Market(theta, intercept, p_max=p_max, contexts=contexts, noise=law)


def run(market, seed=0, horizon=HORIZON):
    return jax.device_get(jp.replicate(POLICY, market, horizon, jax.random.key(seed)))


def share_lost(market, run):
    """Regret over the clairvoyant's revenue, in the second half of the run."""
    half = len(run.prices) // 2
    residuals = run.prices - run.contexts @ market.theta - market.intercept
    earned = np.sum((run.prices * np.interp(residuals, market.noise.z, market.noise.survival))[half:])
    lost = run.regret[-1] - run.regret[half - 1]
    return lost / (lost + earned)


def two_peaks(s):
    return 0.6 * scipy.special.expit(-2 * s - 6) + 0.4 * scipy.special.expit(6 - 2 * s)


@pytest.mark.parametrize("curve", [lambda s: scipy.special.expit(-s), two_peaks], ids=["logit", "two peaks"])
@pytest.mark.parametrize(
    ("lowest", "highest", "menu"),
    [(0.05, 9, None), (0.05, 0.7, None), (1.1, 9, None), (0.05, 9, [0.4, 0.9, 1.5])],
)
def test_a_draws_price_is_the_best_allowed_one(curve, lowest, highest, menu):
    random = np.random.default_rng(0)
    base, slope, odds, cost = random.uniform([-9, 5, -1, 0], [-4, 9, 1, 0.3], (40, 4)).T[:, :, None]

    def profit(prices):
        logit = scipy.special.logit(curve(base + slope * prices))
        return (prices - cost) * scipy.special.expit(logit + odds)

    against = np.exp(-np.clip(scipy.special.logit(curve(np.asarray(grid.points(), float))), -40, 40))
    demand = Demand(against[None], np.zeros(40, np.int32), Response(base[:, 0], slope[:, 0], odds[:, 0]))
    limits = Limits(np.float32(lowest), np.float32(highest), menu and np.array(menu))
    found = np.asarray(jax.jit(Demand.best_price)(demand, limits, cost[:, 0]))
    allowed = np.array(menu or np.linspace(lowest, highest, 20_001))
    assert (np.abs(found[:, None] - allowed).min(axis=1) < 5e-4).all()
    assert (profit(found[:, None])[:, 0] > 0.995 * profit(allowed[None]).max(axis=1)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "most_lost"),
    [
        ({}, 0.03),
        ({"p_max": 20.0}, 0.03),
        ({"p_max": 1000.0}, 0.05),
        ({"p_max": 0.5}, 0.02),
        ({"noise": 0.01, "theta": (0.02, 0.02)}, 0.03),
        ({"noise": 1e-3}, 0.03),
        ({"noise": 1e-6}, 0.03),
        ({"buyers": 0.2}, 0.25),
        ({"rows": np.column_stack([ROWS[:, 0] > 0.4, np.exp(4 * ROWS[:, 1])]), "theta": (0.5, 0.1)}, 0.03),
        ({"rows": np.column_stack([ROWS[:, 0], np.full(512, 3.0)])}, 0.03),
        ({"rows": ROWS[:, [0, 0]]}, 0.03),
    ],
    ids=[
        "plain",
        "loose",
        "very loose",
        "capped",
        "narrow",
        "sharp",
        "no noise",
        "rare",
        "skewed",
        "constant",
        "duplicated",
    ],
)
def test_it_learns_to_price(changes, most_lost):
    market = make_market(**changes)
    runs = [run(market, seed) for seed in range(8)]
    assert not any(one.diagnostics["clipped"] for one in runs)
    assert np.mean([share_lost(market, one) for one in runs]) < most_lost


@pytest.mark.slow
def test_it_survives_a_market_where_nothing_sells():
    prices = run(make_market(buyers=0.0)).prices
    assert np.isfinite(prices).all() and prices.min() < 1e-3 and prices.max() > 1.9


@pytest.mark.slow
def test_units_that_round_alike_give_the_same_prices():
    scales = np.array([1024, 1 / 64])
    other = make_market(ROWS * scales, 0.25 * 128 / scales, 128.0, 256.0, 0.17 * 128)
    np.testing.assert_array_equal(run(other).prices, 128 * run(make_market()).prices)


@pytest.mark.slow
def test_other_units_and_origins_change_only_the_rounding():
    scales = np.array([1000, 0.03])
    other = make_market((ROWS + 50) * scales, 25 / scales, 100 - 2500.0, 200.0, 17.0)
    gaps = [
        np.abs(run(other, seed).prices / 100 - run(make_market(), seed).prices)[:200] for seed in range(4)
    ]
    assert np.median(gaps) < 1e-4


@pytest.mark.slow
def test_the_diagnostics_hold_theta_in_money():
    market = make_market(ROWS * [10, 1], (3.0, -20.0), 100.0, 200.0, 10.0)
    np.testing.assert_allclose(run(market).diagnostics["theta"], market.theta, rtol=0.25)


@pytest.mark.slow
def test_prices_do_not_depend_on_the_horizon():
    short, long = run(make_market(), horizon=1000), run(make_market())  # two capacities, and so two programs
    np.testing.assert_array_equal(short.prices, long.prices[:1000])


@pytest.mark.slow
def test_it_learns_without_features_in_float64(float64):
    market = make_market(np.zeros((1, 0)), ())
    found = run(market)
    assert found.prices.dtype == np.float64 and share_lost(market, found) < 0.05
