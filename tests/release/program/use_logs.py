"""From a price log to a market. The fits may improve, so they have only to be near the truth."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest

import jaxprice as jp

THETA = {"income": 0.2, "branch=2": 3.0}


def make_offers(count=1000):
    generator = np.random.default_rng(0)
    offers = pd.DataFrame({"income": generator.normal(50, 10, count).round(1)})
    offers["branch"] = generator.integers(1, 3, count)
    offers["price"] = generator.uniform(5, 35, count).round(2)
    valuations = 8 + 0.2 * offers.income + 3 * (offers.branch == 2) + generator.logistic(0, 2, count)
    return offers.assign(sold=valuations >= offers.price)


def assert_near_truth(theta):
    np.testing.assert_allclose([theta[name] for name in THETA], list(THETA.values()), rtol=0.4)


def run(record):
    offers = make_offers()
    offers.to_csv("offers.csv", index=False, sep=";", decimal=",", encoding="latin-1")
    columns = dict(price="price", sale="sold", features=["income", "branch"], categorical=["branch"])
    log = jp.read_log("offers.csv", **columns, decimal=",", sheet=None, encoding="latin-1")
    record.values("read_log", log.contexts.mean(axis=0), log.prices.mean(), log.sales.mean(), log.dropped)
    model = jp.fit(jp.read_log(offers, **columns), method="spline", cost=2)
    estimates(model)
    fitted_market(record, model)
    counts(offers)
    with pytest.warns(jp.FitWarning):
        flat = jp.fit(np.c_[log.contexts, np.ones(len(offers))], log.prices, log.sales)
    assert flat.warnings and flat.theta[-1] == 0


def estimates(model):
    assert_near_truth(dict(zip(model.features, model.theta, strict=True)))
    np.testing.assert_allclose(model.theta_se**2, np.diag(model.theta_covariance))
    customer = {"income": 60, "branch": 1}
    np.testing.assert_allclose(model.demand(customer, [14, 20, 26]), [0.95, 0.5, 0.05], atol=0.1)
    np.testing.assert_allclose(model.best_price(customer, cost=0), 16.1, atol=1.5)
    advice(model)
    np.testing.assert_allclose(model.price_effect, -1 / 30, rtol=0.2)
    curve = model.curve()
    assert (curve.low <= curve.high).all() and curve.demand.is_monotonic_decreasing
    assert model.plot().axes and model.log_loss.model < model.log_loss.logit_without_price
    assert not model.warnings and not model.log.dropped and not model.log.missing
    assert "income" in model.summary() and model.to_dict()["rows"] == 1000


def advice(model):
    assert model.demand_falls and not model.kinks and (np.asarray(model.log_odds_se) > 0).all()
    for name in ("best_price", "median_valuation", "expected_gain", "expected_gain_one_price"):
        figure = getattr(model.advice, name)
        assert figure.low <= figure.value <= figure.high and figure.value > 0, name
    np.testing.assert_allclose(model.advice.median_valuation.value, 19.5, atol=1.5)


def counts(offers):
    table = pd.DataFrame(
        {"price": [10, 20, 40, 80], "shown": [150, 160, 140, 150], "sold": [125, 98, 51, 22]}
    )
    model = jp.fit(jp.read_log(table, "price", "sold", offers="shown"))
    assert model.to_dict()["rows"] == 600 and 20 < model.advice.median_valuation.value < 40
    survey = offers.assign(sold=offers.sold.map({True: "yy", False: "nn"}), times=2, person=offers.index // 2)
    options = dict(exclude=["branch"], sold_when="yy,yn", weight="times", cluster="person")
    log = jp.read_log(survey, "price", "sold", **options)
    assert log.contexts.shape == (len(offers), 1) and log.sales.sum() == offers.sold.sum()


def fitted_market(record, model):
    model.market().save("market.json")
    market = jp.load_market("market.json")
    assert isinstance(market, jp.Market) and list(market.features) == list(THETA)
    np.testing.assert_allclose(market.theta, model.theta)
    record.values("fitted market", market.p_max, market.code({"income": 60, "branch": 2}))
    drawn = model.market(key=jax.random.key(0))
    assert (np.abs(np.asarray(drawn.theta) - model.theta) / model.theta_se > 0).all()
    model.family(draws=4).save("family.json")
    family = jp.load_market("family.json")
    assert list(family.features) == list(THETA)
    record.values("family", family.code({"income": 60, "branch": 2}))
    for uncertain in (family, jp.RedrawnMarket(model.market)):  # traced, and not compiled
        replicate = functools.partial(jp.replicate, jp.policies.get("fixed"), uncertain, 100)
        assert jax.eval_shape(replicate, jax.random.key(0)).contexts.shape == (100, 2)
    result = jp.simulate(jp.policies.get("fixed", price=10), market, 100, 2)
    assert ((result.final > 200) & (result.final < 1000)).all()  # about 5 a round under the best profit
