"""Algorithms 1 and 2, eq. (2) and Proposition 8, against the NumPy and SciPy reference."""

import functools
import math

import jax
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.reference import estimation
from benchmarks.reference.market import Smooth
from jaxprice import estimators
from jaxprice.estimators.local_polynomial import degree_of

BINS, ROWS = 5, 6000
BOUND = estimation.Bound(C1=0.3, bias=0.02, zeta=5.0, c0=1e-3, delta=1e-3)
slow = pytest.mark.slow
SHAPES = [(1, 2), (2, 2), (4, 2), *(pytest.param(*one, marks=slow) for one in [(8, 3), (2, 20), (4, 20)])]


def estimate(beta, contexts, prices, sales, responses, radius, c0=BOUND.c0):
    """The pilot from the first 400 `sales`; then everything else from all the `responses`."""
    pilot = estimators.fit_pilot(jp.Log.of(contexts, prices, sales).between(0, 400), 2.0)
    log, bins = jp.Log.of(contexts, prices, responses), estimators.make_bins(pilot, 2.0, BINS)
    fit, convergence = estimators.constrained_least_squares(log, pilot, bins, beta, radius, steps=32)
    bound = estimators.confidence_bound(fit, **BOUND._asdict() | {"c0": c0})
    return {
        "pilot": (pilot.theta, pilot.intercept, pilot.error),
        "thetas": fit.theta,
        "demand": fit.demand(contexts, prices),
        "bound": bound(contexts, prices),
        "gated": bound.gated,
        "convergence": convergence,
    }


@functools.cache
def compiled(beta):
    return jax.jit(functools.partial(estimate, beta))


def run(beta, contexts, prices, sales, responses=None, radius=0.2, c0=BOUND.c0):
    responses = sales if responses is None else responses
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, compiled(beta)(contexts, prices, sales, responses, radius, c0))


def make_data(seed, d=2):
    """Uniform prices on `smooth`, with its features mixed and moved."""
    market = Smooth(d)
    contexts, uniforms, luck = market.draw(ROWS, seed)
    sales = 1.0 * (luck < market.demand(contexts, 2 * uniforms))
    return (
        contexts @ (np.eye(d) + np.triu(np.ones((d, d))) / d) * np.arange(1, d + 1) + 3,
        2 * uniforms,
        sales,
    )


def reference(beta, contexts, prices, sales, radius=0.2, thetas=None, c0=BOUND.c0):
    pilot = estimation.fit_pilot(contexts[:400], sales[:400], 2.0)
    fitting = contexts, prices, sales, math.ceil(beta) - 1, radius, BOUND._replace(c0=c0), thetas
    fit = estimation.Estimate(pilot, estimation.Bins(pilot, 2.0, BINS), *fitting, tolerance=1e-6)
    demand, bound = fit(pilot.index(contexts), pilot.whiten(contexts), prices[:, None])
    return fit, demand[:, 0], bound[:, 0]


@pytest.mark.parametrize(("beta", "degree"), [(1, 0), (1.01, 1), (2, 1), (2.5, 2), (8, 7)])
def test_the_degree_is_the_greatest_integer_strictly_below_beta(beta, degree):
    assert degree_of(beta) == degree


@pytest.mark.parametrize(("beta", "d"), SHAPES)
def test_pilot_fits_and_bounds_match(beta, d):
    data = make_data(0, d)
    found = run(beta, *data)
    fit, demand, bound = reference(beta, *data, thetas=found["thetas"])
    expected = fit.pilot.theta, fit.pilot.intercept, fit.pilot.error
    np.testing.assert_allclose(np.hstack(found["pilot"]), np.hstack(expected), rtol=1e-8)
    assert list(~found["gated"]) == fit.open and sum(fit.open) >= BINS - 1
    np.testing.assert_allclose(found["demand"][bound != 1], demand[bound != 1], atol=1e-7)
    np.testing.assert_allclose(found["bound"], bound, rtol=1e-6)


@pytest.mark.parametrize(("beta", "d"), SHAPES[1:])
@pytest.mark.parametrize("radius", [0.02, 0.2])
def test_the_constrained_objective_is_as_low_as_scipys(beta, d, radius):
    excess, converged = [], []
    for seed in range(4):
        data = make_data(seed, d)
        found = run(beta, *data, radius=radius)
        ours, best = (reference(beta, *data, radius, thetas)[0] for thetas in (found["thetas"], None))
        moved = np.linalg.norm((found["thetas"] - ours.pilot.theta) @ ours.pilot.root, axis=1)
        assert moved.max() <= radius * (1 + 1e-6)
        converged += list(found["convergence"].converged)
        excess += [
            (fit.squared_error - other.squared_error) / (max(other.squared_error, 0.25) / fit.count)
            for fit, other in zip(ours.fits, best.fits, strict=True)
        ]
    assert np.mean(np.array(excess) < 0.1) >= 0.9, np.round(excess, 2)
    assert np.mean(converged) >= 0.9


