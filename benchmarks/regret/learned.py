"""`learned` on three families: python -m benchmarks.regret.learned [FAMILY ...] [--race]

Each is trained at T = 500 with `seed=1000` and no other setting. It is judged on fresh markets with `seed=0`,
beside `spline-thompson`. With --race, evolution strategies train it too. Trainings stay in results/learned/.
"""

import json
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxprice as jp
from benchmarks.harness import between, header, parser, row, with_interval
from jaxprice.core.statistics import estimate

STORE, SEEDS = Path("results/learned").absolute(), {500: 1024, 5000: 512}
OUTSIDE = {"two_peaks": ("smooth", "bimodal", "paper")}  # named markets with the family's d


def two_peaks(key):
    u = jax.random.uniform(key, (7,))
    peaks = [jp.noise.Logistic(0.05 * 5 ** u[3]), jp.noise.Logistic(0.05 * 5 ** u[4], 0.7 * u[5])]
    noise = jp.noise.Mixture(peaks, jnp.stack([0.4 + 0.6 * u[6], 0.6 - 0.6 * u[6]]))
    return jp.Market(0.6 * u[:2] - 0.3, 0.7 + u[2], p_max=3, contexts=jp.contexts.Uniform(2), noise=noise)


def dollars(key):
    """Six features near 50, and valuations of 200 to 400."""
    u = jax.random.uniform(key, (8,))
    theta, laws = 4 * u[:6] - 2, dict(contexts=jp.contexts.Gaussian(6, 10, 50))
    noise = jp.noise.Gaussian(20 + 50 * u[7])
    return jp.Market(theta, 200 + 200 * u[6] - 50 * theta.sum(), p_max=1000, noise=noise, **laws)


def cents(key):
    """One feature, and valuations of a few hundredths with uniform noise."""
    u = jax.random.uniform(key, (3,))
    laws = dict(contexts=jp.contexts.Uniform(1, 0, 1000), noise=jp.noise.Uniform(0, 0.01 + 0.04 * u[2]))
    return jp.Market(2e-5 * u[:1], 0.005 + 0.02 * u[1], p_max=0.1, **laws)


FAMILIES = {draw.__name__: jp.RedrawnMarket(draw) for draw in (two_peaks, dollars, cents)}


def finals(policy, name, horizon):
    market, seeds = (FAMILIES[name], SEEDS[horizon]) if name in FAMILIES else (jp.markets.get(name), 128)
    return jp.simulate(policy, market, horizon, seeds).final


def with_ratio(regrets, others):
    """The mean and its ratio to the others' on the same customers, by the delta method."""
    ratio = regrets.mean() / others.mean()
    ends = ratio + np.array(estimate((regrets - ratio * others) / others.mean())[2:])
    return with_interval(regrets, ".4g"), between(ratio, *ends, ".2f")


def train(name, label, **options):
    """The tuning, and the CPU-seconds before its first step, in each step, and in the report."""
    out, last = STORE / f"{name}-{label}.json", time.process_time()
    clock = out.with_suffix(".seconds")
    seconds = json.loads(clock.read_text()) if clock.exists() else []

    def note(*_):
        nonlocal last
        seconds.append(time.process_time() - last)
        last += seconds[-1]
        clock.write_text(json.dumps(seconds))

    policy = jp.policies.get("learned")
    return jp.tune(policy, FAMILIES[name], 500, seed=1000, out=out, progress=note, **options), seconds


def compare(name):
    places, (tuned, seconds) = [name, *OUTSIDE.get(name, ())], train(name, "trained")
    policies = {
        "`spline-thompson`": None,
        f"trained in {sum(seconds):.0f} CPU-s": tuned.policy,
        "the fitted prior alone": tuned.start.replace(prior=tuned.policy.prior),
        "untrained": tuned.start,
    }
    header("market", "policy", "T = 500", "ratio", "T = 5,000", "ratio")
    for place in places:
        baseline = {horizon: finals(jp.policies.get("spline-thompson"), place, horizon) for horizon in SEEDS}
        for label, policy in list(policies.items())[: None if place == name else 2]:
            cells = [
                with_ratio(theirs if policy is None else finals(policy, place, horizon), theirs)
                for horizon, theirs in baseline.items()
            ]
            row(f"`{place}`", label, *cells[0], *cells[1])


def race(name):
    """Each search's regret, and its ratio to evolution's."""
    runs = [("evolution", 2, 40_000_000), ("gradient", 16, 1_000_000), ("gradient", 16, 250_000)]
    header("search", "rounds", "CPU-s in steps", "in all", "regret", "ratio")
    found = []
    for method, seeds, budget in runs:
        tuned, seconds = train(
            name, f"{method}-{budget}", method=method, seeds=seeds, budget=budget, holdout=2
        )
        steps = sorted(seconds[1:-1])[:-1]  # the longest one compiles
        found.append(finals(tuned.policy, name, 500))
        spent = f"{np.mean(steps) * (len(steps) + 1):.1f}", f"{sum(seconds):.0f}"
        row(method, f"{budget:,}", *spent, *with_ratio(found[-1], found[0]))


def main():
    arguments = parser()
    arguments.add_argument("families", nargs="*", default=list(FAMILIES))
    arguments.add_argument("--race", action="store_true")
    options = arguments.parse_args()
    STORE.mkdir(parents=True, exist_ok=True)
    for name in options.families:
        race(name) if options.race else compare(name)


if __name__ == "__main__":
    main()
