"""LPSP at its limits on `smooth`: peak memory, float32 against float64, and other units.

Run: python -m benchmarks.limits [memory] [precision] [units] [--shrink 100]

Each pair of runs meets the same customers, so the interval is that of the paired difference.
"""

import argparse
import time

import jax
import numpy as np

import jaxprice as jp
from benchmarks.processes import in_fresh_process
from jaxprice.core.statistics import estimate

PRECISION_CASES = ((2, 10_000, 128), (2, 1_000_000, 16), (6, 10_000, 128), (6, 1_000_000, 16))


def measure_memory(horizon, seeds):
    start = time.process_time()
    result = jp.simulate(jp.LPSP(), jp.markets.get("smooth"), horizon, seeds)
    return {"seconds": time.process_time() - start, "failed": int(result.failed.sum())}


def memory(shrink):
    print("| seeds | T | peak MB | CPU-seconds | non-finite |\n|---|---|---|---|---|")
    for seeds, horizon in ((max(10_000 // shrink, 1), 10_000), (8, 10_000_000 // shrink)):
        found = in_fresh_process("benchmarks.limits", "measure_memory", horizon=horizon, seeds=seeds)
        figures = f"{found['megabytes']:,.0f} | {found['seconds']:.0f} | {found['failed']}"
        print(f"| {seeds:,} | {horizon:,} | {figures} |", flush=True)


def compare(first, second):
    _, _, low, high = estimate(second - first)
    return f"{len(first)} | {first.mean():,.1f} | {second.mean():,.1f} | {low:+.3g} to {high:+.3g}"


def precision(shrink):
    print("| beta | T | seeds | float32 | float64 | difference, 95% interval |\n" + "|---" * 6 + "|")
    for beta, horizon, seeds in PRECISION_CASES:
        finals = []
        for wide in (False, True):
            with jax.enable_x64(wide):
                arguments = jp.LPSP(beta=beta), jp.markets.get("smooth"), horizon // shrink, seeds
                finals.append(jp.simulate(*arguments, diagnostics=False).final)
        print(f"| {beta} | {horizon // shrink:,} | {compare(*finals)} |", flush=True)


def restated(money=1.0, scales=(1.0, 1.0), origins=(0.0, 0.0)):
    """`smooth` with money multiplied by `money`, and features stated as c * scales + origins."""
    market = jp.markets.get("smooth")
    theta = money * market.theta / scales
    return jp.Market(
        theta,
        money * market.intercept - theta @ origins,
        p_max=money * market.p_max,
        contexts=jp.contexts.Affine(market.contexts, np.diag(scales), origins),
        noise=jp.noise.Scaled(market.noise, money),
    )


def units(shrink):
    changes = {
        "cents, regret / 100": {"money": 100.0},
        "features times 1,000 and 0.001": {"scales": (1e3, 1e-3)},
        "features plus 100 and -5": {"origins": (100.0, -5.0)},
    }
    print("| beta | change | seeds | before | after | difference, 95% interval |\n" + "|---" * 6 + "|")
    for beta in (2, 4):
        before, *others = (
            jp.simulate(jp.LPSP(beta=beta), restated(**change), 10_000, max(128 // shrink, 4)).final
            / change.get("money", 1)
            for change in ({}, *changes.values())
        )
        for name, after in zip(changes, others, strict=True):
            print(f"| {beta} | {name} | {compare(before, after)} |", flush=True)


def main():
    tables = {"memory": memory, "precision": precision, "units": units}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; all by default")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes by this, for a quick look")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"unknown table {unknown.pop()!r}; choose from {', '.join(tables)}")
    for name in options.tables or tables:
        tables[name](options.shrink)
        print()


if __name__ == "__main__":
    main()
