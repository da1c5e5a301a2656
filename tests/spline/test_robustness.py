"""spline-thompson off the paper's market. Each bound is below what a fixed linear index loses."""

import jax
import numpy as np
import pytest

import jaxprice as jp

pytestmark = pytest.mark.slow
POLICY, get = jp.policies.get("spline-thompson"), jp.markets.get


def late_share(market, first=5000, horizon=10_000, seeds=8):
    result = jp.simulate(POLICY, market, horizon, seeds, times=[first, horizon], diagnostics=False)
    lost, earned = np.diff(result.regret)[:, 0], np.diff(result.revenue)[:, 0]
    assert np.all(lost + earned > 0)
    return lost / (lost + earned)


@pytest.mark.parametrize(("name", "most"), [("cox", 0.045), ("scaled", 0.015)])
def test_it_bends_to_demand_outside_the_linear_model(name, most):
    assert np.median(late_share(get(name))) < most


@pytest.mark.parametrize("scale", [0.005, 1e-3, 1e-12])
def test_it_goes_on_selling_without_noise(scale):
    assert late_share(get("sharp", noise=jp.noise.Logistic(scale))).max() < 0.02


def test_a_steep_fit_does_not_take_its_own_error_for_a_change():
    """A false alarm costs a fifth of the late revenue. Without room for that error, 3% of runs have one."""
    assert np.sum(late_share(get("sharp", noise=jp.noise.Logistic(1e-12)), seeds=256) > 0.02) <= 1


def test_a_small_late_change_is_not_worth_forgetting_for():
    """Starting afresh there costs over 1,500."""
    smooth = get("smooth")
    market = jp.markets.Changing([smooth, smooth.replace(intercept=1.04)], 0.5)
    assert np.median(jp.simulate(POLICY, market, 100_000, 16, diagnostics=False).final) < 800


@pytest.mark.parametrize("name", ["shift", "drift"])
def test_it_follows_a_change(name):
    assert late_share(get(name), first=7000).max() < 0.04


def test_it_paces_a_stock_on_a_menu():
    assert late_share(get("smooth", stock=0.4, menu=[0.6, 0.8, 1.0, 1.2]), first=1).mean() < 0.03


def test_it_picks_the_most_profitable_price_of_a_menu_and_not_the_nearest():
    """The best free price is near 0.8, whose nearest neighbour loses 9%. So near a tie is probed often."""
    market = get("smooth", theta=0.02, menu=[0.55, 1.0])
    assert late_share(market).mean() < 0.01


@pytest.mark.parametrize("at", [1, 5, 300])
@pytest.mark.parametrize("value", [1e3, -1e9])
def test_an_outlier_costs_little_later(at, value):
    rows = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    rows[at - 1, 0] = value
    market = get("smooth", contexts=jp.contexts.Sequence(rows))
    assert late_share(market, 1000, len(rows)).mean() < 0.02


def test_a_history_saves_the_first_rounds_regret():
    market = get("smooth")
    old = jp.replicate(jp.policies.get("uniform"), market, 4000, jax.random.key(1))
    cold, warm = (
        jp.simulate(POLICY, market, 300, 16, history=history).final.mean()
        for history in (None, jp.Log.of(old.contexts, old.prices, old.sales))
    )
    assert warm < 0.4 * cold


def test_it_finds_a_few_useful_features_among_many():
    theta = np.pad([0.4, -0.4, 0.4], (0, 27))
    market = get("logistic", theta=theta, contexts=jp.contexts.Uniform(30))
    found = jp.simulate(POLICY, market, 3000, 4).diagnostics["theta"]
    np.testing.assert_allclose(found[:, :3].mean(axis=0), theta[:3], atol=0.1)
    # A fit that shrank every feature alike would leave each with a standard error near 0.02.
    assert np.sqrt(np.mean(found[:, 3:] ** 2)) < 0.008


def test_it_follows_valuations_that_rise_while_everybody_buys():
    first = get("sharp", noise=jp.noise.Logistic(0.004))
    assert np.median(late_share(jp.markets.Drifting(first, first.replace(intercept=1.4)))) < 0.05


def test_a_long_run_without_noise_neither_trails_nor_overshoots():
    market = get("sharp", noise=jp.noise.Logistic(1e-12))
    assert late_share(market, 200_000, 300_000).max() < 0.005


def test_a_late_change_raises_one_alarm():
    """A stage is then so long that a fit of the few rounds before it would be surprised again."""
    first = get("sharp", noise=jp.noise.Logistic(0.03))
    market = jp.markets.Changing([first, first.replace(theta=-first.theta, intercept=0.9)], 0.5)
    assert late_share(market, 60_000, 100_000).mean() < 0.02
