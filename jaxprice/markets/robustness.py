"""Markets for robustness experiments: any demand function, and a new market for each seed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.component import Constant, constant
from jaxprice.core.errors import InputError
from jaxprice.core.maximise import best_prices
from jaxprice.markets.base import BaseMarket, FixedMarket, Oracle
from jaxprice.markets.contexts import Contexts, require_contexts


class DemandMarket(FixedMarket):
    """A market with your own `function(c, p)`: the chance that one customer, c (d,), buys at price p.

    It need not follow the linear model. The clairvoyant searches the prices for every customer, which
    costs about 450 calls of the function a round.
    """

    function: Callable[[Array, Array], Array]  # type: ignore[misc]
    p_max: Constant = constant(above=0)
    contexts: Contexts

    def __check_init__(self) -> None:
        d = require_contexts(self.contexts).d
        if not callable(self.function):
            raise InputError("function must be callable, as function(context, price)")
        context, price = jax.ShapeDtypeStruct((d,), jnp.float32), jax.ShapeDtypeStruct((), jnp.float32)
        if (
            shape := jax.eval_shape(lambda c, p: jnp.asarray(self.function(c, p)), context, price).shape
        ) != ():
            raise InputError(f"function(context, price) must return one probability, got shape {shape}")

    def demand(self, contexts: Array, prices: Array) -> Array:
        contexts = jnp.asarray(contexts, float)
        prices = jnp.broadcast_to(jnp.asarray(prices, float), contexts.shape[:1])
        return jnp.clip(jax.vmap(self.function)(contexts, prices).astype(float), 0, 1)

    def oracle(self) -> "SearchOracle":
        return SearchOracle(self)


class SearchOracle(Oracle):
    market: DemandMarket

    def best(self, contexts: Array) -> tuple[Array, Array]:
        revenue = jax.vmap(lambda prices: self.market.revenue(contexts, prices))
        prices = best_prices(revenue, jnp.asarray(self.market.p_max), len(contexts))
        return prices, self.market.revenue(contexts, prices)


class RedrawnMarket(BaseMarket):
    """A new market for each replication: `draw(key)`, traced by JAX, returns one of a fixed structure.

    Every policy meets the same market in replication i.
    """

    draw: Callable[[PRNGKeyArray], Any]

    def __check_init__(self) -> None:
        if not callable(self.draw):
            raise InputError("draw must be callable, as draw(key)")

    def for_replication(self, key: PRNGKeyArray) -> FixedMarket:
        market = checks.instance("what draw returns", self.draw(key), FixedMarket, "a jp.Market")
        return jax.tree.map(lambda leaf: leaf if callable(leaf) else jnp.asarray(leaf), market)
