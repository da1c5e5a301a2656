"""Regrets from elsewhere in a study's tables and figures."""

from pathlib import Path

import numpy as np
import pytest

import jaxprice as jp
from jaxprice.report import differences, exponents, plot_regret, summarise, tables
from jaxprice.study.store import Store

ROWS = np.arange(1.0, 6)[:, None]


def test_they_reach_every_table_and_figure(made_up):
    results = made_up(["ours"])
    for horizon in (400, 100):
        results.add(
            "theirs", ROWS * np.arange(1, horizon + 1) / 5, horizon=horizon, exponent=1, informed=True
        )
    results = jp.load_results(results.folder)
    ours, theirs = summarise(results)[:2]
    assert (theirs["policy"], theirs["mean"], theirs["share"]) == ("theirs", 60, 2 * ours["share"])
    assert tables.regret_table([theirs]).body[0][1::8] == ["theirs (informed)", "-"]
    assert [row["mean"] for row in differences(results)] == [30, 180]
    assert (exponents(results)[1]["exponent"], exponents(results)[1]["theory"]) == (pytest.approx(1), 1)
    np.testing.assert_allclose(
        plot_regret(results).axes[0].lines[1].get_data(), [[1, 10, 400], [0.6, 6, 240]]
    )
    np.testing.assert_allclose(results.dataset.regret.sel(policy="theirs", horizon=100)[0, 4], [1, 10, 100])
    assert results.frame.groupby("policy").size().to_dict() == {"ours": 10, "theirs": 10}


def test_fewer_seeds_a_failure_and_times_of_their_own(made_up):
    results = made_up(["ours"], horizons=100).add(
        "theirs", [[1, 2, 15], [2, 3, 25], [np.nan, 0, 0]], times=[10, 50, 100]
    )
    row = summarise(results)[1]  # the failed run loses the 60 that the benchmark earns
    assert (row["seeds"], row["failed"], row["missing"], row["mean"], results.missing) == (
        3,
        1,
        0,
        100 / 3,
        {},
    )
    assert (differences(results)[0]["seeds"], differences(results)[0]["mean"]) == (3, pytest.approx(40 / 3))
    np.testing.assert_array_equal(results.dataset.regret.sel(policy="theirs")[0, 0, 0], [np.nan, 1, 15])


def test_adding_again_replaces_and_removing_keeps_the_files(made_up):
    results = made_up(["ours"], horizons=100).add("theirs", np.ones(5)).add("theirs", [7])
    assert list(results.cell(policy="theirs").final) == [7]
    assert results.remove("theirs").policies == ["ours"] == jp.load_results(results.folder).policies
    assert len(list(results.folder.glob("cells/added-*/replaced-*/*.nc"))) == 2


def test_they_last_as_long_as_the_customers_are_the_same(made_up):
    folder = made_up(["ours"], horizons=100).add("theirs", np.ones(5)).folder

    def is_shown(market="kinked", **options):
        study = jp.Study({"name": market, "label": "kinked"}, "uniform", 100, **options)
        Store(folder).begin(study.description, study.tasks, print)
        return "theirs" in jp.load_results(folder, partial=True).policies

    assert [is_shown(seeds=9), is_shown(seed=1), is_shown("kinked:d=3"), is_shown()] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"horizon": None}, "name a horizon: 100, 400"),
        ({"market": "kinkd"}, "did you mean 'kinked'"),
        ({"label": "first"}, "has a policy called 'first'"),
        ({"label": "a\nb"}, "one line of text"),
        ({"regret": np.ones((100, 5))}, r"\(seeds, 100\).*got shape \(100, 5\)"),
        ({"regret": np.ones(100)}, "up to 5 seeds"),
        ({"regret": []}, "got shape"),
        ({"regret": ["a"]}, "array of numbers"),
        ({"regret": np.ones((5, 2)), "times": [0, 100]}, "increasing round counts"),
        ({"regret": np.ones((5, 2)), "times": [1, 99]}, "end at the horizon"),
        ({"exponent": "2/3"}, "exponent must be a number"),
    ],
)
def test_bad_input_stores_nothing(made_up, changes, words):
    results = made_up()
    with pytest.raises(jp.InputError, match=words):
        results.add(**{"label": "theirs", "regret": np.ones(5), "horizon": 100} | changes)
    assert not list(results.folder.glob("cells/added-*"))


def test_a_record_of_version_1_opens():
    results = jp.load_results(Path(__file__).parent / "data" / "added_version_1")
    row = summarise(results)[1]
    assert (row["policy"], row["mean"], row["informed"], results.cells[1].exponent) == (
        "theirs",
        2,
        True,
        0.5,
    )
