"""The lazy composition of narrowing steps as a float32 Numba loop, written for speed alone.

Customers are sorted by the pilot's index and taken a tile at a time, on the SIMD axis. A tile's k-th
cell then lies in one or two bins, and only those are evaluated, from arrays that stay in the L1 cache.
"""

import functools

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.polynomial import chebyshev

from benchmarks.reference.estimation import basis

TILE = 128
f32 = np.float32
compiled = functools.partial(numba.njit, fastmath=True, error_model="numpy")


def tabulate(estimates, degree, d):
    """The stored epochs as arrays. In a bin g-hat and both squared norms are polynomials in the price.

    shapes (epochs, 4): the bins' low end, inverse width and count, and the bound's constant term.
    fixed (epochs, bins, 2, 2l + 1): g-hat and ||U||^2. A gated bin has 0 and 1.
    by_context (epochs, bins, 2l + 2, pairs): ||v||^2 and the shift, as linear in the pairs of (1, z).
    """
    most, (rows, columns) = max((e.bins.count for e in estimates), default=1), np.triu_indices(d + 1)
    shapes = np.zeros((len(estimates), 4), f32)
    fixed = np.zeros((len(estimates), most, 2, 2 * degree + 1), f32)
    by_context = np.zeros((len(estimates), most, 2 * degree + 2, len(rows)), f32)
    fixed[:, :, 1, 0] = 1
    nodes = chebyshev.chebpts1(2 * degree + 1)
    U, interpolate = basis(nodes, degree), np.linalg.inv(chebyshev.chebvander(nodes, 2 * degree))
    X = np.stack([np.kron(column[:-1, None], np.eye(d)) for column in U.T])
    for e, estimate in enumerate(estimates):
        bins, bound = estimate.bins, estimate.bound
        shapes[e] = bins.low, 1 / bins.width, bins.count, bound.C1 * bound.bias
        for j in np.flatnonzero(estimate.open):
            fit, weight = estimate.fits[j], estimate.multiplier(j) ** 2
            v = np.concatenate([-(fit.projection @ U).T[:, :, None], X], axis=2)
            form = (v.transpose(0, 2, 1) @ fit.inverse_sigma @ v)[:, rows, columns] * (2 - (rows == columns))
            fixed[e, j, 0, : degree + 1] = fit.coefficients
            fixed[e, j, 1] = weight * interpolate @ np.sum(U * (fit.inverse_gram @ U), axis=0)
            by_context[e, j, :-1] = weight * interpolate @ form
            by_context[e, j, -1, 1 : d + 1] = fit.shift
    return shapes, fixed, by_context


@intrinsic(prefer_literal=True)
def _on_stack(typing_context, size):
    """Shapes for `size` floats. LLVM knows that it overlaps nothing, so loops over it vectorise unchecked."""

    def generate(context, builder, signature, arguments):
        room = cgutils.alloca_once(builder, context.get_data_type(numba.float32), size=size.literal_value)
        room.align = 64
        return room

    return numba.types.CPointer(numba.float32)(size), generate


@functools.cache
def make_narrower(degree, cells):
    """`narrow_tile` for one degree and number of cells, which must be constants for the loops to unroll."""
    top = 2 * degree
    grid_size, own_size = cells * TILE, (top + 2) * TILE

    @compiled
    def narrow_tile(shapes, fixed, by_context, index, pairs, p_max, interval):
        lower, upper = numba.carray(_on_stack(TILE), TILE), numba.carray(_on_stack(TILE), TILE)
        start, cell = numba.carray(_on_stack(TILE), TILE), numba.carray(_on_stack(TILE), TILE)
        level = numba.carray(_on_stack(TILE), TILE)
        optimistic = numba.carray(_on_stack(grid_size), (cells, TILE))
        pessimistic = numba.carray(_on_stack(grid_size), (cells, TILE))
        own = numba.carray(_on_stack(own_size), (top + 2, TILE))
        for i in range(TILE):
            lower[i], upper[i] = 0, p_max
        for e in range(len(shapes)):
            low, density, last, floor = shapes[e, 0], shapes[e, 1], int(shapes[e, 2]) - 1, shapes[e, 3]
            least_start = least_end = f32(1e30)
            most_start = most_end = f32(-1e30)
            for i in range(TILE):
                cell[i] = (upper[i] - lower[i]) * f32(1 / cells)
                start[i] = (lower[i] + f32(0.5) * cell[i] - index[i] - low) * density
                end = start[i] + f32(cells - 1) * density * cell[i]
                least_start, most_start = _min(least_start, start[i]), _max(most_start, start[i])
                least_end, most_end = _min(least_end, end), _max(most_end, end)
            least_step, most_step = (
                (least_end - least_start) / (cells - 1),
                (most_end - most_start) / (cells - 1),
            )

            for j in range(min(max(int(least_start), 0), last), min(max(int(most_end + 1e-4), 0), last) + 1):
                np.dot(by_context[e, j], pairs, own)
                for k in range(cells):
                    lowest = min(max(int(least_start + k * least_step), 0), last)
                    if j < lowest or j > max(int(most_start + k * most_step), 0):
                        continue
                    # Bins come in increasing order, so each overwrites from its left edge up.
                    edge = f32(-1e30) if j == lowest else f32(j)
                    for i in range(TILE):
                        position = start[i] + f32(k) * density * cell[i]
                        s = f32(2) * position - f32(2 * j + 1) - own[top + 1, i]
                        demand, level_norm, direction_norm = fixed[e, j, 0, 0], fixed[e, j, 1, 0], own[0, i]
                        before, term = f32(1), s
                        for m in range(1, top + 1):
                            if m <= degree:
                                demand += fixed[e, j, 0, m] * term
                            level_norm += fixed[e, j, 1, m] * term
                            direction_norm += own[m, i] * term
                            before, term = term, f32(2) * s * term - before
                        bound = np.sqrt(abs(level_norm)) + np.sqrt(abs(direction_norm)) + floor
                        price = lower[i] + (f32(k) + f32(0.5)) * cell[i]
                        if position >= edge:
                            optimistic[k, i] = price * _min(_max(demand + bound, f32(0)), f32(1))
                            pessimistic[k, i] = price * _min(demand - bound, f32(1))

            for i in range(TILE):
                best = f32(0)
                for k in range(cells):
                    best = _max(best, pessimistic[k, i])
                level[i] = best
            for i in range(TILE):
                lower[i] += cell[i] * _dropped(optimistic, i, level[i], cells, 0, 1)
            for i in range(TILE):
                upper[i] -= cell[i] * _dropped(optimistic, i, level[i], cells, cells - 1, -1)
        for i in range(TILE):
            interval[0, i], interval[1, i] = lower[i], upper[i]

    return narrow_tile


# Python's min and max treat NaN with care, which keeps a reduction from vectorising.
@compiled(inline="always")
def _min(a, b):
    return a if a < b else b


@compiled(inline="always")
def _max(a, b):
    return a if a > b else b


@compiled(inline="always")
def _dropped(optimistic, i, level, cells, origin, direction):
    first, inside, outside = f32(0), level, f32(-1)
    value = optimistic[origin + direction * (cells - 1), i]
    for back in range(cells - 1):
        k = cells - 1 - back
        neighbour = optimistic[origin + direction * (k - 1), i]
        kept = value >= level
        first = f32(k) if kept else first
        inside = value if kept else inside
        outside = neighbour if kept else outside
        value = neighbour
    dropped = first - f32(0.5) - (inside - level) / _max(inside - outside, f32(1e-30))
    return _max(dropped, f32(0)) if value < level else f32(0)
