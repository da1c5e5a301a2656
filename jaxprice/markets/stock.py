"""Any market under a stock: selling stops when the units are gone."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxprice.markets.oracles import Oracle
from jaxprice.markets.protocol import Best, Customers, Outcomes, Trade
from jaxprice.randomness import Streams


@dataclasses.dataclass(frozen=True)
class Stocked(Trade):
    """Its state is the units left, and the market's own. Its clairvoyant is the fluid bound."""

    market: Trade
    units: Int[Array, ""]

    def init(self) -> tuple[Array, Any]:
        return self.units, self.market.init()

    def customers(self, streams: Streams, first: Array, end: Array, block: int) -> Customers:
        return self.market.customers(streams, first, end, block)

    def arrive(self, state: Any, customers: Customers) -> Customers:
        return self.market.arrive(state[1], customers)

    def respond(self, state: Any, customers: Customers, prices: Array) -> tuple[Outcomes, Any]:
        left, (outcomes, own) = state[0], self.market.respond(state[1], customers, prices)
        wanted = (customers.valid & (outcomes.sales > 0)).astype(jnp.int32)
        in_stock = jnp.cumsum(wanted) - wanted < left
        left = jnp.maximum(left - wanted.sum(dtype=jnp.int32), 0)
        return Outcomes(*(jnp.where(in_stock, column, 0) for column in outcomes)), (left, own)

    def benchmark(self, clairvoyant: Oracle, customers: Customers) -> Best:
        return self.market.benchmark(clairvoyant, customers)

    def diagnostics(self, state: Any) -> dict[str, Array]:
        return self.market.diagnostics(state[1]) | {"stock_left": state[0]}

    @property
    def reacts(self) -> bool:
        return self.market.reacts

    @property
    def is_ceiling(self) -> bool:
        return False
