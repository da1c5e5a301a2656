"""Code that is not JAX: a Python policy, a simulator elsewhere, and Gymnasium."""

import gymnasium
import numpy as np
import own
from own import HORIZON, SEEDS

import jaxprice as jp
from jaxprice.gym import PricingEnv


def run(record):
    market = jp.markets.get("kinked")
    python_policy(record, market)
    simulator_elsewhere(record, market)
    episodes(record, market)


def python_policy(record, market):
    result = jp.simulate(jp.PythonPolicy(own.Greedy, arms=20), market, HORIZON, SEEDS)
    record.by_seed("Python policy", result.final)
    alone = jp.simulate(jp.PythonPolicy(own.Greedy, processes=0, arms=20), market, HORIZON, seeds=[3])
    np.testing.assert_allclose([alone.final[0], result.replay(3).regret[-1]], result.final[3], rtol=1e-4)


def simulator_elsewhere(record, market):
    everyone = [jp.customers(market, HORIZON, seed=0, replication=number) for number in range(SEEDS)]
    met = everyone[1]
    assert met.menu is None and met.stock is None
    record.values("customers", met.contexts[:3], met.valuations[:8], met.p_max, met.cost, met.p_min)
    regrets = np.array([met.regret(0.8 + 0.2 * met.contexts[:, 0]) for met in everyone])

    results = jp.Study("kinked", "fixed", horizons=HORIZON, seeds=SEEDS).run("with-theirs")
    results.add("theirs", regrets)
    results.add("final", regrets[:2, -1], market="kinked", horizon=HORIZON, informed=True, exponent=0.5)
    results.add("sparse", regrets[:, [99, -1]], times=[100, HORIZON])
    results.remove("sparse")
    rows = jp.report.summarise(jp.load_results("with-theirs"))
    assert [row["policy"] for row in rows] == ["fixed", "theirs", "final"]
    record.values("added regrets", [[row["mean"], row["seeds"], row["informed"]] for row in rows])


def episodes(record, market):
    env = PricingEnv(market, HORIZON, history=None)
    context, info = env.reset(seed=0, options={"replication": 1})
    record.values("episode's start", context, info["seed"], info["replication"], info["p_max"])
    rewards, truncated = [], False
    while not truncated:
        context, reward, terminated, truncated, info = env.step([0.8 + 0.2 * context[0]])
        assert not terminated and reward == info["price"] * info["sale"]
        rewards.append(reward)
    record.values("episode", len(rewards), rewards[:8], info["regret"])

    made = gymnasium.make("jaxprice.gym:jaxprice/Pricing-v0", market=market, horizon=HORIZON)
    made.reset(seed=0)
    record.values("next episode", made.reset()[0], made.action_space.low, made.action_space.high)
