"""Stored epochs on which to compare the ways of narrowing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxprice as jp
from benchmarks.reference.market import Smooth
from jaxprice.estimators.local_polynomial import degree_of
from jaxprice.kernels.bound import as_polynomials
from jaxprice.kernels.features import features

CELLS, _CUSTOMERS, _ROWS = 16, 300, 4096  # the customers do not fill their last tile


@functools.cache
def fitted_bounds(beta, d):
    """A stack of four bounds from uniform prices on `smooth`, ever tighter, and some customers' contexts."""
    truth = Smooth(d)
    contexts, uniforms, luck = truth.draw(_ROWS, 0)
    log = jp.Log.of(contexts, 2 * uniforms, luck < truth.demand(contexts, 2 * uniforms))

    @jax.jit
    def fit(log):
        pilot = jp.estimators.fit_pilot(log, 2.0)

        def epoch(setting):
            bins = jp.estimators.make_bins(pilot, 2.0, setting[0], capacity=9)
            found, _ = jp.estimators.constrained_least_squares(log, pilot, bins, beta, 0.05, steps=1)
            constants = {"bias": 0.01, "zeta": 300.0, "c0": setting[2], "delta": 1e-3}
            return jp.estimators.confidence_bound(found, C1=setting[1], **constants)

        # The third gates some of its bins.
        settings = (
            jnp.array([2, 4, 7, 9], jnp.int32),
            jnp.array([1, 0.2, 0.1, 0.02]),
            jnp.array([1, 1e-3, 0.5, 1e-3]),
        )
        return jax.lax.map(epoch, settings), log.contexts[:_CUSTOMERS]

    return jax.device_get(fit(log))


@functools.cache
def stored_epochs(beta, d):
    """Those bounds and customers, as the kernels take them."""

    @jax.jit
    def convert(bounds, contexts):
        pilot = jax.tree.map(lambda rows: rows[0], bounds.fit.pilot)
        return jax.lax.map(as_polynomials, bounds), features(pilot, contexts, degree_of(beta))

    return jax.device_get(convert(*fitted_bounds(beta, d)))


def share_that_differs(found, expected):
    """Of the intervals. Rounding can move a price across a bin's edge, or a cell across the level."""
    return np.mean(~(np.abs(np.array(found) - np.array(expected)) < 1e-3).all(axis=0))
