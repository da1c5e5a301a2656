"""The paired estimator: (R(high) - R(low)) / (high - low), with both runs on the same customers.

Its mean is exactly the slope of expected regret averaged over the band from low to high, jumps and all.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.compiling import compiled
from jaxprice.core.leaves import Leaf, limits_by_entry, vector_of, with_vector
from jaxprice.engine.smoothness import jumping_term, own_estimator

# Where prices jump, two runs soon part ways, and a narrow band would show only that noise.
_WIDE, _NARROW = 0.2, 0.05
_DEMAND = 0.5  # a market's entry has the size that would change the chance of a sale by this much
_CUSTOMERS = 256


def band_ends(
    pair: Any, leaves: Sequence[Leaf], horizon: int, backend: Any = jnp
) -> Float[Array, "2 entries"]:
    """The low and high end for each entry: a share of its size either way, within its declared limits."""
    share = _WIDE if own_estimator(pair[0]) == "paired" or jumping_term(pair[1]) else _NARROW
    values, (low, high) = vector_of(pair, leaves, backend), limits_by_entry(leaves)
    sizes = backend.where(values == 0, 1, abs(values))
    if any(leaf.of_market for leaf in leaves):
        of_market = np.repeat([leaf.of_market for leaf in leaves], [leaf.size for leaf in leaves])
        sizes = backend.where(of_market, _market_sizes(pair, tuple(leaves), np.int32(horizon)), sizes)
    ends = backend.stack([values - share * sizes, values + share * sizes])
    return backend.clip(ends, low[None], high[None])


@compiled
def _market_sizes(pair: Any, leaves: tuple[Leaf, ...], horizon: Array) -> Float[Array, " entries"]:
    """Sizes by their effect on demand, since an intercept's own depends on the features' origin."""
    key, values = jax.random.key(0), vector_of(pair, leaves)
    rounds = (jnp.arange(_CUSTOMERS, dtype=float) / _CUSTOMERS * horizon.astype(float)).astype(jnp.int32)

    def meet(values: Array) -> tuple[Any, Array]:
        market = with_vector(pair, leaves, values)[1].for_replication(key).over(horizon)
        return market, market.contexts_at(key, rounds)

    def demand(values: Array) -> Array:
        market, contexts = meet(values)
        return market.demand_at(contexts, prices, rounds)

    market, contexts = meet(values)
    prices = market.oracle().best(contexts, rounds)[0] * 1.001  # past a kink, if the peak is one
    effects = jnp.sqrt(jnp.mean(jax.jacfwd(demand)(values) ** 2, axis=0))
    is_scale = (values > 0) & (limits_by_entry(leaves)[0] >= 0)
    largest = jnp.where(is_scale, values, jnp.maximum(jnp.abs(values), prices.mean() / 4))
    return jnp.minimum(_DEMAND / effects, largest)


def moved(pair: Any, leaves: Sequence[Leaf], entry: Any, value: Any, backend: Any = jnp) -> Any:
    """`pair` with one entry of those leaves set to `value`; with none for the entry -1."""
    values = vector_of(pair, leaves, backend)
    chosen = backend.arange(len(values), dtype=np.int32) == entry
    return with_vector(pair, leaves, backend.where(chosen, value, values))


def neighbours(pair: Any, leaves: Sequence[Leaf], horizon: int) -> tuple[list[Any], np.ndarray]:
    """The pairs at every low end and then at every high end, and the bands' widths."""
    ends = band_ends(pair, leaves, horizon, np)
    return [moved(pair, leaves, *one, np) for side in ends for one in enumerate(side)], np.asarray(
        ends[1] - ends[0]
    )
