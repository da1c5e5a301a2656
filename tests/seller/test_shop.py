"""What a real shop asks of a seller: no horizon, its own prices and columns, its log, and a safe file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxprice as jp

MARKET = Path(__file__).parents[1] / "logs" / "data" / "market_version_3.json"


class MeanPrice(jp.RoundPolicy):
    """Asks the mean of the prices so far, and of a first one of 1."""

    def init(self, problem):
        return 1.0, 1.0

    def price(self, problem, state, context, uniform):
        return state[0] / state[1]

    def update(self, problem, state, context, price, sale):
        return state[0] + price, state[1] + 1


class ByHorizon(MeanPrice):
    def init(self, problem):
        return 1.0, problem.horizon**0.5


def test_the_price_charged_is_the_one_learnt_and_logged():
    seller = jp.Seller(MeanPrice(), d=1, p_max=2.0)
    seller.quote([0.1])
    with pytest.raises(jp.InputError, match="from 0 to p_max"):
        seller.record(True, prices=3)
    seller.record(True, prices=0.4)
    first, second = seller.offer([0.2]), seller.offer([0.3])
    seller.settle(second.id, False, price=1.9)
    seller.settle(first.id, True)
    assert seller.quote([0.0]) == pytest.approx((1 + 0.4 + 1.9 + 0.7) / 4)
    expected = {"x0": [0.1, 0.3, 0.2], "price": [0.4, 1.9, first.price], "sale": [True, False, True]}
    assert (seller.log.to_dict("list"), seller.log.index.tolist()) == (expected, [0, 2, 1])


def test_a_horizon_is_asked_for_only_where_prices_depend_on_it():
    for policy, terms in ((ByHorizon(), {}), (jp.policies.get("vape"), {}), (MeanPrice(), {"stock": 0.5})):
        with pytest.raises(jp.InputError, match=r"horizon, so give one|give the horizon"):
            jp.Seller(policy, d=1, p_max=2.0, **terms)


@pytest.mark.slow
def test_without_a_horizon_prices_are_those_under_any(tmp_path):
    endless, bounded = (jp.Seller(jp.policies.get("uniform"), 1, 2.0, horizon) for horizon in (None, 50_000))
    for _ in range(4):
        for seller in (endless, bounded):
            seller.quote(np.zeros((9000, 1)))
            seller.record(np.ones(9000))
        endless.save(tmp_path / "seller.npz")
        endless = jp.Seller.load(tmp_path / "seller.npz")
    assert endless.horizon is None and endless.rounds == 36_000
    pd.testing.assert_frame_equal(endless.log, bounded.log)


def test_customers_come_as_they_stand_in_the_log_and_go_back_there(tmp_path):
    market = jp.load_market(MARKET)
    seller = jp.Seller(MeanPrice(), market.d, market.p_max, features=market.features)
    customers = pd.DataFrame({"note": "x", "City": ["Köln", "Bern", "köln"], "size": [0.1, 0.7, 1 / 3]})
    seller.settle(seller.offer(customers[:2]).id, [1, 0], price=[1.5, 0.5])
    seller.save(tmp_path / "seller.npz")
    seller = jp.Seller.load(tmp_path / "seller.npz")
    assert seller.quote(customers.iloc[2].to_dict()) == pytest.approx(1)
    seller.record(True)
    with pytest.raises(jp.InputError, match="Oslo"):
        seller.quote({"city": "Oslo", "size": 1})
    seller.log.to_csv(tmp_path / "log.csv")
    for source in (seller.log, tmp_path / "log.csv"):
        log = jp.read_log(source, "price", "sale", ["size", "city"])
        np.testing.assert_allclose(log.contexts, market.code(customers), rtol=1e-15)
        assert (log.prices.tolist(), log.sales.tolist()) == ([1.5, 0.5, 1], [True, False, True])


def test_a_save_keeps_the_mode_and_the_link_and_another_holders_sale(tmp_path):
    file, link = tmp_path / "seller.npz", tmp_path / "current.npz"
    first = jp.Seller(MeanPrice(), d=1, p_max=2.0)
    first.offer([0.1])
    first.save(file)
    file.chmod(0o640)
    link.symlink_to(file.name)
    second = jp.Seller.load(file, MeanPrice())
    first.settle(0, True)
    first.save(link)
    first.save(file)
    for name in (file, link):
        with pytest.raises(jp.InputError, match="another holder has saved"):
            second.save(name)
    second.save(tmp_path / "other.npz")
    assert (jp.Seller.load(file, MeanPrice()).rounds, file.stat().st_mode & 0o777) == (1, 0o640)
    assert link.is_symlink()
