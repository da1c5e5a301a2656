"""Algorithm 2: piloted local polynomial regression. `bin_sums.py` defines U, X and the shifts."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxprice.core import checks
from jaxprice.core.linalg import invert
from jaxprice.core.log import Log
from jaxprice.core.numerics import einsum, matmul, take
from jaxprice.estimators.bin_sums import Design, Sums, design
from jaxprice.estimators.bins import Bins
from jaxprice.estimators.pilot import Pilot
from jaxprice.kernels.sums import sums_by_shift

_SINGULAR = 16  # a Gram matrix is singular when its least eigenvalue is under this many roundings of n


def degree_of(beta: Any) -> int:
    """The paper's floor(beta): the greatest integer strictly below beta."""
    return math.ceil(checks.fixed_number("beta", beta, at_least=1, at_most=8)) - 1


class BinFits(NamedTuple):
    """Each bin's regression of the sales on U."""

    shifts: Float[Array, "bins d"]
    counts: Float[Array, " bins"]
    least_eigenvalue: Float[Array, " bins"]  # of Lambda_j
    solvable: Bool[Array, " bins"]
    inverse_gram: Float[Array, "bins l+1 l+1"]
    coefficients: Float[Array, "bins l+1"]
    squared_error: Float[Array, " bins"]  # eq. (2)'s objective
    projection: Float[Array, "bins l+1 l*d"]  # Lambda_j^-1 sum(U X'), so that v_j = X - projection' U
    covariance: Float[Array, "bins l*d l*d"]  # Sigma_j = sum(v_j v_j')
    score: Float[Array, "bins l*d"]  # sum(X times the residual)


class LocalPolynomial(eqx.Module):
    """The glued estimator g-hat. It is 0 in a bin whose Gram matrix is singular."""

    pilot: Pilot
    bins: Bins
    fits: BinFits

    @property
    def degree(self) -> int:
        return self.fits.coefficients.shape[-1] - 1

    @property
    def theta(self) -> Float[Array, "bins d"]:
        """Each bin's theta, in the features' own units."""
        slopes = jnp.broadcast_to(self.pilot.slopes, (self.bins.capacity, len(self.pilot.slopes)))
        if self.degree:
            slopes = slopes + self.fits.shifts * self.bins.width / 2
        return self.pilot.whitening.theta(slopes)

    def design(self, contexts: Float[Array, "n d"], prices: Float[Array, " n"]) -> Design:
        return design(self.pilot, self.bins, self.degree, self.fits.shifts, contexts, prices)

    def demand(self, contexts: Float[Array, "n d"], prices: Float[Array, " n"]) -> Float[Array, " n"]:
        """g-hat(x), not clipped to [0, 1]."""
        number, U, _ = self.design(contexts, prices)
        return jnp.sum(take(self.fits.coefficients, number) * U, axis=1)


def fit_local_polynomial(
    log: Log, pilot: Pilot, bins: Bins, beta: float, theta: Any = None
) -> LocalPolynomial:
    """Algorithm 2 at `theta`: (d,), or (bins, d) for one a bin, or by default the pilot's."""
    degree = degree_of(beta)
    shifts = no_shifts(log, bins, degree)
    if theta is not None and shifts.size:
        moved = jnp.broadcast_to(jnp.asarray(theta, float), shifts.shape) - pilot.theta[None]
        with jax.default_matmul_precision("highest"):
            shifts = matmul(moved, jnp.linalg.pinv(pilot.whitening.matrix)) * 2 / bins.width
    return LocalPolynomial(pilot, bins, fit_bins(sums_by_shift(log, pilot, bins, degree)(shifts), shifts))


def no_shifts(log: Log, bins: Bins, degree: int) -> Float[Array, "bins d"]:
    return jnp.zeros((bins.capacity, log.d if degree else 0))


def fit_bins(sums: Sums, shifts: Float[Array, "bins d"]) -> BinFits:
    """Line 6, and Propositions 6 and 8: every bin's least squares, from its sums at its own shift."""
    counts = sums.UU[:, 0, 0]
    floor = _SINGULAR * jnp.finfo(counts.dtype).eps * jnp.maximum(counts, 1)
    inverse, least = invert(sums.UU, floor)
    solvable = least > floor

    solved = _solve(sums.UU, inverse, jnp.concatenate([sums.Uy[:, :, None], sums.UX], axis=2))
    coefficients, explained = solved[:, :, 0], einsum("jak,jab->jkb", sums.UX, solved)
    return BinFits(
        shifts=shifts,
        counts=counts,
        least_eigenvalue=least,
        solvable=solvable,
        inverse_gram=inverse,
        coefficients=coefficients,
        squared_error=sums.yy - jnp.sum(coefficients * sums.Uy, axis=1),
        projection=solved[:, :, 1:],
        covariance=jnp.where(solvable[:, None, None], sums.XX - explained[:, :, 1:], 0),
        score=sums.Xy - explained[:, :, 0],
    )


def _solve(matrix: Array, inverse: Array, right: Array) -> Array:
    """`inverse @ right` with one step of refinement, which an explicit inverse needs in float32."""
    first = matmul(inverse, right)
    return first + matmul(inverse, right - matmul(matrix, first))
