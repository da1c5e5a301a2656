"""The pathwise estimator: reverse mode through a replication, with `sell`'s derivative for a sale."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.compiling import compiled
from jaxprice.core.leaves import Leaf, vector_of, with_vector
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.oracles import Oracle
from jaxprice.tuning.means import Pair, mean_over_groups, outcomes


def slopes(
    pair: Pair,
    leaves: tuple[Leaf, ...],
    oracle: Oracle | None,
    timetable: Timetable,
    keys: PRNGKeyArray,
    real: Any = True,
    covers: bool = False,
) -> tuple[Float[Array, " outputs"], Float[Array, "outputs entries"]]:
    """The sum of `outcomes` over the `real` keys, and its derivative in the entries of `leaves`."""

    def total(values: Array) -> Array:
        found = outcomes(with_vector(pair, leaves, values), oracle, timetable, keys, covers)
        return jnp.where(jnp.reshape(real, (-1, 1)), found, 0).sum(axis=0)

    values = vector_of(pair, leaves)
    try:
        found, pull = jax.vjp(total, values)
        rows = (
            jax.vmap(pull)(jnp.eye(len(found)))[0] if len(found) > 1 else pull(jnp.ones_like(found))[0][None]
        )
        return found, rows
    except ValueError as error:
        # A policy's own `jax.lax.while_loop` has only a forward derivative.
        if "Reverse-mode differentiation does not work" not in str(error):
            raise
    return jax.jacfwd(lambda values: (total(values),) * 2, has_aux=True)(values)[::-1]


def _left_whole(function: Callable[..., Any]) -> Callable[..., Any]:
    """Within a derivative's rule JAX would hoist a loop's invariants, with a copy of them for every round."""
    whole = eqx.filter_custom_jvp(function)
    whole.def_jvp(functools.partial(eqx.filter_jvp, function))
    return functools.wraps(function)(lambda *arguments: whole(*arguments))


@compiled
@_left_whole
def mean_slopes(
    pair: Pair, leaves: tuple[Leaf, ...], oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray
) -> Float[Array, " entries"]:
    """Of mean regret. A gradient for each seed, not each group, would copy the weights every round."""
    return mean_over_groups(
        lambda *group: slopes(pair, leaves, oracle, timetable, *group)[1][0], timetable, keys
    )
