import jax
import numpy as np
import pytest
import scipy.special
from scipy.interpolate import BSpline

import jaxprice as jp
from jaxprice.estimators import fit_spline
from jaxprice.estimators.spline import basis
from jaxprice.estimators.spline.steps import Curve, normal_equations

ROWS, THETA = 4000, np.array([0.4, -0.3, 0.5])


def two_peaks(z):
    return 0.55 * scipy.special.ndtr((-0.6 - z) / 0.15) + 0.45 * scipy.special.ndtr((0.8 - z) / 0.15)


def skewed(z):
    return scipy.special.gammaincc(2, np.maximum(z / 0.35 + 2, 0))


def make_log(tail, seed=0):
    """Prices that follow the features, one of which is a dummy."""
    random = np.random.default_rng(seed)
    contexts = np.column_stack([random.normal(0, 0.5, (ROWS, 2)), random.random(ROWS) < 0.3])
    prices = 2 + contexts @ THETA / 2 + random.uniform(-1.3, 1.3, ROWS)
    return contexts, prices, random.random(ROWS) < tail(prices - 2 - contexts @ THETA)


@jax.jit
def read(fit):
    return fit.theta, fit.theta_se


def fitted(*columns):
    return tuple(map(np.asarray, read(fit_spline(jp.Log.of(*columns)))))


def scipy_spline(coefficients):
    size = len(coefficients)
    return BSpline(basis.spacing(size) * np.arange(-3, size + 1) - basis.REACH, coefficients, 3)


def test_the_spline_and_its_slope_are_scipys_and_join_their_extensions():
    coefficients = np.random.default_rng(0).normal(size=11)
    points = np.linspace(-6.001, 6.001, 101)
    values, slopes = jax.jit(lambda: basis.evaluate(basis.polynomials(coefficients), points))()
    reference = scipy_spline(coefficients)
    np.testing.assert_allclose(values, reference(points), atol=1e-5)
    np.testing.assert_allclose(slopes, reference(points, 1), atol=3e-3)


def test_rises_are_flattened_outwards_from_the_anchor():
    flattened = jax.jit(basis.falling)(np.array([1.0, 3, 0, 2, 2.5, -1, 0]), 3)
    np.testing.assert_array_equal(flattened, [3, 3, 2, 2, 2, -1, -1])


def test_moments_by_piece_give_the_dense_normal_equations():
    random = np.random.default_rng(1)
    rows = np.column_stack([np.ones(1500), random.uniform(-0.5, 0.5, (1500, 2))])
    sales, line, bend = random.random(1500) < 0.5, np.array([0.2, 1.2, -0.5]), random.normal(0, 0.1, 11)
    spline, s = scipy_spline(bend), rows @ line
    chance = scipy.special.expit(spline(s) - s)
    jacobian = np.hstack([(spline(s, 1) - 1)[:, None] * rows, scipy_spline(np.eye(11))(s)])

    def design(contexts, prices):
        return jax.numpy.column_stack([prices**0, prices, contexts])

    gradient, information, counts = jax.jit(normal_equations, static_argnums=1)(
        jp.Log.of(rows[:, 2:], rows[:, 1], sales), design, Curve(line, bend, 1.0, 1.0)
    )
    np.testing.assert_allclose(gradient, jacobian.T @ (sales - chance), atol=2e-3)
    np.testing.assert_allclose(information, jacobian.T * (chance * (1 - chance)) @ jacobian, atol=2e-3)
    np.testing.assert_allclose(counts, jacobian[:, 3:].sum(axis=0), atol=2e-3)


@pytest.mark.parametrize("tail", [two_peaks, skewed])
def test_theta_and_a_falling_curve_are_recovered(tail):
    fit = fit_spline(jp.Log.of(*make_log(tail)))
    theta, se = map(np.asarray, read(fit))
    assert fit.converged
    assert (np.abs(theta - THETA) < 3 * se).all() and se.max() < 0.04
    z = np.linspace(-1.2, 1.2, 97)
    curve = np.asarray(jax.jit(lambda fit, w: fit.tail(w))(fit, z + 2))
    assert np.abs(curve - tail(z)).max() < 0.07
    assert np.diff(curve).max() < 1e-6


def test_units_and_origins_change_nothing():
    contexts, prices, sales = make_log(skewed)
    scales = np.array([1e3, 1e-3, 1])
    theta, se = fitted(contexts, prices, sales)
    again, again_se = fitted((contexts + 50) * scales, 100 * prices, sales)
    np.testing.assert_allclose(again * scales / 100, theta, atol=1e-3)
    np.testing.assert_allclose(again_se * scales / 100, se, rtol=0.02)


def test_a_constant_feature_gets_zero_and_duplicates_share():
    contexts, prices, sales = make_log(skewed)
    index = contexts @ THETA
    theta, _ = fitted(np.column_stack([index, index, np.full(ROWS, 7.0)]), prices, sales)
    np.testing.assert_allclose(theta, [0.5, 0.5, 0], atol=0.04)
    assert theta[2] == 0


def test_logs_that_identify_nothing_stay_finite():
    contexts, prices, sales = make_log(skewed)
    for columns in ((prices, np.zeros(ROWS)), (prices, prices < 2), (np.ones(ROWS), sales)):
        assert np.isfinite(fitted(contexts, *columns)).all()


def test_bad_arguments_are_named():
    log = jp.Log.of(*make_log(skewed))
    with pytest.raises(jp.InputError, match="intervals"):
        fit_spline(log, intervals=1)
    with pytest.raises(jp.InputError, match="log must be a Log"):
        fit_spline(np.zeros((3, 3)))
    with pytest.raises(jp.InputError, match=r"shapes \(n, 3\)"):
        fit_spline(log).demand(np.zeros((4, 2)), np.zeros(4))


@pytest.mark.slow
@pytest.mark.parametrize("tail", [two_peaks, skewed])
def test_intervals_for_theta_cover(tail):
    theta, se = np.stack([fitted(*make_log(tail, seed)) for seed in range(200)], axis=1)
    assert 0.92 <= np.mean(np.abs(theta - THETA) < 1.96 * se) <= 0.98


@pytest.mark.slow
def test_draws_spread_as_the_standard_errors_say():
    contexts, prices, sales = make_log(skewed)
    fit = fit_spline(jp.Log.of(contexts, prices, sales))
    at = np.zeros((3, 3)), np.array([1.8, 2.0, 2.4])

    @jax.jit
    def spreads(fit):
        keys = jax.random.split(jax.random.key(0), 2000)
        theta, logits = jax.vmap(lambda key: (fit.draw(key).theta, fit.draw(key).logit(*at)))(keys)
        return theta.std(axis=0) / fit.theta_se, logits.std(axis=0) / fit.logit_se(*at)

    np.testing.assert_allclose(spreads(fit), 1, atol=0.1)
