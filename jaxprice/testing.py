"""The contract that every policy must keep, as a check to call from your own tests."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxprice import markets
from jaxprice.core.log import Log
from jaxprice.engine import protocol
from jaxprice.engine.randomness import replication_keys
from jaxprice.engine.replication import Run, check_arguments, replicate
from jaxprice.markets.base import BaseMarket, FixedMarket
from jaxprice.policies.base import Policy, Problem

__all__ = ["check_policy"]

# Sums taken in another order differ in the last digit, which can tip a choice between two close prices.
_PRICE_TOLERANCE, _TIPPED_SHARE = 1e-4, 0.01


def check_policy(policy: Policy, market: BaseMarket | None = None, horizon: int = 1000) -> None:
    """Raise AssertionError, naming the breach, unless `policy` keeps the contract on `market` (`smooth`).

    - It runs under jit and vmap, for `horizon` rounds and for a single one.
    - Its prices are finite and lie in [0, p_max] before the engine clips them.
    - A rebuilt copy with other values of its hyperparameters is not traced again.
    - It does not look ahead: padding, in a block or in the log, changes no price; nor does serving the
      customers one at a time, so no price depends on later customers or on sales that the plan hides.

    Choose a horizon that reaches every phase of the policy. The check compiles it three times.
    """
    market = markets.get("smooth") if market is None else market
    horizon = check_arguments(policy, market, horizon)
    _check_runs(policy, market, horizon)
    with _breach(policy, "fails at a horizon of 1"):
        run = replicate(policy, market, 1, jax.random.key(0))
    _check_prices(policy, run, 1)
    _check_no_look_ahead(policy, market.for_replication(jax.random.key(0)), horizon)


def _require(holds: Any, policy: Policy, breach: str) -> None:
    if not holds:
        raise AssertionError(f"{type(policy).__name__} {breach}")


@contextlib.contextmanager
def _breach(policy: Policy, breach: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise AssertionError(f"{type(policy).__name__} {breach}: {cause}") from error


def _check_prices(policy: Policy, run: Run, horizon: int) -> None:
    where = f"at a horizon of {horizon:,}"
    _require(np.isfinite(run.prices).all(), policy, f"posts prices that are not finite {where}")
    _require(not np.any(run.diagnostics["clipped"]), policy, f"asks for prices outside [0, p_max] {where}")


def _check_runs(policy: Policy, market: BaseMarket, horizon: int) -> None:
    traces: list[Any] = []

    @eqx.filter_jit
    def run_all(policy: Policy, market: BaseMarket, keys: jax.Array) -> Run:
        traces.append(None)
        return jax.vmap(lambda key: replicate(policy, market, horizon, key))(keys)

    def nudge(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return leaf * 0.99 if leaf else 0.01
        return leaf * 0.99 if eqx.is_inexact_array(leaf) else leaf

    with _breach(policy, "does not run under jit and vmap"):
        runs = run_all(policy, market, replication_keys(3))
    _check_prices(policy, runs, horizon)

    copy = policy
    with contextlib.suppress(AttributeError):  # a constructor that does not keep its arguments
        copy = policy.replace()
    with _breach(policy, "does not run with other values of its hyperparameters"):
        run_all(jax.tree.map(nudge, copy), market, replication_keys(3, seed=1))
    _require(
        len(traces) == 1,
        policy,
        "is traced again for a copy with new values: declare numbers with jp.constant or jp.setting, "
        "and build functions and optimisers inside its methods",
    )


def _check_no_look_ahead(policy: Policy, market: FixedMarket, horizon: int) -> None:
    rehearsal = _Rehearsal(policy, market, horizon)
    block = 1 if rehearsal.schedule.sequential else rehearsal.schedule.block
    prices, sales = rehearsal.play(block, padding=0)

    def changed(size: int, padding: int) -> np.ndarray:
        again, _ = rehearsal.play(size, padding, history=(prices, sales))
        return ~(np.abs(again - prices) <= _PRICE_TOLERANCE * float(market.p_max))

    _require(
        not changed(block, padding=1).any(),
        policy,
        "looks ahead: its prices depend on padding, the rows of a block or of the log that are not `valid`",
    )
    _require(
        block == 1 or changed(1, padding=0).mean() <= _TIPPED_SHARE,
        policy,
        "looks ahead: its prices change when customers come one at a time, so they depend on later "
        "customers in the block, or on sales since the last refit without Plan(sequential=True)",
    )


class _Rehearsal:
    """The engine's loop on the host, where the test chooses the size of a block and what pads it."""

    def __init__(self, policy: Policy, market: FixedMarket, horizon: int) -> None:
        policy = protocol.inform(policy, market)
        problem = Problem(market.d, jnp.asarray(market.p_max), horizon)
        self.schedule = protocol.make_schedule(policy, problem)
        self.rows = 1 if self.schedule.sequential else self.schedule.block
        self.p_max = float(market.p_max)
        self.contexts = np.asarray(
            jax.jit(lambda key: market.contexts.sample(key, horizon))(jax.random.key(1))
        )
        self.uniforms, self.reluctance = np.random.default_rng(2).random((2, horizon))
        self.start = jax.jit(lambda: protocol.initial_state(policy, problem))()
        self.quote = jax.jit(functools.partial(protocol.post_prices, policy, problem))
        self.record = jax.jit(functools.partial(protocol.record_sales, policy, problem))
        self.refit = jax.jit(functools.partial(protocol.end_stage, policy, problem, self.schedule))
        self.demand = jax.jit(lambda contexts, prices: market.demand(contexts, prices))

    def play(
        self, size: int, padding: int, history: tuple[np.ndarray, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The prices asked, `size` customers at a time, and the sales; `padding` seeds the unused rows.

        Given a `history` of prices and sales, the policy learns from that, so that differences do not grow.
        """
        horizon, bounds = len(self.uniforms), self.schedule.bounds
        random, room = np.random.default_rng(padding), horizon + self.schedule.block
        contexts = self.contexts[random.integers(horizon, size=room)]
        uniforms, prices = random.random(room), random.random(room) * self.p_max
        sales, asked, state = random.random(room).round(), np.zeros(horizon), self.start
        for stage, (start, end) in enumerate(itertools.pairwise(bounds)):
            for first in range(start, end, size):
                count = min(size, end - first)
                real, block = slice(first, first + count), slice(first, first + self.rows)
                contexts[real], uniforms[real] = self.contexts[real], self.uniforms[real]
                valid = np.arange(self.rows) < count
                quote, _, state = self.quote(state, contexts[block].copy(), uniforms[block].copy(), valid)
                prices[real] = asked[real] = np.asarray(quote.prices)[:count]
                if history is None:
                    demand = np.asarray(self.demand(contexts[block], prices[block]))
                    sales[real] = self.reluctance[real] < demand[:count]
                else:
                    prices[real], sales[real] = (column[real] for column in history)
                # Copies, because a call may still be reading its arguments when they are next written.
                state = self.record(
                    state, *(column[block].copy() for column in (contexts, prices, sales)), valid
                )
            if end < horizon:
                columns = (jnp.array(column, float) for column in (contexts, prices, sales))
                log = Log(*columns, jnp.int32(start), jnp.int32(end), self.schedule.block)  # type: ignore[call-arg, arg-type]
                state = self.refit(state, log, jnp.int32(stage), jax.random.key(3))
        return asked, sales[:horizon]
