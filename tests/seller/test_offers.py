"""Offers that are answered late, in any order, or never."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxprice as jp
from jaxprice.hosted.seller import storage
from tests.seller.test_seller import HORIZON, Probe, feed, seller_of, simulated

DATA = Path(__file__).parent / "data"


class Ledger(jp.RoundPolicy):
    """Its price gives away what it has learnt, and in which order."""

    def init(self, problem):
        return jnp.zeros(())

    def price(self, problem, state, context, uniform):
        return 0.5 + state + context[1]

    def update(self, problem, state, context, price, sale):
        return state / 2 + context[0] * price * sale / 4


@pytest.mark.slow
def test_offers_answered_at_once_are_the_simulators_rounds():
    run, seller = simulated(Probe()), seller_of(Probe())
    feed(seller, run, 390, HORIZON)
    for number in range(390, 420):  # across a refit
        offer = seller.offer(run.contexts[number])
        assert offer.id == number and offer.price == pytest.approx(run.prices[number], abs=1e-5)
        seller.settle(offer.id, run.sales[number])
    np.testing.assert_allclose(feed(seller, run, HORIZON, 50), run.prices[420:], atol=1e-5)


def test_the_policy_learns_each_answer_with_its_own_context_and_price():
    random, seller = np.random.default_rng(0), seller_of(Ledger(), 60)
    waiting, state = {}, 0.0
    for context in random.uniform(0, 0.5, (60, 2)):
        offer = seller.offer(context)
        assert offer.price == pytest.approx(0.5 + state + context[1], abs=1e-6)
        waiting[offer.id] = context[0] * offer.price
        if random.random() < 0.7:
            number, sale = random.choice(list(waiting)), random.random() < 0.6
            seller.settle(number, sale)
            state = state / 2 + waiting.pop(number) * sale / 4
    assert [offer.id for offer in seller.open_offers] == list(waiting)
    assert (seller.rounds, seller.batch_limit) == (60 - len(waiting), 0) and len(waiting) > 10
    with pytest.raises(jp.InputError, match="an offer for 1 would pass the horizon"):
        seller.offer([0, 0])
    seller.settle(list(waiting), np.ones(len(waiting)))
    assert (seller.rounds, seller.open_offers) == (60, [])


@pytest.mark.parametrize("later_release", [False, True])
def test_open_offers_outlive_a_save(tmp_path, monkeypatch, later_release):
    random, seller = np.random.default_rng(1), seller_of(Probe())
    contexts = random.uniform(-0.5, 0.5, (50, 2))
    offers = seller.offer(contexts[:40])
    assert len(set(offers.price - contexts[:40, 0] ** 3)) == 40  # each customer has a uniform
    order = random.permutation(offers.id)
    seller.settle(order[:25], random.random(25) < 0.5)
    seller.quote(contexts[40:43])
    seller.save(tmp_path / "seller")
    if later_release:
        monkeypatch.setattr(storage, "layout", lambda driver: {})
    loaded = jp.Seller.load(tmp_path / "seller", Probe())
    assert loaded.open_offers == seller.open_offers and len(loaded.open_offers) == 15
    for one in (seller, loaded):
        one.record([1, 0, 1])
        one.settle(order[25:35], np.arange(10) % 2)
    np.testing.assert_allclose(loaded.offer(contexts[43:]), seller.offer(contexts[43:]), atol=1e-6)


def test_a_file_of_version_3_opens_whole():
    following, seller = (
        json.loads((DATA / "version_3_next.json").read_text()),
        jp.Seller.load(DATA / "version_3.npz"),
    )
    assert (seller.rounds, seller.stock_left, seller.features) == (3, 8, ("age", "income"))
    np.testing.assert_allclose(seller.open_offers, following["open"], atol=1e-6)
    np.testing.assert_allclose(seller.offer([0, 0]), following["next"], atol=1e-6)


def test_a_mistake_changes_nothing():
    seller = jp.Seller(Ledger(), 2, 2.0, 10, stock=0.2)
    first, *_ = (seller.offer([0.5, 0]) for _ in range(4))
    seller.settle(0.0, True)
    before = seller.open_offers
    for arguments, words in [
        ((0, True), "offer 0 is settled already"),
        (([1, 4], [0, 0]), "offer 4 was never made"),
        ((-1, 0), "offer -1 was never made"),
        (([1, 1], [0, 0]), "offer 1 is answered twice"),
        (([1, 2], 1), r"shape \(2,\), one for each id"),
        (([1, 2], [1, 1]), "stock left is 1"),
        ((1, 0.5), "must be 1 or 0"),
        ((1, None), "NaN"),
        *(((wrong, 1), "takes offer.id") for wrong in (first, True, 1.5, "1", None, np.nan)),
    ]:
        with pytest.raises(jp.InputError, match=words):
            seller.settle(*arguments)
    assert seller.quote([0, 0]) == pytest.approx(0.5 + 0.5 * 0.5 / 4)
    for call in (lambda: seller.settle(1, 0), lambda: seller.offer([0, 0])):
        with pytest.raises(jp.InputError, match="while a quote is pending"):
            call()
    assert (seller.open_offers, seller.rounds, seller.stock_left) == (before, 1, 1)


def test_an_offer_finds_its_columns_by_name():
    seller = jp.Seller(Ledger(), 2, 2.0, 10, features=["age", "income"])
    table = pd.DataFrame({"name": ["Ann", "Bo"], "Income": [0.25, 0.5], "age": [0.0, 0.125]})
    assert seller.offer(table.iloc[0]) == (0, 0.75)
    np.testing.assert_array_equal(seller.offer(table), [[1, 2], [0.75, 1.0]])
    with pytest.raises(jp.InputError, match="unknown column 'age'"):
        seller.offer(table.drop(columns="age"))


@pytest.mark.slow
def test_lpsp_learns_from_late_answers():
    market, horizon, random = jp.markets.get("smooth"), 3000, np.random.default_rng(0)
    met, seller = jp.customers(market, horizon), jp.Seller(jp.LPSP(), market.d, market.p_max, horizon)
    prices, waiting = [], []
    for context in met.contexts:
        offer = seller.offer(context)
        prices.append(offer.price)
        waiting += [offer] * (random.random() < 0.9)
        if len(waiting) > 50:
            late = waiting.pop(random.integers(len(waiting)))
            seller.settle(late.id, late.price <= met.valuations[late.id])
    blind = met.regret(random.uniform(0, market.p_max, horizon))
    assert np.diff(met.regret(prices))[-1000:].mean() < np.diff(blind)[-1000:].mean() / 3
