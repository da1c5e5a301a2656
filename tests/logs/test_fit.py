"""Most logs here have the example's shape, so that they share its compiled program."""

import json
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
import threadpoolctl

import jaxprice as jp
from jaxprice.logs import FitWarning
from jaxprice.logs.fit import spline_method
from jaxprice.logs.fit.logit import fit_logit
from jaxprice.logs.fit.sample import Sample

THETA = np.array([0.1, 1.5, -4, -9])


def true_demand(contexts, prices):
    noise = prices - 20 - contexts @ THETA
    return 0.55 * scipy.stats.norm.sf(noise, -6, 1.5) + 0.45 * scipy.stats.norm.sf(noise, 8, 1.5)


@pytest.fixture(scope="module")
def log(offers):
    return jp.read_log(offers, "price", "sold")


@pytest.fixture(scope="module", params=["spline", pytest.param("local-polynomial", marks=pytest.mark.slow)])
def model(log, request):
    return jp.fit(log, method=request.param)


def test_theta_and_the_curve_are_recovered(model, log):
    assert model.features == ["income", "visits", "segment=family", "segment=student"]
    assert (np.abs(model.theta - THETA) < 3 * model.theta_se).all()
    assert (model.theta_se < 0.25 * np.abs(THETA)).all()
    assert (
        np.abs(model.demand(log.contexts, log.prices) - true_demand(log.contexts, log.prices)).mean() < 0.03
    )
    curve = model.curve()
    truth = true_demand(log.contexts.mean(axis=0), curve.price)
    assert (np.diff(curve.demand) < 1e-9).all()
    assert np.mean((curve.low - 1e-3 <= truth) & (truth <= curve.high + 1e-3)) > 0.8
    assert (curve.high - curve.low).mean() < 0.12


def test_held_out_loss_beats_the_logits(model):
    loss = model.log_loss
    assert loss.model < loss.logit - 3 * loss.gain_se < loss.logit_without_price


def test_best_price_is_the_maximiser(model, log):
    contexts, grid = log.contexts[:50], np.linspace(0, model.p_max, 4001)
    best = model.best_price(contexts)
    on_grid = np.array([price * model.demand(contexts, price) for price in grid]).max(axis=0)
    np.testing.assert_allclose(best * model.demand(contexts, best), on_grid, rtol=2e-3)
    possible = (grid[:, None] * true_demand(contexts, grid[:, None])).max(axis=0)
    assert np.mean(best * true_demand(contexts, best) / possible) > 0.95


def test_customers_can_be_given_as_columns(model, log, offers):
    frame = pd.read_csv(offers)
    np.testing.assert_allclose(model.demand(frame, frame.price), model.demand(log.contexts, log.prices))
    reversed_row = frame.iloc[7, ::-1]
    assert model.demand(reversed_row, 20) == pytest.approx(model.demand(log.contexts[7], 20))
    one = {"income": 40, "visits": 2, "segment": "Student"}
    assert model.demand(one, [9, 20]).tolist() == model.demand([40, 2, 0, 1], [9, 20]).tolist()
    with pytest.raises(jp.InputError, match=r"shape \(n, 4\)"):
        model.demand(np.zeros((3, 2)), 1)
    with pytest.raises(jp.InputError, match="3 contexts need as many prices"):
        model.demand(np.zeros((3, 4)), [1, 2])


def test_every_fit_has_one_blas_thread(log, monkeypatch):
    threads, estimate = [], spline_method._fit

    def spy(*arguments):
        threads.extend(
            one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"
        )
        return estimate(*arguments)

    monkeypatch.setattr(spline_method, "_fit", spy)
    with threadpoolctl.threadpool_limits(2, "blas"):
        jp.fit(log).to_dict()
    assert set(threads) == {1}


@pytest.mark.slow
def test_a_model_pickles(model, log):
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.demand(log.contexts, 20), model.demand(log.contexts, 20))
    assert again.to_dict() == model.to_dict()
    np.testing.assert_array_equal(*(one.market(jax.random.key(1)).theta for one in (model, again)))


def test_the_market_is_the_fit_also_beyond_the_data(model, log, tmp_path):
    model.market(keep_rows=True).save(tmp_path / "market.json")
    market = jp.load_market(tmp_path / "market.json")
    assert market.p_max == log.prices.max()
    np.testing.assert_array_equal(market.contexts.rows, log.contexts)
    assert market.code({"income": 40, "visits": 2, "segment": "student"}).tolist() == [[40, 2, 0, 1]]
    prices = np.linspace(0, market.p_max, len(log.prices))
    fitted = model.demand(log.contexts, prices)
    gaps = np.abs(np.asarray(jax.jit(type(market).demand)(market, log.contexts, prices)) - fitted)
    assert np.quantile(gaps, 0.99) < 1e-3  # the rest are where a local fit jumps from one bin to the next
    beyond = model.curve().price.max() + np.array([1.0, 3, 5])
    steps = np.diff(scipy.special.logit(model.demand(log.contexts.mean(axis=0), beyond)))
    assert steps[0] == pytest.approx(steps[1])
    assert steps[0] < 0


