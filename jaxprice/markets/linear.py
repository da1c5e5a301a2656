"""The paper's market (section 2): valuation = intercept + c'theta + noise."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core import checks
from jaxprice.core.component import Constant, constant
from jaxprice.core.errors import InputError
from jaxprice.core.maximise import best_prices
from jaxprice.core.numerics import clamp, select, take
from jaxprice.markets.assumptions import AssumptionReport, check_assumptions
from jaxprice.markets.base import FixedMarket, Oracle
from jaxprice.markets.contexts import Contexts, require_contexts
from jaxprice.markets.noise import Noise, require_noise

_NODES = 2047


class Market(FixedMarket):
    """A customer with features c buys at price p with probability g(p - intercept - c'theta)."""

    theta: Any  # type: ignore[misc]
    intercept: Constant = constant()
    p_max: Constant = constant(above=0)
    contexts: Contexts
    noise: Noise  # type: ignore[misc]

    def __init__(
        self, theta: Any, intercept: Any = 0.0, *, p_max: Any, contexts: Contexts, noise: Noise
    ) -> None:
        self.theta = checks.array("theta", theta, 1)
        self.intercept = intercept
        self.p_max = p_max
        self.contexts = require_contexts(contexts)
        self.noise = require_noise(noise)
        if len(self.theta) != contexts.d:
            raise InputError(f"theta has {len(self.theta)} entries but the contexts have d = {contexts.d}")

    def index(self, contexts: Float[Array, "... d"]) -> Float[Array, "..."]:
        """u = intercept + c'theta, the valuation without its noise."""
        contexts = jnp.asarray(contexts, float)
        if contexts.shape[-1:] != (self.d,):
            raise InputError(f"contexts must have {self.d} columns, got shape {contexts.shape}")
        return jnp.sum(contexts * jnp.broadcast_to(self.theta, contexts.shape), axis=-1) + self.intercept

    def demand(self, contexts: Array, prices: Array) -> Array:
        return self.noise.tail(jnp.asarray(prices, float) - self.index(contexts))

    def oracle(self) -> "IndexOracle":
        typical = self.index(self.contexts.sample(jax.random.key(0), 512))
        p_max = jnp.asarray(self.p_max)
        centre, scale = typical.mean(), jnp.maximum(3 * typical.std(), p_max / 8)
        squashed = jnp.linspace(-1, 1, _NODES + 2)[1:-1]
        nodes = centre + scale * squashed / (1 - jnp.abs(squashed))
        prices = best_prices(lambda prices: prices * self.noise.tail(prices - nodes[None]), p_max, _NODES)
        return IndexOracle(self, centre, scale, nodes, prices)

    def check(self) -> AssumptionReport:
        """Say which of Assumptions 1 to 4 hold, and estimate sigma_r and L_r."""
        return check_assumptions(self)


class IndexOracle(Oracle):
    """The best price depends on the context through u alone, so a table of p*(u) serves.

    The nodes are even in x / (1 + |x|), x = (u - centre) / scale, so unbounded contexts are covered.
    """

    market: Market
    centre: Float[Array, ""]
    scale: Float[Array, ""]
    nodes: Float[Array, " nodes"]
    prices: Float[Array, " nodes"]

    def best(self, contexts: Array) -> tuple[Array, Array]:
        index = self.market.index(contexts)
        standard = (index - self.centre) / self.scale
        position = (standard / (1 + jnp.abs(standard)) + 1) * ((_NODES + 1) / 2) - 1
        left = clamp(position, 0, _NODES - 2).astype(jnp.int32)
        past_left, past_right = index - take(self.nodes, left), index - take(self.nodes, left + 1)
        left_price, right_price = take(self.prices, left), take(self.prices, left + 1)
        between = left_price + (right_price - left_price) * past_left / (past_left - past_right)

        def scored(price: Array) -> tuple[Array, Array]:
            price = clamp(price, 0, self.market.p_max)
            return price, price * self.market.noise.tail(price - index)

        # Where p* jumps from one peak to another, interpolation lands in the valley: try both sides too.
        best = scored(between)
        for side in (scored(left_price + past_left), scored(right_price + past_right)):
            best = select(side[1] > best[1], side, best)
        return best
