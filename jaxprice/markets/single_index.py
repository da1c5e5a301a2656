"""Markets in which the features matter through one number, so that a table holds the best prices."""

import abc
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxprice.core.component import overridden
from jaxprice.core.errors import InputError
from jaxprice.core.maximise import search_finely_enough
from jaxprice.core.numerics import argmax, clamp, dot_rows, select, take
from jaxprice.core.terms import Terms
from jaxprice.markets.base import FixedMarket
from jaxprice.markets.oracles import Oracle

_NODES = 2047
_CHECKED = slice(544, 1536, 64)  # 16 nodes, within three standard deviations
_OUTLYING = 16  # interquartile ranges; one customer further out would spread the nodes too thin for the rest
_FEW_FEATURES = 8  # up to here, a written-out product is the faster
_SHORT_MENU = 4  # up to here, trying every price costs no more than reading the table


def linear_form(contexts: Any, slopes: Any, intercept: Any) -> Array:
    """intercept + c'slopes, for contexts (..., d)."""
    contexts = jnp.asarray(contexts, float)
    if contexts.shape[-1:] != (len(slopes),):
        raise InputError(f"contexts must have {len(slopes)} columns, got shape {contexts.shape}")
    slopes = jnp.expand_dims(jnp.asarray(slopes), tuple(range(1, contexts.ndim)))
    if len(slopes) > _FEW_FEATURES:
        return jnp.sum(contexts * jnp.moveaxis(slopes, 0, -1), axis=-1) + intercept
    return dot_rows(jnp.moveaxis(contexts, -1, 0), slopes) + intercept


class IndexMarket(FixedMarket):
    """Demand is `chance(p, u)`, where u = intercept + c'theta."""

    if TYPE_CHECKING:
        theta: Any
        intercept: Any
        noise: Any  # where u is a valuation

    # Whether u is in money, so that a kink in demand moves with it.
    _shifts_prices: ClassVar[bool] = False

    def __check_init__(self) -> None:
        if len(self.theta) != self.d:
            raise InputError(f"theta has {len(self.theta)} entries but the contexts have d = {self.d}")

    def index(self, contexts: Float[Any, "... d"]) -> Float[Array, "..."]:
        """u = intercept + c'theta; in the linear model, the valuation without its noise."""
        return linear_form(contexts, self.theta, self.intercept)

    @abc.abstractmethod
    def chance(self, prices: Array, index: Array) -> Array:
        """The probability of a sale, elementwise."""

    def demand(self, contexts: Any, prices: Any) -> Array:
        return self.chance(jnp.asarray(prices, float), self.index(contexts))

    def suits_table(self, terms: Terms) -> bool:
        """A subclass's own `demand` need not depend on u alone."""
        is_long = terms.menu is None or len(terms.menu) > _SHORT_MENU
        return is_long and not overridden(self, "demand", "demand_at")

    def typical_index(self) -> Float[Array, " n"]:
        return self.index(self.contexts.sample(jax.random.key(0), 512))

    def _oracle(self, terms: Terms) -> Oracle:
        if not self.suits_table(terms):
            return super()._oracle(terms)
        return IndexOracle.of(self, terms, self.typical_index())


class IndexOracle(Oracle):
    """A table of p*(u).

    The nodes are even in x / (1 + |x|), x = (u - centre) / scale, so unbounded contexts are covered.
    """

    market: IndexMarket
    terms: Terms
    centre: Float[Array, ""]
    scale: Float[Array, ""]
    nodes: Float[Array, " nodes"]
    prices: Float[Array, " nodes"]

    @classmethod
    def of(cls, market: IndexMarket, terms: Terms, typical: Float[Array, " n"]) -> Self:
        def revenue(prices: Array, columns: slice = slice(None)) -> Array:
            return (prices - terms.cost) * market.chance(prices, nodes[None, columns])

        ordered = jnp.sort(typical)
        low, high = ordered[len(typical) // 4], ordered[-len(typical) // 4]
        least_scale = jnp.asarray(1 / 8)
        if market._shifts_prices:  # a loose p_max says nothing of the size of a valuation
            least_scale = clamp(jnp.abs(low) + jnp.abs(high), market.p_max / 2**16, market.p_max / 8)
        reach = _OUTLYING * jnp.maximum(high - low, least_scale)
        typical = clamp(typical, low - reach, high + reach)
        centre, scale = typical.mean(), jnp.maximum(3 * typical.std(), least_scale)
        squashed = jnp.arange(1, _NODES + 1, dtype=float) * (2 / (_NODES + 1)) - 1
        nodes = centre + scale * squashed / (1 - jnp.abs(squashed))
        if terms.menu is None:
            prices = search_finely_enough(revenue, terms.lowest, terms.highest, _NODES, _CHECKED)[0]
        else:
            prices = take(terms.menu, argmax(revenue(terms.menu[:, None]).T))
        return cls(market, terms, centre, scale, nodes, prices)

    def best(self, contexts: Array, rounds: Array) -> tuple[Array, Array]:
        return self.at_index(self.market.index(contexts))

    def at_index(self, index: Array) -> tuple[Array, Array]:
        terms, standard = self.terms, (index - self.centre) / self.scale
        position = (standard / (1 + jnp.abs(standard)) + 1) * ((_NODES + 1) / 2) - 1
        left = clamp(position, 0, _NODES - 2).astype(jnp.int32)
        past_left, past_right = index - take(self.nodes, left), index - take(self.nodes, left + 1)
        sides = take(self.prices, left), take(self.prices, left + 1)
        between = sides[0] + (sides[1] - sides[0]) * past_left / (past_left - past_right)
        if self.market._shifts_prices and terms.menu is None:
            sides = terms.nearest(sides[0] + past_left), terms.nearest(sides[1] + past_right)

        def scored(price: Array) -> tuple[Array, Array]:
            return price, (price - terms.cost) * self.market.chance(price, index)

        # Where p* jumps from one peak to another, interpolation lands in the valley: try both sides too.
        best = scored(terms.nearest(between))
        for side in map(scored, sides):
            best = select(side[1] > best[1], side, best)
        return best
