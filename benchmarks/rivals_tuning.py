"""The study behind the rivals' defaults. Run: python -m benchmarks.rivals_tuning [POLICY ...]

From the middle of each range it moves one parameter one step at a time, for as long as that lowers the
geometric mean of regret over six markets by 1%. Its seeds are used for no reported figure.
"""

import functools
import sys

import numpy as np

import jaxprice as jp

# The parameters that matter most. A tuple is the ends of a log scale, for an array-valued parameter; a
# list holds the values of a static one, each of which is compiled.
RANGES = {
    "piloted-ucb": {"alpha": (0.025, 1.6), "forced": (0.0125, 0.8), "pilot": [0.75, 1.5, 3.0]},
    "fan": {"bandwidth": (0.1, 2.5), "explore": [0.125, 0.25, 0.5]},
    "vape": {"tolerance": (1.0, 16.0), "step": (0.015, 0.24), "width": (0.006, 0.1)},
    "exucb": {"bonus": (4e-5, 0.01), "cells": (2.5, 16.0), "explore": [0.7, 1.4, 2.8]},
    "dip": {"bonus": (2e-5, 0.0025), "cells": (4.0, 20.0), "first": [32, 64, 128]},
    "antitonic": {"trim": (0.003, 0.2), "explore": [0.15, 0.3, 0.6]},
    "ilpr": {"bandwidth": (0.125, 8.0), "pilot": [2.0, 4.0, 8.0]},
    "rmlp": {"ridge": (4.0, 4096.0), "floor": (1e-5, 0.01), "first": [2, 4, 8]},
}
# Searched for the defaults alone.
FURTHER = {
    "piloted-ucb": {"bins": [1.0, None, 4.0]},  # None is 2 here
    "fan": {"first": [200, 2048]},
    "vape": {"lipschitz": [0.1, 0.0]},
    "exucb": {"first": [512, 2048]},
    "antitonic": {"first": [100, 2048]},
}
MARKETS = ("smooth", "fan", "logistic", "kinked", "heavy", "bimodal")
HORIZON, SEEDS, SEED, STEPS = 20_000, 16, 1000, 7


def tuning_market(name):
    """A named market with three features and tabulated noise, so that all six share one compiled program."""
    market = jp.markets.get(name, d=3)
    ends = np.nan_to_num(np.array(market.noise.support, float), neginf=-8, posinf=8)
    z = np.linspace(*ends, 4097)
    return market.replace(noise=jp.noise.Tabulated(z, market.noise.tail(z)))


def tuning_markets(name):
    markets = [tuning_market(market) for market in MARKETS]
    if name != "antitonic":
        return markets
    # A table's support is finite, which would hide the rule for unbounded noise.
    return [
        market if np.isfinite(jp.markets.get(label).noise.support[0]) else jp.markets.get(label, d=3)
        for label, market in zip(MARKETS, markets, strict=True)
    ]


def steps(span):
    return span if isinstance(span, list) else [float(f"{value:.2g}") for value in np.geomspace(*span, STEPS)]


def tune(name):
    grids = {parameter: steps(span) for parameter, span in (RANGES[name] | FURTHER.get(name, {})).items()}
    markets = tuning_markets(name)

    def options(places):
        return {
            parameter: grid[place] for (parameter, grid), place in zip(grids.items(), places, strict=True)
        }

    @functools.cache
    def score(places):
        policy = jp.policies.get(name, **options(places))
        means = [jp.simulate(policy, m, HORIZON, SEEDS, SEED, chunk=SEEDS).final.mean() for m in markets]
        value = np.exp(np.mean(np.log(means)))
        print(f"  {options(places)}: {value:,.0f} from", *(f"{mean:,.0f}" for mean in means), file=sys.stderr)
        return value

    best, before = tuple(len(grid) // 2 for grid in grids.values()), None
    while best != before:
        before = best
        for axis, grid in enumerate(grids.values()):
            for move in (-1, 1):
                while 0 <= best[axis] + move < len(grid):
                    trial = (*best[:axis], best[axis] + move, *best[axis + 1 :])
                    if not score(trial) < 0.99 * score(best):
                        break
                    best = trial
    return options(best), score(best)


def main():
    for name in sys.argv[1:] or RANGES:
        options, score = tune(name)
        print(f"{name}: {options}, geometric mean regret {score:,.0f}", flush=True)


if __name__ == "__main__":
    main()
