"""Computing what a study's folder lacks."""

import contextlib
import importlib.metadata
import platform
import shutil
import warnings
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxprice
from jaxprice.compiling import signature
from jaxprice.core import checks
from jaxprice.core.cores import usable_cores
from jaxprice.core.digests import digest
from jaxprice.core.errors import FitWarning, InputError, about
from jaxprice.execution import chunking, devices, memory
from jaxprice.execution.job import Finished
from jaxprice.execution.threads import map_in_threads, metered
from jaxprice.policies.python import PythonPolicy
from jaxprice.randomness import MAX_INDEX
from jaxprice.simulation.simulation import Rows, Simulation, sharing_a_program
from jaxprice.study import chunks
from jaxprice.study.cells import Cell, Task
from jaxprice.study.store import Store

_MOST_COMPILERS = 8
_BYTES_A_SEED = 64  # of memory, for indices and summaries


class Shard(NamedTuple):
    """Part `number` of `parts`, counted from 0."""

    number: int
    parts: int

    @classmethod
    def checked(cls, number: Any, parts: Any) -> "Shard":
        parts = checks.whole("the number of shards", parts, at_most=MAX_INDEX)
        return cls(checks.whole("a shard, counted from 0,", number, at_least=0, at_most=parts - 1), parts)

    def owns(self, task: Task) -> np.ndarray:
        """(seeds,) every `parts`-th replication, from a start that varies, so that few seeds spread too.

        All horizons have the same start, since one run may serve them.
        """
        # Not from the code's digests, which differ between horizons and between versions of JAX.
        start = int(digest([task.identity[part] | {"code": {}} for part in ("policy", "market")]), 16)
        mine = np.zeros(task.cell.seeds, bool)
        mine[(self.number + start) % self.parts :: self.parts] = True
        return mine


class Watcher:
    """Hears how a run goes. This one passes on only warnings."""

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        """Of a doubt about the results, which no caller should miss."""
        warnings.warn(message, FitWarning, stacklevel=5)

    def begin(self, rounds: int, stored: int) -> None:
        """The rounds to compute, and the replications that need no computing."""

    def advance(self, activity: str, rounds: int) -> None:
        pass


class Work(NamedTuple):
    """The replications of a cell that a shard has still to compute."""

    cell: Cell
    simulation: Simulation
    policy: int  # its number in the simulation
    pending: np.ndarray
    stored: int

    @property
    def disk_bytes(self) -> int:
        """Roughly what the pending replications will take."""
        setting, runner, horizon = self.simulation.setting, self.simulation.runner, self.cell.horizon
        numbers = (
            2 * len(setting.times[horizon]) + 6 + 8 * runner.schedules[horizon].stages * setting.diagnostics
        )
        files = chunking.ceil_div(len(self.pending), runner.chunk_size(horizon))
        return len(self.pending) * numbers * memory.float_bytes() + files * 4096


def find_work(
    store: Store,
    tasks: Sequence[Task],
    part: tuple[int, int] | None,
    chunk: int | None,
    damaged: list[Path] | None = None,
    again: Collection[str] = (),
) -> list[Work]:
    """What is left of each distinct cell, or all of one whose id is in `again`.

    It writes nothing, and refuses what cannot run.
    """
    shard = Shard.checked(*part or (0, 1))
    chunk = None if chunk is None else checks.whole("chunk", chunk)
    distinct = {task.cell.id: task for task in reversed(tasks)}
    memory.require(f"a study of {tasks[0].cell.seeds:,} seeds", tasks[0].cell.seeds * _BYTES_A_SEED)
    found = {}
    for batch in _batches([task for task in tasks if distinct[task.cell.id] is task]):
        last, horizons = batch[0][-1], [task.cell.horizon for task in batch[0]]
        options = {name: last.identity[name] for name in ("seed", "diagnostics")}
        options["in_all"] = last.cell.seeds
        share = chunking.ceil_div(last.cell.seeds, shard.parts)
        with about(last.cell):
            policies = [row[0].policy for row in batch]
            simulation = Simulation(policies, last.market, horizons, share, chunk=chunk, **options)
        for number, row in enumerate(batch):
            for task in row:
                mine, done = (
                    shard.owns(task),
                    store.finished(task.cell, damaged) & (task.cell.id not in again),
                )
                sizes = np.flatnonzero(mine & ~done), int((mine & done).sum())
                found[task.cell.id] = Work(task.cell, simulation, number, *sizes)
    return [found[name] for name in dict.fromkeys(task.cell.id for task in tasks)]


