"""What a study will cost, estimated without compiling or writing anything."""

import math
import os
from typing import NamedTuple

import jax

from jaxprice.core.cores import usable_cores
from jaxprice.identity.editions import one_edition
from jaxprice.study import execution, matching
from jaxprice.study.cells import Cell
from jaxprice.study.definition import Study
from jaxprice.study.preparing import Reuse
from jaxprice.study.store import Store

_NOMINAL_SECONDS = 1e-6  # a round. No table shows it: it keeps `seconds` a number for programs that read it


class Forecast(NamedTuple):
    """`seconds`, without compiling, is an estimate only if `timed` by the cell's stored replications.

    On an accelerator it is NaN.
    """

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
        works = execution.find_work(store, tasks, shard, chunk, again=again)
        disk = [work.disk_bytes for work in works]
    found = []
    for work, disk_bytes in zip(works, disk, strict=True):
        cell, each = work.cell, work.cell.horizon * _NOMINAL_SECONDS
        spent = [chunk.columns["cpu_seconds"].values for chunk in store.chunks(cell)]
        if spent:
            each = sum(part.sum() for part in spent) / sum(map(len, spent))
        seconds = each * len(work.pending) / usable_cores()
        if not work.simulation.runner.on_cpu:  # CPU time says nothing of an accelerator's
            seconds, spent = math.nan, []
        sizes = work.stored, len(work.pending), work.simulation.runner.peak_bytes, disk_bytes
        found.append(
            Forecast(
                cell, *sizes, float(seconds), bool(spent), [] if cell.id in again else changes.get(cell, [])
            )
        )
    return found
