import numpy as np
import pytest
import scipy.stats

import jaxprice as jp
from jaxprice.core.statistics import estimate
from jaxprice.report import fit_exponent, paired_difference

HORIZONS = np.array([1e3, 1e4, 1e5])


def test_without_skew_a_paired_difference_is_scipys_paired_t_interval():
    generator = np.random.default_rng(0)
    first = generator.normal(100, 30, 40)
    second = first + 1 + np.outer(generator.normal(size=20), [1, -1]).ravel()
    expected = scipy.stats.ttest_rel(first[2:], second[2:]).confidence_interval()
    first[0], second[1] = np.nan, np.inf
    np.testing.assert_allclose(paired_difference(first, second)[2:], expected)


def test_whole_replications_are_resampled():
    levels = np.random.default_rng(0).lognormal(size=(30, 1))
    fitted = fit_exponent(HORIZONS, levels * HORIZONS**0.6, resamples=50)
    np.testing.assert_allclose(fitted, [0.6, 0.6, 0.6, 30])


def test_what_has_no_exponent():
    assert np.isnan(fit_exponent(HORIZONS, np.zeros((4, 3)), resamples=5).exponent)
    one_left = fit_exponent(HORIZONS, [HORIZONS, [1, np.nan, 1]])
    assert (one_left.exponent, one_left.seeds) == (pytest.approx(1), 1) and np.isnan(one_left.low)
    with pytest.raises(jp.InputError, match="two different"):
        fit_exponent([10, 10], np.ones((4, 2)))


@pytest.mark.parametrize("horizons", [None, "long", [0, 10], [10, np.inf], [10, np.nan], [[10, 20]]])
def test_bad_horizons_are_refused(horizons):
    with pytest.raises(jp.InputError, match="horizons"):
        fit_exponent(horizons, np.ones((4, 2)))


def test_the_interval_inverts_halls_transformation():
    values = np.random.default_rng(0).lognormal(size=30)
    found, a = estimate(values), scipy.stats.skew(values) / (3 * np.sqrt(30))
    t, quantile = (found.mean - found.high) / found.stderr, scipy.stats.t.ppf(0.975, 29)
    assert t + a * t**2 + a**2 * t**3 / 3 + a / 2 == pytest.approx(-quantile)
    assert found.low == pytest.approx(found.mean - quantile * scipy.stats.sem(values))
    assert estimate(-values).low == pytest.approx(-found.high)


@pytest.mark.parametrize(("law", "mean", "most"), [("lognormal", np.exp(0.5), 0.97), ("normal", 0, 0.96)])
def test_intervals_cover_at_64_seeds(law, mean, most):
    found = estimate(getattr(np.random.default_rng(0), law)(size=(64, 40_000)))
    assert 0.935 < np.mean((found.low < mean) & (mean < found.high)) < most


@pytest.mark.parametrize("seeds", [200, 5000])
def test_an_exponents_interval_is_near_the_delta_methods(seeds):
    regret = np.random.default_rng(0).gamma(4, size=(seeds, 2)) * [1, 4]
    fitted = jp.report.fit_exponent([10, 100], regret)
    stderr = scipy.stats.sem((regret / regret.mean(axis=0)) @ [-1, 1]) / np.log(10)
    np.testing.assert_allclose(np.subtract(fitted[1:3], fitted.exponent) / stderr, [-1.96, 1.96], atol=0.2)
