"""One block of customers: they arrive, get a price, buy or not, and the prices are scored."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxprice.core.errors import InputError
from jaxprice.core.numerics import step, zeros_like_shapes
from jaxprice.engine.protocol import post_prices, record_sales
from jaxprice.engine.randomness import draw_rounds, draw_uniforms
from jaxprice.markets.base import FixedMarket, Oracle
from jaxprice.policies.base import Policy, Problem, Quote

_COVERAGE_BANDWIDTH = 0.15  # of the interval: how near an end p* must be to move coverage's derivative
_RAREST_OUTCOME = 0.01  # bounds the derivative of an unlikely sale, and with it the variance


class Customers(NamedTuple):
    contexts: Float[Array, "n d"]
    uniforms: Float[Array, " n"]  # the policy's randomness
    reluctance: Float[Array, " n"]  # a sale happens when this is below the purchase probability
    valid: Bool[Array, " n"]


class Served(NamedTuple):
    quote: Quote
    clipped: Bool[Array, " n"]
    demand: Float[Array, " n"]
    sales: Float[Array, " n"]


def draw_customers(
    market: FixedMarket,
    context_key: PRNGKeyArray,
    uniform_key: PRNGKeyArray,
    first: Array,
    end: Array,
    block: int,
) -> Customers:
    """The `block` customers from round `first` on; those from round `end` on are padding."""

    @jax.jit  # traced once for the shapes and the draw
    def draw() -> Customers:
        contexts = draw_rounds(market.contexts.at_rounds, context_key, first, block).astype(float)
        if contexts.shape != (block, market.d):
            name = type(market.contexts).__name__
            raise InputError(
                f"{name}.sample must return shape (n, {market.d}), got rows of shape {contexts.shape[1:]}"
            )
        valid = first + jnp.arange(block, dtype=jnp.int32) < end
        return Customers(contexts, *draw_uniforms(uniform_key, first, block), valid)

    # On a CPU, XLA would repeat the draw's arithmetic, unvectorised, in all that read it. A branch stores it.
    def stored() -> Customers:
        return jax.lax.cond(first < end, draw, lambda: zeros_like_shapes(jax.eval_shape(draw)))

    return jax.lax.platform_dependent(cpu=stored, default=draw)


@jax.custom_jvp
def sell(demand: Array, reluctance: Array) -> Array:
    """The sale y, 0 or 1. Its derivative is dq / (2 P(y)), which is unbiased for any quadratic in y."""
    return (reluctance < demand).astype(demand.dtype)


@sell.defjvp
def _sell_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    demand, reluctance = primals
    sales = sell(demand, reluctance)
    chance = jnp.maximum(jnp.where(sales > 0, demand, 1 - demand), _RAREST_OUTCOME)
    # What the guard takes from the rare outcome goes to the common one, so that E[dy] stays dq.
    rare = jnp.minimum(demand, 1 - demand)
    share = jnp.where(chance > 0.5, 1 - 0.5 * jnp.minimum(rare / _RAREST_OUTCOME, 1), 0.5)
    return sales, tangents[0] * share / chance


def serve_together(
    policy: Policy, market: FixedMarket, problem: Problem, state: Any, customers: Customers
) -> tuple[Served, Any]:
    contexts, uniforms, reluctance, valid = customers
    quote, clipped, state = post_prices(policy, problem, state, contexts, uniforms, valid)
    demand = market.demand(contexts, quote.prices)
    chex.assert_equal_shape([demand, quote.prices])
    sales = sell(demand, reluctance)
    state = record_sales(policy, problem, state, contexts, quote.prices, sales, valid)
    return Served(quote, clipped, demand, sales), state


def serve_in_turn(
    policy: Policy, market: FixedMarket, problem: Problem, state: Any, customers: Customers
) -> tuple[Served, Any]:
    """`serve_together` on one customer at a time, so that each price can depend on the last sale."""

    @jax.jit  # traced once for the shapes and the loop
    def serve_one(row: Array, state: Any) -> tuple[Served, Any]:
        one = jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, row, 1, allow_negative_indices=False), customers
        )
        return serve_together(policy, market, problem, state, one._replace(valid=jnp.ones(1, bool)))

    def advance(row: Array, carry: tuple[Served, Any]) -> tuple[Served, Any]:
        one, state = serve_one(row, carry[1])
        return jax.tree.map(
            lambda rows, new: jax.lax.dynamic_update_slice_in_dim(rows, new, row, 0), carry[0], one
        ), state

    blank = zeros_like_shapes(jax.eval_shape(serve_one, jnp.int32(0), state)[0])
    blank = jax.tree.map(lambda one: jnp.broadcast_to(one, customers.valid.shape), blank)
    return jax.lax.fori_loop(jnp.int32(0), customers.valid.sum(dtype=jnp.int32), advance, (blank, state))


class Score(NamedTuple):
    regret: Float[Array, " n"]  # eq. (1)'s summand; not clamped at zero
    revenue: Float[Array, " n"]
    means: dict[str, Array]  # (n,) each, to be averaged over a stage
    totals: dict[str, Array]  # (n,) each, to be summed over a stage


def score(oracle: Oracle, customers: Customers, served: Served) -> Score:
    quote = served.quote
    best_price, best_revenue = oracle.best(customers.contexts)
    regret = best_revenue - quote.prices * served.demand
    means = {}
    if quote.interval is not None:
        lower, upper = quote.interval
        reach = _COVERAGE_BANDWIDTH * jax.lax.stop_gradient(upper - lower) + 1e-12 * best_price + 1e-20
        covered = step((best_price - lower) / reach) * step((upper - best_price) / reach)
        means = {"width": upper - lower, "coverage": covered}
    totals = {f"regret_{name}": jnp.where(mask, regret, 0) for name, mask in (quote.purposes or {}).items()}
    scored = Score(regret, quote.prices * served.sales, means, totals)
    return jax.tree.map(lambda values: jnp.where(customers.valid, values, 0), scored)
