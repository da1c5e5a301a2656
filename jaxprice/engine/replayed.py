"""Customers drawn before a short run, with the clairvoyant's answers, so that its program only reads them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.compiling import briefly_compiled
from jaxprice.core.numerics import put
from jaxprice.engine.customers import Customers, Source
from jaxprice.engine.randomness import replication_key
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import Oracle

BLOCK = 256
SPARE_ROWS = 5 * BLOCK  # a run's last block may begin at its last round


class Replayed(NamedTuple):
    """One replication's customers, with those that pad its last block."""

    contexts: Float[Array, "rows d"]
    uniforms: Float[Array, " rows"]
    reluctance: Float[Array, " rows"]
    best_price: Float[Array, " rows"]
    best_revenue: Float[Array, " rows"]

    def arrive(self, first: Array, end: Array, block: int) -> tuple[Customers, tuple[Array, Array]]:
        """As `Source.arrive`."""
        rows = Replayed(
            *(jax.lax.dynamic_slice_in_dim(x, first, block, allow_negative_indices=False) for x in self)
        )
        rounds = first + jnp.arange(block, dtype=jnp.int32)
        return Customers(*rows[:3], rounds < end, rounds), (rows.best_price, rows.best_revenue)


@briefly_compiled
def draw_ahead(
    market: BaseMarket,
    oracle: Oracle | None,
    seed: Array,
    horizon: Array,
    replications: Int[Array, " lanes"],
    count: Array,
    rounds: Array,
    capacity: int,
) -> Replayed:
    """Columns (lanes, capacity + SPARE_ROWS, ...), of which the first `count` lanes hold so many `rounds`."""
    blocks = (rounds + BLOCK - 1) // BLOCK

    def draw_lane(lane: Array, columns: Replayed) -> Replayed:
        source = Source.of(market, oracle, horizon, replication_key(seed, replications[lane]))

        def draw_block(number: Array, columns: Replayed) -> Replayed:
            customers, best = source.arrive(number * BLOCK, rounds, BLOCK)
            return put(columns, lane * most + number, Replayed(*customers[:3], *best))

        return jax.lax.fori_loop(jnp.int32(0), blocks, draw_block, columns)

    most, d = (capacity + SPARE_ROWS) // BLOCK, market.for_replication(jax.random.key(0)).d
    shape = len(replications) * most, BLOCK
    blank = Replayed(jnp.zeros((*shape, d)), *[jnp.zeros(shape)] * 4)
    columns = jax.lax.fori_loop(jnp.int32(0), count, draw_lane, blank)
    return Replayed(*(x.reshape(len(replications), most * BLOCK, *x.shape[2:]) for x in columns))
