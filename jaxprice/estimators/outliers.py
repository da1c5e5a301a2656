"""Setting aside the rows whose features are wild. It reads no price or sale, so it biases no fit."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxprice.core.log import Log
from jaxprice.core.loops import for_loop
from jaxprice.core.numerics import clamp

_TRIMS, _TRIMMED = 5, 3.0  # each leaves out the values beyond so many standard deviations
_WILD, _FEW_ROWS = 8.0, 200.0  # deviations of the trimmed values; more in a short log, whose spread is unsure
_LARGEST = 1e15  # offset, so that its square stays finite


def without_outliers(log: Log) -> Log:
    """Without the rows in which a feature lies 8 trimmed standard deviations from its trimmed mean."""
    if not log.d:
        return log

    a, b, c = log.contexts[jnp.minimum(log.start + jnp.arange(3, dtype=jnp.int32), log.end - 1)]
    origin = jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))  # their median

    def trim(_: Array, last: Array) -> Array:
        def moments(contexts: Array, prices: Array, sales: Array, valid: Array) -> Array:
            offsets = clamp(contexts.T - origin[:, None], -_LARGEST, _LARGEST)[None]
            kept = valid[None, None] & (
                jnp.abs(offsets - last[0, None, :, None]) <= _TRIMMED * last[1, None, :, None]
            )
            powers = np.arange(3)[:, None, None]
            return jnp.where(
                kept, jnp.where(powers > 0, offsets, 1) * jnp.where(powers > 1, offsets, 1), 0
            ).sum(axis=2)

        count, total, squares = log.sum(moments)
        mean, square = total / jnp.maximum(count, 1), squares / jnp.maximum(count, 1)
        varies = (square - mean**2 > 1e-5 * square) & (last[1] > 0)
        return jnp.stack([mean, jnp.where(varies, jnp.sqrt(jnp.where(varies, square - mean**2, 1)), 0)])

    everything = jnp.zeros((2, log.d)).at[1].set(_LARGEST)
    mean, spread = jax.lax.stop_gradient(for_loop(0, _TRIMS, trim, everything, most=_TRIMS))
    reach = (_WILD + _FEW_ROWS / jnp.maximum(log.count, 1)) * spread
    # A rare category is all outliers, and must stay.
    return log.within(origin + mean, jnp.where(spread > 0, reach, jnp.inf))
