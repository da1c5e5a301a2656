"""A pilot from offline data (section 3), whose prices need not have been uniform."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxprice.core.errors import InputError
from jaxprice.core.linalg import inverse_root
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul
from jaxprice.estimators.likelihood import fit_logit
from jaxprice.estimators.pilot import Pilot, index_range
from jaxprice.estimators.whitening import fit_whitening

_RIDGE = 0.01
_USUAL_SLOPE, _LEAST_SLOPE = 8.0, 1.0  # of the log-odds, over all of [0, p_max]
_ROWS_A_COEFFICIENT = 3  # fewer rows say nothing of how their prices were chosen


def fit_logged_pilot(log: Log, p_max: Any) -> Pilot:
    """A logistic regression of sales on (1, c, p); theta is the ratio of c's coefficients to p's.

    Algorithm 1 is biased unless prices were uniform. Where they were, this has the same target, even if
    demand is not logistic. `error` comes from the Fisher information, by the delta method.
    """
    whitening = fit_whitening(log)
    usual = log.sum(lambda contexts, prices, sales, valid: jnp.where(valid, prices, 0).sum()) / log.count

    fitted, design = fit_logit(log, whitening, lambda prices: (usual - prices) / p_max, _USUAL_SLOPE, _RIDGE)
    steepness = jnp.maximum(fitted[1], _LEAST_SLOPE)
    slopes = fitted[2:] / steepness

    def information(contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
        features = jnp.where(valid[None], design(contexts, prices)[1], 0)
        chance = jax.nn.sigmoid(matmul(fitted, features))
        return matmul(features * (chance * (1 - chance))[None], features.T)

    gram = log.sum(information)
    root = inverse_root(gram + (_RIDGE + 1e-6 * jnp.trace(gram)) * jnp.eye(log.d + 2))
    error = jnp.sqrt(jnp.sum((root[:, 2:] - root[:, 1:2] * slopes[None]) ** 2) + 1e-12) / steepness
    shares = slopes, usual / p_max + fitted[0] / steepness, error, *index_range(log, whitening, slopes)
    return Pilot(whitening, *(share * p_max for share in shares))


def require_price_variation(contexts: np.ndarray, prices: np.ndarray, sales: np.ndarray) -> None:
    """Refuse rows from which no estimator that is not told the noise could find theta."""
    if not contexts.shape[1] or len(prices) < _ROWS_A_COEFFICIENT * (contexts.shape[1] + 2):
        return
    if np.ptp(sales) == 0:
        raise InputError(f"the history gives no pilot: {'every' if sales[0] else 'no'} customer in it bought")
    centred = contexts - contexts.mean(axis=0)
    free = prices - prices.mean()
    free -= centred @ np.linalg.lstsq(centred, free)[0]
    if free.std() <= 1e-4 * np.abs(prices).max():
        raise InputError("the history gives no pilot: its prices are constant or follow from the features")
