"""`replicate`: one whole run, as a pure function."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.compiling import compiled
from jaxprice.core.errors import InputError
from jaxprice.engine import memory
from jaxprice.engine.loop import play
from jaxprice.engine.protocol import check_horizon, check_policy_type
from jaxprice.markets.base import BaseMarket, FixedMarket, Oracle, compiled_oracle
from jaxprice.policies.base import Policy


class Run(eqx.Module):
    """Every round of one replication. `regret` is cumulative expected regret, eq. (1)."""

    contexts: Float[Array, "T d"]
    prices: Float[Array, " T"]
    sales: Bool[Array, " T"]
    regret: Float[Array, " T"]
    diagnostics: dict[str, Array]


def check_arguments(policy: Any, market: Any, horizon: Any) -> int:
    """Check what every entry to the engine takes, and return the horizon as an int."""
    check_policy_type(policy)
    checks.instance("market", market, BaseMarket, "jp.markets.get('smooth')")
    return check_horizon(horizon)


def typed_keys(name: str, keys: Any, ndim: int) -> PRNGKeyArray:
    """Keys with `ndim` axes, from `jax.random.key` or the older `jax.random.PRNGKey`."""
    if eqx.is_array(keys) and keys.dtype == jnp.uint32 and keys.shape[-1:] == (2,):
        keys = jax.random.wrap_key_data(keys)
    if not (eqx.is_array(keys) and jnp.issubdtype(keys.dtype, jax.dtypes.prng_key) and keys.ndim == ndim):
        example = (
            "one key, such as jax.random.key(0)" if ndim == 0 else "keys, such as jp.replication_keys(64)"
        )
        raise InputError(f"{name} must be {example}")
    return keys


def shared_oracle(market: BaseMarket) -> Oracle | None:
    """The clairvoyant that all replications share, or None where each has its own market."""
    return compiled_oracle(market) if isinstance(market, FixedMarket) else None


def replicate(policy: Policy, market: BaseMarket, horizon: int, key: PRNGKeyArray) -> Run:
    """Run `policy` on `market` for `horizon` rounds. Pure: jit and vmap it as you like."""
    horizon = check_arguments(policy, market, horizon)
    key = typed_keys("key", key, 0)
    if isinstance(market, FixedMarket):
        memory.require(f"a run of {horizon:,} rounds", 2 * horizon * (market.d + 4) * memory.float_bytes())
    return _replicate(policy, market, shared_oracle(market), horizon, key)


@compiled
def _replicate(
    policy: Policy, market: BaseMarket, oracle: Oracle | None, horizon: int, key: PRNGKeyArray
) -> Run:
    regret, _, diagnostics, log = play(policy, market, oracle, horizon, key, None)
    assert log is not None
    return Run(log.contexts[:horizon], log.prices[:horizon], log.sales[:horizon] > 0, regret, diagnostics)
