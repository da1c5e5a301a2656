import csv
import io

import numpy as np
import pytest

import jaxprice as jp
from jaxprice.report import differences, exponents, figures, summarise, tables

AWKWARD = ["=1+1", "_a $x^{ & 50% |[b]\\input", "../up"]


def test_summaries_of_known_regret(made_up):
    results = made_up()
    first = summarise(results)[0]
    expected = dict(
        seeds=5, mean=30, median=30, p95=48, stderr=np.sqrt(50), clipped=10, cpu_seconds=2, failed=0
    )
    assert {key: first[key] for key in expected} == pytest.approx(expected)
    assert [(row["policy"], row["mean"]) for row in differences(results)] == [("second", 30), ("second", 60)]
    assert [row["mean"] for row in differences(results, "second")] == [-30, -60]
    for row in exponents(results):
        assert (row["exponent"], row["theory"]) == (pytest.approx(0.5), jp.LPSP().regret_exponent)
    with pytest.raises(jp.InputError, match="did you mean 'second'"):
        differences(results, "secnd")


def test_a_replication_stored_without_a_regret_is_counted_and_not_averaged(made_up):
    results = made_up(failed=[4])
    rows = summarise(results)
    assert (rows[0]["seeds"], rows[0]["failed"], rows[0]["mean"]) == (5, 1, 25)
    assert (differences(results)[0]["seeds"], differences(results)[0]["mean"]) == (4, 25)
    assert results.curve(results.cells[0])[1].mean[0] == 2.5
    assert results.frame.failed.sum() == 2
    assert "non-finite" in tables.regret_table(rows).header


def test_a_cell_where_all_failed_still_reports(made_up):
    results = made_up(failed=range(5))
    assert tables.regret_table(summarise(results)).body[0][4:6] == ["-", "-"]
    assert tables.exponent_table(exponents(results)).body[0][4] == "-"
    (figure,) = figures.pages(results, "regret")
    assert len(figure.axes[0].lines) == 1


def test_names_stay_text_in_tables(made_up):
    rows = summarise(made_up(AWKWARD, horizons=100))
    table = tables.regret_table(rows)
    escaped = r"\_a \$x\textasciicircum{}\{ \& 50\% \textbar{}{[}b{]}\textbackslash{}input"
    assert f"kinked & {escaped} & 100 & 5 & 60 & 21 to 99" in tables.latex(table)
    assert r"| \_a \$x^{ \& 50% \|\[b\]\\input |" in tables.markdown(table)
    read = list(csv.DictReader(io.StringIO(tables.comma_separated(rows))))
    assert [row["policy"] for row in read] == ["'=1+1", *AWKWARD[1:]]
    assert float(read[0]["stderr"]) == rows[0]["stderr"]


def test_names_stay_text_in_figures(made_up, tmp_path):
    results = made_up(AWKWARD, {"name": "kinked", "label": r"$\bad$"}, 100)
    (figure,) = figures.pages(results, "regret")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == AWKWARD
    png, pdf = figures.save_pages(
        figures.pages(results, "regret"), tmp_path, "regret"
    )  # parsing either name as mathematics would raise
    assert png.read_bytes().startswith(b"\x89PNG")
    assert pdf.read_bytes().startswith(b"%PDF") and b"/Type3" not in pdf.read_bytes()


@pytest.mark.parametrize(
    ("name", "x", "y"),
    [
        ("regret-loglog", [1, 10, 400], [3, 3 * 10**0.5, 60]),
        ("horizons", [100, 400], [30, 60]),
        ("width", [1, 10, 400], [1, 0.1, 1 / 400]),
        ("coverage", [1, 10, 400], [1, 1, 1]),
    ],
)
def test_figures_draw_the_stored_means(made_up, name, x, y):
    (figure,) = figures.pages(made_up(), name)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_data(), [x, y])
    assert len(figure.axes[0].collections) == 2  # a band for each policy


def test_many_markets_go_on_to_a_second_page(made_up):
    results = made_up(["only"], {"name": "kinked", "d": range(10)}, 100)
    assert [len(figure.axes) for figure in figures.pages(results, "regret")] == [9, 1]
    assert not list(figures.pages(results, "horizons"))


def test_a_large_grid_is_compared_with_its_first_policy(made_up):
    results = made_up([f"policy {number}" for number in range(41)], horizons=100)
    assert [row["baseline"] for row in differences(results)] == ["policy 0"] * 40
    assert [len(figure.axes[0].lines) for figure in figures.pages(results, "regret")] == [28, 13]
