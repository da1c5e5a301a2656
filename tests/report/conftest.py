import numpy as np
import pytest

import jaxprice as jp
from jaxprice.simulation.simulation import Rows
from jaxprice.study import chunks
from jaxprice.study.store import Store


@pytest.fixture
def made_up(tmp_path):
    """Results whose regret is known: (1 + replication) * scale * sqrt(t), with the policy's own scale."""

    def make(labels=("first", "second"), markets="kinked", horizons=(100, 400), failed=(), seeds=5):
        policies = [{"name": "lpsp", "label": label, "C1": scale} for scale, label in enumerate(labels, 1)]
        study, store = jp.Study(markets, policies, horizons, seeds), Store(tmp_path)
        store.begin({"seed": 0, "dtype": "float32"}, study.tasks, print)
        rows = np.arange(seeds, dtype=np.int32)
        for task in study.tasks:
            times = np.array([1, 10, task.cell.horizon], np.int32)
            regret = (1 + rows[:, None]) * float(task.policy.C1) * np.sqrt(times)
            if task.cell.policy == labels[0]:
                regret[list(failed), 1:] = np.nan
            ends = np.tile(times, (seeds, 1))
            found = {"clipped": rows, "stage_end": ends, "width": 1 / ends, "coverage": np.ones((seeds, 3))}
            result = Rows(
                rows, times, regret, regret, regret[:, -1], found, np.isnan(regret[:, -1]), np.zeros(seeds)
            )
            chunks.write(
                store.cell_folder(task.cell), chunks.from_rows(result, 2.0, {"versions": {}, "device": ""})
            )
        return jp.load_results(tmp_path)

    return make
