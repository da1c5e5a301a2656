"""Gains and `evaluate` on small logs with many useless features, and the law of a fitted market's customers.

Run: python -m benchmarks.accuracy.gains [intervals] [customers]
"""

import warnings

import numpy as np
import pandas as pd
import scipy.special
import scipy.stats

import jaxprice as jp
from benchmarks.harness import header, row, run_parts, with_margin

SEEDS = range(100, 200)  # the method was chosen on others


def regions(random):
    frame = pd.DataFrame({"region": [f"r{number}" for number in random.integers(40, size=660)]})
    return frame, random.uniform(8, 26, 660), lambda prices: scipy.special.expit((20 - prices) / 5)


def numbers(count, rows, effect, follows, noise):
    def draw(random):
        frame = pd.DataFrame(random.normal(size=(rows, count))).add_prefix("x")
        premium = effect * frame.x0.to_numpy()
        prices = random.uniform(8, 26, rows) + follows * (frame.x0 + frame.x1).to_numpy().clip(-4, 4)
        return frame, prices, lambda prices: noise.sf(prices - premium)

    return draw


KINDS = {
    "660 rows, 40 useless regions": regions,
    "300 rows, 19 useless features of 20": numbers(20, 300, 4, 0, scipy.stats.logistic(18, 4)),
    "500 rows, 19 of 20, prices follow two": numbers(20, 500, 3, 1.5, scipy.stats.norm(18, 6)),
    "500 rows, 19 of 20, skewed noise": numbers(20, 500, 2, 0, scipy.stats.gamma(2, 9, 5)),
}


def errors(kind, seed):
    """For each figure, its error and whether its interval holds the truth; NaN where it is refused."""
    random = np.random.default_rng(seed)
    frame, prices, demand = kind(random)
    model = jp.fit(frame, prices, random.random(len(prices)) < demand(prices))
    if model.advice is None:
        return np.full((4, 2), np.nan)

    def profit(asked):
        return np.mean(asked * demand(asked))

    rule = 16 + 2 * np.tanh(model.log.contexts[:, 0])
    pairs = [
        (model.advice.expected_gain, profit(model.best_price(frame)) - profit(prices)),
        (model.advice.expected_gain_one_price, profit(model.advice.best_price.value) - profit(prices)),
        (model.evaluate(16), profit(16)),
        (model.evaluate(rule), profit(rule)),
    ]
    return [(figure.value - truth, figure.low <= truth <= figure.high) for figure, truth in pairs]


def intervals():
    """Coverage of the 95% interval, and the mean error. A gain's truth is that of the prices advised."""
    header(
        "logs", "with advice", "own prices' gain", "one price's gain", "`evaluate(16)`", "`evaluate(rule)`"
    )
    for name, kind in KINDS.items():
        found = np.array([errors(kind, seed) for seed in SEEDS])
        found = found[np.isfinite(found).all(axis=(1, 2))].transpose(1, 2, 0)
        row(name, found.shape[2], *(f"{held.mean():.2f}; {with_margin(error, 2)}" for error, held in found))


def shoppers(random, rows=3000):
    """Skewed, dependent, discrete and text features, one of them a curve in another."""
    segment, age = (
        random.choice(["a", "b", "c", "d"], rows, p=[0.5, 0.3, 0.15, 0.05]),
        random.uniform(18, 80, rows),
    )
    income = np.exp(3 + 0.5 * (segment == "b") - ((age - 50) / 30) ** 2 + random.normal(0, 0.5, rows))
    visits = random.poisson(income / 8)
    frame = pd.DataFrame({"age": age, "income": income, "visits": visits, "segment": segment})
    return frame.assign(member=visits + random.normal(size=rows) > 3), 0.15 * income + 3 * (segment == "c")


def flags(random, rows=3000):
    """Twelve yes-or-no features with one common cause."""
    frame = pd.DataFrame(random.normal(size=(rows, 1)) + random.normal(size=(rows, 12)) > 0.5)
    return frame.add_prefix("x"), 0.8 * frame.sum(axis=1)


def customers():
    """Mean regret at T = 5,000 over 256 seeds: on the fitted law over that on the log's own rows."""
    names = "uniform", "fixed", "lpsp", "spline-thompson"
    header("features", *(f"`{name}`" for name in names))
    for kind in (shoppers, flags):
        random = np.random.default_rng(0)
        frame, premium = kind(random)
        prices = random.uniform(2, 30, len(frame))
        model = jp.fit(frame, prices, premium + random.logistic(10, 2, len(frame)) >= prices)

        def ratio(name, model=model):
            law, rows = (
                jp.simulate(jp.policies.get(name), model.market(keep_rows=keep), 5000, 256).final
                for keep in (False, True)
            )
            return with_margin(1 + (law - rows) / rows.mean(), 3)

        row(kind.__doc__.rstrip(".").lower(), *map(ratio, names))


if __name__ == "__main__":
    warnings.simplefilter("ignore", jp.FitWarning)
    run_parts(intervals, customers)
