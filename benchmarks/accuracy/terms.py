"""Regret under terms of trade, against brute force: python -m benchmarks.accuracy.terms [terms] [stock]"""

import itertools

import jax
import numpy as np
import scipy.special

import jaxprice as jp
from benchmarks.harness import header, row, run_parts, with_margin
from tests.markets import brute_force

TERMS = {"cost": 0.3, "p_min": 0.7, "menu": [0.6, 0.9, 1.2], "stock": 0.4}
get, policy = jp.markets.get, jp.policies.get


def terms():
    def demand(contexts, prices):
        residual = prices - 1 - contexts.sum(axis=1, keepdims=True) / 4
        return np.interp(residual, grid - 0.5, survival)

    grid = np.linspace(0, 1, 20_001)
    survival = 1 - scipy.special.betainc(4, 4, grid)
    sums = np.sort((2 / 3) ** 0.5 * (2 * np.random.default_rng(0).beta(4, 4, (4_000_000, 2)) - 1).sum(axis=1))
    population = sums.reshape(2000, -1).mean(axis=1, keepdims=True)
    header("terms", "regret", "brute force", "gap", "the clairvoyant's regret")
    for names in (names for count in (1, 2) for names in itertools.combinations(TERMS, count)):
        chosen = {name: TERMS[name] for name in names}
        market, key = get("smooth", **chosen), jp.replication_keys(1)[0]
        run = jp.replicate(policy("uniform"), market, 10_000, key)
        brute = brute_force.regret(run, demand, 2, population, **chosen)
        best = (
            ""
            if "stock" in names
            else f"{jp.replicate(policy('clairvoyant'), market, 10_000, key).regret[-1]:.0e}"
        )
        row(
            ", ".join(names),
            f"{run.regret[-1]:,.2f}",
            f"{brute:,.2f}",
            f"{abs(run.regret[-1] / brute - 1):.4%}",
            best,
        )


def stock():
    header("T", "regret, % of the bound", "that share times sqrt(T)")
    for horizon in (1000, 10_000, 100_000):
        result = jp.simulate(policy("clairvoyant"), get("smooth", stock=0.4), horizon, 512)
        shares = 100 * result.final / np.mean(result.final + result.revenue[:, -1])
        row(f"{horizon:,}", with_margin(shares, 3), f"{shares.mean() / 100 * horizon**0.5:.2f}")
    menu = [29.9, 34.9, 39.9, 44.9]
    noise = jp.noise.Tabulated(menu, [0.8, 0.6, 0.3, 0.1])
    header("`stock`", "the bound, a round", "regret, % of it")
    for units in (0.25, 0.5):
        market = jp.Market([], p_max=50, contexts=jp.contexts.Uniform(0), noise=noise, menu=menu, stock=units)
        bound, result = (
            float(market.clairvoyant(jax.numpy.int32(10_000)).bound),
            jp.simulate(policy("thompson-lp"), market, 10_000, 64),
        )
        row(units, f"{bound:.4f}", with_margin(result.final / bound / 100, 2))


if __name__ == "__main__":
    run_parts(terms, stock)
