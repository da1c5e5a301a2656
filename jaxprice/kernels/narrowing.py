"""`policies.lpsp.narrowing.narrow`, a row of cells at a time, for every stored epoch in turn."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core.loops import for_loop
from jaxprice.core.numerics import clamp, take
from jaxprice.kernels.bound import BinPolynomials, evenly_spaced
from jaxprice.kernels.features import Features

Interval = tuple[Float[Array, " n"], Float[Array, " n"]]


# Whatever is called for each cell is under jit, so that it is traced and lowered once.
@jax.jit
def _revenue_bounds(prices: Array, demand: Array, bound: Array) -> tuple[Array, Array]:
    """The pessimistic and the optimistic revenue, with the bounds on g clipped to [0, 1]."""
    return prices * clamp(demand - bound, 0, 1), prices * clamp(demand + bound, 0, 1)


def _keep_plausible(
    interval: Interval, pessimistic: Iterable[Array], optimistic: Iterable[Array]
) -> Interval:
    """The part of the interval that may still hold the best price, from a row (n,) of revenues a cell."""
    lower, upper = interval
    # Row by row, the cells compile to one pass over the customers; a reduction is several times slower.
    level = functools.reduce(_higher, pessimistic)
    rows = list(optimistic)
    cell = (upper - lower) / len(rows)
    return lower + cell * _cells_dropped(rows, level), upper - cell * _cells_dropped(rows[::-1], level)


@jax.jit
def _higher(best: Array, row: Array) -> Array:
    return jnp.where(row > best, row, best)


@jax.jit
def _cells_dropped(optimistic: list[Array], level: Array) -> Array:
    """The distance from the first row's end to the first crossing of `level`, in cells, less one."""

    @jax.jit
    def look(crossing: tuple[Array, ...], number: Any, row: Array, before: Array) -> tuple[Array, ...]:
        kept = row >= level
        return tuple(
            jnp.where(kept, new, old) for new, old in zip((number, row, before), crossing, strict=True)
        )

    crossing = jnp.zeros_like(level), level, level
    for number in reversed(range(1, len(optimistic))):
        crossing = look(crossing, float(number), optimistic[number], optimistic[number - 1])
    first, inside, outside = crossing
    dropped = first - 0.5 - (inside - level) / (inside - outside)
    # Written so that NaN, from a fit that overflowed, drops nothing.
    return jnp.where((optimistic[0] < level) & (dropped > 0), dropped, 0)


def _narrow(polynomials: BinPolynomials, found: Features, interval: Interval, cells: int) -> Interval:
    """One epoch's operator A of appendix K.1.2, for n customers."""
    cell = (interval[1] - interval[0]) / cells
    demand, bound = polynomials.evaluate(found, interval[0] + cell / 2, cell, cells)

    def in_one_array() -> Interval:
        """Stored here, the revenues are the only arrays with a row for each cell."""
        prices = evenly_spaced(interval[0] + cell / 2, cell, cells)
        return _keep_plausible(
            interval, *jax.lax.optimization_barrier(_revenue_bounds(prices, demand, bound))
        )

    return jax.lax.platform_dependent(
        cpu=lambda: narrow_by(interval, list(demand), list(bound)), default=in_one_array
    )


def narrow_by(interval: Interval, demand: Sequence[Array], bound: Sequence[Array]) -> Interval:
    """The narrowed interval, from a row (n,) of g-hat and one of CB for each cell's midpoint."""
    cell = (interval[1] - interval[0]) / len(demand)
    # Made row by row, the revenues are never stored.
    rows = [_revenue_bounds(interval[0] + (k + 0.5) * cell, demand[k], bound[k]) for k in range(len(demand))]
    return _keep_plausible(interval, *zip(*rows, strict=True))


def narrow_all(
    fitted: BinPolynomials, found: Features, epochs: tuple[int, Array], p_max: Array, cells: int
) -> Interval:
    """[0, p_max] after the stacked fits from `epochs[0]` up to `epochs[1]`, composed lazily (K.1.2)."""

    def apply_epoch(stage: Array, interval: Interval) -> Interval:
        return _narrow(jax.tree.map(lambda rows: take(rows, stage), fitted), found, interval, cells)

    whole = jnp.zeros_like(found.index), jnp.full_like(found.index, p_max)
    return for_loop(*epochs, apply_epoch, whole, most=len(fitted.floor))
