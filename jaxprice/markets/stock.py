"""Any market under a stock: selling stops when the units are gone."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxprice.markets.oracles import Oracle
from jaxprice.markets.protocol import Best, Customers, Outcomes, Trade
from jaxprice.randomness import Streams


@dataclasses.dataclass(frozen=True)
class Stocked(Trade):
    """Its state is the units left. The market has none of its own, and its clairvoyant is the fluid bound."""

    market: Trade
    units: Int[Array, ""]

    def init(self) -> Array:
        return self.units

    def customers(self, streams: Streams, first: Array, end: Array, block: int) -> Customers:
        return self.market.customers(streams, first, end, block)

    def respond(self, state: Array, customers: Customers, prices: Array) -> tuple[Outcomes, Array]:
        outcomes, _ = self.market.respond((), customers, prices)
        wanted = (customers.valid & (outcomes.sales > 0)).astype(jnp.int32)
        in_stock = jnp.cumsum(wanted) - wanted < state
        left = jnp.maximum(state - wanted.sum(dtype=jnp.int32), 0)
        return Outcomes(*(jnp.where(in_stock, column, 0) for column in outcomes)), left

    def benchmark(self, clairvoyant: Oracle, state: Array, customers: Customers) -> Best:
        return self.market.benchmark(clairvoyant, (), customers)

    def diagnostics(self, state: Array) -> dict[str, Array]:
        return self.market.diagnostics(()) | {"stock_left": state}

    @property
    def is_ceiling(self) -> bool:
        return False
