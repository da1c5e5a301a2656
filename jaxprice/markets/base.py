"""What the engine needs of a market, and of its clairvoyant."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.core.compiling import compiled
from jaxprice.core.component import Component
from jaxprice.markets.contexts import Contexts


class Oracle(eqx.Module):
    """The clairvoyant of eq. (1)."""

    @abc.abstractmethod
    def best(self, contexts: Float[Array, "n d"]) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
        """The price in [0, p_max] with the highest expected revenue, and that revenue."""


class BaseMarket(Component):
    """Anything that can be simulated: it gives each replication the market that it faces."""

    family: ClassVar[str] = "market"

    @abc.abstractmethod
    def for_replication(self, key: PRNGKeyArray) -> "FixedMarket": ...


class FixedMarket(BaseMarket):
    """A market that is the same in every replication."""

    if TYPE_CHECKING:
        contexts: Contexts
        p_max: Any

    @property
    def d(self) -> int:
        """The number of features."""
        return self.contexts.d

    def for_replication(self, key: PRNGKeyArray) -> "FixedMarket":
        return self

    @abc.abstractmethod
    def demand(self, contexts: Float[Array, "n d"], prices: Float[Array, " n"]) -> Float[Array, " n"]:
        """The probability of a sale."""

    @abc.abstractmethod
    def oracle(self) -> Oracle:
        """The clairvoyant; building one may cost milliseconds, so keep it."""

    def revenue(self, contexts: Float[Array, "n d"], prices: Float[Array, " n"]) -> Float[Array, " n"]:
        """R(c, p), the expected revenue."""
        return self.demand(contexts, prices) * prices

    def best_price(self, contexts: Float[Array, "n d"]) -> Float[Array, " n"]:
        """The clairvoyant's price: the global maximiser of R(c, .) on [0, p_max]."""
        return compiled_oracle(self).best(contexts)[0]

    def best_revenue(self, contexts: Float[Array, "n d"]) -> Float[Array, " n"]:
        """The clairvoyant's expected revenue."""
        return compiled_oracle(self).best(contexts)[1]


@compiled
def compiled_oracle(market: FixedMarket) -> Oracle:
    return market.oracle()
