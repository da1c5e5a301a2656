"""The paper's method on a log: Algorithm 2 and eq. (2), from a logit's theta in place of Algorithm 1's.

Eq. (2) gives a theta for each bin. They are averaged, each weighted by its objective's curvature, and the
average becomes the next pilot, until it settles. The curve is then Algorithm 2 at that one theta.
"""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Array, PRNGKeyArray
from numpy.polynomial import chebyshev

from jaxprice.core.log import Log
from jaxprice.estimators.bins import Bins
from jaxprice.estimators.constrained import constrained_least_squares
from jaxprice.estimators.local_polynomial import LocalPolynomial, fit_local_polynomial
from jaxprice.estimators.pilot import Pilot
from jaxprice.estimators.whitening import Whitening
from jaxprice.logs.logit import fit_logit
from jaxprice.logs.sample import Z_95, Curve, Estimate, Sample, nodes_for

_BIN_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
_ROUNDS = 30
_SETTLED = 0.01  # a move's squared length, in standard errors
_RADIUS = 4.0  # of eq. (2)'s ball, in standard errors of the pilot

_algorithm_2 = eqx.filter_jit(fit_local_polynomial)
_equation_2 = eqx.filter_jit(constrained_least_squares)


class _Bin(NamedTuple):
    """A bin's terms in the sandwich covariances of theta and of its own coefficients."""

    curvature: np.ndarray
    noise: np.ndarray
    coefficient_root: np.ndarray


def estimate(sample: Sample, room: int, beta: float) -> Estimate:
    logit = fit_logit(sample)
    slope = max(logit.price_slope, logit.price_slope_se)  # a pilot must exist even where demand does not fall
    slopes = logit.coefficients[2:] / slope
    gradient = np.column_stack([0 * slopes, slopes, np.eye(len(slopes))]) / slope
    radius = np.asarray(_RADIUS * np.sqrt(np.trace(gradient @ logit.covariance @ gradient.T)))
    nodes = nodes_for(adjusted := sample.adjusted(slopes))
    sample = sample.rows((nodes[0] <= adjusted) & (adjusted <= nodes[-1]))  # polynomials follow outliers
    log = sample.log(room)

    count, converged = _bin_count(sample, log, slopes, beta), False
    for _ in range(_ROUNDS):
        placed = _place(sample, slopes, count)
        fit = jax.device_get(_algorithm_2(log, *placed, beta))
        bins = _sandwiches(sample, fit)
        inverse = np.linalg.pinv(sum(one.curvature for one in bins), hermitian=True)
        covariance = inverse @ sum(one.noise for one in bins) @ inverse
        shifts = np.asarray(_equation_2(log, *placed, beta, radius)[0].fits.shifts) * fit.bins.width / 2
        move = inverse @ sum(one.curvature @ shift for one, shift in zip(bins, shifts, strict=False))
        if converged := bool(move @ np.linalg.pinv(covariance, hermitian=True) @ move < _SETTLED):
            break
        slopes = slopes + move
    return _tabulate(sample, fit, bins, covariance, max(logit.price_slope, 0), converged)


def _place(sample: Sample, slopes: np.ndarray, count: int) -> tuple[Pilot, Bins]:
    """A pilot at `slopes`, and bins over the residuals that the log has, not all that prices could give."""
    nodes, k = nodes_for(sample.adjusted(slopes)), len(slopes)
    low, width = np.asarray(nodes[0]), np.asarray((nodes[-1] - nodes[0]) / count)
    bins = Bins(jnp.asarray(low), jnp.asarray(width), jnp.int32(count), max(_BIN_COUNTS))
    return Pilot(Whitening(jnp.zeros(k), jnp.eye(k)), slopes, 0, 0, 0, 0), bins


