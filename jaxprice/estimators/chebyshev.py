"""Chebyshev polynomials on [-1, 1], the basis of the local fits.

They span the same fits as the paper's monomials, but keep Gram matrices and the bound's squared norms
accurate in float32 up to degree 7.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def basis(s: Float[Array, "..."], degree: int) -> list[Float[Array, "..."]]:
    """T_0(s) to T_degree(s)."""
    terms = [jnp.ones_like(s), s]
    while len(terms) <= degree:
        terms.append(2 * s * terms[-1] - terms[-2])
    return terms[: degree + 1]


def evaluate(coefficients: Sequence[Array], s: Float[Array, "..."]) -> Float[Array, "..."]:
    """The sum of `coefficients[k]` T_k(s), by Clenshaw's recurrence."""
    if len(coefficients) == 1:
        return coefficients[0] + jnp.zeros_like(s)
    if len(coefficients) == 2:
        return coefficients[0] + s * coefficients[1]
    twice = 2 * s
    current, previous = coefficients[-2] + twice * coefficients[-1], coefficients[-1]
    for coefficient in coefficients[-3:0:-1]:
        current, previous = coefficient - previous + twice * current, current
    return coefficients[0] - previous + s * current


def products(degree: int) -> Float[np.ndarray, "degree+1 degree+1 2*degree+1"]:
    """`table[a, b]` holds the coefficients of T_a T_b = (T_(a+b) + T_|a-b|) / 2."""
    orders, identity = np.arange(degree + 1), np.eye(2 * degree + 1)
    return (identity[orders[:, None] + orders] + identity[np.abs(orders[:, None] - orders)]) / 2


def derivative(degree: int) -> Float[np.ndarray, "degree degree+1"]:
    """The matrix that takes a polynomial's coefficients to its derivative's."""
    return np.polynomial.chebyshev.chebder(np.eye(degree + 1))[:degree]
