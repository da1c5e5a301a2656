"""The bins' sums and counts of visits, against their definitions."""

import jax
import numpy as np
import pytest

import jaxprice as jp
from benchmarks.reference import estimation
from benchmarks.reference.market import Smooth
from jaxprice.estimators.bin_sums import bin_sums
from jaxprice.kernels.sums import sums_by_shift
from jaxprice.kernels.visits import count_visits

BINS = 4


# Lines have a path of their own, and so have many sums.
@pytest.mark.parametrize(("degree", "d"), [(0, 2), (1, 2), (2, 1), (3, 4)])
def test_the_moments_give_the_plain_sums_and_those_give_numpys(degree, d, float64):
    contexts, uniforms, luck = Smooth(d).draw(1500, 0)
    prices = 2 * uniforms
    sales = 1.0 * (luck < Smooth(d).demand(contexts, prices))
    shifts = np.random.default_rng(0).normal(0, 0.2, (BINS, d if degree else 0))

    @jax.jit
    def both(log):
        pilot = jp.estimators.fit_pilot(log, 2.0)
        setting = log, pilot, jp.estimators.make_bins(pilot, 2.0, BINS), degree
        return bin_sums(*setting, shifts), sums_by_shift(*setting)(shifts), pilot.whitening(contexts)

    plain, fast, z = jax.device_get(both(jp.Log.of(contexts, prices, sales)))
    for name, expected, found in zip(plain._fields, plain, fast, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8, err_msg=name)

    pilot = estimation.fit_pilot(contexts, sales, 2.0)
    bins, residuals, z = (
        estimation.Bins(pilot, 2.0, BINS),
        prices - pilot.index(contexts),
        z[:, : d * (degree > 0)],
    )
    here = bins.locate(residuals) == 1
    U = estimation.basis(bins.local(residuals[here], 1) - z[here] @ shifts[1], degree)
    X, y = estimation.basis_derivative(U, z[here].T), sales[here]
    for found, expected in zip(plain, (U @ U.T, U @ X.T, X @ X.T, U @ y, X @ y, y @ y), strict=True):
        np.testing.assert_allclose(found[1], expected, atol=1e-8)


@pytest.mark.parametrize("count", [1, 33, 200])
def test_visits_are_counted_as_one_at_a_time(count):
    random = np.random.default_rng(count)
    number, valid = random.integers(BINS, size=count, dtype=np.int32), np.arange(count) <= 0.8 * count
    before = random.integers(9, size=BINS, dtype=np.int32)
    found, after = jax.jit(count_visits)(number, valid, before)
    running = before + np.cumsum((number[:, None] == np.arange(BINS)) & valid[:, None], axis=0)
    np.testing.assert_array_equal(np.asarray(found)[valid], running[np.arange(count), number][valid])
    np.testing.assert_array_equal(after, running[-1])
