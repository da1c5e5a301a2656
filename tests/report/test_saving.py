import io
import subprocess
import sys

import matplotlib.image
import numpy as np
import pytest
from fontTools.subset import Options

from jaxprice.report import figures, style


def test_the_picture_is_the_one_that_matplotlib_lays_out_itself(made_up, tmp_path):
    results, expected = made_up(markets=["kinked", "smooth"]), io.BytesIO()
    with style.paper_style():
        next(figures.pages(results, "horizons")).savefig(expected, format="png")
    expected.seek(0)
    (saved,) = figures.save_pages(figures.pages(results, "horizons"), tmp_path, "horizons", ["png"])
    np.testing.assert_array_equal(matplotlib.image.imread(saved), matplotlib.image.imread(expected))


@pytest.mark.parametrize("top", [10, 1e7])
def test_a_title_stands_where_matplotlib_would_put_it(top):
    figure, (ours, theirs) = style.panels(2)
    text = "a title so long that it reaches the y axis's multiplier"
    for axes in (ours, theirs):
        axes.plot([0, top])
    style.title(ours, text)
    theirs.set_title(text)
    figure.draw_without_rendering()
    assert ours.title.get_position() == pytest.approx(theirs.title.get_position())
    assert (ours.title.get_position()[1] > 1) == (top > 10)


def test_saving_leaves_the_font_librarys_defaults_alone(made_up, tmp_path):
    before = Options().drop_tables
    figures.save_pages(figures.pages(made_up(), "regret"), tmp_path, "regret", ["pdf"])
    assert Options().drop_tables == before and "GPOS" not in before


@pytest.mark.slow
def test_a_report_needs_no_jax(made_up):
    code = "import sys; from jaxprice.cli import main\ntry: main()\nfinally: assert 'jax' not in sys.modules"
    folder = made_up().folder
    ended = subprocess.run([sys.executable, "-c", code, "report", folder], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert (folder / "report" / "horizons.pdf").is_file()
