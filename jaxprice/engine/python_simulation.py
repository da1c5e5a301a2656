"""A `PythonPolicy` on a market. We draw the customers, workers post the prices, and we score them."""

import collections
import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import jax
import numpy as np

from jaxprice.core.cores import usable_cores
from jaxprice.core.errors import InputError
from jaxprice.engine import python_rounds
from jaxprice.engine.outside import Account, Arrivals, Meetings
from jaxprice.engine.python_rounds import Failure, Played, Player, Script
from jaxprice.engine.replication import Run
from jaxprice.engine.schedule import Schedule
from jaxprice.engine.simulation import Rows, Simulation, default_times
from jaxprice.execution import chunking, memory, processes, shipping
from jaxprice.execution.job import Finished
from jaxprice.identity.reach import reached
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.history import split_history
from jaxprice.policies.protocol import Policy
from jaxprice.policies.python import PythonPolicy

_CHUNK_ROUNDS = 50_000  # about a second of a simple policy
_CHUNKS_A_PROCESS = 8  # at least, so that the processes finish together
Start = Callable[[Sequence[Script]], "Future[list[Played]]"]


def simulation_of(policies: Sequence[Policy], *arguments: Any, **options: Any) -> "AnySimulation":
    """`Simulation`, or its like for a policy that JAX cannot trace."""
    kind: Any = PythonSimulation if isinstance(policies[0], PythonPolicy) else Simulation
    return kind(policies, *arguments, **options)


def player_of(policy: PythonPolicy) -> Player:
    return Player(policy.name, policy.make, policy.options, policy.takes_terms)


@contextlib.contextmanager
def playing(policy: PythonPolicy, count: int) -> Iterator[Start]:
    """A function that starts some replications, in one of `count` workers, or with 0 in this process."""
    player = player_of(policy)

    def here(scripts: Sequence[Script]) -> "Future[list[Played]]":
        done: Future[list[Played]] = Future()
        done.set_result(python_rounds.play_each(lambda: player, scripts))
        return done

    with contextlib.ExitStack() as stack:
        try:
            start = (
                _in_workers(stack.enter_context(processes.workers(count)), count, player) if count else here
            )
        except Exception as error:  # an object's own pickling may raise anything
            start = here
            warnings.warn(
                f"{policy.name} runs on one core, since it cannot be sent to other processes: {error}. "
                "Create that inside it, or pass processes=0",
                RuntimeWarning,
                stacklevel=2,
            )
        yield start


def _in_workers(pool: Executor, count: int, player: Player) -> Start:
    """A module that cannot be copied is imported there instead, if it then holds what it does here."""
    own = (getattr(player.make, "__module__", None) or "").partition(".")[0]
    attempts = [
        lambda _: True,
        lambda name: name.partition(".")[0] in (own, "__main__"),
        lambda name: name == "__main__",
    ]
    for number, by_value in enumerate(attempts):
        try:
            packed, expected = shipping.pack(player, by_value), reached(player) if number else None
            arrivals = [pool.submit(shipping.arrive, packed, bool(number)) for _ in range(count)]
            if any(arrival.result() != expected for arrival in arrivals):
                raise ValueError("a module that cannot be copied has changed since it was imported")
            break
        except Exception:  # an object's own pickling may raise anything
            if by_value is attempts[-1]:
                raise
    return lambda scripts: pool.submit(
        python_rounds.play_each, functools.partial(shipping.unpack, packed), scripts
    )


