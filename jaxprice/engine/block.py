"""One block of customers: they get a price, and buy or not."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxprice.core.loops import scan_rows
from jaxprice.engine.customers import Customers
from jaxprice.engine.policy_calls import post_prices, record_sales
from jaxprice.markets.base import FixedMarket
from jaxprice.markets.oracles import chance_of_sale
from jaxprice.policies.protocol import Policy, Problem, Quote

_RAREST_OUTCOME = 0.01  # bounds the derivative of an unlikely sale, and with it the variance


class Shop(NamedTuple):
    """What trade changes: the policy's state, and the market's."""

    state: Any
    stock: Int[Array, ""] | None  # the units left
    failed: Bool[Array, ""]  # the policy has asked for a price that is not finite


class Served(NamedTuple):
    quote: Quote  # in margins, as the policy sees prices
    posted: Float[Array, " n"]  # as customers see them
    clipped: Bool[Array, " n"]
    earnings: Float[Array, " n"]  # expected, net of cost
    sales: Float[Array, " n"]


@jax.custom_jvp
def sell(demand: Array, reluctance: Array) -> Array:
    """The sale y, 0 or 1. Its derivative is dq / (2 P(y)), which is unbiased for any quadratic in y."""
    return (reluctance < demand).astype(demand.dtype)


@sell.defjvp
def _sell_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    demand, reluctance = primals
    sales = sell(demand, reluctance)
    chance = jnp.maximum(jnp.where(sales > 0, demand, 1 - demand), _RAREST_OUTCOME)
    # What the guard takes from the rare outcome goes to the common one, so that E[dy] stays dq.
    rare = jnp.minimum(demand, 1 - demand)
    share = jnp.where(chance > 0.5, 1 - 0.5 * jnp.minimum(rare / _RAREST_OUTCOME, 1), 0.5)
    return sales, tangents[0] * share / chance


def trade_at(
    market: FixedMarket, customers: Customers, prices: Array, stock: Array | None
) -> tuple[Array, Array, Array | None]:
    """The market's answer to posted prices: expected earnings net of cost, sales, and the stock left."""
    demand = chance_of_sale(market, customers.contexts, prices, customers.rounds)
    chex.assert_equal_shape([demand, prices])
    earnings, sales = (prices - market.cost) * demand, sell(demand, customers.reluctance)
    if stock is None:
        return earnings, sales, None
    wanted = (customers.valid & (sales > 0)).astype(jnp.int32)
    in_stock = jnp.cumsum(wanted) - wanted < stock
    left = jnp.maximum(stock - wanted.sum(dtype=jnp.int32), 0)
    return jnp.where(in_stock, earnings, 0), jnp.where(in_stock, sales, 0), left


def serve_together(
    policy: Policy, market: FixedMarket, problem: Problem, shop: Shop, customers: Customers
) -> tuple[Served, Shop]:
    contexts, valid = customers.contexts, customers.valid
    quote, posted, clipped, state = post_prices(
        policy, problem, shop.state, contexts, customers.uniforms, valid
    )
    earnings, sales, stock = trade_at(market, customers, posted, shop.stock)
    state = record_sales(policy, problem, state, contexts, quote.prices, sales, valid)
    return Served(quote, posted, clipped, earnings, sales), Shop(state, stock, shop.failed)


def serve_in_turn(
    policy: Policy, market: FixedMarket, problem: Problem, shop: Shop, customers: Customers, burst: int
) -> tuple[Served, Shop]:
    """`serve_together` on one customer at a time, so that each price can depend on the last sale."""

    def serve_one(shop: Shop, customer: Customers) -> tuple[Shop, Served]:
        return serve_together(policy, market, problem, shop, customer._replace(valid=jnp.ones(1, bool)))[::-1]

    count = customers.valid.sum(dtype=jnp.int32)
    return scan_rows(serve_one, shop, customers, count, burst=burst)[::-1]


def after_failure(served: Served, shop: Shop, valid: Bool[Array, " n"]) -> tuple[Served, Shop]:
    """From its first price that is NaN, a run posts nothing and earns nothing."""
    places = jnp.arange(len(valid), dtype=jnp.int32)
    first = jnp.where(valid & jnp.isnan(served.posted), places, len(valid)).min()
    shut = shop.failed | (places >= first)
    unsold = jnp.sum(shut & valid & (served.sales > 0), dtype=jnp.int32)
    earnings, sales = (jnp.where(shut, 0, column) for column in (served.earnings, served.sales))
    served = served._replace(posted=jnp.where(shut, jnp.nan, served.posted), earnings=earnings, sales=sales)
    stock = None if shop.stock is None else shop.stock + unsold
    return served, Shop(shop.state, stock, shop.failed | (first < len(valid)))
