"""`estimators.bin_sums`, from moments: a product of two Chebyshev polynomials is a sum of two others."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.core.log import Log
from jaxprice.core.numerics import dot_rows, einsum, take
from jaxprice.estimators import chebyshev
from jaxprice.estimators.bin_sums import Sums
from jaxprice.estimators.bins import Bins, local_coordinate
from jaxprice.estimators.pilot import Pilot
from jaxprice.kernels.features import features, pair_indices, pair_places

_FEW_SUMS = 32


class Moments(NamedTuple):
    """Each factor z lowers the highest m that a fit reads by one. The sums beyond that are not right."""

    design: Float[Array, "2l+1 bins pairs"]  # of T_m(s) times two entries of (1, z)
    response: Float[Array, "l+1 bins d+1"]  # of y T_m(s) (1, z)
    squares: Float[Array, " bins"]  # of y^2


def sums_by_shift(log: Log, pilot: Pilot, bins: Bins, degree: int) -> Callable[[Array], Sums]:
    """A function of the shifts (bins, d). Each call reads the log, but for lines: they read it once, here."""
    read = functools.partial(_read, log, pilot, bins, degree)
    moments_at = functools.partial(_shift_lines, read(None)) if degree == 1 else read
    return lambda shifts: _sums(moments_at(shifts))


def _sums(moments: Moments) -> Sums:
    design, response, squares = moments
    degree, capacity, d = len(response) - 1, len(squares), response.shape[2] - 1
    joint = einsum("abm,mjik->jaibk", chebyshev.products(degree), design[:, :, pair_places(d)])
    return Sums(
        UU=joint[:, :, 0, :, 0],
        UX=joint[:, :, 0, :degree, 1:].reshape(capacity, degree + 1, degree * d),
        XX=joint[:, :degree, 1:, :degree, 1:].reshape(capacity, degree * d, degree * d),
        Uy=response[:, :, 0].T,
        Xy=response[:degree, :, 1:].transpose(1, 0, 2).reshape(capacity, degree * d),
        yy=squares,
    )


def _shift_lines(unshifted: Moments, shifts: Float[Array, "bins d"]) -> Moments:
    """s falls by z'shift, so the sums of s, s z, s y and s^2 move by sums that are already known."""
    (pairs, linear, quadratic), (sold, sold_linear), squares = unshifted
    d = shifts.shape[1]
    fall = einsum("ji,jik->jk", shifts, pairs[:, pair_places(d)[1:]])
    moved = linear - jnp.pad(fall, ((0, 0), (0, pairs.shape[1] - d - 1)))
    quadratic -= 2 * jnp.sum(shifts * (linear + moved)[:, 1 : d + 1], axis=1, keepdims=True)
    sold_linear -= jnp.sum(shifts * sold[:, 1:], axis=1, keepdims=True)
    return Moments(jnp.stack([pairs, moved, quadratic]), jnp.stack([sold, sold_linear]), squares)


def _read(log: Log, pilot: Pilot, bins: Bins, degree: int, shifts: Array | None) -> Moments:
    d = log.d if degree else 0
    rows, columns = pair_indices(d)
    # Each sum is of T_m(s) times two entries of (1, z) and a power of y.
    first, second = np.array([*rows, *[0] * (d + 2)]), np.array([*columns, *range(d + 1), 0])
    power = np.repeat([0, 1, 2], [len(rows), d + 1, 1])
    highest = (2 - power) * degree - np.sign(first) - np.sign(second)
    order, kind = np.nonzero(np.arange(2 * degree + 1)[:, None] <= highest)

    def block_sums(contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
        found = features(pilot, contexts, degree)
        position = bins.position(found.index, prices)
        number = bins.locate(position)
        shift = 0 if shifts is None else dot_rows(jnp.take(shifts.T, number, 1, mode="clip"), found.whitened)
        terms = chebyshev.basis(local_coordinate(position, number, shift), 2 * degree)
        if valid.dtype != bool:  # a price log's rows have weights
            terms, valid = [valid * term for term in terms], valid > 0
        belongs = (number[None] == jnp.arange(bins.capacity, dtype=jnp.int32)[:, None]) & valid[None]
        powers, entries = [1.0, sales, sales**2], [1.0, *found.whitened]
        if len(order) > _FEW_SUMS:
            spread = jnp.concatenate([jnp.where(belongs, term[None], 0) for term in terms])
            sold = spread[: (degree + 1) * bins.capacity] * sales[None]
            of_one, of_sales = (
                einsum("kn,mn->km", found.whitened, rows)
                for rows in (spread[: -bins.capacity], sold[: -bins.capacity])
            )
            of_pairs = einsum("kn,mn->km", found.pairs, spread[: -2 * bins.capacity])[d + 1 :]
            totals = [rows.sum(axis=1)[None] for rows in (spread, sold, sold[: bins.capacity] * sales[None])]
            parts = totals[0], of_one, of_pairs, totals[1], of_sales, totals[2]
            sums = jnp.vstack([jnp.pad(part, ((0, 0), (0, len(spread) - part.shape[1]))) for part in parts])
            return sums.T.reshape(len(terms), bins.capacity, -1)
        # Few sums are cheaper to write out than a copy of the terms for each bin.
        factors = (terms, order), (entries, first[kind]), (entries, second[kind]), (powers, power[kind])
        products = functools.reduce(jnp.multiply, (_rows_of(*factor) for factor in factors))
        return einsum("kn,jn->kj", products, belongs.astype(float))

    sums = log.sum(block_sums)
    if sums.ndim == 2:
        place = np.zeros((2 * degree + 1, len(power)), np.int32)
        place[order, kind] = np.arange(len(order))
        sums = take(sums, place).swapaxes(1, 2)
    return Moments(sums[:, :, : -d - 2], sums[: degree + 1, :, -d - 2 : -1], sums[0, :, -1])


def _rows_of(choices: list[Any], chosen: np.ndarray) -> Array:
    """Row k is `choices[chosen[k]]`. Selected elementwise, it is never stored apart from its use."""
    rows = jnp.reshape(jnp.asarray(choices[0], float), (1, -1))
    for number, choice in enumerate(choices[1:], 1):
        rows = jnp.where((chosen == number)[:, None], choice[None], rows)
    return rows
