import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxprice as jp
from jaxprice.markets.sales import sell
from tests.tuning.policies import Band, Follower, Halving, Network, Stairs, flat_market, plane_market

MARKET = flat_market()
KEYS = jp.replication_keys(2)
CONSTANTS = dict(C1=0.1, bias=1.0, radius=2.0, ridge=0.1, c0=0.05, N0=100, pilot_length=0.5, bins=1.0)


def band_regret(centre):
    return jp.expected_regret(Band(centre), MARKET, 100, jp.replication_keys(64))


def test_value_is_the_simulators():
    keys = jp.replication_keys(64)
    finals = jax.vmap(lambda key: jp.replicate(Band(), MARKET, 100, key).regret[-1])(keys)
    assert band_regret(0.2) == pytest.approx(float(finals.mean()), rel=1e-6)
    assert jax.value_and_grad(band_regret)(0.2)[0] == band_regret(0.2)


@pytest.mark.slow
def test_every_transformation_gives_the_closed_form():
    slope = pytest.approx(100 * 2 * (0.2 - 0.5), rel=0.01)
    assert jax.grad(band_regret)(0.2) == slope
    assert jax.jit(jax.grad(band_regret))(0.2) == slope
    assert jax.jvp(band_regret, (0.2,), (1.0,))[1] == slope
    np.testing.assert_allclose(jax.vmap(jax.grad(band_regret))(jnp.array([0.2, 0.7])), [-60, 40], rtol=0.01)


@pytest.mark.slow
def test_gradient_follows_the_price_through_the_sales():
    # With q = 1 - first, the later price has mean q and variance q (1 - q) / 20.
    first, later = 0.2, 200
    exact = 20 * 2 * (first - 0.5) + later * (2 * (first - 0.5) + (1 - 2 * first) / 20)
    found = eqx.filter_grad(jp.expected_regret)(Follower(first), MARKET, 220, jp.replication_keys(20_000))
    assert found.first == pytest.approx(exact, rel=0.015)


@pytest.mark.parametrize("demand", [0.001, 0.3, 0.5, 0.9, 0.999])
def test_a_sales_derivative_averages_to_the_demands(demand):
    luck = (jnp.arange(100_000.0) + 0.5) / 100_000
    tangent = jax.jvp(lambda q: sell(jnp.full_like(luck, q), luck), (demand,), (1.0,))[1]
    assert tangent.mean() == pytest.approx(1, rel=2e-3)


@pytest.mark.slow
def test_a_paired_gradient_is_the_slope_averaged_over_its_band():
    def regret(centre):
        return jp.expected_regret(Stairs(centre), MARKET, 100, jp.replication_keys(2))

    # The band from 0.2 to 0.3 around 0.25 crosses one stair, from a price of 0.125 to one of 0.25.
    slope = pytest.approx(100 * (0.25**2 - 0.375**2) / 0.1, rel=1e-4)
    assert jax.value_and_grad(regret)(0.25) == (regret(0.25), slope)
    assert jax.jit(jax.vmap(jax.grad(regret)))(jnp.array([0.25]))[0] == slope
    assert jax.jvp(regret, (0.25,), (1.0,))[1] == slope
    assert jp.check_gradient(Stairs(0.25), MARKET, 100, seeds=2).gradient["price"] / 0.25 == slope


def _gradient_in(make):
    return lambda: jax.grad(lambda x: jp.expected_regret(*make(x)[:2], 100, KEYS, *make(x)[2:]))(0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: (Band(undeclared=x), MARKET), "'undeclared' has no gradient"),
        (lambda x: (jp.LPSP(pilot_length=x), MARKET), "pilot_length fixes a shape"),
        (lambda x: (jp.LPSP(C1=x), MARKET, "pathwise"), "'C1' has no gradient.*prices jump"),
        (lambda x: (jp.policies.get("dip", bonus=x), MARKET, "pathwise"), "'bonus' has no gradient"),
        (lambda x: (Stairs(x), MARKET, "pathwise"), "'price' has no gradient.*smooth in it"),
        (lambda x: (Band(x), MARKET.replace(stock=0.3), "pathwise"), "'centre' has no gradient.*stock"),
        (lambda x: (Band(x), MARKET.replace(menu=[0.3, 0.5]), "pathwise"), "'centre' has no gradient.*menu"),
        (lambda x: (Band(), jp.markets.Changing([MARKET, MARKET], at=[x])), "'at' has no gradient"),
        (lambda x: (Band(), MARKET.replace(noise=jp.noise.Holder(x))), "b fixes a shape"),
        (lambda x: (Band(x), MARKET, "reverse"), "estimator"),
    ],
)
def test_a_gradient_that_does_not_exist_is_an_error_naming_it(make, message):
    with pytest.raises(jp.InputError, match=message):
        _gradient_in(make)()


