"""Policies of one structure on a market at several horizons: the one place where a `Job` is made."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxprice.compiling import signature
from jaxprice.core.errors import InputError, about
from jaxprice.engine import faults
from jaxprice.engine import timetable as tables
from jaxprice.engine.loop import Outcome, play
from jaxprice.engine.randomness import keys_of, replication_key
from jaxprice.engine.replayed import Replayed, draw_ahead
from jaxprice.engine.replication import (
    Run,
    benchmark_error,
    make_run,
    replicate,
    shared_oracle,
    unpadded_diagnostics,
)
from jaxprice.engine.rounds import Rounds
from jaxprice.engine.schedule import as_traced, own_shapes, reads_horizon, schedule_on
from jaxprice.execution import chunking, memory
from jaxprice.execution.job import Finished, Job
from jaxprice.execution.sharding import Call, Program
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.history import split_history
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy
from jaxprice.policies.python import PythonPolicy

_DEFAULT_TIMES = 64
_SCRATCH_COLUMNS = 100  # floats a customer that a policy's block may need, beside d^2
_MOST_REPLAYED_FEATURES = 60  # a call's customers then take 64 MB
_REPLAY_BYTES = 2**25  # up to here a program keeps its last rounds, so that a replay needs no other


def default_times(horizon: int) -> np.ndarray:
    """Up to 64 log-spaced round counts from 1 to the horizon."""
    return np.unique(np.geomspace(1, horizon, _DEFAULT_TIMES).round().astype(np.int32))


def sharing_a_program(policy: Policy, market: BaseMarket, horizons: Sequence[int]) -> list[list[int]]:
    """The increasing `horizons`, in the groups that one `Simulation` can take."""
    shares = (
        not isinstance(policy, PythonPolicy) and schedule_on(policy, market, horizons[0]).derived is not None
    )
    return [list(horizons)] if shares else [[horizon] for horizon in horizons]


class Rows(NamedTuple):
    """Replications of one policy at one horizon, in the order of `Result`'s fields."""

    replications: np.ndarray
    times: np.ndarray
    regret: np.ndarray
    revenue: np.ndarray
    final: np.ndarray
    diagnostics: dict[str, np.ndarray]
    failed: np.ndarray
    benchmark_error: np.ndarray


