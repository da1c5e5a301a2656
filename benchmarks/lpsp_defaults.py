"""The tuning study behind LPSP's defaults: `python -m benchmarks.lpsp_defaults [BETA ...]`.

For each beta, every candidate pair of C1 and bias runs on the named markets at two horizons, on seeds
that no reported figure uses. The winner has the least regret, in geometric mean over those cases, of
the candidates that keep the floor on last-epoch coverage. Finished cases are kept in results/.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

import jaxprice as jp
from jaxprice.core.encoding import encode
from jaxprice.core.files import write_atomically

SEED, FLOOR = 1000, 0.92  # the floor leaves room for Monte Carlo error above the 90% promised
SEEDS = {10_000: 16, 100_000: 12}
ONE_PEAKED = ["fan", "smooth", "bumps", "kinked", "heavy", "logistic", "wide"]
CANDIDATES = {
    1: {"C1": [0.03], "bias": [25, 32, 40]},
    2: {"C1": [0.04, 0.05, 0.06], "bias": [4, 6, 9]},
    4: {"C1": [0.05, 0.06], "bias": [4, 6]},
    6: {"C1": [0.05, 0.065], "bias": [30, 90, 200]},
}
STORE = Path("results/lpsp-defaults.json")


def run(policy, market, horizon):
    """Mean regret and mean last-epoch coverage."""
    kept = json.loads(STORE.read_text()) if STORE.exists() else {}
    key = json.dumps([encode(policy), market, horizon, SEEDS[horizon]])
    if key not in kept:
        result = jp.simulate(policy, jp.markets.get(market), horizon, SEEDS[horizon], SEED)
        kept[key] = [float(result.final.mean()), float(result.diagnostics["coverage"][:, -1].mean())]
        STORE.parent.mkdir(exist_ok=True)
        write_atomically(STORE, json.dumps(kept).encode())
    return kept[key]


def score(policy):
    """Regret in geometric mean, or infinity as soon as one market loses its coverage."""
    regrets = []
    for market in ONE_PEAKED:
        regret, coverage = run(policy, market, 100_000)
        print(f" {market} {regret:,.0f} ({coverage:.0%})", end="", flush=True)
        if coverage < FLOOR:
            return np.inf
        regrets.append(regret)
    regrets += [run(policy, market, 10_000)[0] for market in jp.markets.names()]
    return float(np.exp(np.mean(np.log(regrets))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("betas", nargs="*", type=int, default=list(CANDIDATES))
    for beta in parser.parse_args().betas:
        scores = {}
        for C1, bias in itertools.product(*CANDIDATES[beta].values()):
            # Wider bounds than a candidate's that kept its coverage can only cost regret.
            if any(np.isfinite(found) and C1 >= c and bias >= b for (c, b), found in scores.items()):
                continue
            print(f"beta = {beta}, C1 = {C1}, bias = {bias}:", end="")
            scores[C1, bias] = score(jp.LPSP(beta=beta, C1=C1, bias=bias))
            print(f" -> {scores[C1, bias]:,.0f}", flush=True)
        print(f"beta = {beta}: C1 and bias are {min(scores, key=scores.get)}\n")


if __name__ == "__main__":
    main()
