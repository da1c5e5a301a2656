"""The price up to which each customer would buy, which decides a sale with no call of JAX."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxprice.markets.base import FixedMarket
from jaxprice.markets.protocol import Customers

ROUNDING = 1e-5  # in a probability: how far two programs, or two neighbouring prices, may disagree


def valuations(market: FixedMarket, customers: Customers) -> Float[Array, " n"]:
    """The highest price at which each would buy, to the last digit: bisection over the floats' bit patterns.

    It looks outside [0, p_max] only for those who buy at p_max, or refuse at 0.
    """
    zero = jnp.zeros_like(customers.luck)
    bits = 8 * zero.dtype.itemsize

    def buys(prices: Array) -> Array:
        return customers.luck < market.demand_at(customers.contexts, prices, customers.rounds)

    def rank(sizes: Array) -> Array:
        return jax.lax.bitcast_convert_type(sizes, f"int{bits}")

    def price(ranks: Array) -> Array:
        return sign * jax.lax.bitcast_convert_type(ranks, zero.dtype)

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = ends[0] + (ends[1] - ends[0]) // 2
        is_further = buys(price(middle)) != below
        return jnp.where(is_further, middle, ends[0]), jnp.where(is_further, ends[1], middle)

    top = zero + market.p_max
    above = buys(top)
    below = ~above & ~buys(zero)
    sign, endless = jnp.where(below, zero - 1, zero + 1), rank(zero + jnp.inf)
    ends = rank(jnp.where(above, top, zero)), jnp.where(above | below, endless, rank(top))
    near, far = jax.lax.fori_loop(0, bits - 1, halve, ends)
    return price(jnp.where(below | (far == endless), far, near))


def have_none(market: FixedMarket, customers: Customers, grid: Float[Array, " k"]) -> Bool[Array, " n"]:
    """Who would refuse one of these increasing prices, and yet pay a later one."""

    def margin(price: Array) -> Array:
        prices = jnp.full_like(customers.luck, price)
        return market.demand_at(customers.contexts, prices, customers.rounds) - customers.luck

    margins = jax.lax.map(margin, grid)
    return ((jax.lax.cummin(margins) < -ROUNDING) & (margins > ROUNDING)).any(axis=0)
