"""`simulate`: many replications, chunked, on every device."""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from jaxprice.core import checks
from jaxprice.core.compiling import compiled
from jaxprice.core.errors import InputError
from jaxprice.engine import memory, protocol
from jaxprice.engine.loop import Outcome, play
from jaxprice.engine.randomness import check_seed, replication_indices, replication_key
from jaxprice.engine.replication import check_arguments, shared_oracle
from jaxprice.engine.result import Result
from jaxprice.engine.runner import Runner, Workload
from jaxprice.markets.base import BaseMarket, Oracle
from jaxprice.policies.base import Policy, Problem

_DEFAULT_TIMES = 64
_SCRATCH_COLUMNS = 400  # floats a customer that a policy's block may need, beside d^2


def default_times(horizon: int) -> np.ndarray:
    """Up to 64 log-spaced round counts from 1 to the horizon."""
    return np.unique(np.geomspace(1, horizon, _DEFAULT_TIMES).round().astype(np.int32))


def check_times(times: Any, horizon: int) -> np.ndarray:
    if times is None:
        return default_times(horizon)
    values = checks.array("times", times, 1)
    if (
        not len(values)
        or (values % 1 != 0).any()
        or (np.diff(values, prepend=0) <= 0).any()
        or values[-1] > horizon
    ):
        raise InputError(f"times must be increasing whole numbers from 1 to the horizon, {horizon:,}")
    return values.astype(np.int32)


@compiled  # for its cache: every result is static
def workload(policy: Policy, market: BaseMarket, horizon: int) -> Workload:
    """The cost of one replication, from shapes alone."""
    market = market.for_replication(jax.random.key(0))
    market.contexts.check_horizon(horizon)
    policy = protocol.inform(policy, market)
    problem = Problem(market.d, market.p_max, horizon)
    schedule = protocol.make_schedule(policy, problem)
    state = sum(leaf.size for leaf in jax.tree.leaves(protocol.initial_state(policy, problem)))
    log = schedule.logged_rounds * (market.d + 2)
    scratch = schedule.block * (_SCRATCH_COLUMNS + market.d**2)
    working = (2 * log + 3 * state + scratch) * memory.float_bytes()
    return Workload(horizon, working, schedule.sequential, schedule.stages)


def play_replication(
    index: Array,
    policy: Policy,
    market: BaseMarket,
    oracle: Oracle | None,
    horizon: int,
    seed: Array,
    times: Array,
    diagnostics: bool,
) -> Outcome:
    return play(policy, market, oracle, horizon, replication_key(seed, index), times, diagnostics)


@dataclasses.dataclass(frozen=True, eq=False)
class Simulation:
    """Checked arguments and their runner, for callers that compile first and run later."""

    policy: Policy
    market: BaseMarket
    horizon: int
    seed: int
    times: np.ndarray
    diagnostics: bool
    runner: Runner

    @property
    def program(self) -> Hashable:
        """Equal for simulations that share one compiled program."""
        leaves, structure = jax.tree.flatten((self.policy, self.market))
        shapes = tuple(leaf.shape if eqx.is_array(leaf) else leaf for leaf in leaves)
        return structure, shapes, self.horizon, len(self.times), self.diagnostics, self.runner.layout

    def compile(self) -> None:
        self.runner.compile(play_replication, self._arguments())

    def chunks(self, indices: np.ndarray) -> Iterator[Result]:
        setting = self.policy, self.market, self.horizon, self.seed
        for part, outcome in self.runner.chunks(play_replication, self._arguments(), indices):
            regret, revenue = outcome.regret[:, :-1], outcome.revenue[:, :-1]
            yield Result(
                *setting, part, self.times, regret, revenue, outcome.regret[:, -1], outcome.diagnostics
            )

    def _arguments(self) -> tuple[Any, ...]:
        oracle, to_horizon = shared_oracle(self.market), np.append(self.times, np.int32(self.horizon))
        return (
            self.policy,
            self.market,
            oracle,
            self.horizon,
            np.uint32(self.seed),
            to_horizon,
            self.diagnostics,
        )


def simulate_chunks(
    policy: Policy,
    market: BaseMarket,
    horizon: int,
    seeds: Any,
    seed: int = 0,
    *,
    times: Any = None,
    diagnostics: bool = True,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
) -> Iterator[Result]:
    """`simulate`, yielding a Result for each chunk as it finishes."""
    horizon, seed = check_arguments(policy, market, horizon), check_seed(seed)
    indices, times = replication_indices(seeds), check_times(times, horizon)
    chunk = None if chunk is None else checks.whole("chunk", chunk)
    runner = Runner(workload(policy, market, horizon), len(indices), devices, chunk)
    return Simulation(policy, market, horizon, seed, times, bool(diagnostics), runner).chunks(indices)


def simulate(
    policy: Policy,
    market: BaseMarket,
    horizon: int,
    seeds: Any = 64,
    seed: int = 0,
    *,
    times: Any = None,
    diagnostics: bool = True,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: Callable[[int], Any] | None = None,
) -> Result:
    """Run many replications of `policy` on `market`.

    seeds: how many replications, or a list of their indices. With `seed`, an index fixes the customers.
    times: the round counts at which regret is kept; log-spaced by default.
    diagnostics: false skips all but the count of clipped prices.
    chunk: the most replications in one call; by default it follows from the horizon and free memory.
    devices: JAX devices; all local ones by default.
    progress: called with the number of replications that have just finished.
    """
    horizon = check_arguments(policy, market, horizon)
    if not isinstance(seeds, range) and np.ndim(seeds) == 0:
        count, kept = checks.whole("seeds", seeds), len(check_times(times, horizon))
        memory.require(f"the result of {count:,} seeds", count * 4 * (kept + 32) * memory.float_bytes())
    parts = []
    for part in simulate_chunks(
        policy,
        market,
        horizon,
        seeds,
        seed,
        times=times,
        diagnostics=diagnostics,
        chunk=chunk,
        devices=devices,
    ):
        parts.append((part.replications, part.regret, part.revenue, part.final, part.diagnostics))
        if progress:
            progress(len(part.final))
    indices, regret, revenue, final, found = jax.tree.map(lambda *rows: np.concatenate(rows), *parts)
    result = Result(policy, market, horizon, part.seed, indices, part.times, regret, revenue, final, found)
    if result.failed.any():
        message = f"{result.failed.sum()} of {len(final)} replications went non-finite; see result.failed"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result
