"""The spline's penalties, each as a precision matrix (size, size) on its coefficients."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxprice.core.numerics import matmul
from jaxprice.estimators.spline import basis

_BEND_LENGTH = 1.25  # the correlation length of the bend's second derivative
_PULL = 0.12  # draws the curve's slope back to -1 where there are no data
_GAUGE_WEIGHT = 10.0  # of the bend's level and tilt, relative to the data's information on them
_RISE_WEIGHT = 30.0  # of the squared slope, wherever the curve rises


def on_roughness(size: int) -> np.ndarray:
    """The precision of a bend whose second derivative is an Ornstein-Uhlenbeck process of variance 1.

    That is the variance at s = 2. It grows outwards, because noise laws differ most in their tails.
    """
    h = basis.spacing(size)
    first = np.diff(np.eye(size), axis=0) / h
    second = np.diff(first, axis=0) / h / np.sqrt((8 + basis.centres(size)[1:-1, None] ** 2) / 12)
    third = np.diff(second, axis=0) / h
    ends = second[[0, -1]]
    process = (second.T @ second / _BEND_LENGTH + third.T @ third * _BEND_LENGTH) * h + ends.T @ ends
    return process / 2 + _PULL * h * first.T @ first


def on_gauge(information: Array, logits: Array) -> Array:
    """The precision of the bend's level and tilt, weighted to where there are data and the curve falls.

    Data on a plateau would otherwise stretch the knots until they miss the cliff at its end.
    """
    knots, h = basis.centres(len(logits)), basis.spacing(len(logits))
    falls = jnp.clip(-jnp.asarray(jnp.gradient(logits)) / h, 0.1, 3)
    weights = information * jnp.outer(falls, falls) + np.diag(0.1 * h / np.cosh(knots / 2) ** 2)
    level = weights.sum(axis=1)
    centred = knots - jnp.sum(level * knots) / level.sum()
    tilt = matmul(weights, centred)
    return _GAUGE_WEIGHT * (
        jnp.outer(level, level) / level.sum() + jnp.outer(tilt, tilt) / jnp.sum(tilt * centred)
    )


def on_rises(logits: Array) -> Array:
    """The precision of the curve's slope, wherever it rises."""
    size = len(logits)
    rising = jnp.pad(jnp.where(jnp.diff(logits) > 0, _RISE_WEIGHT / basis.spacing(size) ** 2, 0.0), 1)
    before, after = rising[:-1, None], rising[1:, None]
    return before * (np.eye(size) - np.eye(size, k=-1)) + after * (np.eye(size) - np.eye(size, k=1))
