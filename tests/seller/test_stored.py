import json
from pathlib import Path

import numpy as np
import pytest

import jaxprice as jp

DATA = Path(__file__).parent / "data"


@pytest.mark.slow
def test_a_version_1_seller_goes_on_where_it_stopped():
    following = json.loads((DATA / "version_1_next.json").read_text())
    seller = jp.Seller.load(DATA / "version_1.npz")
    assert isinstance(seller.policy, jp.LPSP)
    assert (seller.rounds, seller.pending, seller.horizon, seller.seed) == (600, 3, 2000, 7)
    seller.record(following["sales"])
    np.testing.assert_allclose(seller.quote(following["contexts"]), following["prices"], atol=1e-3)


def test_a_version_4_seller_opens_whole():
    seller = jp.Seller.load(DATA / "version_4.npz")
    assert (seller.rounds, seller.stock_left, len(seller.open_offers)) == (3, 3, 1)
    assert seller.quote([0.0]) == pytest.approx(0.9)
