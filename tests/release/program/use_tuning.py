"""Gradients and tuning. Estimators and searches may improve, so only their ends are held."""

import jax
import numpy as np
import optax
import own
from own import HORIZON, SEEDS

import jaxprice as jp

BEST_PRICE = 0.75  # on `kinked`, for the average customer


def run(record):
    market = jp.markets.get("kinked")
    gradients(record, market)
    searches(record, market)
    arrays(market)
    hardest(market)


def gradients(record, market):
    def regret(price):
        policy = jp.policies.get("fixed", price=price)
        return jp.expected_regret(policy, market, HORIZON, jp.replication_keys(SEEDS), estimator="pathwise")

    assert jp.tuning.expected_regret is jp.expected_regret and jp.tuning.check_gradient is jp.check_gradient
    value, slope = jax.jit(jax.value_and_grad(regret))(0.3)
    record.values("expected regret", value)
    np.testing.assert_allclose(slope, -HORIZON, rtol=0.05)  # nearly everybody buys at this price
    policy = jp.policies.get("fixed", price=0.3)
    options = dict(seeds=SEEDS, seed=1, step=0.1, estimator="paired")
    row = jp.check_gradient(policy, market, HORIZON, ["price"], **options).loc["price"]
    np.testing.assert_allclose([row.gradient, row.finite_difference], -0.3 * HORIZON, rtol=0.05)
    assert abs(row.gap) < 5 and row.gap_stderr >= 0


def searches(record, market):
    start, steps = jp.policies.get("fixed", price=0.4), []
    shared = dict(seeds=SEEDS, seed=1000, holdout=SEEDS)
    tuned = jp.tune(
        start,
        market,
        horizon=HORIZON,
        parameters={"price": (0.1, 2)},
        method="gradient",
        optimiser=optax.adam(0.05),
        budget=40 * SEEDS * HORIZON,
        tail=0.5,
        min_coverage=None,
        out="search.json",
        progress=lambda done, total: steps.append((done, total)),
        **shared,
    )
    assert isinstance(tuned, jp.tuning.Tuned) and steps[-1][0] == steps[-1][1]
    assert abs(tuned.parameters["price"] - BEST_PRICE) < 0.15
    assert {"step", "rounds", "price", "regret", "coverage", "loss"} <= set(tuned.history)
    assert tuned.report.low[0] <= tuned.report.difference[0] <= tuned.report.high[0] < 0
    record.values("tuning's start", tuned.start.price, tuned.report.start)
    tuned.save("tuned.json")
    assert jp.tuning.load_tuned("tuned.json").parameters == tuned.parameters
    assert jp.tuning.load_policy("tuned.json").price == tuned.policy.price

    cases = [jp.tuning.Case(market, HORIZON, min_coverage=None)]
    grid = jp.tuning.tune(start, cases, parameters={"price": [0.3, 0.8, 1.4]}, method="grid", **shared)
    record.values("grid search", grid.parameters["price"], grid.report.tuned)
    for options in ({"method": "grid", "points": 6}, {"method": "evolution"}, {"method": "auto"}):
        found = jp.tune(start, [market], [HORIZON], parameters={"price": (0.1, 2)}, **options, **shared)
        assert found.report.difference[0] < 0, options


def arrays(market):
    start = own.Linear(np.array([0.4, 0.0, 0.0]))
    options = dict(seeds=SEEDS, holdout=SEEDS, budget=90 * SEEDS * HORIZON, optimiser=optax.adam(0.02))
    trained = jp.tune(start, market, HORIZON, out="trained.json", **options)
    assert trained.report.tuned[0] < trained.report.start[0] / 2
    np.testing.assert_array_equal(jp.tuning.load_policy("trained.json").weights, trained.policy.weights)


def hardest(market):
    policy, options = jp.policies.get("fixed", price=1.2), dict(seeds=SEEDS, seed=1, holdout=SEEDS)
    hard = jp.hardest_market(policy, market, HORIZON, {"intercept": (0.7, 1.3)}, starts=1, steps=1, **options)
    assert isinstance(hard, jp.tuning.Hardest) and jp.tuning.hardest_market is jp.hardest_market
    np.testing.assert_allclose(hard.market.intercept, hard.parameters["intercept"], rtol=1e-6)
    assert hard.parameters["intercept"] < 0.85  # the poorest customers suit this high price least
    assert len(hard.report) >= 2
