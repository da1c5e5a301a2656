"""`ConfidenceBound.with_demand` at many prices for each customer, as polynomials in the price."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.core.loops import for_loop
from jaxprice.core.numerics import dot_rows, einsum, extreme, matmul, select, take
from jaxprice.estimators import chebyshev
from jaxprice.estimators.bins import Bins
from jaxprice.estimators.confidence import ConfidenceBound
from jaxprice.kernels.features import Features, pair_indices

FEW_PAIRS = 6  # those of two features
_CHEAP_PAIRS = 36  # up to here one product costs less than two smaller ones


class BinPolynomials(eqx.Module):
    """g-hat and the bound in each bin, as Chebyshev coefficients in the local coordinate.

    For one customer and one bin, g-hat and both squared norms are polynomials in the price, so many
    prices cost little more than one. The norms already carry their multiplier.
    """

    bins: Bins
    demand: Float[Array, "bins l+1"]
    level_norm: Float[Array, "bins 2l+1"]  # ||U||^2
    direction_norm: Float[Array, "bins 2l+1 pairs"]  # ||v||^2, still to be contracted with the context
    shifts: Float[Array, "bins d"]
    floor: Float[Array, ""]
    gate_margin: Float[Array, " bins"]

    def gated(self) -> tuple[Array, Array]:
        """`demand` and `level_norm`, with 0 and 1 in a gated bin. Like `by_context`, it takes a stack too."""
        is_open = (self.gate_margin >= 0)[..., None]
        one = np.broadcast_to(np.eye(1, self.level_norm.shape[-1]), self.level_norm.shape)
        return jnp.where(is_open, self.demand, 0), jnp.where(is_open, self.level_norm, one)

    def by_context(self) -> Float[Array, "bins 2l+2 pairs"]:
        """One product of this with a context's pairs gives a bin's centre and its coefficients of ||v||^2."""
        return _with_centres(self.direction_norm, self.shifts, np.arange(self.bins.capacity))

    def evaluate(
        self, found: Features, first: Float[Array, " n"], spacing: Float[Array, " n"], count: int
    ) -> tuple[Float[Array, "count n"], Float[Array, "count n"]]:
        """g-hat and CB at `count` evenly spaced prices for each customer; 0 and over 1 in a gated bin."""
        grid = self.bins.position(found.index, first), spacing / self.bins.width, count
        if self.demand.shape[1] == 1:  # constant fits have many bins and one number each: look it up
            (demand, level_norm), number = self.gated(), self.bins.locate(evenly_spaced(*grid))
            return take(demand[:, 0], number), take(jnp.sqrt(level_norm[:, 0]) + self.floor, number)
        fitted, level, direction = jax.lax.platform_dependent(
            cpu=lambda: self._visit_bins(found, *grid), default=lambda: self._look_up_bins(found, *grid)
        )
        return fitted, sum_of_roots(level, direction) + self.floor

    def _visit_bins(self, found: Features, start: Array, stride: Array, count: int) -> list[Array]:
        """Only the bins that some price touches are visited, each overwriting from its left edge up."""
        demand, level_norm = self.gated()
        folded = (8 if len(start) % 32 == 0 else 1, -1)
        lowest = self.bins.locate(extreme(jnp.minimum, start.reshape(folded)))
        highest = self.bins.locate(extreme(jnp.maximum, (start + (count - 1) * stride).reshape(folded)))
        together = 2 if demand.shape[1] == 2 else 1  # bins a pass: lines are bound by memory, not arithmetic

        def visit(turn: Any, values: Any) -> list[Array]:
            numbers = jnp.minimum(lowest + together * turn + np.arange(together, dtype=np.int32), highest)
            rows = self._contract(numbers, found)
            doubled = evenly_spaced(2 * start, 2 * stride, count)
            for at, number in enumerate(numbers):
                edge, own_rows = 2 * number.astype(start.dtype), [row[None] for row in rows[at]]
                own = in_bin(list(demand[number]), list(level_norm[number]), own_rows, doubled)
                values = own if values is None else select(doubled >= edge, own, values)
            return values

        turns = (highest - lowest) // together + 1
        return for_loop(1, turns, visit, visit(0, None), most=len(demand) // together)

    def _contract(self, numbers: Array, found: Features) -> list[list[Array]]:
        """The `rows` of `in_bin` for each of these bins."""

        def rows(weights: Array, columns: Array) -> list[list[Array]]:
            bins, size, width = weights.shape
            product = matmul(weights.reshape(bins * size, width), columns)
            return [[product[at * size + k] for k in range(size)] for at in range(bins)]

        norm, shifts = take(self.direction_norm, numbers), take(self.shifts, numbers)
        if len(found.pairs) <= _CHEAP_PAIRS:
            return rows(_with_centres(norm, shifts, numbers), found.pairs)
        # The centre and the top two coefficients are linear in z.
        linear = _with_centres(norm[:, -2:, : len(found.whitened) + 1], shifts, numbers)
        both = zip(
            linear[:, :, 0],
            rows(linear[:, :, 1:], found.whitened),
            rows(norm[:, :-2], found.pairs),
            strict=True,
        )
        return [[own[0] + level[0], *rest, own[1] + level[1], own[2] + level[2]] for level, own, rest in both]

    def _look_up_bins(self, found: Features, start: Array, stride: Array, count: int) -> list[Array]:
        """Each price reads its own bin's coefficients, which an accelerator does at once."""
        positions = evenly_spaced(start, stride, count)
        number = self.bins.locate(positions)
        demand, level_norm = ([take(column, number) for column in table.T] for table in self.gated())
        by_context = self.by_context().transpose(1, 2, 0)
        if len(found.pairs) <= FEW_PAIRS:  # so few that each price can do its own product, and none is stored
            pairs = list(found.pairs[:, None])
            own_rows = [dot_rows([take(column, number) for column in row], pairs) for row in by_context]
        else:
            rows = einsum("kpj,pn->kjn", by_context, found.pairs)
            own_rows = [jnp.take_along_axis(row, number, 0, mode="clip") for row in rows]
        return in_bin(demand, level_norm, own_rows, 2 * positions)


