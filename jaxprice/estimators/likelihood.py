"""Maximum likelihood for sales whose probability is a known function of a linear index."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.core.linalg import solve_positive
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul
from jaxprice.estimators import newton
from jaxprice.estimators.whitening import Whitening

_MOST_PASSES = 30
_LEAST_GAIN = 1e-3  # of log likelihood: a step that promises less is a twentieth of a standard error
_SHRINKING_STEPS = 50

Design = Callable[[Array, Array], tuple[Float[Array, " n"], Float[Array, "k n"]]]


def fit_likelihood(
    log: Log,
    design: Design,
    chance: Callable[[Array], Array],
    start: Float[Array, " k"],
    *,
    ridge: Any,
    floor: Any,
    l1: Float[Array, " k"] | None = None,
) -> Float[Array, " k"]:
    """The b that minimises -log likelihood + ridge |b - start|^2 / 2 + sum(l1 |b|), by Fisher scoring.

    P(sale) = chance(offset + b'features), where `design(contexts, prices)` gives offset and features. It is
    squeezed into [floor, 1 - floor], so that an outcome which `chance` rules out has a finite cost.
    """

    def penalty(coefficients: Array) -> Array:
        return jnp.zeros(()) if l1 is None else jnp.sum(l1 * jnp.abs(coefficients))

    def examine(coefficients: Array) -> newton.Local:
        def terms(contexts: Array, prices: Array, sales: Array, valid: Array) -> tuple[Array, Array, Array]:
            offset, features = design(contexts, prices)
            index = offset + matmul(coefficients, features)
            sold, slope = jax.jvp(
                lambda z: floor + (1 - 2 * floor) * chance(z), (index,), (jnp.ones_like(index),)
            )
            loss = jnp.where(valid, -jnp.log(jnp.where(sales > 0, sold, 1 - sold)), 0)
            ratio = jnp.where(valid, slope / (sold * (1 - sold)), 0)
            information = matmul(features * (ratio * slope)[None], features.T)
            return loss.sum(), matmul(features, ratio * (sold - sales)), information

        loss, gradient, information = log.sum(terms)
        moved = coefficients - start
        gradient += ridge * moved
        information += (ridge + 1e-6 * jnp.trace(information)) * jnp.eye(len(start))
        step = -solve_positive(information, gradient)
        if l1 is not None:
            step = _shrink(coefficients, step, gradient, information, l1)
        gain = penalty(coefficients) - penalty(coefficients + step) - matmul(gradient, step)
        loss = loss + ridge * jnp.sum(moved**2) / 2 + penalty(coefficients)
        return newton.Local(coefficients, loss, step, gain, slack=4 * jnp.finfo(loss.dtype).eps * loss)

    search, unfinished = newton.backtracking(4), newton.promises(_LEAST_GAIN)
    return newton.minimise(examine, start, search, unfinished, _MOST_PASSES).best.point


def fit_logit(
    log: Log, whitening: Whitening, cheapness: Callable[[Array], Array], slope: float, ridge: float
) -> tuple[Float[Array, " d+2"], Design]:
    """A logistic regression of sales on 1, `cheapness(prices)` and the whitened contexts, and its design.

    The ridge, which keeps a separable log finite, draws the second coefficient to `slope`.
    """

    def design(contexts: Array, prices: Array) -> tuple[Array, Array]:
        own = jnp.stack([jnp.ones_like(prices), cheapness(prices)])
        return jnp.zeros_like(prices), jnp.concatenate([own, whitening.columns(contexts)])

    start = jnp.asarray(slope * np.eye(log.d + 2)[1])
    return fit_likelihood(log, design, jax.nn.sigmoid, start, ridge=ridge, floor=1e-6), design


def _shrink(coefficients: Array, step: Array, gradient: Array, information: Array, l1: Array) -> Array:
    """The step that minimises the quadratic model plus the l1 penalty, by soft thresholding from `step`."""
    rates = 1 / jnp.abs(information).sum(axis=1)  # Gershgorin: safe for each coordinate

    def threshold(_: int, step: Array) -> Array:
        target = coefficients + step - rates * (gradient + matmul(information, step))
        return jnp.sign(target) * jnp.maximum(jnp.abs(target) - rates * l1, 0) - coefficients

    return jax.lax.fori_loop(0, _SHRINKING_STEPS, threshold, step)
