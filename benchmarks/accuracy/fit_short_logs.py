"""`jp.fit` beside statsmodels' logit on logs of 300 to 500 rows.

    python -m benchmarks.accuracy.fit_short_logs [--replications 200] [--seed 0]

In the first three kinds a feature's effect levels off, in the next two features interact or act in straight
lines, and in the last two the noise is far from logistic. Log i is drawn from NumPy's seed `--seed` + i.
Log-loss is taken on 20,000 new rows.
"""

import functools
import warnings

import numpy as np
import scipy.special
import statsmodels.api as sm

import jaxprice as jp
from benchmarks.accuracy.fit import NOISES, SURVIVAL, simulate_log
from benchmarks.harness import header, parser, row, with_interval


def _logistic(rng, contexts, prices, values, scale):
    chance = scipy.special.expit((values - prices) / scale)
    return contexts, prices, rng.random(len(prices)) < chance, np.mean(-chance * (1 - chance) / scale)


def survey(effect, seed, rows):
    """Contexts, prices, sales and the true price effect of a survey with four bids and income bands."""
    rng = np.random.default_rng(seed)
    band = rng.choice(np.arange(1, 9), rows, p=[0.22, 0.35, 0.25, 0.09, 0.04, 0.02, 0.02, 0.01])
    age, member = rng.integers(1, 7, rows), rng.integers(0, 2, rows)
    values = 75 - 10 * age + 20 * member + effect(band, age, member)
    return _logistic(rng, np.column_stack([age, member, band]), rng.choice([5, 15, 30, 50], rows), values, 45)


def shop(effect, seed, rows):
    """The same for uniform prices and a log-normal income."""
    rng = np.random.default_rng(seed)
    income, other = rng.lognormal(0, 0.8, rows), rng.normal(size=rows)
    return _logistic(
        rng, np.column_stack([income, other]), rng.uniform(5, 60, rows), effect(income) + 5 * other, 20
    )


def bent(noise, seed, rows):
    contexts, prices, sales, theta = simulate_log(noise, rows, 3, seed)
    above, below = (SURVIVAL[noise](prices - 3 - contexts @ theta + step) for step in (0.01, -0.01))
    return contexts, prices, sales, np.mean(above - below) / 0.02


KINDS = {
    "a step, then level": functools.partial(survey, lambda band, age, member: -75 * (band == 1)),
    "tanh of income": functools.partial(shop, lambda income: 80 * np.tanh(income) - 25),
    "log of income": functools.partial(shop, lambda income: 30 + 20 * np.log(income)),
    "interactions": functools.partial(
        survey, lambda band, age, member: 40 * member * (age > 3) - 75 * (band == 1) * (age > 2)
    ),
    "straight effects": functools.partial(survey, lambda band, age, member: 12 * (band - 4)),
    **{f"{noise} noise": functools.partial(bent, noise) for noise in NOISES},
}


def compare(kind, seed, new):
    """The true, the logit's and our price effect; our gain in log-loss on `new` rows; whether we kinked."""
    contexts, prices, sales, truth = KINDS[kind](seed, 300 + 37 * seed % 201)
    with warnings.catch_warnings(action="ignore", category=jp.FitWarning):
        model = jp.fit(contexts, prices, sales)
    logit = sm.Logit(sales, sm.add_constant(np.column_stack([prices, contexts]))).fit(disp=0)
    chances = logit.predict(sm.add_constant(np.column_stack([new[1], new[0]]))), model.demand(*new[:2])
    theirs, ours = (-np.mean(np.log(np.where(new[2], chance, 1 - chance).clip(1e-12))) for chance in chances)
    effect = logit.params[1] * np.mean(logit.predict() * (1 - logit.predict()))
    return truth, effect, model.price_effect, theirs - ours, bool(model.kinks)


def main(options):
    header(
        "logs", "true effect", "logit's", "spline's", "over the logit's", "gain in log-loss (95%)", "kinked"
    )
    for kind, draw in KINDS.items():
        new = draw(10**6, 20_000)
        found = np.array([compare(kind, options.seed + at, new) for at in range(options.replications)])
        truth, logit, ours, _, kinked = found.mean(axis=0)
        effects = (f"{effect:.3g}" for effect in (truth, logit, ours))
        row(kind, *effects, f"{ours / logit:.3f}", with_interval(found[:, 3], ".4f"), f"{kinked:.1%}")


if __name__ == "__main__":
    arguments = parser()
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--replications", type=int, default=200)
    main(arguments.parse_args())
