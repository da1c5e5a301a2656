"""The default method: the joint spline estimator, read off as a table."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import scipy.special
from jaxtyping import Array, PRNGKeyArray

from jaxprice.estimators.spline import SplineFit, fit_spline
from jaxprice.logs.sample import Z_95, Curve, Estimate, Sample, nodes_for


def estimate(sample: Sample, room: int) -> Estimate:
    fit = jax.device_get(fit_spline(sample.log(room)))
    slopes, covariance, slope = jax.device_get(_line(fit))
    nodes = nodes_for(sample.adjusted(slopes))
    logits, errors = jax.device_get(_table(fit, nodes))
    band = scipy.special.expit([logits - Z_95 * errors, logits + Z_95 * errors])
    curve = Curve(nodes, logits, max(float(slope), 0))
    return Estimate(
        slopes, covariance, curve, band, bool(fit.converged), functools.partial(_draw, fit, nodes)
    )


def _average_customers(fit: SplineFit, nodes: Array) -> Array:
    return jnp.zeros((len(nodes), len(fit.theta)))


@jax.jit
def _line(fit: SplineFit) -> tuple[Array, Array, Array]:
    return fit.theta, fit.theta_covariance, fit.price_slope


@jax.jit
def _table(fit: SplineFit, nodes: Array) -> tuple[Array, Array]:
    contexts = _average_customers(fit, nodes)
    return fit.logit(contexts, nodes), fit.logit_se(contexts, nodes)


@jax.jit
def _draw(fit: SplineFit, nodes: Array, key: PRNGKeyArray) -> tuple[Any, Any]:
    drawn = fit.draw(key)
    return drawn.theta, drawn.logit(_average_customers(fit, nodes), nodes)
