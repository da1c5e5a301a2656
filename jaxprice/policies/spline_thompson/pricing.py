"""Each customer's best allowed price under a tabled curve. Prices are in the fit's unit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxprice.core.numerics import clamp, reduced, take
from jaxprice.core.terms import Terms
from jaxprice.policies.spline_thompson.model import Response

_POINTS, _CENTRE, _GAP, _EVEN, _FAN = 96, 42, 0.2, 35, 0.25


def grid() -> np.ndarray:
    """The values of s at which curves are tabled and prices are tried. They are even, and then fan out."""
    steps = np.arange(_POINTS) - _CENTRE
    beyond = np.maximum(np.abs(steps) - _EVEN, 0)
    return _GAP * (steps + np.sign(steps) * (np.expm1(_FAN * beyond) / _FAN - beyond))


def _position(s: Float[Array, "..."]) -> Float[Array, "..."]:
    """Where `s` lies in the grid, and short of its last point."""
    beyond = jnp.maximum(jnp.abs(s) / _GAP - _EVEN, 0)
    steps = clamp(s / _GAP, -_EVEN, _EVEN) + jnp.sign(s) * jnp.log1p(_FAN * beyond) / _FAN
    return clamp(steps + _CENTRE, 0, _POINTS - 1.001)


class Demand(NamedTuple):
    """Customer i buys at the price p with the odds e^odds / refusals[curve[i]](base + slope p)."""

    refusals: Float[Array, "curves points"]  # the odds against a sale, at the grid's points
    curve: Int[Array, " n"]
    response: Response

    def chance(self, prices: Float[Array, " n"]) -> Float[Array, " n"]:
        base, slope, odds = self.response
        position = _position(base + slope * prices)
        left = jnp.floor(position)
        cell = self.curve * _POINTS + left.astype(jnp.int32)
        low, high = (jnp.log(take(self.refusals.ravel(), cell + step)) for step in (0, 1))
        return 1 / (1 + jnp.exp(low + (position - left) * (high - low) - odds))

    def best_price(self, terms: Terms, cost: Float[Array, " n"]) -> Float[Array, " n"]:
        """The global maximiser of (p - cost) times demand: the menu's, or a grid's refined by a parabola."""
        if terms.menu is not None:
            earned = jax.vmap(lambda price: (price - cost) * self.chance(price), out_axes=1)(terms.menu)
            return take(terms.menu, _last_best(earned))
        base, slope, odds = self.response
        s = jnp.asarray(grid())
        against, free = jnp.exp(-odds), base + slope * cost
        lowest, highest = ((base + slope * limit)[:, None] for limit in (terms.lowest, terms.highest))
        earned = (jnp.minimum(s[None], highest) - free[:, None]) / (
            1 + take(self.refusals, self.curve) * against[:, None]
        )
        following = np.append(grid()[1:], np.inf)
        row = jnp.clip(_last_best(jnp.where(following[None] > lowest, earned, -1e30)), 1, _POINTS - 2)

        around = row[None] + jnp.arange(-1, 2, dtype=jnp.int32)[:, None]
        refusals = take(self.refusals.ravel(), self.curve[None] * _POINTS + around)
        points = take(s, around)
        below, at, above = (points - free[None]) / (1 + refusals * against[None])
        shift = (above - below) / (2 * jnp.maximum(2 * at - below - above, 1e-20))
        best = points[1] + clamp(shift, -1, 1) * (points[2] - points[0]) / 2
        return clamp((best - base) / slope, terms.lowest, terms.highest)


def _last_best(values: Float[Array, "n k"]) -> Int[Array, " n"]:
    """Of the places that tie for the maximum but for rounding, the last."""
    top = reduced(jnp.maximum, values, 1)[:, None]
    places = jnp.arange(values.shape[1], dtype=float)[None]
    return reduced(jnp.maximum, jnp.where(values >= top - 1e-6 * jnp.abs(top), places, 0), 1).astype(
        jnp.int32
    )
