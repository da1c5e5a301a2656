"""Studies from Python, and their reports."""

from pathlib import Path

import numpy as np
import own
import pytest
import xarray as xr
from matplotlib.figure import Figure
from own import HORIZON, SEEDS

import jaxprice as jp


def run(record):
    policies = [{"name": "fixed", "price": [0.75, 1.0]}, {"name": own.KnowsTheIndex(), "label": "mine"}]
    study = jp.Study(markets="kinked", policies=policies, horizons=[200, HORIZON], seeds=SEEDS, seed=0)
    study.run("prices", shard=(0, 2), redo=False, chunk=SEEDS)
    with pytest.raises(jp.InputError):
        jp.load_results("prices")
    assert len(jp.load_results("prices", partial=True).frame) == 6 * SEEDS // 2
    study.run("prices", shard=(1, 2))
    results = jp.load_results("prices")
    stored_results(record, results)
    reports(record, results)
    figures(results)
    edits(study)


def stored_results(record, results):
    record.values("frame", results.frame.groupby(["policy.price", "horizon"]).final.mean())
    regret = results.dataset.regret.mean("replication")
    assert regret.dims == ("market", "policy", "horizon", "point")
    record.values("dataset", regret[..., 30], results.dataset.finished.all())
    cell = results.cell(policy="fixed:price=1", horizon=200)
    record.values("cell", cell.final, cell.clipped)
    record.values("results.nc", xr.load_dataset("prices/results.nc").final.mean("replication"))


def reports(record, results):
    def columns(rows, *keys):
        return [[row[key] for key in keys] for row in rows]

    shared = ("horizon", "seeds", "mean", "stderr", "informed")
    summary, differences = jp.report.summarise(results), jp.report.differences(results)
    record.values("summarise", columns(summary, *shared, "median", "p95", "failed", "missing", "clipped"))
    record.values("differences", columns(differences, *shared))
    assert all(row["low"] < row["mean"] < row["high"] for row in summary + differences)
    chosen = results.select(policies=["mine", "fixed:price=1"], markets="kinked", horizons=200)
    record.values("selection", columns(jp.report.differences(chosen, baseline="mine"), "mean"))
    record.values("report's exponents", columns(jp.report.exponents(results), "exponent"))
    paired = jp.report.paired_difference(first=[3.0, 5.0, 4.0], second=[1.0, 2.0, 2.5])
    record.values("paired difference", paired.mean, paired.stderr)
    regret = np.random.default_rng(0).gamma(4, size=(9, 3)) * [1, 4, 16]
    fitted = jp.report.fit_exponent(horizons=[100, 1000, 10_000], regret=regret)
    assert isinstance(fitted, jp.report.Exponent)
    record.values("fit_exponent", fitted.exponent, fitted.seeds)
    assert paired.low < paired.mean < paired.high and fitted.low < fitted.exponent < fitted.high


def figures(results):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert jp.report.plot_regret(results, left, policies=["mine"], markets="kinked", horizon=200) is figure
    assert jp.report.plot_horizons(results, right, policies=["mine"], markets="kinked") is figure
    assert left.lines and right.lines
    own_figure = jp.report.plot_regret(results, size=(3.3, 2.5), log=True)
    assert own_figure.get_size_inches().tolist() == [3.3, 2.5] and own_figure.axes[0].get_yscale() == "log"


def edits(study):
    before = jp.load_results("prices").frame.final
    np.testing.assert_allclose(study.run("prices", recompute="mine").frame.final, before, rtol=1e-4)
    assert list(Path("prices").glob("cells/*/replaced-*"))
    edited = jp.Study("kinked", {"name": "fixed", "price": 0.5, "label": "mine"}, HORIZON, SEEDS)
    with pytest.raises(jp.InputError):
        edited.run("prices")
    assert len(edited.run("prices", redo=True).frame) == SEEDS
