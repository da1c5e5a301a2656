"""Forward-mode derivatives of one replication, and running many of them on every device and host.

Hyperparameters are few, so forward mode is cheap, and it stores nothing of the loops that it crosses.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.core.errors import InputError, require_known
from jaxprice.engine import distributed
from jaxprice.engine.loop import play
from jaxprice.engine.randomness import replication_key
from jaxprice.engine.replication import shared_oracle
from jaxprice.engine.runner import Runner
from jaxprice.engine.simulation import simulate_chunks, workload
from jaxprice.markets.base import BaseMarket, Oracle
from jaxprice.policies.base import Policy


class Measured(NamedTuple):
    """Final regret and last-stage coverage (NaN if the policy keeps no interval), with their derivatives."""

    regret: Float[np.ndarray, " seeds"]
    coverage: Float[np.ndarray, " seeds"]
    d_regret: Any = None  # (seeds, parameters)
    d_coverage: Any = None


def require_gradient(policy: Policy, name: str) -> None:
    label = type(policy).__name__
    if name not in policy.differentiable:
        offered = ", ".join(policy.differentiable) or "no field"
        raise InputError(f"{name!r} has no gradient: {label}.differentiable lists {offered}")


def scalar_value(policy: Policy, name: str) -> float:
    """The value of a parameter that must be one number."""
    require_known(f"{type(policy).__name__} parameter", name, policy.parameters())
    value = getattr(policy, name)
    if not eqx.is_array_like(value) or np.ndim(value):
        raise InputError(f"{name!r} must be set to one number before it can be varied")
    return float(value)


def default_names(policy: Policy) -> list[str]:
    """The differentiable parameters, or if there are none, all real-valued ones."""
    names = policy.differentiable or [
        name for name, value in policy.parameters().items() if eqx.is_array(value)
    ]
    return [name for name in names if getattr(policy, name) is not None]


def outcome(
    policy: Policy, market: BaseMarket, oracle: Oracle | None, horizon: int, key: PRNGKeyArray
) -> Float[Array, " 2"]:
    """Final regret and last-stage coverage."""
    played = play(policy, market, oracle, horizon, key, jnp.array([horizon], jnp.int32))
    return jnp.stack([played.regret[0], played.diagnostics.get("coverage", jnp.full(1, jnp.nan))[-1]])


def outcome_and_derivatives(
    policy: Policy,
    names: Sequence[str],
    market: BaseMarket,
    oracle: Oracle | None,
    horizon: int,
    key: PRNGKeyArray,
) -> tuple[Float[Array, " 2"], tuple[Any, ...]]:
    """`outcome`, and its derivative in each named field, with a leading axis of 2."""

    def fields(tree: Policy) -> tuple[Any, ...]:
        return tuple(getattr(tree, name) for name in names)

    def at(values: tuple[Any, ...]) -> tuple[Array, Array]:
        found = outcome(eqx.tree_at(fields, policy, values), market, oracle, horizon, key)
        return found, found

    derivatives, found = jax.jacfwd(at, has_aux=True)(
        jax.tree.map(lambda x: jnp.asarray(x, float), fields(policy))
    )
    return found, derivatives


def _differentiate_replication(
    index: Array,
    policy: Policy,
    names: tuple[str, ...],
    market: BaseMarket,
    oracle: Oracle | None,
    horizon: int,
    seed: Array,
) -> Measured:
    found, derivatives = outcome_and_derivatives(
        policy, names, market, oracle, horizon, replication_key(seed, index)
    )
    return Measured(*found, *jnp.stack(derivatives, axis=1))


def measure(
    policy: Policy,
    market: BaseMarket,
    horizon: int,
    indices: np.ndarray,
    seed: int,
    names: Sequence[str] = (),
) -> Measured:
    """Those replications, with derivatives in the scalar fields `names`. Every host gets every row."""
    mine = distributed.host_share(np.asarray(indices, np.int32))
    parts = []
    if len(mine) and names:
        cost = workload(policy, market, horizon)
        runner = Runner(cost._replace(working_bytes=cost.working_bytes * (2 + len(names))), len(mine))
        arguments = (policy, tuple(names), market, shared_oracle(market), horizon, np.uint32(seed))
        parts = [rows for _, rows in runner.chunks(_differentiate_replication, arguments, mine)]
    elif len(mine):  # the simulator's own program, so that it is compiled once
        for result in simulate_chunks(policy, market, horizon, mine, seed):
            coverage = result.diagnostics.get("coverage", np.full((len(result.final), 1), np.nan))
            parts.append(Measured(result.final, coverage[:, -1]))
    rows = jax.tree.map(lambda *leaves: np.concatenate(leaves, dtype=float), *parts) if parts else None
    return distributed.gather_rows(rows)
