"""One replication as one program: for each stage, refit, and then trade block by block."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxprice.core.errors import InputError
from jaxprice.core.loops import for_loop
from jaxprice.engine import policy_calls
from jaxprice.engine.block import Shop, after_failure, serve_in_turn, serve_together
from jaxprice.engine.customers import Customers, Source, market_in
from jaxprice.engine.replayed import Replayed
from jaxprice.engine.rounds import Rounds
from jaxprice.engine.schedule import derives_from_horizon
from jaxprice.engine.scoring import Ledger, Scored, score
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.base import BaseMarket, FixedMarket
from jaxprice.markets.history import split_history
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy, Problem

# Raise it when a change to the engine or to jp.estimators changes results by more than rounding.
REVISION = 1


class Outcome(NamedTuple):
    """Cumulative regret and realised revenue at the timetable's times, and diagnostics at each stop."""

    regret: Float[Array, " times"]
    revenue: Float[Array, " times"]
    diagnostics: dict[str, Array]  # (stops, ...) each; the engine's
    own: dict[str, Array]  # the policy's
    failed: Bool[Array, " stops"]
    excess: Float[Array, " stops"]  # see `faults`


class _Game(NamedTuple):
    """What stays the same throughout a replication."""

    policy: Policy
    problem: Problem
    timetable: Timetable
    key: PRNGKeyArray
    trade: Callable[[Shop, Array, Array], tuple[Shop, Rounds, Scored]]
    notes: Any  # the names and shapes of a block's
    diagnostics: bool


class _Carry(NamedTuple):
    shop: Shop
    rounds: Rounds
    ledger: Ledger


def play(
    policy: Policy,
    market: BaseMarket,
    oracle: Oracle | None,
    timetable: Timetable,
    key: PRNGKeyArray,
    rounds: Rounds,
    diagnostics: bool,
    replayed: Replayed | None = None,
) -> tuple[Outcome, Rounds]:
    """Run one replication, storing its rounds over those in `rounds`.

    `oracle` is the market's benchmark, or None to build it here. The timetable does not depend on the key, so
    under vmap the loops' bounds and the choice to refit stay unbatched.
    """
    history, horizon, room = split_history(market)[1], timetable.bounds[-1], timetable.room
    if replayed is None:
        source = Source.of(market, oracle, horizon, key)
        market, oracle, arrive = source.market, source.oracle, source.arrive
    else:
        market, arrive = market_in(market, horizon, key), replayed.arrive
    policy, problem = policy_calls.inform(policy, market, oracle), timetable.problem(market)
    # Under jit it is traced once for its shapes and the loop.
    trade = jax.jit(functools.partial(_trade, policy, market, arrive, problem, timetable, diagnostics))

    shop = Shop(
        policy_calls.initial_state(policy, problem), problem.stock and problem.stock.units, jnp.array(False)
    )
    notes = jax.eval_shape(trade, shop, timetable.cuts[0], timetable.cuts[0])[2].notes
    game = _Game(policy, problem, timetable, key, trade, notes, diagnostics)
    if not derives_from_horizon(policy):  # such a policy may read the log's arrays whole
        rounds = jax.tree.map(jnp.zeros_like, rounds)
    carry = _Carry(
        shop, rounds.after(history, problem.cost), Ledger.empty(len(timetable.times), room.stages, notes)
    )
    spans = timetable.stops[:-1], timetable.stops[1:]
    if len(spans[0]) > 1:
        carry, found = jax.lax.scan(functools.partial(_play_to_stop, game), carry, spans)
    else:  # differentiating a scan hoists its invariants, and would store a copy of them for every round
        carry, found = _play_to_stop(game, carry, (spans[0][0], spans[1][0]))
        found = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], found)
    return Outcome(carry.ledger.curves[0], carry.ledger.curves[1], *found), carry.rounds


def _play_to_stop(game: _Game, carry: _Carry, segments: tuple[Array, Array]) -> tuple[_Carry, Any]:
    carry = for_loop(*segments, functools.partial(_play_segment, game), carry, most=len(game.timetable.stage))
    return carry, (
        *_diagnose(game, carry, game.timetable.cuts[segments[1]]),
        carry.shop.failed,
        carry.ledger.excess,
    )


def _play_segment(game: _Game, segment: Array, carry: _Carry) -> _Carry:
    timetable, block = game.timetable, game.timetable.room.block
    start, end, stage = timetable.cuts[segment], timetable.cuts[segment + 1], timetable.stage[segment]
    if timetable.room.stages > 1:
        carry = carry._replace(rounds=carry.rounds.cleared(start, timetable.room))
        refit = functools.partial(_refit, game, carry.rounds, stage - 1)
        is_due = (stage > 0) & (start == timetable.bounds[stage])
        carry = carry._replace(shop=jax.lax.cond(is_due, refit, lambda shop: shop, carry.shop))
    blocks, most = (end - start + block - 1) // block, -(-timetable.room.longest_stage // block)
    return for_loop(0, blocks, functools.partial(_play_block, game, stage, start, end), carry, most=most)


def _refit(game: _Game, rounds: Rounds, stage: Array, shop: Shop) -> Shop:
    log = rounds.log(game.timetable.room, game.timetable.bounds, stage)
    return shop._replace(state=policy_calls.end_stage(game.policy, game.problem, shop.state, log, game.key))


def _play_block(game: _Game, stage: Array, start: Array, end: Array, number: Array, carry: _Carry) -> _Carry:
    room = game.timetable.room
    first = start + number * room.block
    shop, traded, scored = game.trade(carry.shop, first, end)
    ledger, regret = carry.ledger.add(scored, stage, game.timetable.times - first)
    rounds = carry.rounds
    if room.logged or room.kept:
        rounds = rounds.write(room.history_rows + first, traded._replace(regret=regret))
    return _Carry(shop, rounds, ledger)


def _trade(
    policy: Policy,
    market: FixedMarket,
    arrive: Callable[[Array, Array, int], tuple[Customers, tuple[Array, Array]]],
    problem: Problem,
    timetable: Timetable,
    diagnostics: bool,
    shop: Shop,
    first: Array,
    end: Array,
) -> tuple[Shop, Rounds, Scored]:
    """Customers arrive, are served, and their prices are scored."""
    customers, best = arrive(first, end, timetable.room.block)
    if timetable.room.sequential:
        served, shop = serve_in_turn(policy, market, problem, shop, customers, timetable.room.burst)
    else:
        served, shop = serve_together(policy, market, problem, shop, customers)
    served, shop = after_failure(served, shop, customers.valid)
    scored = score(best, market, customers, served)
    traded = Rounds(customers.contexts, served.quote.prices, served.sales, scored.regret, served.posted)
    return shop, traded, scored if diagnostics else scored._replace(notes=({}, {}))


def _diagnose(game: _Game, carry: _Carry, horizon: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    found, own = {"clipped": carry.ledger.clipped}, {}
    if carry.shop.stock is not None:
        found["stock_left"] = carry.shop.stock
    if game.diagnostics:
        found |= carry.ledger.diagnostics(jnp.minimum(game.timetable.bounds, horizon), game.notes)
        own = policy_calls.own_diagnostics(game.policy, game.problem, carry.shop.state)
    if taken := sorted(found.keys() & own.keys()):
        name = type(game.policy).__name__
        raise InputError(f"{name}'s diagnostic {taken[0]!r} has a name that the engine uses")
    return found, own
