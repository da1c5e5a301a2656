import jax
import numpy as np
import pytest
import scipy.special

import jaxprice as jp
from jaxprice.estimators.spline import basis
from jaxprice.policies.spline_thompson.draws import _best_s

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


@pytest.mark.parametrize("most", [100.0, 14.0, 4.0])
def test_a_draws_table_holds_the_global_maximum(most):
    knots = basis.centres(35)
    chances = [scipy.special.expit(-knots), scipy.special.expit(-3 * knots - 9) * 0.6]
    chances[1] += 0.4 * scipy.special.expit(9 - 3 * knots)
    logits, offsets = scipy.special.logit(chances), np.tile(np.linspace(1, 12, 12), (2, 1))

    @jax.jit
    def found_and_best(most):
        def revenue(draw, s):
            demand = jax.nn.sigmoid(basis.evaluate(basis.polynomials(logits[draw]), s.ravel())[0])
            return jax.numpy.minimum(s + offsets[draw][None], most) * demand.reshape(s.shape)

        table = _best_s(logits, offsets, jax.numpy.full(2, most), jax.numpy.float32(-2))
        table = jax.numpy.minimum(table, most - offsets)
        grid = np.tile(np.linspace(-9, 9, 1801)[:, None], 12)
        return [(revenue(j, table[j][None])[0], revenue(j, grid).max(axis=0)) for j in range(2)]

    for found, best in found_and_best(most):
        assert (np.asarray(found) > 0.995 * np.asarray(best)).all()


@pytest.mark.parametrize(
    ("changes", "most_lost"),
    [
        ({}, 0.03),
        ({"p_max": 20.0}, 0.03),
        ({"p_max": 1000.0}, 0.05),
        ({"p_max": 0.5}, 0.02),
        ({"noise": 0.01, "theta": (0.02, 0.02)}, 0.03),
        ({"buyers": 0.2}, 0.25),
        ({"rows": np.column_stack([ROWS[:, 0] > 0.4, np.exp(4 * ROWS[:, 1])]), "theta": (0.5, 0.1)}, 0.03),
        ({"rows": np.column_stack([ROWS[:, 0], np.full(512, 3.0)])}, 0.03),
        ({"rows": ROWS[:, [0, 0]]}, 0.03),
    ],
    ids=["plain", "loose", "very loose", "capped", "narrow", "rare", "skewed", "constant", "duplicated"],
)
def test_it_learns_to_price(changes, most_lost):
    market = make_market(**changes)
    runs = [run(market, seed) for seed in range(8)]
    assert not any(one.diagnostics["clipped"] for one in runs)
    assert np.mean([share_lost(market, one) for one in runs]) < most_lost


def test_it_survives_a_market_where_nothing_sells():
    prices = run(make_market(buyers=0.0)).prices
    assert np.isfinite(prices).all() and prices.min() < 1e-3 and prices.max() > 1.9


def test_units_that_round_alike_give_the_same_prices():
    scales = np.array([1024, 1 / 64])
    other = make_market(ROWS * scales, 0.25 * 128 / scales, 128.0, 256.0, 0.17 * 128)
    np.testing.assert_array_equal(run(other).prices, 128 * run(make_market()).prices)


def test_other_units_and_origins_change_only_the_rounding():
    scales = np.array([1000, 0.03])
    other = make_market((ROWS + 50) * scales, 25 / scales, 100 - 2500.0, 200.0, 17.0)
    gaps = [
        np.abs(run(other, seed).prices / 100 - run(make_market(), seed).prices)[:200] for seed in range(4)
    ]
    assert np.median(gaps) < 1e-4


def test_the_diagnostics_hold_theta_in_money():
    market = make_market(ROWS * [10, 1], (3.0, -20.0), 100.0, 200.0, 10.0)
    np.testing.assert_allclose(run(market).diagnostics["theta"], market.theta, rtol=0.25)


@pytest.mark.slow
def test_prices_do_not_depend_on_the_horizon():
    short, long = run(make_market()), run(make_market(), horizon=100_000)
    np.testing.assert_array_equal(short.prices, long.prices[:HORIZON])


@pytest.mark.slow
def test_it_keeps_the_policy_contract():
    jp.testing.check_policy(POLICY, horizon=300)


@pytest.mark.slow
def test_it_learns_without_features_in_float64(float64):
    market = make_market(np.zeros((1, 0)), ())
    found = run(market)
    assert found.prices.dtype == np.float64 and share_lost(market, found) < 0.05
