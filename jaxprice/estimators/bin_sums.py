"""Algorithm 2, lines 5 and 6: each sample's bin and basis, and the sums over a log that a fit needs.

In bin j the fit is a polynomial in s = 2 (position - j) - 1 - z'shift_j, the paper's Delta_j(x, theta)
scaled so that the bin spans [-1, 1]. z is the whitened context, and `shift_j` is theta_j's distance from the
pilot, in half bins.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.core.linalg import sum_by
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul, take
from jaxprice.estimators import chebyshev
from jaxprice.estimators.bins import Bins, local_coordinate
from jaxprice.estimators.pilot import Pilot


class Design(NamedTuple):
    number: Int[Array, " n"]  # of the bin
    U: Float[Array, "n l+1"]  # the basis at s
    X: Float[Array, "n l*d"]  # (U_0, ..., U_(l-1)) x z, which spans U's slope in theta


def design(
    pilot: Pilot, bins: Bins, degree: int, shifts: Float[Array, "bins d"], contexts: Array, prices: Array
) -> Design:
    """For contexts (n, d) and prices (n,). A constant fit does not depend on theta: its shifts are empty."""
    z = pilot.whitening(contexts)
    position = bins.position(matmul(z, pilot.slopes), jnp.asarray(prices, float))
    number, z = bins.locate(position), z[:, : shifts.shape[1]]
    s = local_coordinate(position, number, jnp.sum(take(shifts, number) * z, axis=1))
    U = jnp.stack(chebyshev.basis(s, degree), axis=1)
    return Design(number, U, (U[:, :-1, None] * z[:, None]).reshape(len(s), degree * z.shape[1]))


class Sums(NamedTuple):
    """Over each bin's samples, where y is the sale."""

    UU: Float[Array, "bins l+1 l+1"]  # Lambda_j
    UX: Float[Array, "bins l+1 l*d"]
    XX: Float[Array, "bins l*d l*d"]
    Uy: Float[Array, "bins l+1"]
    Xy: Float[Array, "bins l*d"]
    yy: Float[Array, " bins"]


def bin_sums(log: Log, pilot: Pilot, bins: Bins, degree: int, shifts: Float[Array, "bins d"]) -> Sums:
    """The definition. `kernels.sums` gives the same sooner."""

    def block_sums(contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
        number, U, X = design(pilot, bins, degree, shifts, contexts, prices)
        rows = jnp.where(valid[:, None], jnp.hstack([U, X, sales[:, None]]), 0)
        return sum_by(number, rows[:, :, None] * rows[:, None], bins.capacity)

    sums, U, X = log.sum(block_sums), slice(degree + 1), slice(degree + 1, -1)
    return Sums(sums[:, U, U], sums[:, U, X], sums[:, X, X], sums[:, U, -1], sums[:, X, -1], sums[:, -1, -1])
