"""`fit_spline`: theta and the demand curve together, from a cold start on any log."""

import dataclasses
import functools
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul
from jaxprice.estimators.spline import basis
from jaxprice.estimators.spline.steps import Curve, descend, has_settled
from jaxprice.estimators.whitening import Whitening, fit_whitening

INTERVALS, ITERATIONS, ROUGHNESS = 32, 100, 0.1


class SplineFit(eqx.Module):
    """P(sale) = g(p - c'theta), with g a monotone spline in the logit, and its Laplace approximation.

    theta has no intercept, which is part of g. g falls with the price if `price_slope` is positive.
    `iterations` counts the passes over the log; `converged` is false if the limit cut them short.
    """

    whitening: Whitening
    price_mean: Float[Array, ""]
    price_scale: Float[Array, ""]
    curve: Curve
    root: Float[Array, "parameters parameters"]  # the covariance of (line, bend) is root' root
    anchor: Int[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]

    @property
    def theta(self) -> Float[Array, " d"]:
        """Money per unit of each feature. It is 0 for a constant feature, and shared among duplicates."""
        return self._theta(self.curve.line)

    @property
    def theta_covariance(self) -> Float[Array, "d d"]:
        line = self.curve.line
        spread = matmul(jax.jacfwd(self._theta)(line), self.root[:, : len(line)].T)
        return matmul(spread, spread.T)

    @property
    def theta_se(self) -> Float[Array, " d"]:
        return jnp.sqrt(jnp.diag(self.theta_covariance))

    @property
    def price_slope(self) -> Float[Array, ""]:
        """How far the logit falls for a unit of money, on average over the log."""
        return self.curve.line[1] / self.price_scale

    @property
    def price_slope_se(self) -> Float[Array, ""]:
        return jnp.linalg.norm(self.root[:, 1]) / self.price_scale

    def logit(self, contexts: Any, prices: Any) -> Float[Array, " n"]:
        """The log-odds of a sale, for `contexts` (n, d) and `prices` (n,)."""
        return self._evaluate(matmul(self._rows(contexts, prices), self.curve.line))[0]

    def demand(self, contexts: Any, prices: Any) -> Float[Array, " n"]:
        """The probability of a sale, for `contexts` (n, d) and `prices` (n,)."""
        return jax.nn.sigmoid(self.logit(contexts, prices))

    def logit_se(self, contexts: Any, prices: Any) -> Float[Array, " n"]:
        """The standard error of `logit`; the sigmoid of logit +- 1.96 of these is a pointwise 95% band."""
        return jnp.linalg.norm(matmul(self.jacobian(contexts, prices), self.root.T), axis=1)

    def jacobian(self, contexts: Any, prices: Any) -> Float[Array, "n parameters"]:
        """The derivative of `logit` in (line, bend)."""
        rows = self._rows(contexts, prices)
        s = matmul(rows, self.curve.line)
        return jnp.hstack([self._evaluate(s)[1][:, None] * rows, basis.matrix(s, len(self.curve.bend))])

    def tail(self, residuals: Any) -> Float[Array, " n"]:
        """g at `residuals` (n,), which are prices less c'theta."""
        prices = jnp.asarray(residuals, float) + matmul(self.whitening.mean, self.theta)
        line = self.curve.line
        s = line[0] + line[1] * (prices - self.price_mean) / self.price_scale
        return jax.nn.sigmoid(self._evaluate(s)[0])

    def draw(self, key: PRNGKeyArray) -> Self:
        """The fit with theta and the curve drawn from the Laplace approximation."""
        return self.moved(jax.random.normal(key, self.root.shape[:1], self.root.dtype))

    def moved(self, normals: Float[Array, " parameters"]) -> Self:
        """The draw that these standard normal numbers give."""
        line, bend = jnp.split(matmul(normals, self.root), [len(self.curve.line)])
        curve = self.curve._replace(line=self.curve.line + line, bend=self.curve.bend + bend)
        return dataclasses.replace(self, curve=curve)

    def _theta(self, line: Array) -> Array:
        return self.whitening.theta(line[2:]) * (-self.price_scale / line[1])

    def _rows(self, contexts: Any, prices: Any) -> Array:
        contexts, prices = jnp.asarray(contexts, float), jnp.asarray(prices, float)
        d = len(self.whitening.mean)
        if prices.ndim != 1 or contexts.shape != (len(prices), d):
            raise InputError(
                f"contexts and prices need shapes (n, {d}) and (n,), got {contexts.shape} and {prices.shape}"
            )
        return _design(self.whitening, self.price_mean, self.price_scale, contexts, prices)

    def _evaluate(self, s: Array) -> tuple[Array, Array]:
        return basis.evaluate(basis.polynomials(basis.falling(self.curve.logits, self.anchor)), s)


def fit_spline(
    log: Log, intervals: int = INTERVALS, iterations: int = ITERATIONS, roughness: Any = ROUGHNESS
) -> SplineFit:
    """Fit theta and the demand curve jointly, by penalised maximum likelihood. Works under jit and vmap.

    The model is P(sale) = sigmoid(-s + spline(s)) with s = k (p - a - c'theta). Prices may depend on the
    features in any way, as long as they also vary given the features.

    intervals: the spline's resolution, on s from -6 to 6. Beyond that the logit is extrapolated.
    iterations: the most passes over the log.
    roughness: a first guess of the variance of the logit's second derivative; the data refine it.
    """
    checks.instance("log", log, Log, "jp.Log.of(contexts, prices, sales)")
    size = basis.size_of(checks.whole("intervals", intervals, at_least=2, at_most=256))
    limit = checks.whole("iterations", iterations, at_most=10**6)
    return _fit(log, size, limit, jnp.asarray(checks.number("roughness", roughness, above=0), float))


@eqx.filter_jit
def _fit(log: Log, size: int, limit: int, roughness: Array) -> SplineFit:
    return fit_in_units(log, fit_whitening(log), _price_units(log), size, limit, roughness)


def fit_in_units(
    log: Log,
    whitening: Whitening,
    price_units: tuple[Array, Array],
    size: int,
    limit: int,
    roughness: Any,
    trust: Any = 1.0,
) -> SplineFit:
    """`fit_spline` with `size` coefficients, for a given whitening and (mean, scale) of the prices.

    The guess of the `roughness` counts for `trust` degrees of freedom against the data's.
    """
    design = functools.partial(_design, whitening, *price_units)
    found = descend(log, design, size, roughness, trust, limit)
    curve, last = found.following.curve, found.best.details
    return SplineFit(whitening, *price_units, curve, last.root, last.anchor, found.passes, has_settled(found))


def _design(whitening: Whitening, mean: Array, scale: Array, contexts: Array, prices: Array) -> Array:
    prices = prices[:, None]
    return jnp.hstack([jnp.ones_like(prices), (prices - mean) / scale, whitening(contexts)])


def _price_units(log: Log) -> tuple[Array, Array]:
    """The prices' mean and standard deviation; a price that never varied is its own unit."""
    origin = log.prices[log.start]

    def moments(contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
        offsets = jnp.where(valid, prices - origin, 0)
        return jnp.stack([offsets.sum(), jnp.sum(offsets**2)])

    first, second = log.sum(moments) / jnp.maximum(log.count, 1)
    variance = second - first**2
    return origin + first, jnp.sqrt(jnp.where(variance > 0, variance, jnp.where(origin == 0, 1, origin**2)))