class Simulation:
    """Checked arguments and their compiled program, which runs lanes: pairs (policy's number, replication).

    policies: they differ in their arrays alone, and run as one batch.
    horizons: increasing, from `sharing_a_program`.
    replications: how many each policy has; it shapes the program.
    in_all: the replications of the whole task, if these are only a part of it. Few are compiled briefly.
    player: a hashable stand-in for `loop.play`, which needs `copies` times its memory.
    runs: the horizons, in the groups that one run serves.
    """

    def __init__(
        self,
        policies: Sequence[Policy],
        market: BaseMarket,
        horizons: Sequence[int],
        replications: int,
        *,
        seed: int = 0,
        times: np.ndarray | None = None,
        diagnostics: bool = True,
        chunk: int | None = None,
        devices: Sequence[Any] | None = None,
        player: Callable[..., tuple[Any, Rounds]] = play,
        copies: int = 1,
        in_all: int | None = None,
    ) -> None:
        self.policies, self.market, self.seed = tuple(policies), market, seed
        self.diagnostics, self._player = diagnostics, player
        self._oracles: dict[tuple[int, ...], Oracle | None] = {}
        self.times = {horizon: default_times(horizon) if times is None else times for horizon in horizons}
        self._family = tables.family_of(policies[0], market, horizons)
        self.schedules = dict(zip(horizons, self._family, strict=False))
        together = not reads_horizon(market) and tables.one_run_serves(list(self.schedules.values()))
        self.runs = [tuple(horizons)] if together else [(horizon,) for horizon in horizons]
        capacity = tables.capacity_for(horizons[-1])
        brief = player is play and chunking.is_brief(capacity, in_all or replications, devices)
        replays = brief and self._family[0].d <= _MOST_REPLAYED_FEATURES and "market" not in policies[0].told
        self._drawn_ahead = capacity if replays else 0
        self.job = Job(self._workload(copies), replications * len(policies), devices, chunk)
        fold, burst = chunking.fold_size(self.job.block, self._family[0].ignores_horizon), 1
        if not self.job.layout.on_cpu:
            fold = chunking.accelerator_fold_size(
                self.job.block, self.job.layout.width, self._family[-1].horizon
            )
            burst = chunking.ACCELERATOR_BURST
        self.room = tables.make_room(self._family, self.job.block, fold, self._suits_replays(), burst)
        self.chunk_program = Program(_play_lane, self.room.columns, bool(self.room.kept), brief)

    def _workload(self, copies: int) -> chunking.Workload:
        policy, horizons, last = self.policies[0], list(self.schedules), self._family[-1]
        shortest = horizons[0]
        if last.derived is not None:  # the same for all horizons that share a capacity
            shortest = max([1, *(capacity for capacity in tables.CAPACITIES if capacity < shortest)])
        state = own_shapes(policy, self.market, horizons[-1])[0]
        stored = max(schedule.logged_rounds for schedule in self._family) * (last.d + 2) + 3 * state
        each = copies * memory.float_bytes()
        stage = tables.typical_stage(policy, self.market, horizons)
        sizes = each * stored, each * (_SCRATCH_COLUMNS + last.d**2)
        return chunking.Workload(
            shortest, last.horizon, stage, last.d, last.sequential, *sizes, self._drawn_ahead
        )

    def _suits_replays(self) -> bool:
        """Whether keeping the rounds costs little, and saves a long compile."""
        last, layout = self._family[-1], self.job.layout
        size = last.horizon * (last.d + 4) * layout.width * memory.float_bytes()
        alike = last.derived is None or tables.capacity_for(min(self.schedules)) == last.horizon
        learns = last.sequential or last.stages > 1
        return learns and alike and layout.on_cpu and size <= _REPLAY_BYTES and self._player is play

    @functools.cached_property
    def _timetables(self) -> dict[tuple[int, ...], tables.Timetable]:
        def make(run: tuple[int, ...]) -> tables.Timetable:
            times = np.unique(np.concatenate([run, *(self.times[horizon] for horizon in run)]))
            return tables.make_timetable(self.room, self.schedules[run[-1]], run, times, self._family)

        return {run: make(run) for run in self.runs}

    def _oracle(self, run: tuple[int, ...]) -> Oracle | None:
        if run not in self._oracles:
            self._oracles = {run: shared_oracle(self.market, run[-1])}  # runs come one after another
        return self._oracles[run]

    def arguments(
        self, run: tuple[int, ...], oracle: Oracle | None, until: int | None = None
    ) -> tuple[Any, ...]:
        """What the program takes for that run, which stops at the horizon `until` or at its last."""
        timetable = self._timetables[run]
        if until is not None:
            stops = np.minimum(timetable.stops, timetable.stops[run.index(until) + 1])
            timetable = eqx.tree_at(lambda table: table.stops, timetable, stops)
        arrays, static = zip(
            *(eqx.partition(as_traced(policy, self.market), eqx.is_array) for policy in self.policies),
            strict=True,
        )
        stacked = arrays[0] if len(arrays) == 1 else jax.tree.map(_stack, *arrays)
        setting = (
            self.market,
            None if self._drawn_ahead else oracle,
            timetable,
            np.uint32(self.seed),
            self.diagnostics,
        )
        return self._player, len(arrays) > 1, eqx.combine(stacked, static[0]), *setting

    def _call(self, run: tuple[int, ...], until: int | None = None) -> Call:
        oracle, rounds = self._oracle(run), np.int32((until or run[-1]) + self.room.block)

        def with_customers(lanes: np.ndarray, count: int) -> tuple[np.ndarray, Replayed]:
            setting = split_history(self.market)[0], oracle, np.uint32(self.seed), np.int32(run[-1])
            return lanes, draw_ahead(*setting, lanes[:, 1], np.int32(count), rounds, self._drawn_ahead)

        return Call(
            self.chunk_program,
            self.arguments(run, oracle, until),
            with_customers if self._drawn_ahead else None,
        )

    @property
    def peak_bytes(self) -> int:
        return self.job.peak_bytes

    @property
    def on_cpu(self) -> bool:
        return self.job.layout.on_cpu

    def chunk_size(self, rounds: int) -> int:
        return self.job.chunk_size(rounds)

    @property
    def program(self) -> Hashable:
        """Equal for simulations that share one compiled program."""
        return self.chunk_program, self.job.layout, signature(self.arguments(self.runs[0], None))

    def compile(self) -> None:
        self.job.compile(self._call(self.runs[0]), make_lanes([]))

    def chunks(self, run: tuple[int, ...], lanes: np.ndarray, until: int | None = None) -> Iterator[Finished]:
        return self.job.chunks(self._call(run, until), lanes, until or run[-1])

    def rows(self, finished: Finished, run: tuple[int, ...], horizon: int, chosen: Any = slice(None)) -> Rows:
        """What the `chosen` lanes of a chunk had reached at one of its run's horizons."""
        outcome: Outcome = jax.tree.map(lambda leaf: leaf[chosen], finished.rows)
        times = self.times[horizon]
        at, end = (np.searchsorted(self._timetables[run].times, wanted) for wanted in (times, horizon))
        found = unpadded_diagnostics(outcome, run.index(horizon), self.policies[0], self.market, horizon)
        regret, revenue = np.asarray(outcome.regret), np.asarray(outcome.revenue)
        lanes, stop = finished.lanes[chosen], run.index(horizon)
        for policy, replication in lanes[
            faults.at_fault(regret[:, end], revenue[:, end], outcome.excess[:, stop])
        ]:
            with about(f"in replication {replication}"):  # it names the fault, from every round
                replicate(self.policies[policy], self.market, horizon, self._key(replication))
            raise InputError(f"the market's demand or its best price went wrong in replication {replication}")
        error = np.full(len(lanes), benchmark_error(self._oracle(run), horizon))
        curves = regret[:, at], revenue[:, at], regret[:, end]
        return Rows(lanes[:, 1], times, *curves, found, np.asarray(outcome.failed)[:, stop], error)

    def _key(self, replication: int) -> Array:
        return keys_of(np.uint32(self.seed), np.int32(replication))

    def replay(self, replication: int) -> Run:
        """Every round of a replication of the first policy, at the only horizon."""
        (run,) = self.runs
        setting = self.policies[0], self.market, run[0]
        if not self.room.kept:
            return replicate(*setting, self._key(replication))
        rows, scratch = self._call(run).run(self.job.layout, make_lanes([replication]))
        rounds = Rounds(*(np.asarray(column)[0, 0] for column in scratch))
        return make_run(jax.tree.map(lambda leaf: leaf[0], rows), rounds, *setting)


def make_lanes(replications: Any, policy: int = 0) -> np.ndarray:
    return np.stack(np.broadcast_arrays(policy, replications), axis=1).astype(np.int32)


def _stack(*leaves: Any) -> Any:
    return (jnp if isinstance(leaves[0], jax.Array) else np).stack(leaves)


def _play_lane(
    lane: Array | tuple[Array, Replayed],
    scratch: tuple[Array, ...],
    player: Callable[..., tuple[Any, Rounds]],
    stacked: bool,
    policy: Policy,
    market: BaseMarket,
    oracle: Oracle | None,
    timetable: tables.Timetable,
    seed: Array,
    diagnostics: bool,
) -> tuple[Any, Rounds]:
    lane, *replayed = lane if isinstance(lane, tuple) else [lane]
    if stacked:
        policy = jax.tree.map(lambda leaf: leaf[lane[0]] if eqx.is_array(leaf) else leaf, policy)
    key = replication_key(seed, lane[1])
    return player(policy, market, oracle, timetable, key, Rounds(*scratch), diagnostics, *replayed)
