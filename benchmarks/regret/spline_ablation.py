"""What each guard of `spline-thompson` is worth, on the kind of market that it is there for.

Run: python -m benchmarks.regret.spline_ablation

Each row sets one constant so that its guard does nothing. Both sides meet the same 128 seeds at T = 10,000,
unless `SIZES` has another horizon and count.
"""

import functools
from unittest import mock

import jax

import jaxprice as jp
from benchmarks.harness import between, header, ratio_of_means, row
from benchmarks.regret.finals import floored_market
from jaxprice.policies.spline_thompson import changes, draws, exploring, fit, policy, priors

SMOOTH, SHARP = jp.markets.get("smooth"), jp.markets.get("sharp", noise=jp.noise.Logistic(0.004))
MARKETS = {
    "flat, with a floor": floored_market(1064),
    "`sharp`, rising": jp.markets.Drifting(SHARP, SHARP.replace(intercept=1.4)),
    "a small, late change": jp.markets.Changing([SMOOTH, SMOOTH.replace(intercept=1.05)], 0.5),
    **dict.fromkeys(["no noise", "no noise, short"], SHARP.replace(noise=jp.noise.Logistic(1e-12))),
}
SIZES = {"a small, late change": (10**5, 32), "no noise": (10**6, 16), "no noise, short": (10_000, 512)}
GUARDS = {  # each with a market, and the constant that turns it off
    "probes": ("flat, with a floor", exploring, "_DOUBT", 0.0),
    "more probes at a floor": ("flat, with a floor", exploring, "_AT_FLOOR", 1.0),
    "raises while everybody buys": ("`sharp`, rising", exploring, "_RAISES", 0.0),
    "steeper draws": ("sharp", draws, "_AHEAD", 0.0),
    "a floor on an outcome's curvature": ("sharp", fit, "_SURPRISE_WEIGHT", 0.0),
    "priors that let a steep slope go": ("sharp", priors, "_STEEP", 1e9),
    "moving the bend's tilt into the line": ("sharp", fit, "_REGAUGE", 0.0),
    "draws that narrow": ("smooth", policy, "_TAPER", 0.0),
    "the lean on the odds": ("cox", priors, "_LEAN_ON_ODDS", 0.0),
    "the lean on the price": ("cox", priors, "_LEAN_ON_PRICE", 0.0),
    "following new variances at once": ("drift", fit, "_AT_ONCE", 0.0),
    "distrust of young forecasts": ("drift", changes, "_DISTRUST", 1e-3),
    "more evidence for a late change": ("a small, late change", changes, "_DEARER", 0.0),
    "a sale that counts as nearly one": ("no noise", fit, "_SURE_SALE", 1.0),
    "a straight curve where it is steep": ("no noise", priors, "_STRAIGHT_FROM", 1e9),
    "no trend or bowl where it is steep": ("no noise", priors, "_FADES", 0 * priors._FADES),
    "room for misfit in the test for a change": ("`sharp`, rising", changes, "_MISFIT", 0.0),
    "more of that room where it is steep": ("no noise, short", changes, "_STEEP_MISFIT", 0.0),
}


def regrets(name):
    jax.clear_caches()
    market = MARKETS[name] if name in MARKETS else jp.markets.get(name)
    size = SIZES.get(name, (10_000, 128))
    return jp.simulate(jp.policies.get("spline-thompson"), market, *size, diagnostics=False).final


def main():
    whole = functools.cache(regrets)
    header("without", "market", "regret over the whole policy's", "worst run", "with it")
    for guard, (name, *patch) in GUARDS.items():
        with mock.patch.object(*patch):
            ablated = regrets(name)
        ratio = between(*ratio_of_means(ablated[None], whole(name)[None]), ".2f")
        row(
            guard,
            name if name in MARKETS else f"`{name}`",
            ratio,
            f"{ablated.max():,.4g}",
            f"{whole(name).max():,.4g}",
        )


if __name__ == "__main__":
    main()