@pytest.mark.slow
@pytest.mark.parametrize("saved", [False, True])
def test_drawn_markets_spread_as_the_standard_errors_say(model, log, saved, tmp_path):
    if saved:
        model.family().save(tmp_path / "family.json")
    market_of = jp.load_market(tmp_path / "family.json").draw if saved else model.market

    def draw(key):
        market = market_of(key)
        return market.theta, market.demand(log.contexts.mean(axis=0)[None], np.array([20.0]))[0]

    thetas, demands = jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 400)))
    np.testing.assert_allclose(thetas.std(axis=0), model.theta_se, rtol=0.15)
    assert (np.abs(thetas.mean(axis=0) - model.theta) < 0.25 * model.theta_se).all()
    band = [np.interp(20, model.curve().price, model.curve()[end]) for end in ("low", "high")]
    low, high = np.quantile(demands, [0.025, 0.975])
    assert band[0] - 0.02 < low < high < band[1] + 0.02
    assert high - low > (0.85 if model.method == "spline" else 0.5) * (band[1] - band[0])


def test_units_and_redundant_features_change_nothing(log):
    plain = jp.fit(log)
    moved = log.contexts * [1e3, 1, 1, 1] + [0, 1.7e9, 0, 0]
    contexts = np.column_stack([moved, np.full(len(moved), 0.1), 1 - moved[:, 2] - moved[:, 3]])
    with pytest.warns(FitWarning, match=r"get theta 0: \['x4', 'x5'\]"):
        model = jp.fit(contexts, 100 * log.prices, log.sales)
    np.testing.assert_allclose(model.theta[:4], plain.theta * [0.1, 100, 100, 100], rtol=1e-4)
    np.testing.assert_allclose(model.theta_se[:4], plain.theta_se * [0.1, 100, 100, 100], rtol=1e-4)
    assert json.loads(json.dumps(model.to_dict(), allow_nan=False))["theta_se"]["x4"] is None


PRICINGS = {
    "constant": (lambda index, u: 20 + 0 * u, "barely varies"),
    "a curved rule": (lambda index, u: 20 + 8 * np.tanh(index / 5 - 1) + 0.2 * u, "barely varies"),
    "too low": (lambda index, u: 2 + 9 * u, "still rises at the highest"),
    "too high": (lambda index, u: 34 + 10 * u, "below the lowest"),
}


@pytest.mark.parametrize("pricing", PRICINGS)
def test_logs_that_cannot_identify_the_best_price(log, pricing):
    rule, cause = PRICINGS[pricing]
    rng = np.random.default_rng(0)
    prices = rule(log.contexts @ THETA, rng.random(len(log.prices)))
    with pytest.warns(FitWarning):
        model = jp.fit(log.contexts, prices, rng.random(len(prices)) < true_demand(log.contexts, prices))
    assert any("cannot identify the best price" in line and cause in line for line in model.warnings)
    if cause == "barely varies":
        assert model.advice is None
        with pytest.raises(jp.InputError, match=cause):
            model.best_price(log.contexts)


def test_rising_demand_warns_and_makes_no_market(log):
    with pytest.warns(FitWarning) as caught:
        model = jp.fit(log.contexts, log.prices, ~log.sales)
    assert any("does not clearly fall" in str(warning.message) for warning in caught)
    with pytest.raises(jp.InputError, match="demand rises with the price"):
        model.market()


def test_missing_rows_and_a_group_that_never_buys_are_reported(log):
    prices = np.where(np.arange(len(log.prices)) < 3, np.nan, log.prices)
    with pytest.warns(FitWarning):
        model = jp.fit(log.contexts, prices, log.sales & (log.contexts[:, 3] == 0))
    assert model.log.dropped == 3
    assert "3 of 2,000 rows were left out" in model.warnings[0]
    assert "'x3' is 1 bought" in model.warnings[1]


def test_what_cannot_be_fitted(log):
    c, p, y = log.contexts, log.prices, log.sales
    for arguments, options, message in [
        ((c[:9], p[:9], y[:9]), {}, "at least 20 complete rows"),
        ((c, p, y & False), {}, "no row is a sale"),
        ((c, 0 * p, y), {}, "every price is 0"),
        ((c, p), {}, r"call fit\(contexts, prices, sales\)"),
        ((log,), {"method": "splines"}, "did you mean 'spline'"),
        ((log,), {"cost": 99}, "the cost, 99, is not below"),
        ((log,), {"cost": -1}, "cost must be at least 0"),
        ((log,), {"cluster": p}, "give cluster to jp.read_log"),
        ((c, p, y), {"cluster": y}, "at least 5 clusters, got 2"),
        ((c, p, y), {"weight": p[:5]}, r"weight must have shape \(2000,\)"),
        ((log,), {"beta": 2}, "beta belongs to"),
        ((log,), {"method": "local-polynomial", "beta": 1}, "beta must be above 1"),
    ]:
        with pytest.raises(jp.InputError, match=message):
            jp.fit(*arguments, **options)


def test_the_logit_matches_the_closed_form_for_two_prices():
    prices, sales = np.repeat([10.0, 14.0], 1000), np.r_[np.arange(1000) < 700, np.arange(1000) < 200]
    logit = fit_logit(Sample(np.zeros((2000, 0)), prices, sales.astype(float)))
    assert logit.price_slope == pytest.approx(np.log(7 / 3 * 4) / 4, rel=1e-4)
    assert logit.price_slope_se == pytest.approx(np.sqrt(1 / 210 + 1 / 160) / 4, rel=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")
@pytest.mark.parametrize("method", ["spline", "local-polynomial"])
def test_a_log_without_features(method):
    rng = np.random.default_rng(0)
    prices = rng.uniform(0, 1, 2000)
    model = jp.fit(np.zeros((2000, 0)), prices, rng.random(2000) > prices, method=method)
    assert model.best_price(np.zeros((1, 0))) == pytest.approx([0.5], abs=0.12)
    assert model.price_effect == pytest.approx(-1, abs=0.1)
    assert model.market(jax.random.key(0)).d == 0
