"""The derivative of a narrowing step's expected result. The step itself is unchanged.

Plain autodiff sees only the crossings slide. It misses two jumps: a distant cell is kept and the hull
leaps to it, and a bin's gate opens. Each is replaced by its average over a narrow band around the point
where it happens. It also sees the cells slide with the interval, but not the jumps that undo this on
average, so here the bounds are differentiated at fixed prices.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.estimators.bins import Features
from jaxprice.estimators.confidence import BinPolynomials
from jaxprice.policies.lpsp.narrowing import Interval, at_midpoints, keep_plausible, narrow, revenue_bounds

_LEVEL_BANDWIDTH = 0.25  # in the logarithm of C1
_GATE_BANDWIDTH = 0.3  # in the logarithm of lambda_min / (c0 sqrt(n))

differentiable_narrow = jax.custom_jvp(narrow, nondiff_argnums=(3,))


@differentiable_narrow.defjvp
def _narrow_jvp(cells: int, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Interval, Interval]:
    polynomials, found, interval = primals
    d_polynomials, _, (d_lower, d_upper) = tangents  # the features come from the pilot, which is not tuned
    at_fixed_cells = functools.partial(at_midpoints, found=found, interval=interval, cells=cells)
    fitted, d_fitted = jax.jvp(at_fixed_cells, (polynomials,), (d_polynomials,))
    bounds, d_bounds = jax.jvp(revenue_bounds, fitted, d_fitted)
    narrowed = keep_plausible(interval, *bounds)

    cell, d_cell = (interval[1] - interval[0]) / cells, (d_upper - d_lower) / cells
    outward = jnp.stack([-d_lower, d_upper]) / jnp.where(cell > 0, cell, 1)[None]
    pessimistic, optimistic = bounds
    d_pessimistic, d_optimistic = _with_ends(pessimistic, d_bounds[0], outward), d_bounds[1]
    best = jnp.argmax(pessimistic, axis=0)[None]
    slack = optimistic - jnp.take_along_axis(pessimistic, best, 0)
    d_slack = d_optimistic - jnp.take_along_axis(d_pessimistic, best, 0)
    # Each cell's band is what a change of the bandwidth in log C1 would sweep.
    prices, demand, bound = fitted
    own = jnp.where(demand + bound < 1, prices * bound, 0)
    band = _LEVEL_BANDWIDTH * (own + jnp.take_along_axis(prices * bound, best, 0)) + 1e-3 * cell[None] + 1e-20
    always_kept = jnp.arange(cells, dtype=best.dtype)[:, None] == best
    slack, d_slack = jnp.where(always_kept, jnp.maximum(slack / band, 1), slack / band), d_slack / band

    # An end that was kept moves as before; a new end stays put, but for its margin of one cell.
    d_lower = jnp.where(narrowed[0] > interval[0], -d_cell, d_lower)
    d_upper = jnp.where(narrowed[1] < interval[1], d_cell, d_upper)
    d_gated = _gate_jumps(polynomials, d_polynomials.gate_margin, found, interval, narrowed, cells)
    return narrowed, (
        d_lower + d_gated[0] + cell * _d_cells_dropped(slack, d_slack),
        d_upper + d_gated[1] - cell * _d_cells_dropped(slack[::-1], d_slack[::-1]),
    )


def _with_ends(values: Float[Array, "cells n"], d_values: Array, outward: Float[Array, "2 n"]) -> Array:
    """`d_values`, plus the change in a peak that an end of the interval cuts off as it moves `outward`."""
    below = jnp.maximum(values[0] - values[1], 0) * outward[0]
    above = jnp.maximum(values[-1] - values[-2], 0) * outward[1]
    return jnp.concatenate([(d_values[0] + below)[None], d_values[1:-1], (d_values[-1] + above)[None]])


def _d_cells_dropped(slack: Float[Array, "cells n"], d_slack: Float[Array, "cells n"]) -> Float[Array, " n"]:
    """The derivative of the cells dropped, averaged over a level that is uniform on [-1, 1].

    What is dropped is where the running maximum of the slack is below the level. That is linear between
    midpoints, so each stretch adds the share of it that lies in the band, times its derivative there.
    """

    def next_cell(carry: tuple[Array, Array, Array], row: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (before, d_before, total), (value, d_value, begin) = carry, row
        rises = value > before
        gain = jnp.where(rises, value - before, 1)
        enter = jnp.clip(jnp.where(rises, (-1 - before) / gain, (before <= -1).astype(gain.dtype)), begin, 1)
        leave = jnp.clip(jnp.where(rises, (1 - before) / gain, (before < 1).astype(gain.dtype)), begin, 1)
        after, d_after = jnp.where(rises, value, before), jnp.where(rises, d_value, d_before)
        d_middle = d_before + (d_after - d_before) * (enter + leave) / 2
        return (after, d_after, total - (leave - enter) / 2 * d_middle), None

    # The margin of one cell hides the first half of the first stretch.
    begins = jnp.zeros(len(slack) - 1, slack.dtype).at[0].set(0.5)
    start = slack[0], d_slack[0], jnp.zeros_like(d_slack[0])
    return jax.lax.scan(next_cell, start, (slack[1:], d_slack[1:], begins))[0][2]


def _gate_jumps(
    polynomials: BinPolynomials,
    d_margin: Float[Array, " bins"],
    found: Features,
    interval: Interval,
    narrowed: Interval,
    cells: int,
) -> Interval:
    """For each bin near its gate's threshold, what opening it does, times the rate at which it opens."""
    margin = polynomials.gate_margin
    near = jnp.abs(margin) < _GATE_BANDWIDTH
    order = jnp.argsort(~near)

    def add_bin(turn: Array, total: Interval) -> Interval:
        number = order[turn]
        flip = jnp.where(margin[number] >= 0, -1, 1).astype(margin.dtype)
        flipped = dataclasses.replace(polynomials, gate_margin=margin.at[number].set(flip))
        rate = flip * d_margin[number] / (2 * _GATE_BANDWIDTH)
        other = narrow(flipped, found, interval, cells)
        return total[0] + (other[0] - narrowed[0]) * rate, total[1] + (other[1] - narrowed[1]) * rate

    zero = jnp.zeros_like(narrowed[0])
    return jax.lax.fori_loop(jnp.int32(0), near.sum(dtype=jnp.int32), add_bin, (zero, zero))
