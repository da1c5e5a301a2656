"""Regrets through names that the last release has too, so that it can be run beside this one."""

import numpy as np

import jaxprice as jp


def floored_market(seed):
    """A random market's features and shape of noise, under a floor of 10 to 60% of p_max.

    The noise's standard deviation is 0.02 to 3 times p_max, so demand is steep to nearly flat. The features'
    is 0.2 to 1.5 times that. At some allowed price, a typical customer buys with a chance of 3 to 80%.
    """
    base, random = jp.markets.random_market(seed), np.random.RandomState([seed, 2])

    def log_uniform(low, high):
        return np.exp(random.uniform(np.log(low), np.log(high)))

    z, survival = np.asarray(base.noise.z), np.asarray(base.noise.survival) / base.noise.survival[0]
    index, p_max = np.asarray(base.contexts.rows) @ base.theta, float(base.p_max)
    floor, sd = p_max * random.uniform(0.1, 0.6), p_max * log_uniform(0.02, 3)
    z = z * sd / np.sqrt(-np.diff(survival) @ ((z[1:] + z[:-1]) / 2) ** 2)
    scale = sd * log_uniform(0.2, 1.5) / index.std()
    price = max(random.uniform(floor, p_max) * random.uniform(0.5, 1), floor)
    intercept = price - np.interp(-log_uniform(0.03, 0.8), -survival, z) - scale * index.mean()
    laws = {"contexts": base.contexts, "noise": jp.noise.Tabulated(z, survival)}
    return jp.Market(scale * base.theta, intercept, p_max=p_max, p_min=floor, **laws)


def sparse_market(seed):
    """100 uniform features, of which 5 have weights of 0.2 to 0.5, in size; logistic noise."""
    random, theta = np.random.RandomState(seed), np.zeros(100)
    theta[random.choice(100, 5, replace=False)] = random.uniform(0.2, 0.5, 5) * random.choice([-1, 1], 5)
    return jp.markets.get("logistic", theta=theta, contexts=jp.contexts.Uniform(100))


FAMILIES = {"named": jp.markets.get, "floored": floored_market, "sparse": sparse_market}


def finals(policy, family, markets, horizon, seeds):
    """Each run's regret and revenue, (markets, seeds). Each random market has customers of its own."""
    policy, found = jp.policies.get(policy), {"regret": [], "revenue": []}
    for name in markets:
        seed = 0 if family == "named" else name
        result = jp.simulate(policy, FAMILIES[family](name), horizon, seeds, seed, diagnostics=False)
        found["regret"].append(result.final.tolist())
        found["revenue"].append(result.revenue[:, -1].tolist())
    return found
