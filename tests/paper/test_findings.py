"""The experiments' settings, and the numbers drawn from their results."""

import numpy as np
import pytest

import jaxprice as jp
from jaxprice.paper import drawing, findings, settings
from jaxprice.report import style
from tests.paper.support import made_up

FEW = settings.SHORT._replace(seeds=3)  # 1 + i then has a mean of 2


def study(figure, scale=FEW):
    return settings.studies(figure, [scale], 0)[0]


def test_the_initial_phase_fits_the_short_horizons():
    tasks = [task for task in study(4).tasks if isinstance(task.policy, jp.LPSP)]
    assert {task.cell.horizon for task in tasks} == {50, 200, 500, 1000}
    for task in tasks:
        pilot, uniform_epoch, *narrowed = task.policy.plan(jp.Problem(2, 1.0, task.cell.horizon)).ends
        assert 10 <= pilot <= 100
        assert narrowed and uniform_epoch < task.cell.horizon


def test_long_horizons_use_the_defaults_and_tell_each_policy_the_markets_beta():
    tasks = [task for task in study(6, settings.LONG).tasks if task.cell.policy != "uniform"]
    assert max(task.cell.horizon for task in tasks) == 1_000_000
    for task in tasks:
        assert task.policy.beta == task.market.noise.b
        if task.cell.policy != "fan, published":
            assert task.policy.parameters() == type(task.policy)(beta=task.policy.beta).parameters()


def test_growth_in_d_is_fitted_on_unit_thetas(tmp_path):
    assert [np.linalg.norm(task.market.theta) for task in study(5).tasks] == pytest.approx([1] * 32)
    rows = findings.growth_in_d([made_up(study(5), tmp_path)]).rows
    assert [row["exponent"] for row in rows] == pytest.approx([0.5] * 8)


def test_rounding_is_compared_at_equal_beta_and_summed_over_stages(tmp_path):
    parts = [made_up(study(3), tmp_path)]
    totals = 2 * np.sqrt(2) * 1000 ** np.array([3 / 5, 5 / 9, 7 / 13])
    added = [row["mean"] for row in findings.linear_minus_square_root(parts).rows if row["market"] == "paper"]
    assert added == pytest.approx(totals / 10)
    with style.paper_style():
        figure = drawing.rounding({"rounded": findings.rounded_regret(parts).rows})
    square_root, linear = figure.axes[1].lines
    assert square_root.get_ydata() == pytest.approx(totals / 2)
    assert linear.get_ydata() == pytest.approx(1.1 * totals / 2)


def test_aligned_lines_start_at_one_in_each_range_of_horizons():
    rows = [
        {"market": market, "policy": "one", "horizon": T, "seeds": 2}
        | dict.fromkeys(("mean", "low", "high"), 7 * T**0.5)
        for market in settings.MARKETS
        for T in (50, 200, 10_000, 1_000_000)
    ]
    with style.paper_style():
        raw, aligned, *_ = drawing.smoothness({"regret": rows}).axes
    assert raw.lines[1].get_ydata() == pytest.approx([0.07, 0.007])
    assert np.array([line.get_ydata() for line in aligned.lines]) == pytest.approx(
        np.array([[1, 0.5], [1, 0.1]])
    )
