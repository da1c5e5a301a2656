"""The clairvoyant's revenue, with its derivative in the market by the envelope theorem."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxprice.markets.oracles import Oracle

_ASIDE = 1e-3  # of the best price: well past its own rounding error


def with_slope(oracle: Oracle, market: Any, contexts: Array, rounds: Array) -> tuple[Array, Array]:
    """`oracle.best`. No derivative goes through its search, or through the price that it finds."""
    oracle, seen = _held((oracle, contexts))
    price, revenue = oracle.best(seen, rounds)
    return price, _with_slope(revenue, price, rounds, (market, contexts))


def _held(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


@eqx.filter_custom_jvp
def _with_slope(revenue: Array, price: Array, rounds: Array, setting: tuple[Any, Array]) -> Array:
    return revenue


@_with_slope.def_jvp
def _with_slope_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The derivatives just below and above the best price, mixed so that their slopes in the price cancel.

    At a smooth peak that is the envelope theorem. At a kink, as under uniform noise, either alone is wrong.
    """
    revenue, price, rounds, setting = primals

    def earnings(setting: tuple[Any, Array], prices: Array) -> Array:
        market, contexts = setting
        return (prices - market.cost) * market.demand_at(contexts, prices, rounds)

    def beside(side: int) -> tuple[Array, Array]:
        asked = price * (1 + side * _ASIDE)
        _, move = eqx.filter_jvp(
            lambda at: earnings(at, at[0].terms.nearest(asked)), (setting,), tangents[3:]
        )
        return jax.jvp(lambda prices: earnings(setting, prices), (asked,), (jnp.ones_like(asked),))[1], move

    (rising, below), (falling, above) = beside(-1), beside(1)
    rising, falling = jnp.maximum(rising, 0), jnp.maximum(-falling, 0)
    share = jnp.where(rising + falling > 0, falling / jnp.maximum(rising + falling, 1e-30), 0.5)
    return revenue, share * below + (1 - share) * above
