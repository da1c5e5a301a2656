"""How often the 95% intervals of `jp.fit` hold the truth, with clusters, counts and weights.

Run: python -m benchmarks.accuracy.fit_coverage [DESIGN ...]

The valuation is 3 + c'theta + noise, with a normal and a binary feature. Log i is drawn from NumPy's seed
`--seed` + i. The truth is that of the log's own average customer, and for the gain that of its own rows.
"""

import functools
import warnings

import numpy as np
import scipy.stats

import jaxprice as jp
from benchmarks.accuracy.fit import SURVIVAL
from benchmarks.harness import header, parser, row

THETA = np.array([0.4, -0.3])
TAILS = {"logistic": scipy.stats.logistic(0, 0.4).sf, "normal": scipy.stats.norm(0, 0.7).sf, **SURVIVAL}


def customers(rng, count):
    return np.column_stack([rng.normal(size=count), rng.random(count) < 0.4])


def chance(noise, contexts, prices):
    return TAILS[noise](prices - 3 - contexts @ THETA)


def single(noise, rows, rng):
    contexts, prices = customers(rng, rows), rng.uniform(0.5, 5, rows)
    return noise, (contexts, prices, rng.random(rows) < chance(noise, contexts, prices)), {}


def copied(noise, people, rng):
    """One offer a person, copied onto 1 to 19 rows."""
    person = np.repeat(np.arange(people), rng.integers(1, 20, people))
    return noise, tuple(column[person] for column in single(noise, people, rng)[1]), {"cluster": person}


def panel(noise, people, rng):
    """Twenty offers a person at different prices. Half of the variance of a person's luck is lasting."""
    person = np.repeat(np.arange(people), 20)
    contexts, prices = customers(rng, people)[person], rng.uniform(0.5, 5, len(person))
    luck = scipy.stats.norm.cdf((rng.normal(size=people)[person] + rng.normal(size=len(person))) / 2**0.5)
    return noise, (contexts, prices, luck < chance(noise, contexts, prices)), {"cluster": person}


def counted(noise, rng):
    """Sixty rows of 10 to 99 offers."""
    contexts, prices, offers = customers(rng, 60), rng.uniform(0.5, 5, 60), rng.integers(10, 100, 60)
    return (
        noise,
        (contexts, prices, rng.binomial(offers, chance(noise, contexts, prices))),
        {"offers": offers},
    )


def tallied(noise, rng):
    """Three thousand offers at ten prices, with a row and a count for each distinct one."""
    contexts, prices = customers(rng, 3000).round(), rng.integers(1, 11, 3000) / 2
    sales = rng.random(3000) < chance(noise, contexts, prices)
    rows, count = np.unique(np.column_stack([contexts, prices, sales]), axis=0, return_counts=True)
    return noise, (rows[:, :2], rows[:, 2], rows[:, 3]), {"count": count}


def surveyed(noise, rng):
    """Buyers and one group are oversampled, and sampling weights undo that."""
    contexts, prices, sales = single(noise, 5000, rng)[1]
    inclusion = np.where(sales, 0.45, 0.15) * np.where(contexts[:, 1], 1.7, 0.7)
    kept = rng.random(5000) < inclusion
    return noise, (contexts[kept], prices[kept], sales[kept]), {"weight": 1 / inclusion[kept]}


DESIGNS = {
    "copies-100": functools.partial(copied, "logistic", 100),
    "copies-600-skewed": functools.partial(copied, "skewed", 600),
    "panel-30": functools.partial(panel, "normal", 30),
    "panel-150-two-peaked": functools.partial(panel, "two-peaked", 150),
    "counts": functools.partial(counted, "normal"),
    "counts-skewed": functools.partial(counted, "skewed"),
    "counts-two-peaked": functools.partial(counted, "two-peaked"),
    "tallies": functools.partial(tallied, "logistic"),
    "tallies-skewed": functools.partial(tallied, "skewed"),
    "sampling-weights": functools.partial(surveyed, "normal"),
}


def covered(design, seed, method="spline", advised=True):
    """Whether intervals hold each theta, whether there is a false alarm, and then `advice_covered`."""
    noise, log, options = DESIGNS[design](np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=jp.FitWarning):
        model = jp.fit(*log, **options, method=method)
    alarm = any("repeat" in line or "predicts" in line for line in model.warnings)
    weights = options.get("weight", options.get("offers", options.get("count")))
    more = advice_covered(model, noise, *log[:2], weights) if advised else [np.nan] * 3
    return [*(np.abs(model.theta - THETA) < 1.96 * model.theta_se), alarm, *more]


def advice_covered(model, noise, contexts, prices, weights):
    """Whether intervals hold the best price, the median valuation and the gain. No interval is a miss."""
    if model.advice is None:
        return [False] * 3
    grid, advised = np.linspace(0, prices.max(), 5001), model.best_price(contexts)
    demand = chance(noise, np.average(contexts, 0, weights), grid)
    gains = advised * chance(noise, contexts, advised) - prices * chance(noise, contexts, prices)
    truths = grid[np.argmax(grid * demand)], np.interp(-0.5, -demand, grid), np.average(gains, 0, weights)
    figures = model.advice.best_price, model.advice.median_valuation, model.advice.expected_gain
    return [one.low <= truth <= one.high for one, truth in zip(figures, truths, strict=True)]


def main(options):
    header("design", "each theta", "false alarms", "best price", "median valuation", "gain")
    for design in options.designs or DESIGNS:
        found = [
            covered(design, options.seed + at, options.method, at < options.advised)
            for at in range(options.replications)
        ]
        shares = [f"{one:.1%}" for one in np.nanmean(found, axis=0)]
        row(f"`{design}`", ", ".join(shares[:2]), *shares[2:])


if __name__ == "__main__":
    arguments = parser()
    arguments.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--replications", type=int, default=400)
    arguments.add_argument("--advised", type=int, default=100, help="the first logs, whose advice is scored")
    arguments.add_argument("--method", default="spline")
    main(arguments.parse_args())