def as_polynomials(bound: ConfidenceBound) -> BinPolynomials:
    fits, scale = bound.fit.fits, bound.multiplier[:, None] ** 2
    level = einsum("jab,abm->jm", fits.inverse_gram, chebyshev.products(bound.fit.degree)) * scale
    direction = _direction_norm(bound) * scale[:, :, None]
    return BinPolynomials(
        bound.fit.bins, fits.coefficients, level, direction, fits.shifts, bound.floor, bound.gate_margin
    )


def _direction_norm(bound: ConfidenceBound) -> Float[Array, "bins 2l+1 pairs"]:
    """v' (Sigma + zeta I)^-1 v as a polynomial in s whose coefficients are quadratic in (1, z)."""
    fits, degree = bound.fit.fits, bound.fit.degree
    capacity, d = fits.shifts.shape
    size = degree * d
    if not size:
        return jnp.zeros((capacity, 2 * degree + 1, 1))
    # v = X - projection' U, written on the basis U x (1, z).
    own = np.pad(np.eye(size).reshape(size, degree, d), ((0, 0), (0, 1), (0, 0)))
    parts = [-fits.projection.transpose(0, 2, 1)[..., None], jnp.broadcast_to(own, (capacity, *own.shape))]
    linear = jnp.concatenate(parts, axis=3).reshape(capacity, size, -1)

    scaled = matmul(bound.root, linear)
    form = einsum("jrp,jrq->jpq", scaled, scaled).reshape(capacity, degree + 1, d + 1, degree + 1, d + 1)
    collapsed = einsum("jaibk,abm->jmik", form, chebyshev.products(degree))
    rows, columns = pair_indices(d)
    return collapsed[:, :, rows, columns] * np.where(rows == columns, 1.0, 2.0)[None, None]


def _with_centres(norm: Float[Array, "... k pairs"], shifts: Float[Array, "... d"], numbers: Any) -> Array:
    """A first row for bin j's centre in half bins, 2j + 1 + z'shift."""
    spare = norm.shape[-1] - shifts.shape[-1] - 1
    shifts = jnp.pad(shifts, [(0, 0)] * (shifts.ndim - 1) + [(1, spare)])
    middles = (2 * numbers + 1).astype(shifts.dtype)[:, None] * np.eye(1, norm.shape[-1], dtype=shifts.dtype)
    centres = shifts + jnp.broadcast_to(middles, shifts.shape)
    return jnp.concatenate([centres[..., None, :], norm], axis=-2)


@jax.jit  # traced once for all the bins of a pass
def in_bin(
    demand: Sequence[Array], level_norm: Sequence[Array], rows: Sequence[Array], doubled: Array
) -> list[Array]:
    """g-hat, ||U||^2 and ||v||^2 under one bin's fit, elementwise.

    `rows` is the bin's `by_context` times the pairs, and `doubled` the position in half bins.
    """
    local = doubled - rows[0]
    return [chebyshev.evaluate(one, local) for one in (demand, level_norm, rows[1:])]


def evenly_spaced(
    first: Float[Array, " n"], spacing: Float[Array, " n"], count: int
) -> Float[Array, "count n"]:
    return first[None] + jax.lax.broadcasted_iota(first.dtype, (count, 1), 0) * spacing[None]


def blank_polynomials(capacity: int, degree: int, d: int) -> BinPolynomials:
    """Zeros with the shapes that `as_polynomials` gives."""
    d = d if degree else 0
    return BinPolynomials(
        bins=Bins(jnp.zeros(()), jnp.zeros(()), jnp.int32(0), capacity),
        demand=jnp.zeros((capacity, degree + 1)),
        level_norm=jnp.zeros((capacity, 2 * degree + 1)),
        direction_norm=jnp.zeros((capacity, 2 * degree + 1, len(pair_indices(d)[0]))),
        shifts=jnp.zeros((capacity, d)),
        floor=jnp.zeros(()),
        gate_margin=jnp.zeros(capacity),
    )


def sum_of_roots(first: Array, second: Array, sqrt: Callable[[Array], Array] = jnp.sqrt) -> Array:
    """sqrt(first) + sqrt(second), arranged to end in one root: XLA stores each root that is used twice."""
    # Rounding can take a square below zero, and a lower floor would overflow the derivative in float32.
    first, second = (jnp.where(square < 1e-12, 1e-12, square) for square in (first, second))
    return sqrt(first + second + 2 * first * second * jax.lax.rsqrt(first * second))
