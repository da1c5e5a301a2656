"""Each customer's best allowed price under a tabled curve. Prices are in the fit's unit."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.core.numerics import clamp, reduced, take
from jaxprice.policies.spline_thompson import grid
from jaxprice.policies.spline_thompson.model import Response


class Limits(NamedTuple):
    lowest: Float[Array, ""]
    highest: Float[Array, ""]
    menu: Float[Array, " k"] | None


class Demand(NamedTuple):
    """Customer i buys at the price p with the odds e^odds / refusals[curve[i]](base + slope p)."""

    refusals: Float[Array, "curves points"]  # the odds against a sale, at the grid's points
    curve: Int[Array, " n"]
    response: Response

    def chance(self, prices: Float[Array, "n k"]) -> Float[Array, "n k"]:
        base, slope, odds = (column[:, None] for column in self.response)
        position = jnp.minimum(grid.position_of(base + slope * prices), grid.POINTS - 1.001)
        left = jnp.floor(position)
        cell = self.curve[:, None] * grid.POINTS + left.astype(jnp.int32)
        low, high = (jnp.log(take(self.refusals.ravel(), cell + step)) for step in (0, 1))
        return 1 / (1 + jnp.exp(low + (position - left) * (high - low) - odds))

    def best_price(self, limits: Limits, cost: Float[Array, " n"]) -> Float[Array, " n"]:
        """The global maximiser of (p - cost) times demand: the menu's, or a grid's refined by a parabola."""
        if limits.menu is not None:
            menu = jnp.broadcast_to(limits.menu, (len(cost), len(limits.menu)))
            return take(limits.menu, _last_best((menu - cost[:, None]) * self.chance(menu)))
        base, slope, odds = self.response
        s = grid.points()
        against, free = jnp.exp(-odds), base + slope * cost
        lowest, highest = ((base + slope * limit)[:, None] for limit in limits[:2])
        earned = (jnp.minimum(s[None], highest) - free[:, None]) / (
            1 + take(self.refusals, self.curve) * against[:, None]
        )
        following = jnp.append(s[1:], jnp.inf)
        row = jnp.clip(_last_best(jnp.where(following[None] > lowest, earned, -1e30)), 1, grid.POINTS - 2)

        around = row[None] + jnp.arange(-1, 2, dtype=jnp.int32)[:, None]
        refusals = take(self.refusals.ravel(), self.curve[None] * grid.POINTS + around)
        below, at, above = (take(s, around) - free[None]) / (1 + refusals * against[None])
        shift = (above - below) / (2 * jnp.maximum(2 * at - below - above, 1e-20))
        best = grid.s_at(row.astype(float) + clamp(shift, -1, 1))
        return clamp((best - base) / slope, limits.lowest, limits.highest)


def _last_best(values: Float[Array, "n k"]) -> Int[Array, " n"]:
    """Of the places that tie for the maximum but for rounding, the last."""
    top = reduced(jnp.maximum, values, 1)[:, None]
    places = jnp.arange(values.shape[1], dtype=float)[None]
    return reduced(jnp.maximum, jnp.where(values >= top - 1e-6 * jnp.abs(top), places, 0), 1).astype(
        jnp.int32
    )
