"""LPSP's gradient beside paired finite differences: python -m benchmarks.gradients [--seeds N]

Each entry is d regret / d log(parameter) at T = 4,000: the gradient, then the finite difference, with
standard errors. An entry passes if the gradient is within 25% of the difference. Where the difference
is too small to resolve (its standard error is over 10% of it), the two must agree within two standard
errors of their paired gap, or within 25%. Finished rows are kept in results/.
"""

import argparse
import itertools
from pathlib import Path

import pandas as pd

import jaxprice as jp

MULTIPLES = (0.1, 0.3, 1, 3)


def passes(row):
    unresolved = row.finite_difference_stderr >= 0.1 * abs(row.finite_difference)
    close = abs(row.gap) <= 0.25 * abs(row.finite_difference)
    return close or (unresolved and abs(row.gap) <= 2 * row.gap_stderr)


def entry(row):
    digits = 0 if row.finite_difference_stderr > 3 else 1
    gradient, difference = (
        f"{row[name]:z,.{digits}f} ({row[f'{name}_stderr']:,.{digits}f})"
        for name in ("gradient", "finite_difference")
    )
    return f"{gradient} / {difference}" if passes(row) else f"**{gradient} / {difference}**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=192)
    seeds, names, verdicts = parser.parse_args().seeds, jp.LPSP.differentiable, []
    print(f"| market | beta | C1 | {' | '.join(names)} |\n{'|---' * (3 + len(names))}|")
    for market, beta, multiple in itertools.product(("smooth", "fan", "logistic"), (2, 4), MULTIPLES):
        policy = jp.LPSP(beta=beta, C1=multiple * jp.LPSP(beta=beta).C1)
        kept = Path(f"results/gradients/{market}-{beta}-{policy.C1:.3g}-{seeds}.csv")
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            jp.check_gradient(policy, jp.markets.get(market), 4000, seeds=seeds).to_csv(kept)
        rows = [row for _, row in pd.read_csv(kept, index_col=0).iterrows()]
        verdicts.append(list(map(passes, rows)))
        print(f"| `{market}` | {beta} | {policy.C1:.3g} | {' | '.join(map(entry, rows))} |", flush=True)
    print(f"\nPassing, of {len(verdicts)}:", pd.DataFrame(verdicts, columns=names).sum().to_dict())


if __name__ == "__main__":
    main()
