"""What a short horizon pays for sharing a long one's program.

Run: python -m benchmarks.speed.sharing [POLICY ...], on an idle machine.
"""

import numpy as np

import jaxprice as jp
from benchmarks.harness import chosen, header, row, warm_seconds
from jaxprice.engine.setting import make_lanes
from jaxprice.simulation.simulation import Simulation

SHORT, LONG, SEEDS = 1000, (16_000, 1_000_000), 128


def seconds(policy, horizons):
    """The least CPU time of three runs at the short horizon, in the program that serves all of them."""
    simulation = Simulation([policy], jp.markets.get("smooth"), horizons, SEEDS)
    simulation.runner.compile()
    return warm_seconds(
        lambda: list(simulation.runner.chunks(simulation.runner.runs[0], make_lanes(np.arange(SEEDS)), SHORT))
    )


def main():
    names = chosen("policies", ("lpsp", "spline-thompson", "fan", "dip"))
    header(
        "policy", f"microseconds a round at T = {SHORT:,}", *(f"beside T = {horizon:,}" for horizon in LONG)
    )
    for name in names:
        policy = jp.policies.get(name)
        alone = seconds(policy, [SHORT])
        ratios = (f"{seconds(policy, [SHORT, horizon]) / alone:.2f}" for horizon in LONG)
        row(f"`{name}`", f"{alone / SHORT / SEEDS * 1e6:.2f}", *ratios)


if __name__ == "__main__":
    main()
