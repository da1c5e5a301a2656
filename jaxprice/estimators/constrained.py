"""Eq. (2): constrained least squares for theta in every bin at once, by projected gradient with optax.

Each outer step takes the bins' sums, for the objective and its Gauss-Newton model. Projected gradient
then minimises the model over the ball without touching the data. A step that raises the objective is
rejected and quartered.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxprice.core import checks
from jaxprice.core.log import Log
from jaxprice.core.numerics import dot_rows, einsum, matmul
from jaxprice.estimators import chebyshev, newton
from jaxprice.estimators.bins import Bins
from jaxprice.estimators.local_polynomial import BinFits, LocalPolynomial, degree_of, fit_bins, no_shifts
from jaxprice.estimators.pilot import Pilot
from jaxprice.kernels.sums import sums_by_shift

_INNER_STEPS = 16
_MOMENTUM = 0.6
_FLAT = 0.25  # a change in the sum of squares: one sale's largest variance


class Convergence(NamedTuple):
    """How the solver ended.

    residual: what one more step is predicted to take off each bin's sum of squares, in noise variances.
    converged: whether that is within the tolerance.
    steps: the outer steps taken.
    """

    residual: Float[Array, " bins"]
    converged: Bool[Array, " bins"]
    steps: Int[Array, ""]


def constrained_least_squares(
    log: Log, pilot: Pilot, bins: Bins, beta: float, radius: Any, *, steps: int = 16, tolerance: float = 0.02
) -> tuple[LocalPolynomial, Convergence]:
    """Eq. (2): in each bin, the theta within `radius` of the pilot whose local fit has least squared error.

    `radius` is in money, on whitened contexts, like `pilot.error`. The objective is not convex, so this
    is the local minimum reached from the pilot in at most `steps` steps.
    """
    degree, steps = degree_of(beta), checks.whole("steps", steps, at_least=0)
    radius = checks.number("radius", radius, at_least=0)
    start = no_shifts(log, bins, degree)
    sums_at = sums_by_shift(log, pilot, bins, degree)
    if not start.size:  # without features, or with a constant fit, theta changes nothing
        fits, none = fit_bins(sums_at(start), start), jnp.zeros(bins.capacity)
        return LocalPolynomial(pilot, bins, fits), Convergence(none, none == 0, jnp.int32(0))
    reach = jnp.clip(2 * radius / bins.width, 1e-12, 1e12)  # optax's projection fails at 0 and at infinity

    def examine(shifts: Array) -> newton.Local:
        fits = fit_bins(sums_at(shifts), shifts)
        move, gain = _minimise_model(fits, degree, reach)
        # No outcome of a coin is surer than its sample allows, so an exact fit still has some variance.
        variance = jnp.maximum(fits.squared_error, 0.25) / jnp.maximum(fits.counts, 1)
        slack = jnp.where(fits.solvable, 4 * jnp.finfo(gain.dtype).eps * fits.counts, -jnp.inf)
        return newton.Local(shifts, fits.squared_error, move, gain / variance, slack, fits)

    def unfinished(progress: newton.Progress) -> Array:
        return jnp.any(progress.best.gain > tolerance)

    best, _, _, passes = newton.minimise(
        examine, start, newton.backtracking(4, regain=2), unfinished, steps + 1
    )
    return LocalPolynomial(pilot, bins, best.details), Convergence(
        best.gain, best.gain <= tolerance, passes - 1
    )


def _minimise_model(fits: BinFits, degree: int, reach: Array) -> tuple[Array, Array]:
    """The move that minimises each bin's Gauss-Newton model inside the ball, and the gain it predicts."""
    capacity, d = fits.shifts.shape
    slope = matmul(fits.coefficients, chebyshev.derivative(degree).T)
    gradient = jnp.sum(slope[:, :, None] * fits.score.reshape(capacity, degree, d), axis=1)
    hessian = einsum(
        "ja,jaibk,jb->jik", slope, fits.covariance.reshape(capacity, degree, d, degree, d), slope
    )

    def curvature_along(move: Array) -> Array:
        return dot_rows(hessian.transpose(2, 0, 1), move.T[:, :, None])

    # Gershgorin's bound on the top eigenvalue gives each bin a safe step. Where the objective is flat
    # across the whole ball, a longer step would gain nothing and make the derivative explode.
    flat = jnp.maximum(_FLAT / reach**2, 1e-6)
    step = 1 / (jnp.abs(hessian).sum(axis=2).max(axis=1, keepdims=True) + flat)
    optimiser = optax.sgd(1.0, momentum=_MOMENTUM)
    project = jax.vmap(optax.projections.projection_l2_ball, (0, None))

    @jax.jit  # traced once for both loops
    def descend(_: int, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        shifts, state = carry
        updates, state = optimiser.update(step * (gradient + curvature_along(shifts - fits.shifts)), state)
        return project(optax.apply_updates(shifts, updates), reach), state

    # Unrolled, a step takes an accelerator fewer launches; a CPU would only compile for longer.
    loop = functools.partial(
        jax.lax.fori_loop, 0, _INNER_STEPS, descend, (fits.shifts, optimiser.init(fits.shifts))
    )
    shifts, _ = jax.lax.platform_dependent(cpu=loop, default=functools.partial(loop, unroll=True))
    move = shifts - fits.shifts
    return move, jnp.maximum(-jnp.sum(move * (2 * gradient + curvature_along(move)), axis=1), 0)
