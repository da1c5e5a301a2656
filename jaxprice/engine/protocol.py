"""Calling a policy's methods on checked terms. The simulator and `Seller` both go through here."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.log import Log
from jaxprice.engine.randomness import Stream, stream_key
from jaxprice.policies.base import Plan, Policy, Problem, Quote

MAX_HORIZON = 2_000_000_000  # rounds are counted in int32
_SMALLEST_BLOCK, _LARGEST_BLOCK = 64, 1024


class Schedule(NamedTuple):
    """A checked plan. Stage s covers rounds `bounds[s]` to `bounds[s + 1]`, in blocks of `block`."""

    bounds: np.ndarray
    sequential: bool
    block: int
    logged_rounds: int

    @property
    def stages(self) -> int:
        return len(self.bounds) - 1

    def empty_log(self, d: int) -> Log:
        return Log.empty(self.logged_rounds, d, self.block)


def check_policy_type(policy: Any) -> Policy:
    return checks.instance("policy", policy, Policy, "jp.policies.get('lpsp')")


def check_horizon(horizon: Any) -> int:
    return checks.whole("horizon", horizon, at_most=MAX_HORIZON)


def make_schedule(policy: Policy, problem: Problem) -> Schedule:
    name = type(policy).__name__
    plan = checks.instance(
        f"what {name}.plan returns", policy.plan(problem), Plan, "jp.Plan(ends=(100, 200))"
    )
    ends = checks.array(f"{name}'s ends", plan.ends, 1)
    if checks.is_traced(ends) or (ends % 1 != 0).any() or (np.diff(ends, prepend=0) <= 0).any():
        raise InputError(f"{name}'s ends must be fixed, positive, increasing whole numbers")
    bounds = np.array([0, *ends[ends < problem.horizon], problem.horizon], dtype=np.int32)
    # Each stage pads its last block, so short stages want small blocks; long ones want fewer steps.
    wanted = np.clip(np.sqrt(64 * problem.horizon / (len(bounds) - 1)), _SMALLEST_BLOCK, _LARGEST_BLOCK)
    block = 2 ** round(float(np.log2(wanted)))
    return Schedule(bounds, bool(plan.sequential), block, int(bounds[-2]) if plan.memory else 0)


def inform(policy: Policy, market: Any) -> Policy:
    """Fill in what an informed baseline is `told` and was not given."""
    for name in policy.told:
        if getattr(policy, name) is not None:
            continue
        fact = market if name == "market" else getattr(market, name, None)
        if fact is None:
            raise InputError(f"{type(policy).__name__} must be told {name!r}; pass it as an argument")
        policy = policy.replace(**{name: fact})
    return policy


def initial_state(policy: Policy, problem: Problem) -> Any:
    def as_array(leaf: Any) -> Array:
        if not eqx.is_array_like(leaf):
            raise InputError(
                f"{type(policy).__name__}'s state may hold only arrays, not {type(leaf).__name__}"
            )
        leaf = jnp.asarray(leaf)
        return leaf if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf.astype(leaf.dtype)

    return jax.tree.map(as_array, policy.init(problem))


def _like(before: Any, after: Any, policy: Policy, method: str) -> Any:
    """`after`, once it is known to have the structure, shapes and dtypes of the state `before`."""
    source = f"{type(policy).__name__}.{method}"
    if jax.tree.structure(before) != jax.tree.structure(after):  # type: ignore[operator]
        raise InputError(f"{source} must return a state with the structure that init gave it")
    after = jax.tree.map(jnp.asarray, after)
    for (path, old), new in zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InputError(
                f"{source} changed state{jax.tree_util.keystr(path)} "
                f"from {old.dtype}{list(old.shape)} to {new.dtype}{list(new.shape)}"
            )
    return after


def post_prices(
    policy: Policy, problem: Problem, state: Any, contexts: Array, uniforms: Array, valid: Array
) -> tuple[Quote, Array, Any]:
    """The quote with its prices clipped to [0, p_max], which of them were clipped, and the new state.

    A price that is not finite becomes NaN, which flags the replication.
    """
    quote, new_state = policy.explain(problem, state, contexts, uniforms, valid)
    asked = jnp.asarray(quote.prices, uniforms.dtype)
    if asked.shape != uniforms.shape:
        raise InputError(
            f"{type(policy).__name__} must give one price a customer, {uniforms.shape}, not {asked.shape}"
        )
    outside = (asked < 0) | (asked > problem.p_max)
    prices = jnp.where(
        jnp.isfinite(asked), jnp.where(outside, jnp.clip(asked, 0, problem.p_max), asked), jnp.nan
    )
    return quote._replace(prices=prices), outside & valid, _like(state, new_state, policy, "quote")


def record_sales(
    policy: Policy, problem: Problem, state: Any, contexts: Array, prices: Array, sales: Array, valid: Array
) -> Any:
    return _like(state, policy.record(problem, state, contexts, prices, sales, valid), policy, "record")


def end_stage(
    policy: Policy,
    problem: Problem,
    schedule: Schedule,
    state: Any,
    log: Log,
    stage: Array,
    key: PRNGKeyArray,
) -> Any:
    """The state after the refit that ends `stage`; `key` is the replication's."""
    bounds = jnp.asarray(schedule.bounds)
    refit_key = jax.random.fold_in(stream_key(key, Stream.REFITS), stage)
    log = dataclasses.replace(log, start=bounds[stage], end=bounds[stage + 1], stage=stage, key=refit_key)
    if not schedule.logged_rounds:  # reading a log that was not kept must not pass for data
        log = dataclasses.replace(log, prices=log.prices + jnp.nan, sales=log.sales + jnp.nan)
    return _like(state, policy.refit(problem, state, log), policy, "refit")
