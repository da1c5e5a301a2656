"""Counts, weights and clusters. Every log has at most 1,024 rows, so that all share a compiled program."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import statsmodels.api as sm

import jaxprice as jp
from benchmarks.accuracy import fit_coverage
from jaxprice.logs.fit.logit import fit_logit
from jaxprice.logs.fit.sample import Sample
from jaxprice.logs.fit.sandwich import allowing_for_misfit, score_covariance
from jaxprice.logs.fit.validation import held_out

pytestmark = pytest.mark.filterwarnings("ignore::jaxprice.logs.FitWarning")
METHODS = ["spline", pytest.param("local-polynomial", marks=pytest.mark.slow)]


def single_offers(rows, seed=0):
    rng = np.random.default_rng(seed)
    contexts, prices = rng.normal(size=(rows, 1)), rng.uniform(1, 30, rows)
    return contexts, prices, rng.logistic(16 + 2 * contexts[:, 0], 4) >= prices


@pytest.mark.parametrize("method", METHODS)
def test_counts_give_the_fit_of_the_rows_written_out(method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"band": rng.integers(1, 6, 1000), "price": rng.integers(1, 9, 1000) * 4})
    rows["sold"] = rng.gamma(3, 4, 1000) + 12 * (rows.band > 1) >= rows.price
    weighted = rows.value_counts().reset_index(name="times")
    counted = rows.groupby(["band", "price"]).sold.agg(sold="sum", shown="size").reset_index()
    long, *short = (
        jp.fit(jp.read_log(frame, "price", "sold", **options), method=method)
        for frame, options in ((rows, {}), (weighted, {"count": "times"}), (counted, {"offers": "shown"}))
    )
    assert long.kinks == ({"band": [2]} if method == "spline" else {})
    for model in short:
        assert (len(model.log.prices) <= 80, model.warnings, model.kinks) == (True, long.warnings, long.kinks)
        for figure in ("theta", "theta_se", "price_effect"):
            np.testing.assert_allclose(getattr(model, figure), getattr(long, figure), rtol=1e-5)
        np.testing.assert_allclose(model.curve(), long.curve(), atol=1e-5)
        np.testing.assert_allclose(np.hstack(model.advice[:3]), np.hstack(long.advice[:3]), rtol=1e-3)
        for gain, theirs in zip(model.advice[3:], long.advice[3:], strict=True):  # their folds differ
            assert gain.value == pytest.approx(theirs.value, abs=(theirs.high - theirs.low) / 4)
        kept = model.market(keep_rows=True).contexts.rows
        np.testing.assert_array_equal(np.sort(kept[:, 0]), np.sort(rows.band))


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("sold,no\n10,44,6\n20,10,30", {"refusals": "no"}),
        ("sold,shown\n10,44,50\n20,10,40", {"offers": "shown"}),
        ("sold,shown\n10,88%,50\n20,25 %,40", {"offers": "shown"}),
        ("sold,n\n10,yes,44\n10,no,6\n20,yes,10\n20,no,30", {"count": "n"}),
    ],
)
def test_every_way_to_count_offers(read, table, option):
    log = read(f"price,{table}\n", **option)
    found = set(zip(log.prices, log.sales, log.counts, strict=True))
    assert (found, log.features) == ({(10, True, 44), (10, False, 6), (20, True, 10), (20, False, 30)}, [])


def test_a_billion_offers_take_a_short_table():
    prices = np.arange(10, 70, 5)
    sales = np.round(1e8 * scipy.special.expit((30 - prices) / 8))
    fit = jp.fit(np.zeros((12, 0)), prices, sales, offers=np.full(12, 10**8)).to_dict()
    best = 8 * (1 + scipy.special.lambertw(np.exp(30 / 8 - 1)).real)
    assert fit["rows"] == fit["log_loss"]["rows"] == 1_200_000_000
    assert (fit["best_price"], fit["median_valuation"]) == pytest.approx((best, 30), rel=1e-3)


def test_large_logs_thin_alike_whether_counted_or_written_out():
    contexts, prices, sales = single_offers(50)
    counts = np.arange(1.0, 51)
    short = Sample(contexts, prices, sales.astype(float), counts)
    long = Sample(contexts, prices, sales.astype(float)).rows(np.repeat(np.arange(50), counts.astype(int)))
    assert len(short.thinned(20)) == 20
    np.testing.assert_array_equal(short.thinned(20).prices, long.thinned(20).prices)
    np.testing.assert_array_equal(short.thinned(20).counts, long.thinned(20).counts)


@pytest.mark.parametrize("method", METHODS)
def test_copies_of_a_row_add_nothing_under_clusters_whether_named_or_found(method):
    once, person = single_offers(200), np.repeat(np.arange(200), 5)
    copied = [column[person] for column in once]
    plain, clustered = jp.fit(*once, method=method), jp.fit(*copied, cluster=person, method=method)
    assert clustered.theta == pytest.approx(plain.theta, abs=0.3 * plain.theta_se[0])
    assert clustered.theta_se == pytest.approx(plain.theta_se, rel=0.2)
    assert clustered.log_loss.logit == pytest.approx(plain.log_loss.logit, rel=1e-3)
    assert not any("repeat" in line or "predicts" in line for line in plain.warnings + clustered.warnings)
    found = jp.fit(*copied, method=method)
    assert found.theta_se == pytest.approx(clustered.theta_se, rel=1e-6)
    assert "taken for clusters" in found.warnings[0]


@pytest.mark.parametrize(
    ("name", "written"), [("user_id", int), ("Customer", "c{}".format), ("shopperID", hex)]
)
def test_customers_who_return_are_clusters(name, written):
    _, (contexts, prices, sales), options = fit_coverage.panel("normal", 50, np.random.default_rng(0))
    frame = pd.DataFrame({"size": contexts[:, 0], "price": prices, "sold": sales})
    frame[name] = [written(1000 + person) for person in options["cluster"].tolist()]
    told = jp.fit(contexts[:, :1], prices, sales, **options)
    by_id, by_features = jp.fit(jp.read_log(frame, "price", "sold")), jp.fit(contexts[:, :1], prices, sales)
    assert f"column {name!r} repeats, so standard errors and folds are clustered" in " ".join(by_id.warnings)
    np.testing.assert_allclose([by_id.theta_se, by_features.theta_se], [told.theta_se] * 2, rtol=1e-6)
    assert jp.read_log(frame, "price", "sold", cluster="").clusters is None


def test_like_rows_that_are_independent_raise_no_alarm():
    contexts, prices, _ = single_offers(1000)
    contexts, prices = contexts.round(), 5 * (prices / 5).round()
    sales = np.random.default_rng(1).logistic(16 + 2 * contexts[:, 0], 4) >= prices
    assert jp.fit(contexts, prices, sales).warnings == []


def test_folds_keep_a_cluster_together_and_hold_out_each_counted_offer_once():
    contexts, prices, sales = single_offers(40)
    sample = Sample(contexts, prices, sales, counts=np.full(40, 100.0))
    assert (held_out(sample).sum(axis=0) == 100).all() and held_out(sample).std() > 2
    folds = held_out(sample.replace(clusters=np.arange(40) // 4)).reshape(5, 10, 4)
    assert ((folds == 100).all(axis=2).sum(axis=0) == 1).all()


def test_robust_errors_match_statsmodels_sandwich_and_its_steps_without_each_cluster():
    _, (contexts, prices, sales), options = fit_coverage.panel("normal", 40, np.random.default_rng(0))
    person, design = options["cluster"], sm.add_constant(np.column_stack([prices, contexts]))
    sample = Sample(contexts, prices, sales.astype(float), None, np.ones(800), person)
    theirs = sm.Logit(sales, design).fit(disp=0, cov_type="cluster", cov_kwds={"groups": person})
    bread, scores = theirs.normalized_cov_params, theirs.model.score_obs(theirs.params)
    sandwich = bread @ score_covariance(sample, scores) @ bread * 799 / 796  # their factor for 4 parameters
    np.testing.assert_allclose(sandwich, theirs.cov_params(), rtol=1e-6)
    others = [sm.Logit(sales[person != one], design[person != one]) for one in range(40)]
    steps = [np.linalg.solve(rest.hessian(theirs.params), rest.score(theirs.params)) for rest in others]
    np.testing.assert_allclose(fit_logit(sample).covariance, np.transpose(steps) @ steps, rtol=0.01)


def test_errors_widen_for_a_misfit_that_few_rows_share_as_leaving_each_row_out_shows():
    rng = np.random.default_rng(0)
    design = sm.add_constant(rng.normal(size=(40, 2)))
    sold = rng.binomial(50, scipy.special.expit(design @ [0, 1, -1] + rng.normal(0, 0.6, 40)))
    counts, link = np.column_stack([sold, 50 - sold]), sm.families.Binomial()
    fit = sm.GLM(counts, design, link).fit()
    others = [sm.GLM(np.delete(counts, at, 0), np.delete(design, at, 0), link).fit() for at in range(40)]
    jackknife = sum((other.params[1] - fit.params[1]) ** 2 for other in others)
    rows = np.repeat(design, 2, axis=0)
    sample = Sample(rows[:, 1:2], rows[:, 2], np.tile([1.0, 0.0], 40), counts.ravel().astype(float))

    def linearised(rows):
        columns = np.column_stack([np.ones(len(rows)), rows.contexts, rows.prices])
        return columns @ fit.params, columns

    root = allowing_for_misfit(sample, np.linalg.cholesky(fit.cov_params()).T, np.eye(3, 1, -1), linearised)
    assert jackknife > 2 * fit.bse[1] ** 2
    assert np.sum(root[:, 1] ** 2) == pytest.approx((jackknife + fit.bse[1] ** 2) / 2, rel=0.05)


def test_weights_are_sampling_weights_whose_scale_means_nothing():
    contexts, prices, sales = single_offers(1000)
    weight = np.random.default_rng(1).lognormal(7, 0.7, 1000).round()
    model, scaled = (jp.fit(contexts, prices, sales, weight=scale * weight) for scale in (1, 0.0012345))
    np.testing.assert_allclose([model.theta, model.theta_se], [scaled.theta, scaled.theta_se], rtol=1e-5)
    design = sm.add_constant(np.column_stack([prices, contexts]))
    theirs = sm.GLM(sales, design, sm.families.Binomial(), var_weights=weight).fit(cov_type="HC0")
    assert model.log_odds == pytest.approx(theirs.params[2], rel=1e-3)
    assert model.log_odds_se == pytest.approx(theirs.bse[2], rel=0.05)
    assert "sampling weights" in model.warnings[0]
    by_customer = pd.Series([0.5, 1.5], index=["Ann", "Bo"])  # a column, though its rows have names
    np.testing.assert_array_equal(model.demand(by_customer, 9), model.demand([0.5, 1.5], 9))
