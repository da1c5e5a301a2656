"""Calling a policy's methods on checked terms. Both drivers go through here."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.log import Log
from jaxprice.core.terms import Stock, Terms, share_of
from jaxprice.core.threefry import fold_in
from jaxprice.engine.randomness import Stream, stream_key
from jaxprice.policies.baselines import Clairvoyant
from jaxprice.policies.protocol import Policy, Problem, Quote, RoundPolicy
from jaxprice.policies.python import PythonPolicy, has_python_methods

_TRACED_BLOCK = 64


def check_policy_type(policy: Any, *, traced: bool = True) -> Policy:
    """With `traced`, the caller needs a policy that JAX can trace."""
    if not isinstance(policy, Policy) and has_python_methods(policy):
        name = (policy if isinstance(policy, type) else type(policy)).__name__
        raise InputError(f"policy must be a Policy; for plain Python, pass jp.PythonPolicy({name})")
    if traced and isinstance(policy, PythonPolicy):
        policy.quote()
    return checks.instance("policy", policy, Policy, "jp.policies.get('lpsp')")


def inform(policy: Policy, market: Any, oracle: Any = None) -> Policy:
    """Fill in what an informed baseline is `told` and was not given. The clairvoyant gets `oracle` too."""
    shares_oracle = isinstance(policy, Clairvoyant) and policy.market is None
    for name in policy.told:
        if getattr(policy, name) is not None:
            continue
        fact = market if name == "market" else getattr(market, name, None)
        if fact is None:
            raise InputError(f"{type(policy).__name__} must be told {name!r}; pass it as an argument")
        policy = policy.replace(**{name: fact})
    return policy.sharing(oracle) if shares_oracle else policy  # type: ignore[attr-defined]


def pose(problem: Problem, offer: Any, horizon: Any) -> Problem:
    """`problem` under the p_max and terms of trade of `offer`, a market or the like, at that `horizon`."""
    terms = Terms.of(offer.p_max, offer.cost, offer.p_min, offer.menu)
    rounds = jnp.asarray(horizon, jnp.int32)
    stock = None if offer.stock is None else Stock(share_of(offer.stock, rounds), rounds)
    return dataclasses.replace(problem, p_max=offer.p_max - terms.cost, _terms=terms, stock=stock)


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
) -> tuple[Quote, Array, Array, Any]:
    """The quote with allowed margins, its prices for customers, which lay outside [0, p_max], and the state.

    A price that is not finite becomes NaN, which flags the replication.
    """
    quote, new_state = policy.explain(problem, state, contexts, uniforms, valid)
    asked = jnp.asarray(quote.prices, uniforms.dtype)
    if asked.shape != uniforms.shape:
        raise InputError(
            f"{type(policy).__name__} must give one price a customer, {uniforms.shape}, not {asked.shape}"
        )
    outside = (asked < 0) | (asked > problem.p_max)
    posted = jnp.where(jnp.isfinite(asked), problem.terms.nearest(asked + problem.cost), jnp.nan)
    new_state = _like(state, new_state, policy, "quote")
    return quote._replace(prices=posted - problem.cost), posted, outside & valid, new_state


def record_sales(
    policy: Policy, problem: Problem, state: Any, contexts: Array, prices: Array, sales: Array, valid: Array
) -> Any:
    return _like(state, policy.record(problem, state, contexts, prices, sales, valid), policy, "record")


def end_stage(policy: Policy, problem: Problem, state: Any, log: Log, key: PRNGKeyArray) -> Any:
    """The state after the refit that ends the log's stage; `key` is the replication's."""
    assert log.stage is not None
    log = dataclasses.replace(log, key=fold_in(stream_key(key, Stream.REFITS), log.stage))
    return _like(state, policy.refit(problem, state, log), policy, "refit")


def own_diagnostics(policy: Policy, problem: Problem, state: Any) -> dict[str, Array]:
    return {name: jnp.asarray(value) for name, value in policy.diagnostics(problem, state).items()}


def every_call(
    policy: Policy, problem: Problem, sequential: bool, refits: bool, logged: int
) -> Iterator[tuple[str, Callable[..., Any], tuple[Any, ...]]]:
    """Each call that a run makes of the policy: the method's name, and a function with its arguments."""
    rows, told = 1 if sequential else _TRACED_BLOCK, (policy, problem, initial_state(policy, problem))
    contexts, column, valid = jnp.zeros((rows, problem.d)), jnp.zeros(rows), jnp.ones(rows, bool)
    quote, record = ("price", "update") if isinstance(policy, RoundPolicy) else ("quote", "record")

    def post(*arguments: Any) -> Any:
        quoted, _, outside, state = post_prices(*arguments)
        return quoted, outside, jax.tree.leaves(state)

    yield "init", initial_state, (policy, problem)
    yield quote, post, (*told, contexts, column, valid)
    yield record, record_sales, (*told, contexts, column, column, valid)
    if refits:
        size, number = logged + _TRACED_BLOCK, jnp.int32(0)
        columns = jnp.zeros((size, problem.d)), jnp.zeros(size), jnp.zeros(size)
        yield (
            "refit",
            end_stage,
            (*told, Log(*columns, number, number, _TRACED_BLOCK, number), jax.random.key(0)),
        )
    yield "diagnostics", own_diagnostics, told
