"""One replication as one program: a loop over stages, around a loop over blocks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxprice.core.errors import InputError
from jaxprice.core.log import Log
from jaxprice.core.numerics import take, zeros_like_shapes
from jaxprice.engine import protocol, serving
from jaxprice.engine.randomness import Stream, stream_key
from jaxprice.markets.base import BaseMarket, Oracle
from jaxprice.policies.base import Policy, Problem


class Outcome(NamedTuple):
    """Cumulative regret and realised revenue at the times asked for, or at every round with its `log`."""

    regret: Float[Array, " times"]
    revenue: Float[Array, " times"]
    diagnostics: dict[str, Array]
    log: Log | None


class _Carry(NamedTuple):
    state: Any
    log: Log
    total: Float[Array, " 2"]  # regret and revenue so far
    lost: Float[Array, " 2"]  # what rounding has dropped from them (Kahan)
    curves: Float[Array, "2 times"]
    clipped: Int[Array, ""]
    by_stage: tuple[dict[str, Array], dict[str, Array]]


def play(
    policy: Policy,
    market: BaseMarket,
    oracle: Oracle | None,
    horizon: int,
    key: PRNGKeyArray,
    times: Int[Array, " times"] | None,
    diagnostics: bool = True,
) -> Outcome:
    """Run one replication. `times` are round counts from 1 to `horizon`; None keeps every round.

    `oracle` is the market's, or None to build it here. The schedule does not depend on the key, so
    under vmap the loops' bounds and the choice to refit stay unbatched.
    """
    market = market.for_replication(stream_key(key, Stream.MARKET))
    market.contexts.check_horizon(horizon)
    oracle = market.oracle() if oracle is None else oracle
    policy = protocol.inform(policy, market)
    problem = Problem(market.d, jnp.asarray(market.p_max), horizon)
    schedule = protocol.make_schedule(policy, problem)
    block, bounds = schedule.block, jnp.asarray(schedule.bounds)
    keys = stream_key(key, Stream.CONTEXTS), stream_key(key, Stream.UNIFORMS)
    serve = serving.serve_in_turn if schedule.sequential else serving.serve_together

    @jax.jit  # traced once for the shapes and the loop
    def trade(state: Any, first: Array, end: Array) -> tuple[Any, Array, serving.Served, serving.Score]:
        customers = serving.draw_customers(market, *keys, first, end, block)
        served, state = serve(policy, market, problem, state, customers)
        return state, customers.contexts, served, serving.score(oracle, customers, served)

    def run_stage(carry: _Carry, stage: Array) -> tuple[_Carry, Any]:
        start, end = bounds[stage], bounds[stage + 1]

        def run_block(index: Array, carry: _Carry) -> _Carry:
            first = start + index * block
            state, contexts, served, score = trade(carry.state, first, end)
            log = (
                carry.log.write(first, contexts, served.quote.prices, served.sales)
                if keeps_log
                else carry.log
            )
            return _tally(carry._replace(state=state, log=log), served, score, first, end, times)

        blocks = (end - start + block - 1) // block
        carry = jax.lax.fori_loop(jnp.int32(0), blocks, run_block, carry._replace(by_stage=no_sums))
        if schedule.stages > 1:
            state = jax.lax.cond(
                stage < schedule.stages - 1,
                lambda: protocol.end_stage(policy, problem, schedule, carry.state, carry.log, stage, key),
                lambda: carry.state,
            )
            carry = carry._replace(state=state)
        means, totals = jax.tree.map(jnp.sum, carry.by_stage)
        return carry, ({name: value / (end - start).astype(float) for name, value in means.items()}, totals)

    state = protocol.initial_state(policy, problem)
    scored = jax.eval_shape(trade, state, bounds[0], bounds[0])[3]
    no_sums: Any = zeros_like_shapes((scored.means, scored.totals)) if diagnostics else ({}, {})
    keeps_log = times is None or schedule.logged_rounds > 0
    log = Log.empty(horizon, problem.d, block) if times is None else schedule.empty_log(problem.d)
    curves = jnp.zeros((2, horizon + block if times is None else len(times)))
    carry = _Carry(state, log, jnp.zeros(2), jnp.zeros(2), curves, jnp.int32(0), no_sums)
    carry, (means, totals) = jax.lax.scan(run_stage, carry, jnp.arange(schedule.stages, dtype=jnp.int32))

    found = {"clipped": carry.clipped}
    if diagnostics:
        found |= {"stage_end": bounds[1:]} | means | totals
        own = {name: jnp.asarray(value) for name, value in policy.diagnostics(problem, carry.state).items()}
        if taken := sorted(found.keys() & own.keys()):
            raise InputError(
                f"{type(policy).__name__}'s diagnostic {taken[0]!r} has a name that the engine uses"
            )
        found |= own
    regret, revenue = carry.curves[:, :horizon] if times is None else carry.curves
    return Outcome(regret, revenue, found, carry.log if times is None else None)


def _tally(
    carry: _Carry, served: serving.Served, score: serving.Score, first: Array, end: Array, times: Array | None
) -> _Carry:
    """Add a block to the running totals. Sums within a block come first, so that float32 holds."""
    # Stacked any sooner, the two would be computed unvectorised on a CPU.
    sums = [jnp.cumsum(score.regret), jnp.cumsum(score.revenue)]

    def since_block_began(rounds: Any) -> Array:
        return jnp.stack([take(column, rounds) for column in sums]) + carry.lost[:, None]

    block = len(score.regret)
    if times is None:
        running = carry.total[:, None] + since_block_began(jnp.arange(block, dtype=jnp.int32))
        curves = jax.lax.dynamic_update_slice_in_dim(carry.curves, running, first, 1)
    else:
        here = (times > first) & (times <= jnp.minimum(end, first + block))
        curves = jnp.where(
            here[None], carry.total[:, None] + since_block_began(times - first - 1), carry.curves
        )
    added = since_block_began(jnp.array([block - 1], jnp.int32))[:, 0]
    total = carry.total + added
    by_stage = carry.by_stage
    if any(by_stage):
        by_stage = jax.tree.map(jnp.add, by_stage, (score.means, score.totals))
    return carry._replace(
        total=total,
        lost=added - (total - carry.total),
        curves=curves,
        clipped=carry.clipped + served.clipped.sum(dtype=jnp.int32),
        by_stage=by_stage,
    )
