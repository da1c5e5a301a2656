"""Records of version 1 find their heirs, and no others. tests/release resumes whole folders."""

import json
import shutil
from pathlib import Path

import pytest

import jaxprice as jp
from jaxprice.core.encoding import import_object
from jaxprice.identity import changes
from jaxprice.study import migration
from jaxprice.study.forecast import forecast

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize(
    ("market", "horizon", "expected"),
    [
        ("smooth:d=0", 20_001, ["in the policy, bins (was 4, is None)"]),
        ("smooth:d=0", 20_000, []),
        ("smooth", 10**6, []),
    ],
)
def test_piloted_ucb_resumes_unless_it_had_finer_bins(market, horizon, expected):
    (task,) = jp.Study(market, "piloted-ucb", horizon).tasks
    assert (
        changes.between(migration.identity({"version": 1, "identity": task.identity}, task.d), task.identity)
        == expected
    )


def test_an_upgraded_cell_keeps_its_folder_under_any_label(tmp_path):
    folder = shutil.copytree(DATA / "results-v1", tmp_path / "results")
    (cell,) = jp.Study("kinked", "uniform", 200, 3).run(folder).cells
    assert [path.name for path in (folder / "cells").iterdir()] == [cell.id] == ["86d13c5ddc6ef8b4"]
    assert json.loads((folder / "cells" / cell.id / "cell.json").read_text())["version"] == 3
    (found,) = forecast(jp.Study("kinked", {"name": "uniform", "label": "other"}, 200, 5), folder)
    assert (found.stored, found.pending) == (3, 2)


def test_a_policys_old_import_path_still_loads():
    assert import_object("jaxprice.policies.fan:Fan") is type(jp.policies.get("fan"))
