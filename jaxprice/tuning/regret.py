"""`expected_regret`: the simulator's mean regret, as a function that JAX can differentiate."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxprice.compiling import compiled
from jaxprice.core.checks import is_traced
from jaxprice.core.errors import InputError
from jaxprice.core.leaves import Leaf, split, values_of, with_values
from jaxprice.core.numerics import KahanSum
from jaxprice.engine.behaviour import as_it_is_now
from jaxprice.engine.replication import check_arguments, lone_timetable, shared_oracle, typed_keys
from jaxprice.engine.smoothness import choose_estimator, perturbed, rejoined, require_gradients
from jaxprice.engine.timetable import Timetable
from jaxprice.markets import DemandMarket, RedrawnMarket
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy
from jaxprice.tuning import paired, pathwise

Pair = tuple[Policy, BaseMarket]


def expected_regret(
    policy: Policy, market: BaseMarket, horizon: int, keys: PRNGKeyArray, estimator: str | None = None
) -> Float[Array, ""]:
    """The mean over `keys` (seeds,) of `replicate`'s final regret, eq. (1).

    `jax.grad`, `jvp`, `jit` and `vmap` work on it, in the policy's real fields and the market's. The
    derivative is an estimate of the derivative of the expectation; one that does not exist is an error.

    estimator: "pathwise" (reverse mode, for smooth policies) or "paired" (differences on the same
        customers, for any). None is the policy's own choice, or "paired" under a menu or a stock.
    """
    horizon = check_arguments(policy, market, horizon)
    keys = typed_keys("keys", keys, 1)
    if not len(keys):
        raise InputError("keys must hold at least one key")
    market = _with_closures_as_leaves(market)
    arrays, static = eqx.partition((policy, market), eqx.is_array)
    with as_it_is_now(policy, market, horizon):
        return _expected_regret(static, horizon, choose_estimator(policy, [market], estimator), arrays, keys)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _expected_regret(static: Any, horizon: int, estimator: str, arrays: Any, keys: PRNGKeyArray) -> Array:
    pair = rejoined(arrays, static)
    return _mean_regret(pair, shared_oracle(pair[1], horizon), _timetable(pair, horizon), keys)


def _timetable(pair: Pair, horizon: int) -> Timetable:
    return lone_timetable(*pair, horizon, keep_rounds=False, spare=True)


def _expected_regret_jvp(static: Any, horizon: int, estimator: str, primals: Any, tangents: Any) -> Any:
    arrays, keys = primals
    pair, moves = rejoined(arrays, static), eqx.combine(tangents[0], static)
    leaves = tuple(perturbed(pair, moves))
    require_gradients(*pair, horizon, leaves, estimator)
    setting = shared_oracle(pair[1], horizon), _timetable(pair, horizon), keys
    if leaves and estimator == "paired":
        value, slopes = _paired_slopes(pair, leaves, paired.band_ends(pair, leaves, horizon), *setting)
    else:
        # The value comes from the ordinary program, whose rounding the differentiated one need not share.
        value = _expected_regret(static, horizon, estimator, arrays, keys)
        slopes = _pathwise_slopes(pair, leaves, *setting) if leaves else []
    terms = zip(slopes, values_of(moves, leaves), strict=True)
    return value, sum(
        (jnp.sum(slope * move.astype(slope.dtype)) for slope, move in terms), jnp.zeros_like(value)
    )


_expected_regret.defjvp(_expected_regret_jvp, symbolic_zeros=True)


def _mean_over_groups(
    total: Callable[[PRNGKeyArray, Array], Any], timetable: Timetable, keys: PRNGKeyArray
) -> Any:
    """The mean over keys, from `total(a group's keys, which of them are real)`."""
    groups = pathwise.in_groups(keys, pathwise.side_by_side(timetable, len(keys)))
    total = jax.jit(total)  # traced once for the shapes and the loop
    shapes, structure = jax.tree.flatten(jax.eval_shape(total, *(rows[0] for rows in groups)))

    def add(sums: list[KahanSum], group: Any) -> tuple[list[KahanSum], None]:
        return list(map(KahanSum.add, sums, jax.tree.leaves(total(*group)))), None

    sums, _ = jax.lax.scan(add, [KahanSum.zeros(*leaf.shape) for leaf in shapes], groups)
    return jax.tree.unflatten(structure, [one.total / len(keys) for one in sums])


def _total_regret(
    pair: Pair, oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray, real: Array
) -> Array:
    regrets = pathwise.over_group(lambda key: pathwise.outcome(*pair, oracle, timetable, key, False), keys)
    return jnp.where(real[:, None], regrets, 0).sum(axis=0)


@compiled
def _mean_regret(pair: Pair, oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray) -> Array:
    return _mean_over_groups(functools.partial(_total_regret, pair, oracle, timetable), timetable, keys)[0]


def _left_whole(function: Callable[..., Any]) -> Callable[..., Any]:
    """Within a derivative's rule JAX would hoist a loop's invariants, with a copy of them for every round."""
    whole = eqx.filter_custom_jvp(function)
    whole.def_jvp(functools.partial(eqx.filter_jvp, function))
    return functools.wraps(function)(lambda *arguments: whole(*arguments))


@compiled
@_left_whole
def _pathwise_slopes(
    pair: Pair, leaves: tuple[Leaf, ...], oracle: Oracle | None, timetable: Timetable, keys: PRNGKeyArray
) -> list[Array]:
    # The gradient of a group's sum: one for each seed would cost a copy of the weights every round.
    def total(*group: Array) -> list[Array]:
        def regret(values: list[Array]) -> Array:
            return _total_regret(with_values(pair, leaves, values), oracle, timetable, *group)

        return [slope[0] for slope in pathwise.value_and_slopes(regret, values_of(pair, leaves))[1]]

    return _mean_over_groups(total, timetable, keys)


@compiled
def _paired_slopes(
    pair: Pair,
    leaves: tuple[Leaf, ...],
    ends: Array,
    oracle: Oracle | None,
    timetable: Timetable,
    keys: PRNGKeyArray,
) -> tuple[Array, list[Array]]:
    """The mean regret and its slopes, from one batch: the pair as it is, and at each end of each band."""

    def regret(change: tuple[Array, Array]) -> Array:
        policy, market = paired.moved(pair, leaves, *change)
        own = oracle is not None and any(leaf.of_market for leaf in leaves)
        benchmark = market.clairvoyant(timetable.bounds[-1]) if own else oracle
        return _mean_regret((policy, market), benchmark, timetable, keys)

    entries = jnp.arange(ends.shape[1], dtype=jnp.int32)
    changes = jnp.concatenate([entries[:1] - 1, entries, entries]), jnp.append(ends[0, 0], ends)
    found = jax.lax.map(regret, changes) if jax.default_backend() == "cpu" else jax.vmap(regret)(changes)
    low, high = found[1:].reshape(ends.shape)
    return found[0], split((high - low) / (ends[1] - ends[0]), leaves)


def _with_closures_as_leaves(market: Any) -> BaseMarket:
    """Traced values that a market's function closes over become leaves, which a custom derivative sees."""
    if isinstance(market, RedrawnMarket) and inspect.isfunction(market.draw):
        converted = eqx.filter_closure_convert(market.draw, jax.random.key(0))
        return market._with(draw=converted) if is_traced(converted) else market
    if isinstance(market, DemandMarket) and inspect.isfunction(market.function):
        row = jnp.zeros(market.d), jnp.zeros(()), jnp.int32(0)
        if is_traced(converted := eqx.filter_closure_convert(lambda *row: market._chance(*row), *row)):
            return market._with(function=_Converted(converted))
    return market


class _Converted(eqx.Module):
    closure: Any

    def __call__(self, context: Array, price: Array, number: Array) -> Array:
        return self.closure(context, price, number)
