"""The customers of a block of rounds, drawn by address."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxprice.core.errors import InputError
from jaxprice.core.numerics import stored
from jaxprice.engine.envelope import Envelope
from jaxprice.engine.randomness import Stream, draw_rounds, draw_uniforms, stream_key, stream_keys
from jaxprice.markets.base import BaseMarket, FixedMarket
from jaxprice.markets.contexts import Contexts
from jaxprice.markets.oracles import Oracle


class Customers(NamedTuple):
    contexts: Float[Array, "n d"]
    uniforms: Float[Array, " n"]  # the policy's randomness
    reluctance: Float[Array, " n"]  # a sale happens when this is below the purchase probability
    valid: Bool[Array, " n"]
    rounds: Int[Array, " n"]  # counted from 0


def draw_contexts(market: FixedMarket, key: PRNGKeyArray, first: Array, block: int) -> Float[Array, "n d"]:
    """Those of the `block` customers from round `first` on."""

    def draw(law: Contexts) -> Array:
        contexts = draw_rounds(law.at_rounds, key, first, block).astype(float)
        if contexts.shape != (block, market.d):
            name = type(law).__name__
            raise InputError(
                f"{name}.sample must return shape (n, {market.d}), got rows of shape {contexts.shape[1:]}"
            )
        return contexts

    return market.arrivals(draw, first + jnp.arange(block, dtype=jnp.int32))


class Source(NamedTuple):
    """One replication's market, which draws its customers as they come."""

    market: FixedMarket
    oracle: Oracle
    context_key: PRNGKeyArray
    uniform_key: PRNGKeyArray

    @classmethod
    def of(cls, market: BaseMarket, oracle: Oracle | None, horizon: Array, key: PRNGKeyArray) -> Self:
        """`oracle` is the market's benchmark, or None to build it here."""
        drawn = market_in(market, horizon, key)
        oracle = drawn.benchmark(horizon, stream_key(key, Stream.BENCHMARK)) if oracle is None else oracle
        return cls(drawn, oracle, *stream_keys(key, Stream.CONTEXTS, Stream.UNIFORMS))

    def arrive(self, first: Array, end: Array, block: int) -> tuple[Customers, tuple[Array, Array]]:
        """As `draw_customers`, with each one's best price and its revenue."""
        customers = draw_customers(self.market, self.context_key, self.uniform_key, first, end, block)
        return customers, Envelope(self.oracle, self.market).best(customers.contexts, customers.rounds)


def market_in(market: BaseMarket, horizon: Array, key: PRNGKeyArray) -> FixedMarket:
    """The market of the replication with that key."""
    return market.for_replication(stream_key(key, Stream.MARKET)).over(horizon)


def draw_customers(
    market: FixedMarket,
    context_key: PRNGKeyArray,
    uniform_key: PRNGKeyArray,
    first: Array,
    end: Array,
    block: int,
) -> Customers:
    """The `block` customers from round `first` on; those from round `end` on are padding."""

    def draw() -> Customers:
        rounds = first + jnp.arange(block, dtype=jnp.int32)
        contexts = draw_contexts(market, context_key, first, block)
        return Customers(contexts, *draw_uniforms(uniform_key, first, block), rounds < end, rounds)

    return stored(first < end, draw)
