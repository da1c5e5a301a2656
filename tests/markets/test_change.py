"""Markets that change with time, against brute force."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxprice as jp
from jaxprice.core.encoding import decode, encode
from jaxprice.markets import Changing, Drifting
from jaxprice.simulation.simulation import Simulation
from tests.markets import brute_force

T, KEY, LAW = 1000, jax.random.key(0), jp.contexts.Uniform(1)
ROUNDS = np.arange(T)[:, None]
PROGRESS = ROUNDS / (T - 1)
UNIFORM, CLAIRVOYANT = jp.policies.get("uniform"), jp.policies.get("clairvoyant")


def linear(theta=0.3, intercept=1.0, scale=0.15, contexts=LAW, **terms):
    return jp.Market(
        [theta], intercept, p_max=2.0, contexts=contexts, noise=jp.noise.Logistic(scale), **terms
    )


def curve(theta=0.3, intercept=1.0, scale=0.15):
    return lambda contexts, prices: scipy.special.expit((intercept + theta * contexts - prices) / scale)


def weekly(context, price, t):
    return jax.nn.sigmoid((jnp.where(t % 7 < 2, 1.4, 1.0) + 0.3 * context[0] - price) / 0.15)


CASES = {
    "changing": (
        Changing([linear(), linear(intercept=0.6), linear(-0.3)], [0.29, 0.7]),
        curve(np.where(ROUNDS < 700, 0.3, -0.3), np.where((ROUNDS >= 290) & (ROUNDS < 700), 0.6, 1)),
    ),
    "drifting": (Drifting(linear(), linear(-0.3, 0.6)), curve(0.3 - 0.6 * PROGRESS, 1 - 0.4 * PROGRESS)),
    "weekly": (jp.DemandMarket(weekly, 2.0, LAW), curve(intercept=np.where(ROUNDS % 7 < 2, 1.4, 1))),
    "noisier": (
        Drifting(linear(), linear(0.1, scale=0.3)),
        curve(0.3 - 0.2 * PROGRESS, 1, 0.15 + 0.15 * PROGRESS),
    ),
    "nested": (
        Changing([Drifting(linear(), linear(intercept=0.6)), jp.DemandMarket(weekly, 2.0, LAW)], 0.5),
        curve(intercept=np.where(ROUNDS < 500, 1 - 0.4 * PROGRESS, np.where(ROUNDS % 7 < 2, 1.4, 1))),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*list(CASES)[:2], *(pytest.param(n, marks=pytest.mark.slow) for n in list(CASES)[2:])]
)
def test_the_clairvoyant_follows_the_change(name):
    market, demand = CASES[name]
    run = jp.replicate(CLAIRVOYANT, market, T, KEY)
    assert abs(run.regret[-1]) < 1e-3 and brute_force.regret(run, demand, 2) < 1e-3


class OneByOne(jp.RoundPolicy):
    def price(self, problem, state, context, uniform):
        return uniform * problem.p_max


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("policy", [UNIFORM, OneByOne()], ids=["blocks", "rounds"])
def test_regret_is_that_of_brute_force(name, policy):
    market, demand = CASES[name]
    run = jp.replicate(policy, market, T, KEY)
    assert run.regret[-1] == pytest.approx(brute_force.regret(run, demand, 2), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["changing", "drifting"])
def test_the_fluid_bound_spans_the_whole_horizon(name):
    market, demand = CASES[name]
    run = jp.replicate(UNIFORM, market.replace(stock=0.3), T, KEY)
    population = (ROUNDS * 0.618034 % 1) * 2 - 1
    assert run.regret[-1] == pytest.approx(
        brute_force.regret(run, demand, 2, population, stock=0.3), rel=0.005
    )


@pytest.mark.slow
def test_contexts_change_with_their_market():
    later = linear(contexts=jp.contexts.Uniform(1, 2, 4))
    steady, sudden, gradual = (
        jp.replicate(UNIFORM, market, T, KEY).contexts
        for market in (linear(), Changing([linear(), later], 0.29), Drifting(linear(), later))
    )
    np.testing.assert_allclose(sudden - steady, 3 * (ROUNDS >= 290), atol=1e-6)
    np.testing.assert_allclose(gradual - steady, 3 * PROGRESS, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("market", [CASES["changing"][0], CASES["drifting"][0], linear(stock=0.3)])
@pytest.mark.parametrize("policy", [UNIFORM, CLAIRVOYANT])
def test_horizons_share_a_program_but_no_run(market, policy):
    assert Simulation([policy], market, [200, 400], 2).runner.runs == [(200,), (400,)]
    assert len({Simulation([policy], market, [horizon], 2).runner.program for horizon in (200, 400)}) == 1


def test_a_function_of_the_round_needs_one_run_and_a_default_argument_is_no_round():
    assert Simulation([UNIFORM], CASES["weekly"][0], [200, 400], 2).runner.runs == [(200, 400)]
    market = jp.DemandMarket(lambda c, p, level=0.25: level, 2.0, LAW)
    np.testing.assert_allclose(market.demand_at(np.zeros((2, 1)), np.ones(2), np.arange(2)), 0.25)


def test_terms_move_from_the_parts_to_the_whole_and_are_stored():
    market = Changing([linear(cost=0.2, stock=0.5)] * 2, [0.5]).replace(stock=None)
    assert market.cost == 0.2 and market.stock is None
    assert encode(decode(encode(market))) == encode(market)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Changing([linear(), jp.markets.get("smooth")], [0.5]), "one d, got 1 and 2"),
        (lambda: Changing([linear(), linear().replace(p_max=3)], [0.5]), "one p_max"),
        (lambda: Changing([linear(), linear(cost=0.1)], [0.5]), "one cost"),
        (lambda: Changing([linear()], []), "two or more"),
        (lambda: Changing([linear(), "smooth"], [0.5]), "each market of a Changing"),
        (lambda: Changing([linear()] * 2, [0.2, 0.5]), "one share for each change"),
        (lambda: Changing([linear()] * 2, [500]), "between 0 and 1"),
        (lambda: Changing([linear()] * 3, [0.5, 0.2]), "increasing"),
        (lambda: Drifting(linear(), CASES["weekly"][0]), "a Market cannot drift into a DemandMarket"),
        (lambda: Drifting(jp.markets.get("smooth"), jp.markets.get("kinked")), "noise cannot drift"),
        (
            lambda: Drifting(jp.markets.get("smooth"), jp.markets.get("smooth", smoothness=2)),
            "noise cannot drift",
        ),
    ],
)
def test_a_senseless_change_gets_one_line(make, message):
    with pytest.raises(jp.InputError, match=message):
        make()