@pytest.mark.parametrize("policy", [Band(), Stairs()])
def test_a_field_that_only_made_a_table_has_no_gradient(policy):
    with pytest.raises(jp.InputError, match=r"market's 'contexts\.m' has no gradient"):
        eqx.filter_grad(lambda market: jp.expected_regret(policy, market, 100, KEYS))(
            jp.markets.get("smooth")
        )


@pytest.mark.slow
def test_a_field_that_is_a_plain_float_has_its_gradient():
    class Plain(jp.Policy):
        price: float
        differentiable = ("price",)

        def quote(self, problem, state, contexts, uniforms, valid):
            return jnp.full_like(uniforms, self.price), state

    assert jax.grad(lambda x: jp.expected_regret(Plain(x), MARKET, 100, KEYS))(0.2) == pytest.approx(
        -60, rel=1e-4
    )


@pytest.mark.slow
def test_a_loop_of_the_policys_own_falls_back_to_forward_mode():
    found = eqx.filter_grad(jp.expected_regret)(Halving(0.8), MARKET, 100, KEYS)
    assert found.start == pytest.approx(100 * 2 * (0.2 - 0.5) / 4, rel=1e-4)


@pytest.mark.slow
def test_a_networks_gradient_is_that_of_its_expected_loss():
    policy, market = Network(jax.random.key(0)), plane_market()
    contexts = jnp.concatenate([jp.replicate(policy, market, 100, key).contexts for key in KEYS])

    def loss(policy):
        prices = policy.prices(contexts)
        return -jnp.sum(prices * market.demand(contexts, prices)) / len(KEYS)

    found = eqx.filter_grad(jp.expected_regret)(policy, market, 100, KEYS)
    chex.assert_trees_all_close(found, eqx.filter_grad(loss)(policy), rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_replicate_has_a_gradient_for_a_smooth_policy_alone():
    def regret(policy):
        return jp.replicate(policy, MARKET, 100, KEYS[0]).regret[49]

    fixed = jp.policies.get("fixed", price=0.2)
    assert eqx.filter_grad(regret)(fixed).price == pytest.approx(50 * 2 * (0.2 - 0.5), rel=1e-4)
    with pytest.raises(jp.InputError, match="'C1' has no gradient"):
        eqx.filter_grad(regret)(jp.LPSP())


@pytest.mark.slow
def test_check_gradient_reports_both_estimates():
    row = jp.check_gradient(Band(), MARKET, 100, seeds=256, step=0.05).loc["spread"]
    exact = 100 * 2 * 0.1**2 / 3  # the derivative of T spread^2 / 3 in log spread
    assert row.log
    assert abs(row.gradient - exact) < 3 * row.gradient_stderr < exact / 5
    assert abs(row.finite_difference - exact) < 3 * row.finite_difference_stderr


@pytest.mark.slow
@pytest.mark.parametrize("C1", [0.15, 0.3])
def test_lpsp_gradient_matches_finite_differences(C1):
    policy = jp.LPSP(**CONSTANTS | {"C1": C1})
    row = jp.check_gradient(policy, jp.markets.get("smooth"), 4000, ["C1"], step=0.1).loc["C1"]
    assert row.finite_difference_stderr < 0.1 * row.finite_difference
    assert row.gradient == pytest.approx(row.finite_difference, rel=0.2)


@pytest.mark.slow
def test_lpsp_under_filter_grad_with_epochs_of_a_few_samples():
    policy = jp.LPSP(beta=4, **CONSTANTS | {"N0": 1})
    market, keys = jp.markets.get("smooth"), jp.replication_keys(4)
    value, gradient = eqx.filter_value_and_grad(jp.expected_regret)(policy, market, 600, keys)
    assert value == pytest.approx(jp.simulate(policy, market, 600, seeds=4).final.mean(), rel=1e-5)
    assert np.isfinite(jax.tree.leaves(gradient)).all()
