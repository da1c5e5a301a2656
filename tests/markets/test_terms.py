"""Cost, floors, menus and stock, against brute force."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxprice as jp
from jaxprice.core.stock import share_of
from jaxprice.core.terms import Terms
from tests.markets import brute_force

TERMS = {"cost": 0.3, "p_min": 0.85, "menu": [0.2, 0.6, 0.9, 1.2], "stock": 0.29}
CHOICES = [names for count in (1, 2, 4) for names in itertools.combinations(TERMS, count)]
POPULATION = (np.arange(400)[:, None] + 0.5) / 200 - 1
UNIFORM, CLAIRVOYANT = jp.policies.get("uniform"), jp.policies.get("clairvoyant")
KEY, LAW = jax.random.key(0), jp.contexts.Uniform(1)
slow = pytest.mark.slow


def linear(**terms):
    return jp.Market([0.3], 1.0, p_max=2.0, contexts=LAW, noise=jp.noise.Logistic(0.15), **terms)


def demand(contexts, prices):
    return scipy.special.expit((1 + 0.3 * contexts - prices) / 0.15)


def function(context, price):
    return jax.nn.sigmoid((1 + 0.3 * context[0] - price) / 0.15)


def draw(key):
    return linear()


KINDS = {
    "linear": linear,
    "demand": lambda **terms: jp.DemandMarket(function, 2.0, LAW, **terms),
    "redrawn": lambda **terms: jp.RedrawnMarket(draw, **terms),
    "changing": lambda **terms: jp.markets.Changing([linear(), linear()], [0.5], **terms),
    "drifting": lambda **terms: jp.markets.Drifting(linear(**terms), linear(**terms)),
}


class Haggler(jp.RoundPolicy):
    """A user's policy that knows nothing of terms: up after a sale and down after none."""

    def init(self, problem):
        return problem.p_max / 2

    def price(self, problem, state, context, uniform):
        return state

    def update(self, problem, state, context, price, sale):
        return jnp.clip(price + 0.4 * (sale - 0.5), 0, problem.p_max)


def check_run(policy, market, terms, horizon=3000, tolerance=0.005):
    run = jp.replicate(policy, market, horizon, KEY)
    assert run.regret[-1] == pytest.approx(brute_force.regret(run, demand, 2, POPULATION, **terms), tolerance)
    prices = np.asarray(run.prices)
    assert prices.min() >= np.float32(max(terms.get("cost", 0), terms.get("p_min", 0)))
    assert "menu" not in terms or np.isin(prices, np.float32(terms["menu"])).all()
    if "stock" in terms:
        assert run.sales.sum() + run.diagnostics["stock_left"] == brute_force.units(terms["stock"], horizon)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("names", CHOICES, ids="+".join)
def test_regret_is_that_of_brute_force(names):
    terms = {name: TERMS[name] for name in names}
    check_run(UNIFORM, linear(**terms), terms)


@slow
@pytest.mark.parametrize("kind", list(KINDS)[1:])
@pytest.mark.parametrize("names", [("cost", "p_min"), ("cost", "menu"), ("cost", "stock")], ids="+".join)
def test_every_kind_of_market_takes_the_terms(kind, names):
    terms = {name: TERMS[name] for name in names}
    # Each replication of a redrawn market estimates its own fluid bound, from a small sample.
    check_run(
        UNIFORM,
        KINDS[kind](**terms),
        terms,
        tolerance=0.03 if kind == "redrawn" and "stock" in names else 0.005,
    )


def test_a_per_round_policy_that_knows_no_terms_runs_under_all():
    assert check_run(Haggler(), linear(**TERMS), TERMS).diagnostics["stock_left"] == 0


@pytest.mark.slow
def test_selling_stops_at_exactly_zero_within_a_block():
    run = jp.replicate(
        jp.policies.get("fixed", price=0.0), jp.markets.get("kinked", stock=0.29, intercept=2), 100, KEY
    )
    np.testing.assert_array_equal(run.sales, np.arange(100) < 29)


@pytest.mark.parametrize(
    ("kind", "terms"),
    [
        ("linear", {"cost": 0.3, "p_min": 0.9}),
        ("demand", {"cost": 0.3, "menu": [0.6, 0.9, 1.2]}),
        pytest.param("demand", {}, marks=slow),
        pytest.param("linear", {"cost": 0.1, "menu": list(np.linspace(0.05, 2, 40))}, marks=slow),
    ],
)
def test_the_clairvoyant_has_no_regret_and_the_best_prices(kind, terms):
    run = jp.replicate(CLAIRVOYANT, KINDS[kind](**terms), 1000, KEY)
    assert abs(run.regret[-1]) < 1e-3 and brute_force.regret(run, demand, 2, **terms) < 1e-3
    assert not run.diagnostics["clipped"]


@slow
@pytest.mark.parametrize("menu", [None, [0.9, 1.2, 1.5]])
def test_under_a_stock_the_clairvoyants_share_falls_like_the_root_of_the_horizon(menu):
    short, long = (
        jp.simulate(CLAIRVOYANT, linear(stock=0.3, menu=menu), T, 256).final.mean() / T for T in (400, 40_000)
    )
    assert 7 < short / long < 14


