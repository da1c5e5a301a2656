"""The market protocol: all that the engine asks of a market, as pure functions of its state.

    state = trade.init()
    for each block of rounds:
        customers = trade.customers(streams, first, end, block)
        customers = trade.arrive(state, customers)
        prices = the policy's, from customers.contexts
        outcomes, state = trade.respond(state, customers, prices)
        regret += trade.benchmark(clairvoyant, customers).revenue - outcomes.earnings

`FixedMarket` answers all of these from a law of contexts and a `demand`, so a new kind of market subclasses
it and overrides what differs. `Changing` and `Drifting` read the customers' `rounds`; `Stocked` and
`Replayed` wrap another market.
"""

import abc
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jaxprice.markets.oracles import Oracle
from jaxprice.randomness import Streams


class Customers(NamedTuple):
    """A block of them. The `valid` ones come first; the others are padding, and must not change a state."""

    contexts: Float[Array, "n d"]
    uniforms: Float[Array, " n"]  # the policy's randomness
    luck: Float[Array, " n"]  # uniform too; a sale happens when this is below its chance
    valid: Bool[Array, " n"]
    rounds: Int[Array, " n"]  # counted from 0


class Outcomes(NamedTuple):
    sales: Float[Array, " n"]  # what the policy learns
    earnings: Float[Array, " n"]  # expected, net of cost; what regret counts


class Best(NamedTuple):
    """The clairvoyant's price, and what it expects to earn, net of cost."""

    price: Float[Array, " n"]
    revenue: Float[Array, " n"]


class Trade(abc.ABC):
    """A market in one replication. Prices are those that customers see."""

    def init(self) -> Any:
        """The state before the first customer: a pytree of arrays whose shapes and dtypes never change."""
        return ()

    @abc.abstractmethod
    def customers(self, streams: Streams, first: Array, end: Array, block: int) -> Customers:
        """The `block` customers from round `first` on, by address alone; from round `end` on, padding."""

    def arrive(self, state: Any, customers: Customers) -> Customers:
        """Those customers as they come to the seller, given what has happened so far."""
        return customers

    @abc.abstractmethod
    def respond(self, state: Any, customers: Customers, prices: Float[Array, " n"]) -> tuple[Outcomes, Any]:
        """What comes of these prices, and the next state."""

    @abc.abstractmethod
    def benchmark(self, clairvoyant: Oracle, customers: Customers) -> Best:
        """What regret is measured against, for customers who have arrived. `clairvoyant` is built once."""

    def diagnostics(self, state: Any) -> dict[str, Array]:
        """Named numbers from the final state, which reach `Result.diagnostics`."""
        return {}

    @property
    def reacts(self) -> bool:
        """Whether customers may depend on earlier prices. If so `arrive` and `respond` get one at a time.

        If not they come in blocks, and can be drawn beforehand: for a short run, Python or Gymnasium.
        """
        return type(self).init is not Trade.init or type(self).arrive is not Trade.arrive

    @property
    def is_ceiling(self) -> bool:
        """Whether the benchmark bounds every round's earnings, and not just their total."""
        return True
