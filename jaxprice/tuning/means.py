"""The mean of a traced function over many replications, a few side by side at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.compiling import compiled
from jaxprice.core.numerics import KahanSum
from jaxprice.engine.loop import play
from jaxprice.engine.rounds import Rounds
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy

Pair = tuple[Policy, BaseMarket]
_CPU_WIDTH, _ACCELERATOR_WIDTH = 16, 256


def outcomes(
    pair: Pair, oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray, covers: bool
) -> Float[Array, "keys outputs"]:
    """Final regret. With `covers`, last-stage coverage follows, if the policy keeps an interval."""

    def outcome(key: PRNGKeyArray) -> Array:
        played, _ = play(*pair, oracle, timetable, key, Rounds.empty(timetable.shapes), covers)
        if "coverage" not in played.by_stage:
            return played.regret[-1:]
        return jnp.stack([played.regret[-1], played.by_stage["coverage"][0, timetable.stage[-1]]])

    return over_group(outcome, keys)


def over_group(function: Callable[[PRNGKeyArray], Any], keys: PRNGKeyArray) -> Any:
    """vmap, but for one key, whose data-dependent loops then stay plain loops."""
    if len(keys) > 1:
        return jax.vmap(function)(keys)
    return jax.tree.map(lambda leaf: leaf[None], function(keys[0]))


def in_groups(keys: PRNGKeyArray, timetable: Timetable) -> tuple[PRNGKeyArray, Array]:
    """The keys as (groups, width), with the last repeated to fill, and which are real."""
    on_cpu = jax.default_backend() == "cpu"
    widest = (_CPU_WIDTH if timetable.shapes.sequential else 1) if on_cpu else _ACCELERATOR_WIDTH
    groups = -(-len(keys) // widest)  # the fewest, and then the least padding
    places = jnp.arange(groups * -(-len(keys) // groups), dtype=jnp.int32).reshape(groups, -1)
    return keys[jnp.minimum(places, len(keys) - 1)], places < len(keys)


def mean_over_groups(
    total: Callable[[PRNGKeyArray, Array], Any], timetable: Timetable, keys: PRNGKeyArray
) -> Any:
    """The mean over keys, from `total(a group's keys, which of them are real)`."""
    groups = in_groups(keys, timetable)
    total = jax.jit(total)  # traced once for the shapes and the loop
    shapes, structure = jax.tree.flatten(jax.eval_shape(total, *(rows[0] for rows in groups)))

    def add(sums: list[KahanSum], group: Any) -> tuple[list[KahanSum], None]:
        return list(map(KahanSum.add, sums, jax.tree.leaves(total(*group)))), None

    sums, _ = jax.lax.scan(add, [KahanSum.zeros(*leaf.shape) for leaf in shapes], groups)
    return jax.tree.unflatten(structure, [one.total / len(keys) for one in sums])


@compiled
def mean_regret(pair: Pair, oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray) -> Array:
    def total(group: PRNGKeyArray, real: Array) -> Array:
        return jnp.where(real, outcomes(pair, oracle, timetable, group, False)[:, 0], 0).sum()

    return mean_over_groups(total, timetable, keys)
