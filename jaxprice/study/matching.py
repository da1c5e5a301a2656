"""Which of a folder's cells holds a task's results, and how a task differs from what its label had."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxprice.identity import changes
from jaxprice.study import migration
from jaxprice.study.cells import Cell, Task
from jaxprice.study.store import Store

_SETTINGS = ("horizon", "seed", "dtype", "diagnostics")  # another value is another cell, not an edited one

Record = dict[str, Any]


class Located(NamedTuple):
    """The tasks, each with its folder's name as its cell's id, and why some get no stored results.

    edited: the user has changed these.
    outdated: a release has revised these, or nothing can tell whether their code is the same.
    """

    tasks: list[Task]
    edited: dict[Cell, list[str]]
    outdated: dict[Cell, list[str]]


def locate(store: Store, tasks: Sequence[Task], keep: bool = False) -> Located:
    """With `keep`, the user vouches for code whose stored digest another toolchain made."""
    records = store.records()
    folders = {name: name for name in records}
    for name, record in records.items():
        for known in migration.ids(record):
            folders.setdefault(known, name)
    earlier: dict[Any, str] = {}
    if any(task.cell.id not in folders for task in tasks):
        current = store.current_ids()  # those of the last study come first, and then the newest
        for name in sorted(
            filter(store.chunk_files, reversed(records)), key=lambda name: name not in current
        ):
            earlier.setdefault(
                _label(*(records[name][key] for key in ("market", "policy", "identity"))), name
            )
    found, taken = Located([], {}, {}), {folders.get(task.cell.id) for task in tasks}
    for task in tasks:
        old = earlier.get(_label(task.cell.market, task.cell.policy, task.identity))
        if old and task.cell.id not in folders:
            before = migration.identity(records[old], task.d)
            is_comparable = _is_comparable(records[old], task)
            how = changes.between(before, task.identity, with_code=is_comparable)
            is_unknown = not (how or is_comparable)
            if is_unknown and old not in taken and (keep or not task.toolchain):
                folders[task.cell.id] = old
                taken.add(old)
            elif is_unknown or changes.is_superseded(before, task.identity):
                found.outdated[task.cell] = how or [changes.UNKNOWN]
            else:
                found.edited[task.cell] = how or ["its identity"]
        cell = dataclasses.replace(task.cell, id=folders.get(task.cell.id, task.cell.id))
        found.tasks.append(dataclasses.replace(task, cell=cell))
    return found


def _label(market: str, policy: str, identity: dict[str, Any]) -> tuple[Any, ...]:
    return market, policy, *(identity[name] for name in _SETTINGS)


def _is_comparable(record: Record, task: Task) -> bool:
    """Whether the two have digests from one toolchain, so that a difference in them is an edit."""
    if record["version"] == 1:
        return False
    has_code = any(record["identity"][part]["code"] for part in ("policy", "market"))
    return not (has_code and task.toolchain) or task.toolchain in record.get("ids", {})
