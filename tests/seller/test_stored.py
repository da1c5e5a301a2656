import json
from pathlib import Path

import numpy as np
import pytest

import jaxprice as jp
from jaxprice.seller import storage

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("later_release", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_version_1_seller_goes_on_where_it_stopped(monkeypatch, later_release):
    if later_release:
        monkeypatch.setattr(storage, "__version__", "99.0")
    following = json.loads((DATA / "version_1_next.json").read_text())
    seller = jp.Seller.load(DATA / "version_1.npz")
    assert isinstance(seller.policy, jp.LPSP)
    assert (seller.rounds, seller.pending, seller.horizon, seller.seed) == (600, 3, 2000, 7)
    seller.record(following["sales"])
    np.testing.assert_allclose(seller.quote(following["contexts"]), following["prices"], atol=1e-3)
