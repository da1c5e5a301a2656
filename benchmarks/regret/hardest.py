"""`spline-thompson`'s hardest market, in a box that does not say where.

python -m benchmarks.regret.hardest
"""

import time

import jaxprice as jp

HORIZON, BOX = 2000, {"intercept": (0.5, 1.5), "noise.scale": (0.001, 0.5)}


def search():
    market, policy = jp.markets.get("sharp", noise=jp.noise.Logistic(0.1)), jp.policies.get("spline-thompson")
    hard = jp.hardest_market(policy, market, HORIZON, BOX)
    print(hard.report.to_string(), f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    search()
