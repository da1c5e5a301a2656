"""CPU microseconds a round on `bumps`, engine included and compilation left out.

Run: python -m benchmarks.rivals_speed [POLICY ...]
"""

import sys
import time

import jaxprice as jp
from benchmarks.rivals_tuning import RANGES

HORIZONS, SEEDS = (10_000, 100_000), 32


def cpu_seconds(policy, horizon, repeats=2):
    market, seconds = jp.markets.get("bumps"), []
    for _ in range(repeats + 1):  # the first call compiles
        start = time.process_time()
        jp.simulate(policy, market, horizon, SEEDS, chunk=SEEDS)
        seconds.append(time.process_time() - start)
    return min(seconds[1:])


def main():
    short, long = HORIZONS
    print(f"| policy | T = {short:,} | T = {long:,} | growth in time |\n|---|---|---|---|")
    for name in sys.argv[1:] or [*RANGES, "wang-chen"]:
        policy = jp.policies.get(name)
        first, second = cpu_seconds(policy, short), cpu_seconds(policy, long, repeats=1)
        each = 1e6 / SEEDS
        print(
            f"| `{name}` | {each * first / short:.2f} | {each * second / long:.2f} | {second / first:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
