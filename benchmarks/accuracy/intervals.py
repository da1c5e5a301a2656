"""How often the 95% interval of a mean covers it: python -m benchmarks.accuracy.intervals

Samples are drawn with replacement from a population, whose mean is then known: a lognormal's million values,
or the final regrets of 2,048 seeds at T = 10,000.
"""

import numpy as np
import scipy.stats

import jaxprice as jp
from benchmarks.harness import header, row
from jaxprice.core.statistics import estimate

SIZES, SAMPLES = (8, 16, 64, 256), 20_000


def coverage(population, size):
    found = estimate(np.random.default_rng(size).choice(population, (size, SAMPLES)))
    truth, reach = population.mean(), scipy.stats.t.ppf(0.975, size - 1) * found.stderr
    ours, students = (found.low <= truth) & (truth <= found.high), np.abs(found.mean - truth) <= reach
    return f"{ours.mean():.3f} ({students.mean():.3f})"


def regrets(policy, market):
    run = jp.simulate(jp.policies.get(policy), jp.markets.get(market), 10_000, 2048, diagnostics=False)
    return run.final.astype(float)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    populations = {
        "normal": lambda: random.normal(size=10**6),
        "lognormal, sigma 1": lambda: random.lognormal(size=10**6),
        "`spline-thompson` on `bimodal`": lambda: regrets("spline-thompson", "bimodal"),
        "`lpsp` on `smooth`": lambda: regrets("lpsp", "smooth"),
    }
    header("population", "skewness", *(f"{size} seeds" for size in SIZES))
    for name, make in populations.items():
        population = make()
        row(name, f"{scipy.stats.skew(population):z.1f}", *(coverage(population, size) for size in SIZES))
