"""Logs that would mislead a fit. Each has at most 1,024 rows, so that all share a compiled program."""

import json
import re

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.special
import statsmodels.api as sm

import jaxprice as jp
from benchmarks.accuracy import fit_short_logs
from jaxprice.logs.fit.advice import best_prices
from jaxprice.logs.fit.estimate import DemandCurve
from jaxprice.logs.fit.figure import binned
from jaxprice.logs.fit.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")
NO_FEATURES = np.zeros((1000, 0))


def logit(sales, *columns):
    return sm.Logit(sales, sm.add_constant(np.column_stack(columns))).fit(disp=0)


@pytest.fixture(scope="module")
def levelling():
    contexts, prices, sales, _ = fit_short_logs.KINDS["a step, then level"](0, 1000)
    return jp.fit(pd.DataFrame(contexts, columns=["age", "member", "band"]), prices, sales)


@pytest.mark.slow
def test_a_levelling_feature_gets_a_kink_and_the_fit_of_the_true_model(levelling):
    (age, member, band), prices = levelling.log.contexts.T, levelling.log.prices
    right = logit(levelling.log.sales, prices, age, member, band == 1)
    assert levelling.kinks == {"band": [2]}
    assert levelling.price_effect == pytest.approx(right.get_margeff().margeff[0], rel=0.05)
    assert np.abs(levelling.demand(levelling.log.contexts, prices) - right.predict()).mean() < 0.02
    average_slope = np.polyfit(band, right.params[4] * (band == 1), 1)[0] / -right.params[1]
    assert levelling.theta[2] == pytest.approx(average_slope, rel=0.15)
    assert "band is not a straight line" in levelling.summary()


@pytest.mark.slow
def test_the_market_keeps_the_kinks(levelling, tmp_path):
    levelling.market().save(tmp_path / "market.json")
    market, log = jp.load_market(tmp_path / "market.json"), levelling.log
    np.testing.assert_allclose(market.theta, levelling.theta)
    simulated = jax.jit(type(market).demand)(market, log.contexts, log.prices)
    np.testing.assert_allclose(simulated, levelling.demand(log.contexts, log.prices), atol=1e-4)


@pytest.mark.slow
def test_a_kinked_market_can_be_redrawn_and_simulated(levelling):
    grid = np.linspace(0, levelling.p_max, 201)
    revenue = np.array([price * levelling.demand(levelling.log.contexts, price) for price in grid])
    expected = 2000 * np.mean(revenue.max(axis=0) - revenue.mean(axis=0))
    families = jp.RedrawnMarket(levelling.market), levelling.family()
    for market, tolerance in zip((levelling.market(), *families), (0.03, 0.15, 0.15), strict=True):
        regret = jp.simulate(jp.policies.get("uniform"), market, 2000, 16).final.mean()
        assert regret == pytest.approx(expected, rel=tolerance)


LEAKS = {
    "a follow-up bid": lambda bid, yes: np.where(yes, 2 * bid, bid / 2),
    "a follow-up that no line separates": lambda bid, yes: np.where(yes ^ (bid == 20), 1, 2),
    "revenue": lambda bid, yes: bid * yes * (1 + np.arange(len(bid)) / 999),
    "a status": lambda bid, yes: np.where(yes, np.resize(["paid", "sent"], len(bid)), "lost"),
    "a status with slips": lambda bid, yes: yes ^ (np.arange(len(bid)) < 3),
}


@pytest.mark.parametrize("prices", [30, 300])
def test_copies_of_a_customer_are_no_leak(prices):
    rng = np.random.default_rng(0)
    size, price = rng.normal(size=(90, 1)), 30 * rng.integers(1, prices, 90) / prices
    rows = (np.repeat(column, 10, axis=0) for column in (size, price, rng.logistic(16, 5, 90) >= price))
    warnings = " ".join(jp.fit(*rows).warnings)
    assert "rows repeat" in warnings and "predicts" not in warnings


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_answer_away_is_named(leak):
    rng = np.random.default_rng(0)
    bid, age = rng.choice([10, 20, 40, 80], 600), rng.normal(size=600)
    yes = rng.lognormal(3.3 + 0.5 * age, 1) >= bid
    model = jp.fit(pd.DataFrame({"age": age, "later": LEAKS[leak](bid, yes)}), bid, yes)
    (warning,) = [line for line in model.warnings if "predicts" in line]
    share = "99.5% of the answers" if "slips" in leak else "every answer"
    assert warning.startswith(f"column 'later' predicts {share}") and "--exclude" in warning


@pytest.mark.parametrize("slope", [0.1, 0.0, -0.01])
def test_no_theta_in_money_unless_demand_clearly_falls(slope):
    rng = np.random.default_rng(0)
    coupon, prices = rng.integers(0, 2, 600), rng.uniform(10, 20, 600)
    sales = rng.random(600) < scipy.special.expit(2 * coupon - 1.5 + slope * (prices - 15))
    model, theirs = jp.fit({"coupon": coupon}, prices, sales), logit(sales, prices, coupon)
    fit = json.loads(json.dumps(model.to_dict(), allow_nan=False))
    assert np.isnan(model.theta).all()
    assert [fit[key] for key in ("theta", "best_price", "expected_gain")] == [{"coupon": None}, None, None]
    ours = fit["log_odds"]["coupon"], fit["log_odds_se"]["coupon"], fit["price_log_odds"]
    assert ours == pytest.approx((theirs.params[2], theirs.bse[2], theirs.params[1]), rel=1e-3)
    assert "log-odds" in model.summary() and "best price   " not in model.summary()


