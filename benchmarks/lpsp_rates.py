"""LPSP's regret exponent at its defaults, from a separate run at each horizon.

Run: python -m benchmarks.lpsp_rates. It resumes from results/lpsp.
"""

import jaxprice as jp
from jaxprice import report
from jaxprice.cli import progress
from jaxprice.report.tables import Table, markdown

BETAS, HORIZONS, SEEDS = (1, 1.5, 2, 3, 4, 6), (10_000, 100_000, 1_000_000), 32
SMOOTHNESS = 10  # eq. (15)'s b; g is then smooth up to b / 2 + 1 = 6
MARKET = {"name": "smooth", "smoothness": SMOOTHNESS}
ALLOWANCE = 0.09  # the exponent of one factor of log T over these horizons
FOLDER = "results/lpsp"


def run(policies, horizons):
    with progress.watch() as watcher:
        return jp.Study(MARKET, policies, horizons, SEEDS).run(FOLDER, watcher=watcher)


def with_margin(row):
    return f"{row['mean']:,.0f} ± {row['high'] - row['mean']:,.0f}"


def last_coverage(results, row):
    coverage = results.cell(policy=row["policy"], horizon=row["horizon"]).coverage
    return f"{float(coverage[:, -1].mean()):.1%}"


def main():
    market = jp.markets.get("smooth", smoothness=SMOOTHNESS)
    checked = market.check()
    print(checked, end="\n\n", flush=True)
    sound = all(verdict.holds for verdict in checked.assumptions.values()) and checked.pilot_unbiased
    if not sound or market.noise.smoothness < max(BETAS):
        raise SystemExit("the market does not satisfy the assumptions")

    results = run({"name": "lpsp", "beta": list(BETAS)}, HORIZONS)
    regrets, body = report.summarise(results), []
    for beta, fitted in zip(BETAS, report.exponents(results), strict=True):
        own = [row for row in regrets if row["policy"] == fitted["policy"]]
        limit = fitted["theory"] + ALLOWANCE
        line = [f"{beta:g}", *map(with_margin, own)]
        line += [f"{fitted['exponent']:.3f} ({fitted['low']:.3f} to {fitted['high']:.3f})"]
        line += [f"{fitted['theory']:.3f}", "yes" if fitted["exponent"] <= limit else "no"]
        body.append([*line, last_coverage(results, own[-1])])
    header = ["beta", *(f"T = {horizon:,}" for horizon in HORIZONS), "exponent", "theory"]
    print(markdown(Table("", [*header, f"within {ALLOWANCE}", "coverage"], body, 1, [])))


if __name__ == "__main__":
    main()
