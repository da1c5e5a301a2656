"""The paper's method on a log: Algorithm 2 and eq. (2), from a logit's theta in place of Algorithm 1's.

Eq. (2) gives a theta for each bin. Their average, weighted by each objective's curvature, starts Gauss-Newton
steps on the sum of those objectives at one theta for all bins. The pilot starts them again, and the
two answers are averaged. The curve is Algorithm 2 at that theta.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Array
from numpy.polynomial import chebyshev

from jaxprice.core.log import Log
from jaxprice.estimators.bins import Bins
from jaxprice.estimators.constrained import constrained_least_squares
from jaxprice.estimators.local_polynomial import LocalPolynomial, fit_local_polynomial
from jaxprice.estimators.pilot import Pilot
from jaxprice.estimators.whitening import Whitening
from jaxprice.logs.fit.estimate import Z_95, DemandCurve, DemandFit, Uncertainty, nodes_for, wilson_interval
from jaxprice.logs.fit.logit import fit_logit
from jaxprice.logs.fit.sample import Sample
from jaxprice.logs.fit.sandwich import gram, root, score_covariance

_BIN_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
_ROUNDS = 30
_SETTLED = 0.01  # a move's squared length, in standard errors
_LEAST_REAL = 0.1  # the share of the curvature that is never put down to noise
_RADIUS = 8.0  # of eq. (2)'s ball, in standard errors of the pilot

_algorithm_2 = eqx.filter_jit(fit_local_polynomial)
_equation_2 = eqx.filter_jit(constrained_least_squares)


class _Bin(NamedTuple):
    """A bin's terms in the step for theta and in the sandwich covariances."""

    score: np.ndarray
    curvature: np.ndarray
    spurious_curvature: np.ndarray  # the part that is only noise in the polynomial's slope
    coefficient_root: np.ndarray


def estimate(sample: Sample, room: int, beta: float) -> DemandFit:
    logit = fit_logit(sample)
    # A pilot must exist even where the price has no clear effect.
    slope = np.copysign(max(abs(logit.price_slope), logit.price_slope_se), logit.price_slope)
    slopes = pilot = logit.coefficients[2:] / slope
    gradient = np.column_stack([0 * slopes, slopes, np.eye(len(slopes))]) / slope
    radius = np.asarray(_RADIUS * np.sqrt(np.trace(gradient @ logit.covariance @ gradient.T)))
    nodes = nodes_for(sample, adjusted := sample.adjusted(slopes))
    sample = sample.rows((nodes[0] <= adjusted) & (adjusted <= nodes[-1]))  # polynomials follow outliers
    log = sample.log(room)

    count = _bin_count(sample, log, slopes, beta)

    def fit_at(slopes: np.ndarray) -> tuple[LocalPolynomial, _Bin, np.ndarray]:
        fit = jax.device_get(_algorithm_2(log, *_place(sample, slopes, count), beta))
        bins, scores = _terms(sample, fit)
        return fit, bins, _covariance(bins, score_covariance(sample, scores))

    fit, bins, _ = fit_at(slopes)
    refined, _ = _equation_2(log, *_place(sample, slopes, count), beta, radius)
    shifts = np.asarray(refined.fits.shifts)[:count] * fit.bins.width / 2
    move = _inverse(bins.curvature.sum(axis=0)) @ np.einsum("jab,jb->a", bins.curvature, shifts)

    def settle(move: np.ndarray) -> tuple[np.ndarray, bool]:
        slopes, share = pilot, 1.0
        for _ in range(_ROUNDS):
            away = slopes + share * move - pilot
            slopes = pilot + away * (radius / distance if (distance := np.linalg.norm(away)) > radius else 1)
            _, terms, covariance = fit_at(slopes)
            score = terms.score.sum(axis=0)
            # Rows cross the bins' edges as theta moves, so full steps can go on for ever.
            if score @ move < 0:
                share /= 2
            move = _inverse(terms.curvature.sum(axis=0)) @ score
            if share**2 * move @ _inverse(covariance) @ move < _SETTLED:
                return slopes, True
        return slopes, False

    # Those crossings also give the objective many shallow minima, so average two starts' answers.
    (first, first_settled), (second, second_settled) = settle(move), settle(0 * move)
    fit, bins, covariance = fit_at((first + second) / 2)
    converged = first_settled and second_settled
    if abs(logit.price_slope) < Z_95 * logit.price_slope_se:  # theta's scale is then anyone's guess
        covariance = covariance + gradient @ logit.covariance @ gradient.T
    return _tabulate(sample, fit, bins, covariance, max(logit.price_slope, 0), converged)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(matrix, hermitian=True)


