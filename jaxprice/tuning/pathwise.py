"""The pathwise estimator: reverse mode through a replication, with `sell`'s derivative for a sale."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.engine.loop import play
from jaxprice.engine.rounds import Rounds
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy

_CPU_WIDTH, _ACCELERATOR_WIDTH = 16, 256


def outcome(
    policy: Policy,
    market: BaseMarket,
    oracle: Oracle | None,
    timetable: Timetable,
    key: PRNGKeyArray,
    covers: bool,
) -> Float[Array, " outputs"]:
    """Final regret. With `covers`, last-stage coverage follows, if the policy keeps an interval."""
    played, _ = play(policy, market, oracle, timetable, key, Rounds.empty(timetable.shapes), covers)
    if "coverage" not in played.diagnostics:
        return played.regret[-1:]
    return jnp.stack([played.regret[-1], played.diagnostics["coverage"][0, timetable.stage[-1]]])


def value_and_slopes(function: Callable[[Any], Array], values: Any) -> tuple[Float[Array, " outputs"], Any]:
    """`function(values)` and its Jacobian, which has the outputs on the first axis of each leaf."""
    try:
        found, pull = jax.vjp(function, values)
        if len(found) == 1:
            return found, jax.tree.map(lambda leaf: leaf[None], pull(jnp.ones_like(found))[0])
        return found, jax.vmap(pull)(jnp.eye(len(found)))[0]
    except ValueError as error:
        # A policy's own `jax.lax.while_loop` has only a forward derivative.
        if "Reverse-mode differentiation does not work" not in str(error):
            raise
    return jax.jacfwd(lambda values: (function(values),) * 2, has_aux=True)(values)[::-1]


def side_by_side(timetable: Timetable, count: int) -> int:
    """How many of `count` replications to vmap: the fewest calls, and then the least padding."""
    on_cpu = jax.default_backend() == "cpu"
    widest = (_CPU_WIDTH if timetable.shapes.sequential else 1) if on_cpu else _ACCELERATOR_WIDTH
    return -(-count // -(-count // widest))


def over_group(function: Callable[[PRNGKeyArray], Any], keys: PRNGKeyArray) -> Any:
    """vmap, but for one key, whose data-dependent loops then stay plain loops."""
    if len(keys) > 1:
        return jax.vmap(function)(keys)
    return jax.tree.map(lambda leaf: leaf[None], function(keys[0]))


def in_groups(keys: PRNGKeyArray, width: int) -> tuple[PRNGKeyArray, Array]:
    """The keys as (groups, width), with the last repeated to fill, and which are real."""
    places = jnp.arange(-(-len(keys) // width) * width, dtype=jnp.int32).reshape(-1, width)
    return keys[jnp.minimum(places, len(keys) - 1)], places < len(keys)
