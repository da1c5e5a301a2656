"""The paired estimator: (R(high) - R(low)) / (high - low), with both runs on the same customers.

Its mean is exactly the slope of expected regret averaged over the band from low to high, jumps and all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxprice.compiling import compiled
from jaxprice.core.leaves import Leaf, limits_by_entry, vector_of, with_vector
from jaxprice.engine.smoothness import jumping_term, own_estimator
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.oracles import Oracle
from jaxprice.tuning.means import Pair, mean_regret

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


def slopes(
    losses: Callable[[list[Pair]], Any], pair: Pair, leaves: Sequence[Leaf], horizon: int
) -> Float[np.ndarray, "... entries"]:
    """On the host, where `losses(pairs)` runs them on the same customers and gives a row for each."""
    ends = band_ends(pair, leaves, horizon, np)
    around = _at_ends(vector_of(pair, leaves, np), ends, np)
    return _quotients(np.asarray(losses([with_vector(pair, leaves, values) for values in around])), ends)


@compiled
def mean_slopes(
    pair: Pair,
    leaves: tuple[Leaf, ...],
    ends: Array,
    oracle: Oracle | None,
    timetable: Timetable,
    keys: Array,
) -> tuple[Array, Float[Array, " entries"]]:
    """The mean regret and its slopes, from one traced batch: the pair as it is, and at the bands' `ends`."""

    def regret(values: Array) -> Array:
        policy, market = with_vector(pair, leaves, values)
        own = oracle is not None and any(leaf.of_market for leaf in leaves)
        return mean_regret(
            (policy, market), market.clairvoyant(timetable.bounds[-1]) if own else oracle, timetable, keys
        )

    values = vector_of(pair, leaves)
    points = jnp.vstack([values, _at_ends(values, ends, jnp)])
    found = jax.lax.map(regret, points) if jax.default_backend() == "cpu" else jax.vmap(regret)(points)
    return found[0], _quotients(found[1:], ends)


def _at_ends(values: Any, ends: Any, backend: Any) -> Float[Array, "2*entries entries"]:
    """`values` with one entry moved: to every low end in turn, and then to every high end."""
    return backend.where(np.tile(np.eye(len(values), dtype=bool), (2, 1)), ends.reshape(-1, 1), values[None])


def _quotients(losses: Any, ends: Any) -> Any:
    return (losses[len(losses) // 2 :] - losses[: len(losses) // 2]).T / (ends[1] - ends[0])
