"""Tune each rival for each market, and write the leaderboard's study: python -m benchmarks.leaderboard_tuning

Every rival gets the same 12 trials of 8 seeds at T = 10,000 on its array-valued parameters: its defaults,
5 points spread over the ranges, then 6 near the best so far. Finished searches are kept in results/.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import qmc

import jaxprice as jp
from benchmarks.rivals_tuning import RANGES
from jaxprice.core.files import write_atomically

HORIZON, SEEDS, SEED = 10_000, 8, 2000
SPREAD_TRIALS, LOCAL_TRIALS = 5, 6
LPSP_RANGES = {"C1": (0.01, 0.1), "bias": (0.3, 20.0), "radius": (1.0, 4.0)}
RIVALS = RANGES | {"lpsp": LPSP_RANGES, "wang-chen": LPSP_RANGES}
STORE, STUDY = Path("results/leaderboard-tuning.json"), Path(__file__).with_name("leaderboard.toml")
HEADER = """\
# Written by benchmarks/leaderboard_tuning.py. Run: jaxprice run benchmarks/leaderboard.toml
horizon = [1e3, 1e4, 1e5]
seeds = 64
market = {markets}
"""


def search(name, market):
    ranges = {key: span for key, span in RIVALS[name].items() if isinstance(span, tuple)}
    low, high = np.log(list(ranges.values())).T
    generator, trials = np.random.default_rng(SEED), []

    def attempt(point):
        options = {key: float(f"{value:.3g}") for key, value in zip(ranges, np.exp(point), strict=True)}
        result = jp.simulate(jp.policies.get(name, **options), market, HORIZON, SEEDS, SEED, chunk=SEEDS)
        trials.append((np.nan_to_num(result.final.mean(), nan=np.inf), len(trials), point, options))

    attempt(np.log([float(getattr(jp.policies.get(name), key)) for key in ranges]))
    for share in qmc.LatinHypercube(len(ranges), seed=SEED).random(SPREAD_TRIALS):
        attempt(low + share * (high - low))
    for _ in range(LOCAL_TRIALS):
        attempt(np.clip(min(trials)[2] + generator.normal(size=len(ranges)) * (high - low) / 6, low, high))
    return min(trials)[3]


def write_study(found):
    lines = [HEADER.format(markets=json.dumps(jp.markets.names())), "policy = ["]
    lines += [f'  "{name}",' for name in jp.policies.names()]
    for name, by_market in found.items():
        for market, options in by_market.items():
            values = ", ".join(f"{key} = {value}" for key, value in options.items())
            lines.append(f'  {{ name = "{name}", label = "{name} tuned", markets = "{market}", {values} }},')
    STUDY.write_text("\n".join([*lines, "]\n"]))


def main():
    found = json.loads(STORE.read_text()) if STORE.exists() else {}
    for name in sys.argv[1:] or RIVALS:
        for market in jp.markets.names():
            if market not in found.setdefault(name, {}):
                found[name][market] = search(name, jp.markets.get(market))
                STORE.parent.mkdir(exist_ok=True)
                write_atomically(STORE, json.dumps(found).encode())
                print(name, market, found[name][market], flush=True)
    write_study(found)


if __name__ == "__main__":
    main()
