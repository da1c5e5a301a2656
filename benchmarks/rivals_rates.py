"""The regret exponent of `piloted-ucb` in the two cases that Remark 7 covers, from a run for each horizon.

Run: python -m benchmarks.rivals_rates
"""

import jax
import numpy as np

import jaxprice as jp
from jaxprice.core.statistics import estimate
from jaxprice.report.statistics import fit_exponent

HORIZONS, SEEDS = (10_000, 100_000, 1_000_000), 32


def moved(key):
    """Without contexts, regret depends on where in a bin the best price falls. This averages over that."""
    return jp.markets.get("smooth", d=0, intercept=jax.random.uniform(key, minval=0.9, maxval=1.1))


CASES = {  # market, beta
    "`kinked`": (jp.markets.get("kinked"), 1),
    "`smooth`, d = 0": (jp.markets.get("smooth", d=0), 2),
    "the same, intercept redrawn": (jp.RedrawnMarket(moved), 2),
}


def main():
    horizons = " | ".join(f"T = {horizon:,}" for horizon in HORIZONS)
    print(f"| market | beta | {horizons} | exponent | theory |\n" + "|---" * (4 + len(HORIZONS)) + "|")
    for name, (market, beta) in CASES.items():
        policy = jp.policies.get("piloted-ucb", beta=beta)
        regret = np.stack(
            [jp.simulate(policy, market, T, SEEDS, chunk=SEEDS).final for T in HORIZONS], axis=1
        )
        means, fitted = estimate(regret), fit_exponent(HORIZONS, regret)
        cells = " | ".join(
            f"{mean:,.0f} ± {high - mean:,.0f}" for mean, high in zip(means.mean, means.high, strict=True)
        )
        print(
            f"| {name} | {beta} | {cells} "
            f"| {fitted.exponent:.3f} ({fitted.low:.3f} to {fitted.high:.3f}) "
            f"| {policy.regret_exponent:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
