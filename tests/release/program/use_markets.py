"""Markets, and their noise and context laws."""

import jax
import numpy as np
import own
import pytest

import jaxprice as jp

CUSTOMERS, PRICES = np.array([[0.0, 0.0], [1.0, 0.5]]), np.array([0.9, 1.1])
NAMED = ("paper", "smooth", "fan", "bumps", "logistic", "kinked", "heavy", "bimodal", "wide")
BEYOND_THE_PAPER = ("cox", "elastic", "scaled", "sharp", "shift", "drift")


def run(record):
    named_markets(record)
    own_markets(record)
    noise_laws(record)
    context_laws(record)


def demand_curve(market):
    return market.demand(np.full((5, market.d), 0.3), np.linspace(0.2, 0.6, 5) * market.p_max)


def named_markets(record):
    assert {*NAMED, *BEYOND_THE_PAPER} <= set(jp.markets.names())
    for name in NAMED:
        market = jp.markets.get(name)
        assert jp.markets.describe(name)
        record.values(f"market {name}", market.theta, market.intercept, market.p_max, demand_curve(market))
    for name in BEYOND_THE_PAPER:
        market = jp.markets.get(name)
        record.values(f"market {name}", market.p_max, demand_curve(market))
    harder = jp.markets.get("smooth", d=3, noise_scale=0.5, p_max=3, smoothness=4, intercept=1.2)
    record.values("market with overrides", harder.theta, demand_curve(harder.replace(p_max=2.5)))
    for seed, d in ((0, None), (1, 2)):
        market = jp.markets.random_market(seed, d=d)
        record.values(f"random market {seed}", market.theta, market.intercept, market.p_max)
    wide = jp.markets.random_market(2, d=2, wide=True)
    record.values("wide random market", wide.p_max, demand_curve(wide))
    with pytest.raises(jp.InputError):
        jp.markets.get("smoth")
    assert issubclass(jp.InputError, ValueError)


def own_markets(record):
    assert (jp.markets.Market, jp.markets.DemandMarket) == (jp.Market, jp.DemandMarket)
    assert jp.markets.RedrawnMarket is jp.RedrawnMarket
    contexts = jp.contexts.Uniform(d=2)
    linear = jp.Market(
        theta=[0.25, 0.25], intercept=1.0, p_max=2.0, contexts=contexts, noise=jp.noise.Logistic(scale=0.1)
    )
    for market in (linear, jp.DemandMarket(own.curved, p_max=2.0, contexts=contexts)):
        at_prices = market.demand(CUSTOMERS, PRICES), market.revenue(CUSTOMERS, PRICES)
        best = market.best_price(CUSTOMERS), market.best_revenue(CUSTOMERS)
        record.values(type(market).__name__, *at_prices, *best)
    report = jp.markets.get("smooth").check()
    holds = [report.assumptions[number].holds for number in (1, 2, 3, 4)]
    record.values("index", linear.index(CUSTOMERS))
    record.values("check", holds, report.pilot_unbiased, report.sigma_r, report.L_r)


def noise_laws(record):
    gaussian = jp.noise.Gaussian(scale=0.3, loc=0.1)
    for law in (
        gaussian,
        jp.noise.Logistic(scale=0.2, loc=0.1),
        jp.noise.Laplace(scale=0.2, loc=-0.1),
        jp.noise.Uniform(low=-0.3, high=0.6),
        jp.noise.Student(df=3, scale=0.2),
        jp.noise.Holder(b=4),
        jp.noise.Tabulated(z=[-0.5, 0, 0.5], survival=[0.9, 0.4, 0]),
        jp.noise.Mixture(components=[gaussian, own.Gumbel()], weights=[0.3, 0.7]),
        jp.noise.Scaled(noise=gaussian, scale=0.5, loc=0.2),
    ):
        assert isinstance(law, jp.noise.Noise)
        record.values(f"noise {type(law).__name__}", law.tail(np.linspace(-0.4, 0.4, 5)))
    record.values("support", jp.noise.Holder(4).support, jp.noise.Holder(4).smoothness)


def context_laws(record):
    rows, uniform = np.arange(8.0).reshape(4, 2), jp.contexts.Uniform(d=2, low=0, high=2)
    laws = (
        uniform,
        jp.contexts.Bump(d=2, m=3),
        jp.contexts.Gaussian(d=2, scale=0.5, loc=1),
        jp.contexts.Sphere(d=2, radius=2),
        jp.contexts.Ball(d=2, radius=2),
        jp.contexts.Empirical(rows=rows),
        jp.contexts.Sequence(rows=rows, cycle=True),
        jp.contexts.Switching(before=uniform, after=jp.contexts.Gaussian(2), at=3),
        jp.contexts.Affine(contexts=uniform, matrix=[[1, 0.5], [0, 2]], shift=[1, -1]),
    )
    draw = jax.jit(lambda key, rounds: [law.at_rounds(key, rounds) for law in laws])
    for law, drawn in zip(laws, draw(jax.random.key(0), np.arange(5, dtype="int32")), strict=True):
        assert isinstance(law, jp.contexts.Contexts) and law.d == 2
        record.values(f"contexts {type(law).__name__}", drawn)
    record.values("sample", uniform.sample(jax.random.key(0), 2), uniform.index_range(np.array([1.0, -2.0])))
