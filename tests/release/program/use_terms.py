"""Terms of trade, history and `Seller`."""

import numpy as np
import own
import pandas as pd
import pytest
from own import HORIZON, SEEDS

import jaxprice as jp

TERMS = {"cost": 0.3, "p_min": 0.5, "menu": [0.4, 0.6, 0.9, 1.2], "stock": 0.4}


def run(record):
    generator = np.random.default_rng(0)
    contexts, prices = generator.uniform(-1, 1, (40, 2)), generator.uniform(0.5, 1.5, 40)
    rows = {"contexts": contexts, "prices": prices, "sales": valuations(contexts) >= prices}
    simulation(record, rows)
    seller_under_terms(record, jp.Log.of(**rows))
    seller_in_batches(record, generator)


def valuations(contexts):
    return 1 + contexts @ [0.25, 0.25]


def simulation(record, rows):
    market, history = jp.markets.get("kinked", **TERMS), jp.Log.of(**rows)
    customers = np.array([[0.0, 0.0], [1.0, 0.5]])
    record.values("best on a menu", market.best_price(customers), market.best_revenue(customers))
    result = jp.simulate(own.Pacer(), market, HORIZON, SEEDS, history=history)
    seen = result.diagnostics
    record.by_seed("under terms", np.c_[result.revenue[:, ::16], seen["stock_left"], seen["terms"]])
    with pytest.raises(jp.InputError):
        jp.simulate(jp.policies.get("uniform"), market, HORIZON, SEEDS, history=history)

    np.savez("old.npz", **rows)
    study = jp.Study({"name": "kinked", **TERMS}, own.Pacer(), HORIZON, SEEDS, history="old.npz")
    (row,) = jp.report.summarise(study.run("warm"))
    assert "fluid bound" in row["benchmark"] and 0 < row["share"] < 0.3
    np.testing.assert_allclose(row["mean"], result.final.mean(), rtol=0.2)


def seller_under_terms(record, history):
    seller = jp.Seller(own.Pacer(), 2, 2.0, HORIZON, history=history, features=["age", "income"], **TERMS)
    (price,) = seller.quote(pd.DataFrame({"income": [0.1], "city": ["Oslo"], "age": [0.3]}))
    seller.record([True])
    first, others = seller.offer([0.3, -0.1]), seller.offer(np.zeros((3, 2)))
    seller.settle(others.id[1:].tolist(), [False, True])
    seller.save("late.npz")
    seller = jp.Seller.load("late.npz")
    assert len(seller.open_offers) == 2
    seller.settle(first.id, True)
    with pytest.raises(jp.InputError):
        seller.settle(first.id, True)
    record.values("offers", price, first.id, first.price, others.id, others.price)
    record.values("after late answers", seller.rounds, seller.stock_left, seller.quote([0.0, 0.0]))


def seller_in_batches(record, generator):
    seller = jp.Seller(own.Commit(), d=2, p_max=2.0, horizon=HORIZON, seed=1)
    while seller.rounds < 150:
        contexts = generator.uniform(-1, 1, (min(seller.batch_limit, 50), 2))
        seller.record(valuations(contexts) >= seller.quote(contexts))
    prices = seller.quote([[0.3, -0.1], [0.5, 0.5]])
    seller.save("seller.npz")
    for loaded in (jp.Seller.load("seller.npz"), jp.Seller.load("seller.npz", policy=own.Commit())):
        assert (loaded.rounds, loaded.pending, loaded.stock_left) == (seller.rounds, 2, None)
        loaded.record([True, False])
    price = loaded.quote([0.1, 0.2])
    assert isinstance(price, float)
    loaded.record(True)
    record.values("seller", prices, price, loaded.rounds, loaded.batch_limit)
    with pytest.raises(jp.InputError):
        loaded.record(True)
