"""A seller under terms of trade, and the file that keeps them."""

from pathlib import Path

import numpy as np
import pytest

import jaxprice as jp

TERMS = {"cost": 0.3, "p_min": 0.5, "menu": [0.4, 0.6, 0.9, 1.2], "stock": 0.29}
UNIFORM = jp.policies.get("uniform")


@pytest.mark.slow
def test_it_posts_the_simulators_prices_and_keeps_its_terms_in_a_file(tmp_path):
    run = jp.replicate(UNIFORM, jp.markets.get("smooth", **TERMS), 100, jp.replication_keys(1)[0])
    seller = jp.Seller(UNIFORM, 2, 2.0, 100, **TERMS)
    for rows in (slice(30), slice(30, 100)):
        assert seller.stock_left == 29 - run.sales[: rows.start or 0].sum()
        np.testing.assert_array_equal(seller.quote(run.contexts[rows]), np.float64(run.prices[rows]).round(1))
        seller.record(run.sales[rows])
        seller.save(tmp_path / "seller.npz")
        seller = jp.Seller.load(tmp_path / "seller.npz")


def test_it_gives_exact_prices_and_refuses_to_oversell():
    seller = jp.Seller(UNIFORM, 2, 2.0, 10, **TERMS)
    assert seller.quote([0, 0]) in (0.6, 0.9, 1.2)
    seller.record(True)
    seller.quote(np.zeros((3, 2)))
    with pytest.raises(jp.InputError, match="come to 2, but the stock left is 1"):
        seller.record([1, 1, 0])
    seller.record([1, 0, 0])
    assert (seller.stock_left, seller.rounds) == (0, 4)
    with pytest.raises(jp.InputError, match="cost must be below p_max"):
        jp.Seller(UNIFORM, 2, 2.0, 10, cost=2)


@pytest.mark.slow
def test_a_file_of_version_2_opens_whole():
    seller = jp.Seller.load(Path(__file__).parent / "data" / "version_2.npz")
    assert (seller.rounds, seller.stock_left) == (20, 186)
    np.testing.assert_allclose(seller.quote([[-0.9, -0.9], [0, 0], [0.9, 0.9]]), [0.6, 0.9, 1.2], 1e-6)
