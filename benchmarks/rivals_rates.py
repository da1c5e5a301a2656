"""The regret exponent of `piloted-ucb` in the two cases that Remark 7 covers, from a run for each horizon.

Run: python -m benchmarks.rivals_rates
"""

import numpy as np

import jaxprice as jp
from jaxprice.core.statistics import estimate
from jaxprice.report.statistics import fit_exponent

HORIZONS, SEEDS = (10_000, 100_000, 1_000_000), 32
CASES = [("kinked", 2, 1), ("smooth", 0, 2)]  # market, d, beta


def main():
    horizons = " | ".join(f"T = {horizon:,}" for horizon in HORIZONS)
    print(f"| market | d | beta | {horizons} | exponent | theory |\n" + "|---" * (5 + len(HORIZONS)) + "|")
    for name, d, beta in CASES:
        policy, market = jp.policies.get("piloted-ucb", beta=beta), jp.markets.get(name, d=d)
        regret = np.stack(
            [jp.simulate(policy, market, T, SEEDS, chunk=SEEDS).final for T in HORIZONS], axis=1
        )
        means, fitted = estimate(regret), fit_exponent(HORIZONS, regret)
        cells = " | ".join(
            f"{mean:,.0f} ± {high - mean:,.0f}" for mean, high in zip(means.mean, means.high, strict=True)
        )
        print(
            f"| `{name}` | {d} | {beta} | {cells} "
            f"| {fitted.exponent:.3f} ({fitted.low:.3f} to {fitted.high:.3f}) "
            f"| {policy.regret_exponent:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