def _bin_count(sample: Sample, log: Log, slopes: np.ndarray, beta: float) -> int:
    """The number of bins with the least Mallows' Cp, each bin at its own noise variance."""

    def risk(count: int) -> float:
        fits = jax.device_get(_algorithm_2(log, *_place(sample, slopes, count), beta).fits)
        size = fits.coefficients.shape[1]
        return float(np.sum(fits.squared_error * (1 + 2 * size / np.maximum(fits.counts - size, 1))))

    return min(_BIN_COUNTS, key=risk)


def _locate(fit: LocalPolynomial, adjusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each adjusted price's bin, and the basis U there."""
    position = (adjusted - fit.bins.low) / fit.bins.width
    number = np.clip(position, 0, fit.bins.count - 1).astype(int)
    return number, chebyshev.chebvander(2 * (position - number) - 1, fit.degree)


def _sandwiches(sample: Sample, fit: LocalPolynomial) -> list[_Bin]:
    number, basis = _locate(fit, sample.adjusted(np.asarray(fit.pilot.slopes)))
    bins = []
    for j in range(int(fit.bins.count)):
        rows, u = sample.rows(number == j), basis[number == j]
        coefficients, inverse_gram = np.asarray(fit.fits.coefficients[j]), fit.fits.inverse_gram[j]
        residuals = (rows.sales - u @ coefficients)[:, None]
        steepness = u[:, :-1] @ chebyshev.chebder(coefficients) * 2 / fit.bins.width
        pull = steepness[:, None] * rows.contexts
        pull -= u @ (inverse_gram @ (u.T @ pull))  # what the polynomial could not absorb
        scores, influence = pull * residuals, (u * residuals) @ inverse_gram
        bins.append(_Bin(pull.T @ pull, scores.T @ scores, _root(influence.T @ influence)))
    return bins


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def _tabulate(
    sample: Sample,
    fit: LocalPolynomial,
    bins: list[_Bin],
    covariance: np.ndarray,
    slope: float,
    converged: bool,
) -> Estimate:
    slopes = np.asarray(fit.pilot.slopes)
    nodes = nodes_for(sample.adjusted(slopes))
    number, basis = _locate(fit, nodes)
    fitted = np.sum(basis * fit.fits.coefficients[number], axis=1)
    leverage = np.einsum("na,nab,nb->n", basis, fit.fits.inverse_gram[number], basis)
    rows = np.where(leverage > 0, 1 / np.maximum(leverage, 1e-12), 1e-6)  # how many each value is worth
    rarest = 0.5 / max(len(sample.prices) / len(bins), 2)
    chance = scipy.optimize.isotonic_regression(fitted, weights=rows, increasing=False).x
    chance = np.clip(chance, rarest, 1 - rarest)
    # Wilson's interval, which keeps its width where the estimate is near 0 or 1.
    pseudo = Z_95**2 / rows
    reach = np.sqrt(pseudo * chance * (1 - chance) + pseudo**2 / 4)
    band = (chance + pseudo / 2 + np.array([-reach, reach])) / (1 + pseudo)
    spread = np.einsum("na,nab->nb", basis, np.array([one.coefficient_root for one in bins])[number])
    draw = functools.partial(_draw, slopes, _root(covariance), chance, spread, number, rarest)
    return Estimate(
        slopes, covariance, Curve(nodes, scipy.special.logit(chance), slope), band, converged, draw
    )


@jax.jit
def _draw(
    slopes: Array, root: Array, chance: Array, spread: Array, number: Array, rarest: Array, key: PRNGKeyArray
) -> tuple[Any, Any]:
    """Normal errors in theta and in each bin's coefficients. Sorting makes the drawn curve fall."""
    theta_key, curve_key = jax.random.split(key)
    errors = jax.random.normal(curve_key, (max(_BIN_COUNTS), spread.shape[1]))[number]
    drawn = jnp.sort(chance + jnp.sum(spread * errors, axis=1), descending=True)
    logits = jax.scipy.special.logit(jnp.clip(drawn, rarest, 1 - rarest))
    return slopes + root @ jax.random.normal(theta_key, slopes.shape), logits
