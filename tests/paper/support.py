"""Results whose regret is known, in place of computed ones."""

import numpy as np

import jaxprice as jp
from jaxprice.simulation.simulation import Rows
from jaxprice.study import chunks
from jaxprice.study.store import Store


def made_up(study, folder, **_):
    """Replication i has regret (1 + i) sqrt(d) T^exponent, and a tenth more with linear rounding.

    Each of two stages spends a quarter of it on rounding.
    """
    store, rows = Store(folder), np.arange(study.seeds, dtype=np.int32)
    store.begin({"seed": 0, "dtype": "float32"}, study.tasks, print)
    for task in study.tasks:
        cell, linear = task.cell, getattr(task.policy, "rounding_period", None) is not None
        final = (1 + rows) * np.sqrt(task.market.d) * cell.horizon ** (cell.exponent or 1) * (1 + linear / 10)
        by_stage = np.stack([final, final], axis=1)
        found = {"clipped": 0 * rows, "stage_end": by_stage, "regret_rounding": by_stage / 4}
        times = np.array([cell.horizon], np.int32)
        made = Rows(rows, times, final[:, None], final[:, None], final, found, rows < 0, 0 * final)
        chunks.write(store.cell_folder(cell), chunks.from_rows(made, 1.0, {"versions": {}, "device": ""}))
    return jp.load_results(folder)
