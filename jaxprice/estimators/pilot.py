"""Algorithm 1: the pilot estimate of theta from uniform prices."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core import checks
from jaxprice.core.component import Component, Constant, constant
from jaxprice.core.errors import InputError
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul
from jaxprice.estimators.whitening import Whitening, fit_whitening


class Pilot(Component):
    """A first estimate of theta, held on whitened contexts z. All but `whitening` is in units of money.

    slopes: (d,) the coefficients of z.
    level: the fitted valuation at the mean context.
    error: the root mean square distance of `slopes` from the truth; it sizes eq. (2)'s ball.
    lowest, highest: the range of `index` over the pilot's contexts; it places the bins.
    """

    whitening: Whitening
    slopes: Float[Array, " d"]
    level: Constant = constant()
    error: Constant = constant(at_least=0)
    lowest: Constant = constant()
    highest: Constant = constant()

    def __init__(
        self, whitening: Whitening, slopes: Any, level: Any, error: Any, lowest: Any, highest: Any
    ) -> None:
        self.whitening, self.slopes = whitening, checks.array("slopes", slopes, 1)
        self.level, self.error, self.lowest, self.highest = level, error, lowest, highest

    @classmethod
    def from_estimate(cls, theta: Any, error: Any, contexts: Any) -> Self:
        """A pilot from any outside estimate `theta` (d,) and typical `contexts` (n, d), as in section 3.

        `error` is the standard deviation, over customers, of the error that it makes in c'theta.
        """
        contexts = checks.array("contexts", contexts, 2)
        theta = checks.array("theta", theta, 1)
        if len(theta) != contexts.shape[1]:
            raise InputError(f"theta has {len(theta)} entries but the contexts have d = {contexts.shape[1]}")
        unused = jnp.zeros(len(contexts))
        log = Log.of(contexts, unused, unused)
        whitening = fit_whitening(log)
        index = matmul(log.contexts - whitening.mean[None], theta)
        slopes = matmul(whitening.columns(log.contexts), index) / log.count
        return cls(whitening, slopes, matmul(whitening.mean, theta), error, index.min(), index.max())

    @property
    def theta(self) -> Float[Array, " d"]:
        """The estimate in the features' own units."""
        return self.whitening.theta(self.slopes)

    @property
    def intercept(self) -> Float[Array, ""]:
        return self.level - matmul(self.theta, self.whitening.mean)

    def index(self, contexts: Float[Array, "n d"]) -> Float[Array, " n"]:
        """(c - mean)'theta; add `level` for the fitted valuation."""
        return matmul(self.slopes, self.whitening.columns(contexts))


def fit_pilot(log: Log, p_max: Any) -> Pilot:
    """Algorithm 1: least squares of p_max * y on (1, c), for prices that were uniform on [0, p_max].

    It is unbiased only if valuations lie in [0, p_max].
    """
    p_max = checks.number("p_max", p_max, above=0)
    whitening = fit_whitening(log)

    def moments(contexts: Array, prices: Array, sales: Array, valid: Array) -> tuple[Array, Array, Array]:
        sold, features = jnp.where(valid, sales, 0), jnp.where(valid[None], whitening.columns(contexts), 0)
        return sold.sum(), jnp.sum(sold**2), matmul(features, sold)

    # Whitened contexts are orthonormal and orthogonal to 1, so the regression is a plain average.
    count = jnp.maximum(log.count, 1)
    rate, square, slopes = (total / count for total in log.sum(moments))
    variance = (
        jnp.maximum(square - rate**2 - jnp.sum(slopes**2), 0) * count / jnp.maximum(count - log.d - 1, 1)
    )
    error = jnp.sqrt(jnp.maximum(variance * log.d / count, 1e-12))

    shares = slopes, rate, error, *index_range(log, whitening, slopes)
    return Pilot(whitening, *(share * p_max for share in shares))


def index_range(log: Log, whitening: Whitening, slopes: Float[Array, " d"]) -> Float[Array, " 2"]:
    """The least and the greatest of slopes'z over the log."""

    def widen(ends: Array, contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
        index = jnp.where(valid, matmul(slopes, whitening.columns(contexts)), 0)
        return jnp.stack([jnp.minimum(ends[0], index.min()), jnp.maximum(ends[1], index.max())])

    return log.fold(widen, jnp.zeros(2))
