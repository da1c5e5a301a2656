"""A sale or a refusal, from its chance and the customer's luck."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

_RAREST_OUTCOME = 0.01  # bounds the derivative of an unlikely sale, and with it the variance


@jax.custom_jvp
def sell(demand: Array, luck: Array) -> Array:
    """The sale y, 0 or 1. Its derivative is dq / (2 P(y)), which is unbiased for any quadratic in y."""
    return (luck < demand).astype(demand.dtype)


@sell.defjvp
def _sell_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    demand, luck = primals
    sales = sell(demand, luck)
    chance = jnp.maximum(jnp.where(sales > 0, demand, 1 - demand), _RAREST_OUTCOME)
    # What the guard takes from the rare outcome goes to the common one, so that E[dy] stays dq.
    rare = jnp.minimum(demand, 1 - demand)
    share = jnp.where(chance > 0.5, 1 - 0.5 * jnp.minimum(rare / _RAREST_OUTCOME, 1), 0.5)
    return sales, tangents[0] * share / chance