def _batches(tasks: Sequence[Task]) -> list[list[list[Task]]]:
    """The tasks of each `Simulation`, with a row of horizons for each policy.

    An accelerator takes a sweep over constants as one batch. A CPU gains nothing from that.
    """
    pairs: dict[tuple[int, int], dict[int, Task]] = {}
    for task in tasks:
        pairs.setdefault((id(task.market), id(task.policy)), {})[task.cell.horizon] = task
    batches: dict[Hashable, list[list[Task]]] = {}
    together = not chunking.is_cpu(jax.local_devices()[0])
    for (market, number), by_horizon in pairs.items():
        first = next(iter(by_horizon.values()))
        with about(first.cell):
            groups = sharing_a_program(first.policy, first.market, list(by_horizon))
        for horizons in groups:
            is_batched = together and not isinstance(first.policy, PythonPolicy)
            key = market, signature(first.policy) if is_batched else number, *horizons
            batches.setdefault(key, []).append([by_horizon[horizon] for horizon in horizons])
    return list(batches.values())


def require_disk(folder: Path, works: Sequence[Work]) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    needed, free = sum(work.disk_bytes for work in works), shutil.disk_usage(existing).free
    if needed > free:
        raise InputError(
            f"these seeds need {needed / 1e6:,.1f} MB of disk, but {folder} has {free / 1e6:,.1f} MB free"
        )


def by_program(works: Sequence[Work]) -> list[list[list[Work]]]:
    """The unfinished cells, grouped by the compiled program that they share and then by simulation."""
    by_simulation: dict[Simulation, list[Work]] = {}
    for work in works:
        if len(work.pending):
            by_simulation.setdefault(work.simulation, []).append(work)
    groups: dict[Hashable, list[list[Work]]] = {}
    for simulation, own in by_simulation.items():
        groups.setdefault(simulation.runner.program, []).append(own)
    return list(groups.values())


def compute(store: Store, study: dict[str, Any], works: Sequence[Work], watcher: Watcher) -> None:
    """Run the cells program by program, while the next few programs compile."""
    watcher.begin(sum(len(w.pending) * w.cell.horizon for w in works), sum(w.stored for w in works))
    versions = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "equinox", "numpy")}
    versions |= {"jaxprice": jaxprice.__version__, "python": platform.python_version()}
    origin = {key: study[key] for key in ("name", "seed", "dtype")}
    origin |= {"versions": versions, "device": devices.describe()}
    groups = by_program(works)
    firsts = [group[0][0] for group in groups]
    with contextlib.closing(
        map_in_threads(_compile, firsts, min(usable_cores(), _MOST_COMPILERS))
    ) as compiles:
        for first, group in zip(firsts, groups, strict=True):
            watcher.advance(f"compiling {first.cell.policy} on {first.cell.market}", 0)
            compiling = next(compiles)
            for cell, rows, seconds in (found for own in group for found in _run(store, own, watcher)):
                labels = {
                    "market": cell.market,
                    "policy": cell.policy,
                    "horizon": cell.horizon,
                    "cell": cell.id,
                }
                chunk = chunks.from_rows(rows, seconds, origin | labels | {"compile_seconds": compiling})
                chunks.write(store.cell_folder(cell), chunk)
                compiling = 0.0
                watcher.advance(str(cell), len(rows.final) * cell.horizon)


def _compile(work: Work) -> float:
    with about(work.cell):
        return metered(work.simulation.runner.compile)[1]


def _run(store: Store, works: list[Work], watcher: Watcher) -> Iterator[tuple[Cell, Rows, float]]:
    """Each finished chunk of one simulation's cells, with its share of the CPU-seconds."""
    simulation = works[0].simulation
    for run in simulation.runner.runs:
        served = [_still_pending(store, work, watcher) for work in works if work.cell.horizon in run]
        # Each replication runs only as far as the longest horizon that lacks it.
        reach = np.zeros((len(simulation.setting.policies), works[0].cell.seeds), np.int32)
        for work in served:
            reach[work.policy, work.pending] = np.maximum(reach[work.policy, work.pending], work.cell.horizon)
        for until in run:
            for finished in _named(
                served, simulation.runner.chunks(run, np.argwhere(reach == until).astype(np.int32), until)
            ):
                policy, replication = finished.lanes.T
                chosen = [(policy == work.policy) & np.isin(replication, work.pending) for work in served]
                rounds = np.sum(chosen, axis=1) * [work.cell.horizon for work in served]
                for work, lanes, share in zip(served, chosen, rounds / rounds.sum(), strict=True):
                    if share:
                        rows = simulation.rows(finished, run, work.cell.horizon, lanes)
                        yield work.cell, rows, share * finished.seconds


def _named(works: list[Work], finished: Iterator[Finished]) -> Iterator[Finished]:
    """An error names its cell, unless the run serves several."""
    with about(works[0].cell if len(works) == 1 else None):
        yield from finished


def _still_pending(store: Store, work: Work, watcher: Watcher) -> Work:
    """Another process may have been here since the work was found."""
    pending = work.pending[~store.finished(work.cell)[work.pending]]
    watcher.advance(str(work.cell), (len(work.pending) - len(pending)) * work.cell.horizon)
    return work._replace(pending=pending)


def set_aside(damaged: Sequence[Path], watcher: Watcher) -> None:
    for path in damaged:
        with contextlib.suppress(FileNotFoundError):  # another process was first
            path.rename(path.with_suffix(".damaged"))
            watcher.note(f"{path} is damaged, so its replications count as missing")