@pytest.mark.parametrize(("beta", "d"), SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_a_polynomial_of_the_fits_degree_is_recovered_exactly(beta, d, seed):
    contexts, prices, sales = make_data(seed, d)
    residuals = prices - 1 - estimation.fit_pilot(contexts[:400], sales[:400], 2.0).index(contexts)
    responses = np.polyval(np.random.default_rng(seed).normal(size=math.ceil(beta)), residuals)
    np.testing.assert_allclose(run(beta, contexts, prices, sales, responses)["demand"], responses, atol=1e-6)


@pytest.mark.parametrize("beta", [2, 4])
def test_the_solver_finds_the_true_theta_from_a_wrong_pilot(beta):
    contexts, prices, sales = make_data(0)
    theta = run(beta, contexts, prices, sales)["pilot"][0] + [0.08, -0.05]
    residuals = prices - (contexts - 3) @ theta
    found = run(beta, contexts, prices, sales, -10 * residuals - residuals ** (beta - 1))
    np.testing.assert_allclose(found["thetas"], np.tile(theta, (BINS, 1)), atol=1e-3)


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_the_gate_shuts_at_c0_root_n(beta):
    data = make_data(1)
    found = run(beta, *data)
    ratios = np.array(
        [f.least_eigenvalue / f.count**0.5 for f in reference(beta, *data, thetas=found["thetas"])[0].fits]
    )
    for c0 in np.outer(ratios, [0.999, 1.001]).ravel():
        gated = run(beta, *data, c0=float(c0))
        np.testing.assert_array_equal(gated["gated"], ratios < c0)
        np.testing.assert_allclose(
            gated["bound"], reference(beta, *data, thetas=found["thetas"], c0=c0)[2], 1e-6
        )


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_empty_and_singular_bins_are_gated(beta):
    contexts, prices, sales = make_data(2)
    found = run(beta, np.ones_like(contexts), np.full_like(prices, 0.9), sales)
    assert found["gated"].sum() == BINS - (beta == 1)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found))
    np.testing.assert_allclose(found["demand"], sales.mean() * (beta == 1))


@pytest.mark.slow
def test_everything_runs_under_jit_and_vmap_in_float32():
    data = [make_data(seed) for seed in range(3)]
    batch = jax.vmap(lambda contexts, prices, sales: estimate(4, contexts, prices, sales, sales, 0.2))
    found = jax.tree.map(np.asarray, jax.jit(batch)(*map(np.stack, zip(*data, strict=True))))
    for row, columns in enumerate(data):
        _, demand, bound = reference(4, *columns, thetas=found["thetas"][row].astype(float))
        np.testing.assert_allclose(found["demand"][row], demand, atol=1e-3)
        np.testing.assert_allclose(found["bound"][row], bound, rtol=5e-3)
        np.testing.assert_allclose(found["demand"][row], run(4, *columns)["demand"], atol=0.02)


def test_algorithm_2_at_a_given_theta(float64):
    data, theta = make_data(3), np.array([0.2, 0.03])

    @jax.jit
    def demand(contexts, prices, sales):
        log = jp.Log.of(contexts, prices, sales)
        pilot = estimators.fit_pilot(log.between(0, 400), 2.0)
        fit = estimators.fit_local_polynomial(log, pilot, estimators.make_bins(pilot, 2.0, BINS), 2.5, theta)
        return fit.demand(contexts, prices)

    np.testing.assert_allclose(demand(*data), reference(2.5, *data, thetas=[theta] * BINS)[1], atol=1e-8)


@pytest.mark.parametrize(("intercept", "p_max", "share"), [(1, 2, 1), (0, 1, 0.5)], ids=["smooth", "paper"])
def test_the_pilot_converges_to_theta_only_if_valuations_are_in_range(intercept, p_max, share):
    market = Smooth()
    contexts, uniforms, luck = market.draw(200_000, seed=0)
    sales = 1.0 * (luck < market.demand(contexts, p_max * uniforms + 1 - intercept))
    pilot = jax.jit(estimators.fit_pilot)(jp.Log.of(contexts, p_max * uniforms, sales), float(p_max))
    error = np.std(contexts @ (np.asarray(pilot.theta) - share * market.theta))
    assert error < 3 * pilot.error < 0.011