class PythonSimulation:
    """As `Simulation`, for one policy at one horizon."""

    def __init__(
        self,
        policies: Sequence[PythonPolicy],
        market: BaseMarket,
        horizons: Sequence[int],
        replications: int,
        *,
        seed: int = 0,
        times: np.ndarray | None = None,
        diagnostics: bool = True,
        chunk: int | None = None,
        devices: Sequence[Any] | None = None,
        in_all: int | None = None,
    ) -> None:
        (self._policy,), (horizon,) = policies, horizons
        self.policies, self.market, self.seed, self.diagnostics = tuple(policies), market, seed, diagnostics
        bare, self._history = split_history(market)
        self._meetings = Meetings(bare, horizon, seed)
        self.runs = [(horizon,)]
        self.times = {horizon: default_times(horizon) if times is None else times}
        self.schedules = {horizon: Schedule(self._meetings.d, np.array([0, horizon]), True, 0, None)}
        fitting = max(memory.free_host_bytes() // (2 * self._meetings.bytes_each), 1)
        wanted = usable_cores() if self._policy.processes is None else self._policy.processes
        self._processes = min(wanted, fitting, replications)
        even = chunking.ceil_div(replications, _CHUNKS_A_PROCESS * max(self._processes, 1))
        self._chunk = chunk or max(min(even, _CHUNK_ROUNDS // horizon), 1)
        self._asks_market = False  # valuations decide the sales, unless the market disputes one
        self.peak_bytes = 2 * max(self._processes, 1) * self._meetings.bytes_each
        self.on_cpu = True

    def chunk_size(self, rounds: int) -> int:
        return self._chunk

    @property
    def program(self) -> Hashable:
        return self

    def compile(self) -> None:
        """The programs that draw and score; they are small."""
        self._meetings.account(0, np.full(len(self._meetings.arrivals(0).valuations), np.nan))

    def chunks(self, run: tuple[int, ...], lanes: np.ndarray, until: int | None = None) -> Iterator[Finished]:
        """The chunks of these lanes. After a failure it gives what else has finished, and then raises."""
        waiting = collections.deque(lanes[at : at + self._chunk] for at in range(0, len(lanes), self._chunk))
        running: collections.deque[tuple[np.ndarray, Future[list[Played]], float]] = collections.deque()
        count, failures = min(self._processes, len(waiting)), list[Failure]()
        with playing(self._policy, count) as start:
            while running or waiting:
                while waiting and len(running) < max(2 * count, 1):
                    began, part = time.process_time(), waiting.popleft()
                    scripts = [self._script(number, self._meetings.arrivals(number)) for number in part[:, 1]]
                    running.append((part, start([] if self._asks_market else scripts), _since(began, count)))
                part, future, drawing = running.popleft()
                if failures and not future.done():
                    continue
                finished, failure = self._finish(part, future, drawing)
                if finished:
                    yield finished
                if failure:
                    failures.append(failure)
                    waiting.clear()
        if failures:
            raise _error(failures[0])

    def _script(self, replication: int, arrivals: Arrivals) -> Script:
        customers = arrivals.rules, arrivals.contexts, arrivals.valuations
        return Script(self.seed, int(replication), self._meetings.horizon, *customers, self._history)

    def _finish(
        self, lanes: np.ndarray, future: "Future[list[Played]]", seconds: float
    ) -> tuple[Finished | None, Failure | None]:
        try:
            answers: list[Any] = future.result() or [None] * len(lanes)  # type: ignore[list-item]
        except BrokenExecutor as error:
            return None, Failure(
                f"{self._policy.name}'s process died, in replication {lanes[0, 1]} or one beside it; "
                "it may have run out of memory, or crashed in compiled code",
                str(error),
            )
        rows, failure, began = [], None, time.process_time()
        for number, answer in zip(lanes[:, 1], answers, strict=False):
            played, account = self._scored(number, answer)
            if failure := played.failure:
                break
            rows.append(self._row(played, account))
            seconds += played.seconds if played is answer else 0
        if not rows:
            return None, failure
        columns = jax.tree.map(lambda *parts: np.stack(parts), *rows)
        return Finished(lanes[: len(rows)], columns, seconds + time.process_time() - began), failure

    def _scored(self, replication: int, played: Played | None) -> tuple[Played, Account]:
        """Where demand rises with the price, no valuation describes a customer: the run is then made here."""
        if played is not None:
            account = self._meetings.account(replication, played.posted, played.sales)
            if not account.disputed:
                return played, account
            self._asks_market = True
        arrivals = self._meetings.arrivals(replication)
        script, buys = self._script(replication, arrivals), self._meetings.buys(replication, arrivals)
        played = python_rounds.play(player_of(self._policy), script, buys)
        return played, self._meetings.account(replication, played.posted, played.sales)

    def _row(self, played: Played, account: Account) -> Any:
        at = self.times[self._meetings.horizon] - 1
        curves = account.regret[at], account.revenue[at], account.regret[-1]
        return *curves, self._diagnostics(played), np.isnan(played.posted[-1]), self._meetings.benchmark_error

    def _diagnostics(self, played: Played) -> dict[str, Any]:
        found: dict[str, Any] = {"clipped": np.int32(played.clipped)}
        if self.diagnostics:
            found["stage_end"] = np.array(self.runs[0], np.int32)
        return found | ({} if played.stock is None else {"stock_left": np.int32(played.stock)})

    def rows(self, finished: Finished, run: tuple[int, ...], horizon: int, chosen: Any = slice(None)) -> Rows:
        columns = jax.tree.map(lambda leaf: leaf[chosen], finished.rows)
        return Rows(finished.lanes[chosen, 1], self.times[horizon], *columns)

    def replay(self, replication: int) -> Run:
        """Every round of a replication, played in this process."""
        arrivals = self._meetings.arrivals(replication)
        by_valuations = python_rounds.play(player_of(self._policy), self._script(replication, arrivals))
        played, account = self._scored(replication, by_valuations)
        if played.failure:
            raise _error(played.failure)
        prices, found = played.posted.astype(account.regret.dtype), self._diagnostics(played)
        return jax.device_put(Run(arrivals.contexts, prices, played.sales, account.regret, found))  # type: ignore[arg-type]


AnySimulation = Simulation | PythonSimulation


def _since(began: float, processes: int) -> float:
    """A run in this process has reported its own time."""
    return time.process_time() - began if processes else 0.0


def _error(failure: Failure) -> InputError:
    error = InputError(failure.message)
    error.add_note(failure.traceback)
    return error
