"""What a study will cost, estimated without compiling or writing anything."""

import math
import os
import statistics
from typing import NamedTuple

import jax

from jaxprice.core.cores import usable_cores
from jaxprice.identity.editions import one_edition
from jaxprice.study import matching
from jaxprice.study.cells import Cell
from jaxprice.study.definition import Study
from jaxprice.study.preparing import Reuse
from jaxprice.study.store import Store
from jaxprice.study.work import find_work


class Forecast(NamedTuple):
    """`seconds` leaves out compiling. It is NaN unless `timed` by stored replications, on a CPU."""

    cell: Cell
    stored: int
    pending: int
    memory_bytes: int
    disk_bytes: int
    seconds: float
    timed: bool
    changes: list[str]


def forecast(
    study: Study,
    folder: str | os.PathLike[str],
    shard: tuple[int, int] | None = None,
    chunk: int | None = None,
    reuse: Reuse = Reuse(),  # noqa: B008
) -> list[Forecast]:
    """For each distinct cell, what `study.run` would take on this machine's cores."""
    store = Store(folder)
    tasks, changes, _ = matching.locate(store, study.tasks, reuse.keep)
    again = reuse.forced(tasks)
    with jax.enable_x64(study.float64), one_edition():
        works = find_work(store, tasks, shard, chunk, again=again)
        disk = [work.disk_bytes for work in works]
    found = []
    for work, disk_bytes in zip(works, disk, strict=True):
        cell, runner = work.cell, work.simulation.runner
        spent = [time for chunk in store.chunks(cell) for time in chunk.columns["cpu_seconds"].values]
        timed = bool(spent) and runner.on_cpu  # CPU time says nothing of an accelerator's
        seconds = statistics.fmean(spent) * len(work.pending) / usable_cores() if timed else math.nan
        sizes = work.stored, len(work.pending), runner.peak_bytes, disk_bytes
        found.append(
            Forecast(cell, *sizes, seconds, timed, [] if cell.id in again else changes.get(cell, []))
        )
    return found
