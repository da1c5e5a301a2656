import json
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def pictures(notebook):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_it_opens_with_its_pictures(path):
    assert pictures(json.loads(path.read_text())) > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Jupyter's own
@each_notebook
def test_it_runs_at_a_small_size(path, users_environment):
    nbclient = pytest.importorskip("nbclient", reason="install the dependency group 'notebooks'")
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    stored = pictures(notebook)
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(path.parent)}})
    assert pictures(client.execute(env=users_environment | {"JAXPRICE_SMALL": "1"})) == stored
