import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

import jaxprice as jp
from jaxprice.core.terms import Terms
from jaxprice.policies.spline_thompson.exploring import Dice, with_probes
from jaxprice.policies.spline_thompson.fit import Fit
from jaxprice.policies.spline_thompson.model import Response
from jaxprice.policies.spline_thompson.pricing import Demand, grid
from jaxprice.policies.spline_thompson.priors import learn_variances

POLICY, HORIZON = jp.policies.get("spline-thompson"), 3000
ROWS = np.random.default_rng(0).uniform(-0.5, 0.5, (512, 2))
Z = np.linspace(-5, 5, 513)


def make_market(rows=ROWS, theta=(0.25, 0.25), intercept=1.0, p_max=2.0, noise=0.17, buyers=1.0):
    """Markets of one structure, so that one compiled program serves them all."""
    survival = buyers * scipy.special.ndtr(-Z) * (Z < 5)
    contexts, law = jp.contexts.Empirical(rows), jp.noise.Tabulated(noise * Z, survival)
    return jp.Market(theta, intercept, p_max=p_max, contexts=contexts, noise=law)


def run(market, seed=0, horizon=HORIZON):
    return jax.device_get(jp.replicate(POLICY, market, horizon, jax.random.key(seed)))


def share_lost(market, run):
    """Regret over the clairvoyant's revenue, in the second half of the run."""
    half = len(run.prices) // 2
    residuals = run.prices - run.contexts @ market.theta - market.intercept
    earned = np.sum((run.prices * np.interp(residuals, market.noise.z, market.noise.survival))[half:])
    lost = run.regret[-1] - run.regret[half - 1]
    return lost / (lost + earned)


def two_peaks(s):
    return 0.6 * scipy.special.expit(-2 * s - 6) + 0.4 * scipy.special.expit(6 - 2 * s)


@pytest.mark.parametrize("curve", [lambda s: scipy.special.expit(-s), two_peaks], ids=["logit", "two peaks"])
@pytest.mark.parametrize(
    ("lowest", "highest", "menu"),
    [(0.05, 9, None), (0.05, 0.7, None), (1.1, 9, None), (0.05, 9, [0.4, 0.9, 1.5])],
)
def test_a_draws_price_is_the_best_allowed_one(curve, lowest, highest, menu):
    random = np.random.default_rng(0)
    base, slope, odds, cost = random.uniform([-9, 5, -1, 0], [-4, 9, 1, 0.3], (40, 4)).T[:, :, None]

    def profit(prices):
        logit = scipy.special.logit(curve(base + slope * prices))
        return (prices - cost) * scipy.special.expit(logit + odds)

    against = np.exp(-np.clip(scipy.special.logit(curve(grid())), -40, 40))
    demand = Demand(against[None], np.zeros(40, np.int32), Response(base[:, 0], slope[:, 0], odds[:, 0]))
    limits = Terms(highest, 0.0, np.float32(lowest), np.float32(highest), menu and np.array(menu), None)
    found = np.asarray(jax.jit(Demand.best_price)(demand, limits, cost[:, 0]))
    allowed = np.array(menu or np.linspace(lowest, highest, 20_001))
    assert (np.abs(found[:, None] - allowed).min(axis=1) < 5e-4).all()
    assert (profit(found[:, None])[:, 0] > 0.995 * profit(allowed[None]).max(axis=1)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "most_lost"),
    [
        ({}, 0.03),
        ({"p_max": 20.0}, 0.03),
        ({"p_max": 1000.0}, 0.05),
        ({"p_max": 0.5}, 0.02),
        ({"noise": 0.01, "theta": (0.02, 0.02)}, 0.03),
        ({"noise": 1e-3}, 0.03),
        ({"noise": 1e-6}, 0.03),
        ({"buyers": 0.2}, 0.25),
        ({"rows": np.column_stack([ROWS[:, 0] > 0.4, np.exp(4 * ROWS[:, 1])]), "theta": (0.5, 0.1)}, 0.03),
        ({"rows": np.column_stack([ROWS[:, 0], np.full(512, 3.0)])}, 0.03),
        ({"rows": ROWS[:, [0, 0]]}, 0.03),
    ],
    ids=[
        "plain",
        "loose",
        "very loose",
        "capped",
        "narrow",
        "sharp",
        "no noise",
        "rare",
        "skewed",
        "constant",
        "duplicated",
    ],
)
def test_it_learns_to_price(changes, most_lost):
    market = make_market(**changes)
    runs = [run(market, seed) for seed in range(8)]
    assert not any(one.diagnostics["clipped"] for one in runs)
    assert np.mean([share_lost(market, one) for one in runs]) < most_lost


@pytest.mark.slow
def test_it_survives_a_market_where_nothing_sells():
    prices = run(make_market(buyers=0.0)).prices
    assert np.isfinite(prices).all() and prices.min() < 1e-3 and prices.max() > 1.9


