"""Algorithm 2, line 2: equal bins of the piloted residual p - c'theta_pilot."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.core import checks
from jaxprice.estimators.pilot import Pilot


class Bins(eqx.Module):
    """`count` bins of one `width` from `low` up; the outer two are open-ended.

    Per-bin arrays have `capacity` rows, so that one compiled program serves any `count` up to it.
    """

    low: Float[Array, ""]
    width: Float[Array, ""]
    count: Int[Array, ""]
    capacity: int = eqx.field(static=True)

    def position(self, index: Array, prices: Array) -> Array:
        """The residual measured in bins: bin j covers j to j + 1."""
        return (prices - (index + self.low)) / self.width

    def locate(self, position: Array) -> Int[Array, "..."]:
        return jnp.clip(position, 0, (self.count - 1).astype(position.dtype)).astype(jnp.int32)


def local_coordinate(position: Array, number: Array, shift: Any) -> Array:
    """s, which runs from -1 to 1 over bin `number` when its `shift` is zero."""
    return 2 * position - (2 * number.astype(position.dtype) + 1 + shift)


def make_bins(pilot: Pilot, p_max: Any, count: Any, capacity: int | None = None, p_min: Any = 0.0) -> Bins:
    """`count` bins over every residual that prices in [p_min, p_max] give the pilot's contexts.

    A traced `count` needs a fixed `capacity`.
    """
    capacity = checks.whole("count", count) if capacity is None else capacity
    count = jnp.asarray(count, jnp.int32)
    span = jnp.asarray(p_max, float) - p_min + pilot.highest - pilot.lowest
    return Bins(jnp.asarray(p_min - pilot.highest), span / count.astype(span.dtype), count, capacity)
