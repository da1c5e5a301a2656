"""Before a study computes: find its cells in the folder, and settle which stored results still stand."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxprice.core.errors import InputError, about, require_known
from jaxprice.engine.setting import make_lanes
from jaxprice.identity.changes import same_regrets
from jaxprice.markets.history import split_history
from jaxprice.randomness import MAX_INDEX
from jaxprice.study import added, execution, matching
from jaxprice.study.cells import Cell, Task
from jaxprice.study.execution import Watcher
from jaxprice.study.store import Store
from jaxprice.study.work import Shard, Work, find_work, require_disk


class Reuse(NamedTuple):
    """What the user has said of stored results; see `Study.run`."""

    redo: bool = False
    recompute: bool | str | Sequence[str] = False
    keep: bool = False

    def forced(self, tasks: Sequence[Task]) -> set[str]:
        """The ids of the tasks that `recompute` names."""
        if isinstance(self.recompute, bool):
            return {task.cell.id for task in tasks if self.recompute}
        wanted = [self.recompute] if isinstance(self.recompute, str) else list(self.recompute)
        cells = [task.cell for task in tasks]
        names = [
            (cell.policy, cell.market, f"{cell.policy} on {cell.market}", str(cell), "all") for cell in cells
        ]
        for name in wanted:
            require_known("label to recompute", name, dict.fromkeys(one for own in names for one in own))
        return {
            cell.id for cell, own in zip(cells, names, strict=True) if any(name in own for name in wanted)
        }


def prepare(
    tasks: list[Task],
    description: dict[str, Any],
    store: Store,
    watcher: Watcher,
    shard: tuple[int, int] | None,
    chunk: int | None,
    reuse: Reuse,
) -> tuple[list[Task], list[Work]]:
    """Check that the study can run, make it the study of `store`, and return its tasks and what is left."""
    store.require_ours()
    tasks, edited, outdated = matching.locate(store, tasks, reuse.keep)
    again, damaged = reuse.forced(tasks), list[Path]()
    if again and Shard.checked(*shard or (0, 1)).parts > 1:
        raise InputError(
            "one shard would set the others' new results aside: recompute without shards, or by submit"
        )
    opaque = {task.cell.id for task in tasks if task.is_opaque}
    # Listed now, so that what another shard goes on to write stays.
    files = {name: store.chunk_files(name) for name in again | opaque}
    if not reuse.redo:
        _refuse(store, {cell: how for cell, how in edited.items() if cell.id not in again})
    with jax.enable_x64(description["dtype"] == "float64"):
        works = find_work(store, tasks, shard, chunk, damaged, again)
        checked = (work for work in works if work.cell.id in opaque - again)
        if refuted := {work.cell: how for work in checked if (how := _run_again(store, work))}:
            if not reuse.redo:
                _refuse(store, refuted)
            again |= {cell.id for cell in refuted}
            works = find_work(store, tasks, shard, chunk, damaged, again)
        require_disk(store.folder, works)
    for name in again:
        store.retire(files[name])
    store.begin(description, tasks, watcher.note)
    for label, message in _market_warnings(tasks):
        watcher.warn(f"the fit behind the market {label} warned: {message}")
    for cell, how in (edited | outdated | refuted).items():
        watcher.note(f"computing {cell} again, for what changed: {'; '.join(how)}")
    for cell in added.outdated(store, [task.cell for task in tasks]):
        watcher.note(f"leaving out the added regrets of {cell}, since the market or the seed has changed")
    execution.set_aside(damaged, watcher)
    store.outputs().remove(store.folder / "results.nc")  # it describes the run before
    return tasks, works


def _market_warnings(tasks: Sequence[Task]) -> Iterator[tuple[str, str]]:
    for label, market in {task.cell.market: split_history(task.market)[0] for task in tasks}.items():
        fitted = getattr(
            getattr(market, "draw", None), "__self__", market
        )  # as in RedrawnMarket(model.market)
        yield from ((label, message) for message in getattr(fitted, "warnings", ()))


def _run_again(store: Store, work: Work) -> list[str]:
    """What is wrong, if the first stored replication does not give its regrets again, to the last round."""
    chunk = next(store.chunks(dataclasses.replace(work.cell, seeds=MAX_INDEX)), None)
    if chunk is None or not np.isfinite(chunk.columns["final"].values[0]):
        return []
    simulation, horizon, number = work.simulation, work.cell.horizon, chunk.replications[0]
    run = next(run for run in simulation.runner.runs if horizon in run)
    with about(work.cell):
        (finished,) = simulation.runner.chunks(run, make_lanes([number], work.policy), horizon)
        regret = simulation.rows(finished, run, horizon).regret
    if same_regrets(regret, *(chunk.columns[name].values[:1] for name in ("regret", "revenue"))):
        return []
    return [
        f"replication {number} gives other regrets; it may read a file, the environment or unseeded draws"
    ]


def _refuse(store: Store, changed: dict[Cell, list[str]]) -> None:
    for cell, how in changed.items():
        others = f" (and {len(changed) - 1} more)" if len(changed) > 1 else ""
        raise InputError(
            f"{cell}{others} has changed since its results in {store.folder} were stored: "
            f"{'; '.join(how[:3])}{'; ...' * (len(how) > 3)}. Pass --redo to compute it again"
        )