@pytest.mark.parametrize("columns", [["higher"], ["list", "rebate"]])
def test_columns_that_make_up_the_price_are_named(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=300), "list": rng.choice([24, 28, 32], 300)})
    price = frame.list - (rebate := rng.choice([0, 5, 10], 300))
    frame = frame.assign(rebate=rebate, higher=2 * price + 6)
    with pytest.raises(jp.InputError, match=re.escape(f"the price follows from the columns {columns}")):
        jp.fit(frame[["age", *columns]], price, rng.logistic(22, 4, 300) > price)


CHOICES = {
    "task_id": np.arange(300).repeat(3),
    "set": np.char.add("s", np.arange(300).repeat(3).astype(str)),
    "alternative": np.tile(["A", "B", "C"], 300),
}


@pytest.mark.parametrize("column", CHOICES)
@pytest.mark.parametrize("is_forced", [True, False])
def test_a_forced_choice_gets_no_advice(column, is_forced):
    rng = np.random.default_rng(0)
    prices = rng.uniform(10, 40, (300, 3))
    utility = rng.gumbel(size=(300, 3)) - prices / 6
    taken = (utility == utility.max(axis=1, keepdims=True)) & (is_forced | (utility > -2.5))
    frame = pd.DataFrame({column: CHOICES[column], "price": prices.ravel(), "sold": taken.ravel()})
    model = jp.fit(jp.read_log(frame, "price", "sold"))
    assert any("forced choice" in line and column in line for line in model.warnings) == is_forced
    if is_forced:
        assert model.advice is None and model.to_dict()["best_price"] is None
        for refused in (model.market, lambda: model.evaluate(20), lambda: model.best_price(frame)):
            with pytest.raises(jp.InputError, match=column):
                refused()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strays", "stray", "sold"), [(1, 600, 0), (1, 600, 1), (1, 1e6, 0), (4, 90, 0), (30, 600, 0)]
)
def test_stray_prices_do_not_hide_that_the_best_price_is_beyond_the_offers(strays, stray, sold):
    """The true best price is 70."""
    rng = np.random.default_rng(0)
    prices = np.append(rng.uniform(20, 60, 1000 - strays), [stray] * strays)
    sales = np.where(prices < 61, rng.logistic(90, 14, 1000) >= prices, sold)
    model = jp.fit(NO_FEATURES, prices, sales)
    assert any("revenue still rises at the highest" in line for line in model.warnings)
    assert "best_price" in model.to_dict()["extrapolated"]


@pytest.mark.slow
@pytest.mark.parametrize(("stray", "sold"), [(600, True), (1e6, False)])
def test_one_stray_price_does_not_decide_the_fit(stray, sold):
    rng = np.random.default_rng(0)
    prices = rng.uniform(20, 60, 999)
    sales = rng.logistic(45, 10, 999) >= prices
    clean, model = (
        jp.fit(NO_FEATURES[1:], prices, sales),
        jp.fit(NO_FEATURES, [*prices, stray], [*sales, sold]),
    )
    assert model.price_effect == pytest.approx(clean.price_effect)
    assert model.advice.best_price.value == pytest.approx(clean.advice.best_price.value, rel=1e-3)
    assert model.warnings[0].endswith(f"row 999 ({stray:.6g})")
    assert model.p_max == prices.max()


def test_two_prices_get_a_dot_each_and_the_price_between_them_no_warning():
    prices = np.repeat([30, 50], 500)
    model = jp.fit(NO_FEATURES, prices, np.arange(1000) % 500 < np.where(prices == 30, 300, 175))
    assert model.warnings == []
    dots = model.plot().axes[0].containers[0].lines[0].get_xydata()
    np.testing.assert_allclose(dots, [[30, 0.6], [50, 0.35]])


def test_every_row_is_in_the_plot():

    rng = np.random.default_rng(0)
    prices, sales, counts = (
        np.append(rng.lognormal(size=999), 600),
        rng.random(1000) < 0.4,
        rng.integers(1, 4, 1000),
    )
    at, rates, offers = binned(Sample(NO_FEATURES, prices, sales, counts), prices)
    assert (offers.sum(), offers @ rates, offers @ at) == pytest.approx(
        (counts.sum(), counts @ sales, counts @ prices)
    )


@pytest.mark.parametrize("cost", [0, 12])
def test_best_prices_and_the_median_of_a_logit_have_their_closed_forms(cost):
    nodes = np.linspace(35, 60, 1025)
    curve, index = DemandCurve(nodes, (30 - nodes) / 8, 1 / 8), np.linspace(-20, 90, 5000)
    exact = cost + 8 * (1 + scipy.special.lambertw(np.exp((30 + index - cost) / 8 - 1)).real)
    np.testing.assert_allclose(best_prices(curve, index, cost, 80), exact.clip(max=80), atol=0.01)
    assert curve.median() == pytest.approx(30)