@pytest.mark.slow
def test_units_that_round_alike_give_the_same_prices():
    scales = np.array([1024, 1 / 64])
    other = make_market(ROWS * scales, 0.25 * 128 / scales, 128.0, 256.0, 0.17 * 128)
    np.testing.assert_array_equal(run(other).prices, 128 * run(make_market()).prices)


@pytest.mark.slow
def test_other_units_and_origins_change_only_the_rounding():
    scales = np.array([1000, 0.03])
    other = make_market((ROWS + 50) * scales, 25 / scales, 100 - 2500.0, 200.0, 17.0)
    gaps = [
        np.abs(run(other, seed).prices / 100 - run(make_market(), seed).prices)[:200] for seed in range(4)
    ]
    assert np.median(gaps) < 1e-4


@pytest.mark.slow
def test_the_diagnostics_hold_theta_in_money():
    market = make_market(ROWS * [10, 1], (3.0, -20.0), 100.0, 200.0, 10.0)
    np.testing.assert_allclose(run(market).diagnostics["theta"], market.theta, rtol=0.25)


@pytest.mark.slow
def test_prices_do_not_depend_on_the_horizon():
    short, long = run(make_market(), horizon=1000), run(make_market())  # two capacities, and so two programs
    np.testing.assert_array_equal(short.prices, long.prices[:1000])


@pytest.mark.slow
def test_it_learns_without_features_in_float64(float64):
    market = make_market(np.zeros((1, 0)), ())
    found = run(market)
    assert found.prices.dtype == np.float64 and share_lost(market, found) < 0.05


def test_one_uniform_gives_even_dice_among_the_few_who_probe():
    dice = np.array(Dice.of(np.arange(4096, dtype=np.float32) / 2**23)[1:])
    counts, _ = np.histogramdd(dice.T, bins=4, range=[(0, 1)] * 3)
    assert counts.min() >= 56 and counts.max() <= 72


@pytest.mark.parametrize("level", [0.0, 3.0], ids=["half buy", "few buy"])
def test_probes_at_a_floor_come_by_the_divergence_of_a_tie(level):
    """The model is sure of a steep slope. On this menu the only proposal is the price 1.5."""
    count, slope, rate = 2**18, 3.0, 2e-3
    response = Response(*(np.full(count, value, np.float32) for value in (level - slope, slope, 0)))
    demand = Demand(np.exp(np.clip(grid(), -40, 40))[None], np.zeros(count, np.int32), response)
    limits, ones = Terms.of(np, 1.5, menu=[1, 1.5]), np.ones(count, np.float32)
    dice = Dice.of(jax.random.uniform(jax.random.key(0), (count,)))
    probed = np.mean(jax.jit(with_probes)(ones, demand, limits, 0 * ones, dice, rate) > 1)
    expected, tie = scipy.special.expit(-level - slope / 2), scipy.special.expit(-level) / 1.5
    divergence = scipy.stats.entropy([expected, 1 - expected], [tie, 1 - tie])
    assert probed == pytest.approx(0.6 * min(7 * 0.027 / divergence**0.5, 0.45) * rate / divergence, rel=0.08)


@pytest.mark.parametrize("useful", [3, 40])
def test_the_prior_shrinks_useless_features_only_where_most_are(useful):
    """Each weight is seen with a standard error of 0.05, and the useful ones are 0.3."""
    d, random = 40, np.random.default_rng(0)
    fit = Fit.none(d, 8)
    frame = fit.frame._replace(units=fit.frame.units._replace(inverse_sd=np.ones(d)))
    seen, size = 0.3 * (np.arange(d) < useful) + 0.05 * random.normal(size=d), len(fit.model.vector)
    flat = fit.variances._replace(effects=np.full(4 * d + 4, 1e6))
    change = np.pad(seen, (2, size - d - 2))
    learned, _ = jax.jit(learn_variances)(fit.model, change, 0.05 * np.eye(size), flat, frame, 0.2)
    kept = 1 / (1 + 0.05**2 * d / np.asarray(learned.effects[:d]))
    assert kept[:useful].min() > 0.9 and kept[useful:].sum() <= 0.1 * (d - useful)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "most"),
    [
        ({"intercept": -31.0, "noise": 25.0, "theta": (10.0, 10.0)}, 0.12),
        ({"intercept": -1.5, "noise": 1.5, "theta": (0.3, 0.3)}, 0.45),
    ],
    ids=["flat", "steep"],
)
def test_no_run_stays_at_the_wrong_limit_where_sales_are_rare(changes, most):
    """The best price is the ceiling in the one, and the floor in the other."""
    market = make_market(p_max=8.0, **changes).replace(p_min=2.0)
    result = jp.simulate(POLICY, market, 10_000, 48, times=[3000, 10_000])
    lost, earned = np.diff(result.regret)[:, 0], np.diff(result.revenue)[:, 0]
    assert np.max(lost / np.mean(lost + earned)) < most
