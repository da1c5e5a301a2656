"""Customers drawn before a short run, with the clairvoyant's answers, so that its program only reads them."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxprice.compiling import briefly_compiled
from jaxprice.core.numerics import put
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.opening import UNASKED, Opening
from jaxprice.markets.oracles import Oracle
from jaxprice.markets.protocol import Best, Customers, Outcomes, Trade
from jaxprice.randomness import Streams, replication_key

_BLOCK = 256
_SPARE_ROWS = 5 * _BLOCK  # a run's last block may begin at its last round


class Drawn(NamedTuple):
    """One replication's customers, with those that pad its last block."""

    contexts: Float[Array, "rows d"]
    uniforms: Float[Array, " rows"]
    luck: Float[Array, " rows"]
    best_price: Float[Array, " rows"]
    best_revenue: Float[Array, " rows"]

    def rows(self, first: Array, count: int) -> "Drawn":
        return Drawn(
            *(jax.lax.dynamic_slice_in_dim(x, first, count, allow_negative_indices=False) for x in self)
        )


class WithDrawn(NamedTuple):
    """A market that does not react, with the customers of the replication that it will be opened for."""

    market: BaseMarket
    drawn: Drawn

    def open(self, key: PRNGKeyArray, horizon: Array, _: None) -> Opening:
        opening = self.market.open(key, horizon, UNASKED)
        return dataclasses.replace(opening, trade=Replayed(opening.trade, self.drawn))


@dataclasses.dataclass(frozen=True)
class Replayed(Trade):
    """The market still answers each price, which is exact even where demand rises with it."""

    market: Trade
    drawn: Drawn

    def init(self) -> Any:
        return self.market.init()

    def customers(self, streams: Streams, first: Array, end: Array, block: int) -> Customers:
        rounds = first + jnp.arange(block, dtype=jnp.int32)
        return Customers(*self.drawn.rows(first, block)[:3], rounds < end, rounds)

    def respond(self, state: Any, customers: Customers, prices: Array) -> tuple[Outcomes, Any]:
        return self.market.respond(state, customers, prices)

    def benchmark(self, clairvoyant: Oracle, state: Any, customers: Customers) -> Best:
        return Best(*self.drawn.rows(customers.rounds[0], len(customers.rounds))[3:])

    def diagnostics(self, state: Any) -> dict[str, Array]:
        return self.market.diagnostics(state)

    @property
    def is_ceiling(self) -> bool:
        return self.market.is_ceiling


@briefly_compiled
def draw_ahead(
    market: BaseMarket,
    clairvoyant: Oracle | None,
    seed: Array,
    horizon: Array,
    replications: Int[Array, " lanes"],
    count: Array,
    rounds: Array,
    capacity: int,
) -> Drawn:
    """Columns (lanes, over `capacity`, ...), of which the first `count` lanes hold so many `rounds`."""
    blocks = (rounds + _BLOCK - 1) // _BLOCK

    def draw_lane(lane: Array, columns: Drawn) -> Drawn:
        opening = market.open(replication_key(seed, replications[lane]), horizon, clairvoyant)

        def draw_block(number: Array, columns: Drawn) -> Drawn:
            customers = opening.customers(number * _BLOCK, rounds, _BLOCK)
            return put(
                columns, lane * most + number, Drawn(*customers[:3], *opening.best(opening.init(), customers))
            )

        return jax.lax.fori_loop(jnp.int32(0), blocks, draw_block, columns)

    most, d = (capacity + _SPARE_ROWS) // _BLOCK, market.for_replication(jax.random.key(0)).d
    shape = len(replications) * most, _BLOCK
    blank = Drawn(jnp.zeros((*shape, d)), *[jnp.zeros(shape)] * 4)
    columns = jax.lax.fori_loop(jnp.int32(0), count, draw_lane, blank)
    return Drawn(*(x.reshape(len(replications), most * _BLOCK, *x.shape[2:]) for x in columns))