@pytest.mark.parametrize(("stock", "bound"), [(0.25, 10.10), (0.5, 17.95), (0.05, 2.245), (1, 23.92)])
def test_the_fluid_bounds_of_ferreira_simchi_levi_and_wang(stock, bound):
    menu = [29.9, 34.9, 39.9, 44.9]
    noise = jp.noise.Tabulated(menu, [0.8, 0.6, 0.3, 0.1])
    market = jp.Market([], p_max=50, contexts=jp.contexts.Uniform(0), noise=noise, menu=menu, stock=stock)
    run = jp.replicate(jp.policies.get("fixed", price=44.9), market, 100, KEY)
    assert run.regret[0] + 4.49 == pytest.approx(bound, rel=1e-5)


def test_a_policy_is_shown_margins_and_the_limits():
    class Witness(Haggler):
        def diagnostics(self, problem, state):
            seen = {"p_max": problem.p_max, "p_min": problem.p_min, "menu": problem.menu}
            return seen | {"pace": problem.stock.pace(9, 50), "allowed": problem.allowed(jnp.array(0.8))}

    seen = jp.replicate(Witness(), linear(**TERMS), 100, KEY).diagnostics
    np.testing.assert_allclose(
        [seen[k] for k in ("p_max", "p_min", "pace", "allowed")], [1.7, 0.6, 0.4, 0.9], 1e-6
    )
    np.testing.assert_allclose(np.unique(seen["menu"]), [0.6, 0.9], 1e-6)


def test_a_fixed_price_is_what_customers_see():
    run = jp.replicate(jp.policies.get("fixed", price=0.9), linear(cost=0.3), 10, KEY)
    np.testing.assert_allclose(run.prices, 0.9, 1e-6)


@slow
def test_a_cost_is_a_lower_intercept_to_a_policy():
    policy, market = jp.policies.get("fan", first=64), linear(cost=0.25)
    shifted = market.replace(cost=0, intercept=0.75, p_max=1.75)
    told = [(policy.replace(intercept=one.intercept), one) for one in (market, shifted)]
    ours, theirs = (jp.replicate(*pair, 500, KEY) for pair in told)
    np.testing.assert_allclose(ours.prices - 0.25, theirs.prices, atol=1e-4)


def test_a_share_of_a_horizon_is_exact():
    shares = [0.29, 0.999, 0.4, 1, 0.000001, 0.123456]
    horizons = np.array([1, 100, 100_001, 16_777_217, 2_000_000_000])
    exact = [[brute_force.units(share, int(horizon)) for horizon in horizons] for share in shares]
    np.testing.assert_array_equal(jax.jit(share_of)(np.array(shares)[:, None], horizons[None]), exact)
    assert share_of(1 / 3, 3000) == 1000


@pytest.mark.parametrize("size", [1, 3, 40])
def test_a_price_moves_to_the_nearest_on_the_menu(size):
    random = np.random.default_rng(size)
    menu, prices = np.sort(random.random(size)), np.append(random.uniform(-1, 2, 200), np.nan)
    nearest = np.append(menu[np.abs(prices[:-1, None] - menu).argmin(axis=1)], np.nan)
    np.testing.assert_allclose(jax.jit(Terms.of(jax.numpy, 1.0, menu=menu).nearest)(prices), nearest, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"cost": 2.5}, "cost must be below p_max, 2; got 2.5"),
        ({"cost": -1}, "cost must be at least 0"),
        ({"p_min": 3}, "p_min must not exceed p_max"),
        ({"menu": []}, "menu must hold at least one price"),
        ({"menu": [1, 3]}, "no price above p_max"),
        ({"menu": [0.2], "cost": 0.3}, "no price above the cost"),
        ({"menu": [0.2], "p_min": 0.3}, "no price as high as p_min"),
        ({"stock": 400}, "stock is in units a round"),
    ],
)
def test_senseless_terms_get_one_line(kind, terms, message):
    with pytest.raises(jp.InputError, match=message):
        KINDS[kind]().replace(**terms)


def test_a_subclass_with_its_own_constructor_takes_and_keeps_terms():
    class Mine(jp.Market):
        def __init__(self, intercept):
            super().__init__([0.3], intercept, p_max=2, contexts=LAW, noise=jp.noise.Logistic(0.15))

    market = Mine(1.0).replace(cost=0.3).replace(intercept=1.2)
    assert (market.cost, market.intercept) == (0.3, 1.2)


@pytest.mark.slow
def test_an_overridden_revenue_is_refused_and_an_overridden_demand_honoured():
    class Costly(jp.Market):
        def revenue(self, contexts, prices):
            return (prices - 0.3) * self.demand(contexts, prices)

    class Shifted(jp.Market):
        def demand(self, contexts, prices):
            return super().demand(contexts, prices + 0.5)

    costly = Costly(**linear().parameters())
    for market in (
        costly,
        jp.markets.Changing([linear(), costly], 0.5),
        jp.RedrawnMarket(lambda key: costly),
    ):
        with pytest.raises(jp.InputError, match="Costly overrides revenue"):
            jp.simulate(UNIFORM, market, 10)
    check_run(UNIFORM, Shifted(**linear().parameters() | {"intercept": 1.5}), {})


def test_check_says_that_limits_bias_the_pilot():
    assert jp.markets.get("smooth", cost=0.2).check().pilot_unbiased
    for terms in ({"p_min": 0.9}, {"menu": [0.6, 0.9]}, {"cost": 0.9}):
        report = jp.markets.get("smooth", **terms).check()
        assert not report.pilot_unbiased and "the pilot is biased" in str(report)