def _covariance(bins: _Bin, of_score: np.ndarray) -> np.ndarray:
    """The sandwich for theta. Left in, the spurious curvature would make the intervals too short."""
    whiten = root(_inverse(bins.curvature.sum(axis=0)))
    spurious, vectors = np.linalg.eigh(whiten.T @ bins.spurious_curvature.sum(axis=0) @ whiten)
    bread = (whiten @ vectors / np.maximum(1 - spurious, _LEAST_REAL)) @ (whiten @ vectors).T
    return bread @ of_score @ bread


def _place(sample: Sample, slopes: np.ndarray, count: int) -> tuple[Pilot, Bins]:
    """A pilot at `slopes`, and bins over the residuals that the log has, not all that prices could give."""
    nodes, k = nodes_for(sample, sample.adjusted(slopes)), len(slopes)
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


def _terms(sample: Sample, fit: LocalPolynomial) -> tuple[_Bin, np.ndarray]:
    """Every bin's terms, stacked, and each row's score (n, k)."""
    number, basis = _locate(fit, sample.adjusted(np.asarray(fit.pilot.slopes)))
    derivative = chebyshev.chebder(np.eye(fit.degree + 1)) * 2 / fit.bins.width
    scores = np.zeros_like(sample.contexts)

    def of_bin(j: int) -> _Bin:
        rows, u = sample.rows(number == j), basis[number == j]
        coefficients, inverse_gram = np.asarray(fit.fits.coefficients[j]), fit.fits.inverse_gram[j]

        def pull(polynomial: np.ndarray) -> np.ndarray:
            """The derivative of the fitted values in theta, less what new coefficients could absorb."""
            direct = -(u[:, :-1] @ derivative @ polynomial)[:, None] * rows.contexts
            return direct - u @ (inverse_gram @ (u.T * rows.weights @ direct))

        residuals, fitted_pull = (rows.sales - u @ coefficients)[:, None], pull(coefficients)
        scores[number == j] = own = fitted_pull * residuals
        errors = root(score_covariance(rows, u * residuals @ inverse_gram))
        scale = np.sqrt(rows.weights)[:, None]
        spurious = np.sum([gram(scale * pull(error)) for error in errors.T], axis=0)
        return _Bin(rows.weights @ own, gram(scale * fitted_pull), spurious, errors)

    return _Bin(*map(np.array, zip(*map(of_bin, range(int(fit.bins.count))), strict=True))), scores


def _tabulate(
    sample: Sample, fit: LocalPolynomial, bins: _Bin, covariance: np.ndarray, slope: float, converged: bool
) -> DemandFit:
    slopes = np.asarray(fit.pilot.slopes)
    nodes = nodes_for(sample, sample.adjusted(slopes))
    # Some nodes lie on the edges of bins, where rounding must not choose the side.
    number, basis = _locate(fit, nodes + 1e-9 * fit.bins.width)
    fitted = np.sum(basis * fit.fits.coefficients[number], axis=1)
    leverage = np.einsum("na,nab,nb->n", basis, fit.fits.inverse_gram[number], basis)
    rows = np.where(leverage > 0, 1 / np.maximum(leverage, 1e-12), 1e-6)  # how many each value is worth
    rarest = 0.5 / max(sample.weights.sum() / int(fit.bins.count), 2)
    chance = scipy.optimize.isotonic_regression(fitted, weights=rows, increasing=False).x
    chance = np.clip(chance, rarest, 1 - rarest)
    band = wilson_interval(chance, rows)
    spread = np.einsum("na,nab->nb", basis, bins.coefficient_root[number])
    draws = _Uncertainty(
        slopes, root(covariance), chance, spread, number, np.asarray(rarest), np.asarray(slope)
    )
    curve = DemandCurve(nodes, scipy.special.logit(chance), slope)
    return DemandFit(slopes, covariance, curve, band, converged, draws)


class _Uncertainty(Uncertainty):
    """Normal errors in theta and in each bin's coefficients. Sorting makes the drawn curve fall."""

    slopes: Any
    root: Any
    chance: Any
    spread: Any
    number: Any
    rarest: Any
    slope: Any

    @property
    def size(self) -> int:
        return len(self.slopes) + max(_BIN_COUNTS) * self.spread.shape[1]

    def __call__(self, normals: Array) -> tuple[Array, Array, Array]:
        of_theta, of_curve = jnp.split(normals, [len(self.slopes)])
        errors = of_curve.reshape(max(_BIN_COUNTS), -1)[self.number]
        drawn = jnp.sort(self.chance + jnp.sum(self.spread * errors, axis=1), descending=True)
        logits = jax.scipy.special.logit(jnp.clip(drawn, self.rarest, 1 - self.rarest))
        return self.slopes + self.root @ of_theta, logits, self.slope
