"""Computing what a study's folder lacks."""

import contextlib
import importlib.metadata
import platform
import shutil
import time
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxprice
from jaxprice.core import checks
from jaxprice.core.cores import usable_cores
from jaxprice.core.errors import InputError, about
from jaxprice.engine import devices, memory
from jaxprice.engine.randomness import MAX_INDEX
from jaxprice.engine.runner import Runner, map_in_threads
from jaxprice.engine.simulation import Simulation, default_times, workload
from jaxprice.study import chunks
from jaxprice.study.cells import Cell, Task
from jaxprice.study.store import Store

_PROGRAMS_KEPT = 48  # each holds memory and hundreds of memory maps, which the kernel limits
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

    def owns(self, cell: Cell) -> np.ndarray:
        """(seeds,) every `parts`-th replication. The start varies by cell, so that few seeds spread too."""
        mine = np.zeros(cell.seeds, bool)
        mine[(self.number + int(cell.id, 16)) % self.parts :: self.parts] = True
        return mine


class Watcher:
    """Hears how a run goes. This one ignores it."""

    def note(self, message: str) -> None:
        pass

    def begin(self, rounds: int, stored: int) -> None:
        """The rounds to compute, and the replications that need no computing."""

    def advance(self, activity: str, rounds: int) -> None:
        pass


class Work(NamedTuple):
    """The replications of a cell that a shard has still to compute."""

    cell: Cell
    simulation: Simulation
    pending: np.ndarray
    stored: int

    @property
    def disk_bytes(self) -> int:
        """Roughly what the pending replications will take."""
        run = self.simulation
        numbers = 2 * len(run.times) + 6 + 8 * run.runner.workload.stages * run.diagnostics
        files = -(-len(self.pending) // run.runner.chunk)
        return len(self.pending) * numbers * memory.float_bytes() + files * 4096


def find_work(
    store: Store,
    tasks: Sequence[Task],
    part: tuple[int, int] | None,
    chunk: int | None,
    damaged: list[Path] | None = None,
) -> list[Work]:
    """What is left of each distinct cell. It writes nothing, and refuses what cannot run."""
    shard = Shard.checked(*part or (0, 1))
    chunk = None if chunk is None else checks.whole("chunk", chunk)
    found: dict[str, Work] = {}
    for task in tasks:
        cell, described = task.cell, task.identity
        if cell.id in found:
            continue
        memory.require(f"a study of {cell.seeds:,} seeds", cell.seeds * _BYTES_A_SEED)
        with about(cell):
            share = -(-cell.seeds // shard.parts)
            runner = Runner(workload(task.policy, task.market, cell.horizon), share, chunk=chunk)
        setting = cell.horizon, described["seed"], default_times(cell.horizon), described["diagnostics"]
        mine, done = shard.owns(cell), store.finished(cell, damaged)
        simulation = Simulation(task.policy, task.market, *setting, runner)
        found[cell.id] = Work(cell, simulation, np.flatnonzero(mine & ~done), int((mine & done).sum()))
    return list(found.values())


def require_disk(folder: Path, works: Sequence[Work]) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    needed, free = sum(work.disk_bytes for work in works), shutil.disk_usage(existing).free
    if needed > free:
        raise InputError(
            f"these seeds need {needed / 1e6:,.1f} MB of disk, but {folder} has {free / 1e6:,.1f} MB free"
        )


def by_program(works: Sequence[Work]) -> list[list[Work]]:
    """The unfinished cells, grouped by the compiled program that they share."""
    groups: dict[Hashable, list[Work]] = {}
    for work in works:
        if len(work.pending):
            groups.setdefault(work.simulation.program, []).append(work)
    return list(groups.values())


def compute(store: Store, study: dict[str, Any], works: Sequence[Work], watcher: Watcher) -> None:
    """Compile a few programs side by side, run their cells one after another, and go on to the next few.

    Nothing compiles while a cell runs, so the process's CPU time is that cell's.
    """
    watcher.begin(sum(len(w.pending) * w.cell.horizon for w in works), sum(w.stored for w in works))
    versions = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "equinox", "numpy")}
    versions |= {"jaxprice": jaxprice.__version__, "python": platform.python_version()}
    origin = {key: study[key] for key in ("name", "seed", "dtype")}
    origin |= {"versions": versions, "device": devices.describe()}
    groups, compilers = by_program(works), min(usable_cores(), _MOST_COMPILERS)
    step = 4 * compilers
    for first in range(0, len(groups), step):
        if first // _PROGRAMS_KEPT > max(first - step, 0) // _PROGRAMS_KEPT:
            jax.clear_caches()
        wave = groups[first : first + step]
        watcher.advance("compiling", 0)
        seconds = list(map_in_threads(_compile, (group[0] for group in wave), compilers))
        for group, compiling in zip(wave, seconds, strict=True):
            for work in group:
                _run(store, work, origin, compiling if work is group[0] else 0.0, watcher)


def _compile(work: Work) -> float:
    started = time.perf_counter()
    work.simulation.compile()
    return time.perf_counter() - started


def _run(store: Store, work: Work, origin: dict[str, Any], compiling: float, watcher: Watcher) -> None:
    cell = work.cell
    pending = work.pending[~store.finished(cell)[work.pending]]  # another process may have been here since
    watcher.advance(str(cell), (len(work.pending) - len(pending)) * cell.horizon)
    origin = origin | {"market": cell.market, "policy": cell.policy, "horizon": cell.horizon, "cell": cell.id}
    work.simulation.compile()  # off the clock, in case memory ran short and changed the program
    clock = time.process_time()
    for result in work.simulation.chunks(pending.astype(np.int32)):
        spent, clock = time.process_time() - clock, time.process_time()
        chunk = chunks.from_result(result, spent, origin | {"compile_seconds": compiling})
        chunks.write(store.cell_folder(cell), chunk)
        compiling = 0.0
        watcher.advance(str(cell), len(result.final) * cell.horizon)


def set_aside(damaged: Sequence[Path], watcher: Watcher) -> None:
    for path in damaged:
        with contextlib.suppress(FileNotFoundError):  # another process was first
            path.rename(path.with_suffix(".damaged"))
            watcher.note(f"{path} is damaged, so its replications count as missing")
