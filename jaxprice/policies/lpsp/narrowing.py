"""Algorithm 4, reconstructed from Proposition 11 and appendix K.1.2: one narrowing of the price interval.

The interval is cut into equal cells. A cell is kept if its optimistic revenue at the midpoint reaches
the best pessimistic one. The new interval runs between the outermost crossings of that level, plus a
cell on each side: half to reach a kept cell's edge, and half in place of the unknown L_r. If the bounds
hold and revenue has one peak, it keeps p*.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def narrow(
    estimate: Callable[[Array], tuple[Array, Array]],
    lower: Float[Array, " n"],
    upper: Float[Array, " n"],
    cells: int,
) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """Algorithm 4 for n customers, where `estimate(prices)` gives their g-hat and CB.

    This is the definition. LPSP runs `kernels.narrowing`, which gives the same sooner.
    """
    cell = (upper - lower) / cells
    prices = lower[None] + (jnp.arange(cells, dtype=float)[:, None] + 0.5) * cell[None]
    demand, bound = jax.vmap(estimate)(prices)
    pessimistic, optimistic = (prices * jnp.clip(demand + side * bound, 0, 1) for side in (-1, 1))
    level = pessimistic.max(axis=0)

    def cells_dropped(revenues: Float[Array, "cells n"]) -> Array:
        """From the first row's end to a cell short of where `revenues` first cross the level."""
        first = jnp.argmax(revenues >= level[None], axis=0)
        inside, outside = (revenues[row, jnp.arange(len(level))] for row in (first, first - 1))
        crossing = first.astype(float) + 0.5 - (inside - level) / jnp.where(first > 0, inside - outside, 1)
        return jnp.where(first > 0, jnp.maximum(crossing - 1, 0), 0)

    return lower + cell * cells_dropped(optimistic), upper - cell * cells_dropped(optimistic[::-1])
