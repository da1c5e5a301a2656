"""Gradients in a market's parameters, against differences of SciPy's integrals, and the hardest market."""

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.special

import jaxprice as jp
from tests.tuning.policies import Stairs, flat_market

FIXED, KEYS = jp.policies.get("fixed", price=0.75), jp.replication_keys(64)
START = {"theta": 0.3, "intercept": 1.0, "scale": 0.2, "high": 1.0, "cost": 0.1}


def logistic_market(theta, intercept, scale, high, cost):
    laws = dict(contexts=jp.contexts.Uniform(1, 0, high), noise=jp.noise.Logistic(scale))
    return jp.Market([theta], intercept, p_max=3, cost=cost, **laws)


def exact_regret(theta, intercept, scale, high, cost, price):
    """A round's. Under logistic noise the best profit is scale W(exp((u - cost) / scale - 1))."""
    index = intercept + theta * high * (np.arange(1000) + 0.5) / 1000
    best = scale * scipy.special.lambertw(np.exp((index - cost) / scale - 1)).real
    return np.mean(best - (price - cost) * scipy.special.expit((index - price) / scale))


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["pathwise", pytest.param("paired", marks=pytest.mark.slow)])
def test_each_kind_of_market_parameter_has_the_exact_gradient(estimator):
    def regret(values):
        return jp.expected_regret(
            jp.policies.get("uniform"), logistic_market(**values), 1000, KEYS, estimator
        )

    def exact(values):
        margins = (np.arange(200) + 0.5) / 200 * (3 - values[-1])
        return 1000 * np.mean([exact_regret(*values, values[-1] + margin) for margin in margins])

    found = jax.grad(regret)(START)
    slopes = scipy.optimize.approx_fprime(list(START.values()), exact, 1e-5)
    np.testing.assert_allclose([found[name] for name in START], slopes, rtol=0.03)


@pytest.mark.slow
def test_a_best_price_at_a_kink_or_at_p_max_moves_the_benchmark():
    # Valuations are uniform on [low, 1.5], and everybody buys at 0.75. The clairvoyant earns min(low, p_max).
    def regret(low, p_max):
        return jp.expected_regret(
            FIXED, flat_market(p_max).replace(noise=jp.noise.Uniform(low, 1.5)), 100, KEYS[:2]
        )

    assert jax.grad(regret, (0, 1))(1.2, 2.0) == pytest.approx((100, 0), abs=0.5)
    assert jax.grad(regret, (0, 1))(1.2, 1.0) == pytest.approx((0, 100), abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["redrawn", "demand"])
def test_a_value_that_a_markets_function_closes_over_has_a_gradient(kind):
    def regret(top):
        redrawn = jp.RedrawnMarket(lambda key: flat_market(2.0).replace(noise=jp.noise.Uniform(0, top)))
        demand = jp.DemandMarket(lambda c, p: 1 - p / top, p_max=2, contexts=jp.contexts.Uniform(0))
        return jp.expected_regret(FIXED, redrawn if kind == "redrawn" else demand, 100, KEYS[:2])

    assert jax.grad(regret)(1.0) == pytest.approx(100 * (1 / 4 - 0.75**2), rel=5e-3)


@pytest.mark.slow
def test_markets_that_change_have_the_exact_gradient():
    def pair(top):
        return flat_market(2.0), flat_market(2.0).replace(noise=jp.noise.Uniform(0, top))

    def changing(top, at, estimator=None):
        return jp.expected_regret(FIXED, jp.markets.Changing(pair(top), at=[at]), 1000, KEYS[:2], estimator)

    def drifting(top):
        return jp.expected_regret(FIXED, jp.markets.Drifting(*pair(top)), 1000, KEYS[:2])

    def loss(top):
        return (0.75 - top / 2) ** 2 / top

    assert jax.grad(changing)(1.0, 0.3) == pytest.approx(700 * (1 / 4 - 0.75**2), rel=5e-3)
    assert jax.grad(changing, 1)(1.0, 0.3, "paired") == pytest.approx(1000 * (loss(2) - loss(1)), rel=0.04)
    share = np.linspace(0, 1, 1000)
    assert jax.grad(drifting)(1.0) == pytest.approx(
        np.sum(share * (1 / 4 - (0.75 / (2 - share)) ** 2)), rel=5e-3
    )


@pytest.mark.slow
def test_under_a_stock_a_smooth_policy_takes_paired_differences():
    # At prices near 0.4 all 30 units sell, so a higher price gains 30 times as much.
    market = flat_market().replace(stock=0.3)
    found = eqx.filter_grad(jp.expected_regret)(
        FIXED.replace(price=0.4), market, 100, jp.replication_keys(512)
    )
    assert found.price == pytest.approx(-30, rel=0.06)


@pytest.mark.slow
def test_check_gradient_takes_a_markets_parameters():
    table = jp.check_gradient(
        FIXED, logistic_market(**START), 100, ["market.theta", "market.noise.scale"], step=0.02
    )
    assert list(table.index) == ["market.theta[0]", "market.noise.scale"]
    np.testing.assert_allclose(table.gradient, table.finite_difference, rtol=0.01)


@pytest.mark.slow
def test_the_hardest_market_is_found_inside_its_box():
    # The low price loses most where the intercept is highest: 0.8, at place = 0.3.
    hard = jp.hardest_market(Stairs(0.25), Bumped(0.9), 200, {"place": (0.0, 1.0)}, seed=1)
    assert (
        hard.parameters["place"] == pytest.approx(0.3, abs=0.04)
        and hard.market.place == hard.parameters["place"]
    )
    best, given = hard.report.loc["hardest"], hard.report.loc["given"]
    assert best.low - 0.005 < 1 - 0.25 / (1.8**2 / 4) < best.high + 0.005
    assert given.place == 0.9 and given.high < best.low
    assert best.regret == pytest.approx(
        jp.simulate(Stairs(0.25), hard.market, 200, 128, 1).final.mean(), rel=1e-5
    )


class Bumped(jp.Market):
    place: float = jp.constant(0.0)

    def __init__(self, place):
        super().__init__([], p_max=2, contexts=jp.contexts.Uniform(0), noise=jp.noise.Uniform(0, 1))
        self.place, self.intercept = place, 0.8 * np.exp(-10 * (place - 0.3) ** 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"noise.scael": (0.1, 1)}, "did you mean 'scale'"),
        ({"noise.scale": (0, 1)}, "scale must be above 0"),
        ({"intercept": (2, 1)}, "low below high"),
        ({"theta[1]": (0, 1)}, "no entry 1"),
        ({"noise": (0, 1)}, "not a real number"),
        (["intercept"], "must map names to bounds"),
    ],
)
def test_a_bad_box_names_the_cause(parameters, message):
    with pytest.raises(jp.InputError, match=message):
        jp.hardest_market(FIXED, logistic_market(**START), 100, parameters)
