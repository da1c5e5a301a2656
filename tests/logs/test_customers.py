"""A fitted market's customers are like the log's, and are none of them."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxprice as jp
from benchmarks.accuracy.gains import shoppers

pytestmark = pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    frame, premium = shoppers(random, 1000)
    prices = random.uniform(2, 30, 1000)
    prices[0] = np.nan
    return jp.fit(frame, prices, premium + random.logistic(10, 2, 1000) >= prices)


def test_margins_and_dependence_are_kept(model):
    rows, drawn = model.log.contexts, np.asarray(model.market().contexts.sample(jax.random.key(0), 20_000))
    for theirs, ours in [*zip(rows.T, drawn.T, strict=True), (rows @ model.theta, drawn @ model.theta)]:
        assert scipy.stats.ks_2samp(theirs, ours.astype(float)).statistic < 0.03
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(rows.T), atol=0.06)
    table = pd.DataFrame(drawn, columns=model.features)
    assert (table.visits % 1 == 0).all() and set(table.filter(like="segment").sum(axis=1)) == {0, 1}
    # Income is highest in middle age, which no correlation shows.
    curved = [np.corrcoef(np.abs(one[:, 0] - 50), np.log(one[:, 1]))[0, 1] for one in (rows, drawn)]
    assert curved[0] < -0.4 and curved[1] == pytest.approx(curved[0], abs=0.15)


@pytest.mark.parametrize("kind", ["market", "family"])
@pytest.mark.parametrize("keep_rows", [False, True])
def test_rows_are_saved_only_on_request(model, kind, keep_rows, tmp_path):
    getattr(model, kind)(keep_rows=keep_rows).save(tmp_path / "saved.json")
    numbers = []
    json.loads((tmp_path / "saved.json").read_text(), parse_float=lambda text: numbers.append(float(text)))
    assert np.isin(model.log.contexts[:, :2], numbers).mean() == keep_rows


@pytest.mark.slow
def test_a_study_repeats_the_fits_warnings(model, tmp_path):
    model.market().save(tmp_path / "shop.json")
    with pytest.warns(jp.FitWarning, match="1 of 1,000 rows were left out"):
        jp.Study(str(tmp_path / "shop.json"), "uniform", horizons=200, seeds=4).run(tmp_path / "out")
