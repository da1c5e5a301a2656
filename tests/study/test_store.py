"""Nothing finished is lost or counted twice, and only what is new is computed."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import jaxprice as jp
from jaxprice.core.statistics import estimate
from jaxprice.simulation.simulation import Rows
from jaxprice.study import chunks
from jaxprice.study.execution import Watcher
from jaxprice.study.forecast import forecast
from tests.study.support import HORIZON, assert_complete, chunk_files, reference, small_study


class Counting(Watcher):
    def __init__(self):
        self.rounds, self.notes = 0, []

    def advance(self, activity, rounds):
        self.rounds += rounds

    def note(self, message):
        self.notes.append(message)


def computed(study, folder, **options):
    watcher = Counting()
    study.run(folder, watcher=watcher, **options)
    return watcher.rounds // HORIZON


def test_more_seeds_and_policies_compute_only_what_is_new(tmp_path):
    assert computed(small_study(seeds=7), tmp_path, chunk=3) == 7
    assert computed(small_study(seeds=7), tmp_path, chunk=2) == 0
    assert computed(small_study(seeds=12), tmp_path, chunk=5, shard=(1, 2)) in (2, 3)
    assert computed(small_study(seeds=12), tmp_path) in (2, 3)
    assert computed(small_study(["fixed:price=1", "uniform"]), tmp_path) == 12
    assert_complete(tmp_path, 12)
    assert computed(small_study({"name": "uniform", "label": "renamed"}, seeds=5), tmp_path) == 0
    np.testing.assert_array_equal(jp.load_results(tmp_path).cell().regret, reference(12)[:5])


@pytest.mark.slow
@pytest.mark.parametrize("parts", [3, 20])
def test_shards_cover_the_study_once(tmp_path, parts):
    study = small_study()
    counts = [computed(study, tmp_path, shard=(number, parts), chunk=1 + number) for number in range(parts)]
    assert sum(counts) == 12
    assert max(counts) - min(counts) <= 1
    assert_complete(tmp_path, 12)


def test_overlapping_chunks_count_once(tmp_path):
    for name, chunk in (("a", 5), ("b", 3)):
        small_study().run(tmp_path / name, chunk=chunk)
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    assert len(chunk_files(tmp_path / "a")) == 3 + 4
    assert_complete(tmp_path / "a", 12)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + b"!" + b[-8:]])
def test_a_damaged_chunk_is_missing_and_computed_again(tmp_path, damage):
    small_study().run(tmp_path, chunk=4)
    victim = sorted(chunk_files(tmp_path))[1]
    victim.write_bytes(damage(victim.read_bytes()))
    assert list(jp.load_results(tmp_path, partial=True).missing.values()) == [4]
    with pytest.raises(jp.InputError, match="lacks 4 replications"):
        jp.load_results(tmp_path)
    watcher = Counting()
    small_study().run(tmp_path, watcher=watcher)
    assert watcher.rounds == 4 * HORIZON
    assert victim.name in watcher.notes[0]
    assert_complete(tmp_path, 12)


def test_damaged_records_are_restored_without_computing(tmp_path):
    small_study().run(tmp_path)
    for path in tmp_path.rglob("*.json"):
        path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(jp.InputError, match="damaged"):
        jp.load_results(tmp_path)
    assert computed(small_study(), tmp_path) == 0
    assert_complete(tmp_path, 12)


def test_a_failed_write_keeps_the_chunks_before_it(tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(chunk_files(tmp_path)) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        small_study().run(tmp_path, chunk=4)
    assert not list(tmp_path.rglob("*.partial"))
    assert computed(small_study(), tmp_path, chunk=4) == 4
    assert_complete(tmp_path, 12)


def test_a_changed_cell_is_refused_until_redo_and_its_old_results_stay(tmp_path):
    before, after = (
        small_study(["uniform", {"name": "fixed", "label": "mine", "price": p}]) for p in (1, 0.5)
    )
    old = before.run(tmp_path).cell(policy="mine").final
    with pytest.raises(jp.InputError, match=r"mine on kinked.*price \(was 1, is 0.5\).*--redo"):
        after.run(tmp_path)
    assert [one.changes for one in forecast(after, tmp_path)] == [
        [],
        ["in the policy, price (was 1, is 0.5)"],
    ]
    assert computed(after, tmp_path, redo=True) == 12
    assert (jp.load_results(tmp_path).cell(policy="mine").final != old).all()
    assert computed(before, tmp_path) == 0


def test_a_revised_built_in_is_computed_again_unasked_but_another_policy_under_its_label_is_not(
    tmp_path, monkeypatch
):
    def study(name):
        return small_study([{"name": name, "label": "mine"}])

    study("uniform").run(tmp_path)
    for name in ("uniform", "fixed"):
        monkeypatch.setattr(type(jp.policies.get(name)), "_revision", 2)
    with pytest.raises(jp.InputError, match="--redo"):
        study("fixed").run(tmp_path)
    assert computed(study("uniform"), tmp_path) == 12


def test_another_seed_is_another_cell(tmp_path):
    first, second = (small_study(seed=seed).run(tmp_path).cell().final for seed in (0, 1))
    assert (first != second).all()


def test_a_grid_over_an_array_shares_one_program(tmp_path, compiles):
    class Posts(jp.Policy):
        price: float = jp.constant(1.0)

        def quote(self, problem, state, contexts, uniforms, valid):
            return uniforms * 0 + self.price, state

    small_study(Posts()).run(tmp_path)
    once = len(compiles)
    results = small_study({"name": Posts, "price": [0.25, 0.5, 0.75]}, seeds=30).run(tmp_path)
    assert len(compiles) == once > 0
    assert results.frame.groupby("policy.price").final.mean().is_monotonic_decreasing


def test_the_views_agree_and_xarray_alone_opens_the_files(tmp_path):
    results = small_study(["uniform", "fixed:price=1"], name="views").run(tmp_path, chunk=5)
    saved = xr.load_dataset(tmp_path / "results.nc", engine="scipy")
    uniform = saved.sel(market="kinked", policy="uniform", horizon=HORIZON)
    np.testing.assert_array_equal(uniform.regret, reference(12))
    assert uniform.time[-1] == HORIZON
    np.testing.assert_array_equal(results.frame.query("policy == 'uniform'").final, reference(12)[:, -1])
    assert (results.frame.cpu_seconds >= 0).all() and results.frame.cpu_seconds.sum() > 0
    about = json.loads(saved.attrs["jaxprice"])
    assert (about["study"]["name"], about["seed"], about["dtype"], saved.format_version) == (
        "views",
        0,
        "float32",
        2,
    )
    assert about["computed_with"][0]["versions"]["jaxprice"] == jp.__version__
    assert "cpu" in about["computed_with"][0]["device"]
    first = xr.load_dataset(min((tmp_path / "cells" / results.cells[0].id).glob("*.nc")), engine="scipy")
    np.testing.assert_array_equal(first.regret, reference(12)[:5])

    _, curve = results.curve(results.cells[0])
    exact = reference(12).astype(float)
    np.testing.assert_allclose(curve[:2], [exact.mean(0), scipy.stats.sem(exact)])
    np.testing.assert_allclose(curve[2:], estimate(exact)[2:], rtol=1e-6)


def test_any_diagnostic_can_be_stored(tmp_path):
    found = {"final": np.ones(2, bool), "θ hat": np.ones((2, 3), np.uint32), "empty": np.ones((2, 0))}
    rows, curve = np.arange(2, dtype=np.int32), np.zeros((2, 1))
    result = Rows(rows, rows[1:], curve, curve, curve[:, 0], found, rows < 0, curve[:, 0])
    chunks.write(tmp_path, chunks.from_rows(result, 1.0, {}))
    stored = xr.load_dataset(next(tmp_path.iterdir()), engine="scipy")
    assert (stored.final.sum(), stored.diagnostic_final.sum(), stored.diagnostic___hat.sum()) == (0, 2, 6)


def test_a_forecast_writes_nothing_and_learns_from_a_run(tmp_path):
    (guess,) = forecast(small_study(seeds=200), tmp_path / "out")
    assert (guess.pending, guess.timed, list(tmp_path.iterdir())) == (200, False, [])
    small_study(seeds=200).run(tmp_path)
    assert 0.5 < guess.disk_bytes / sum(path.stat().st_size for path in chunk_files(tmp_path)) < 2
    (later,) = forecast(small_study(seeds=300), tmp_path)
    assert (later.stored, later.pending, later.timed) == (200, 100, True)


def test_files_that_are_foreign_or_newer_are_left_alone(tmp_path):
    for text, message in (
        ('{"mine": 1}', "not jaxprice's"),
        ('{"format": "jaxprice-results", "version": 9}', "upgrade"),
    ):
        (tmp_path / "study.json").write_text(text)
        with pytest.raises(jp.InputError, match=message):
            small_study().run(tmp_path)
        assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_results_of_version_1_still_open():
    results = jp.load_results(Path(__file__).parent / "data" / "results-v1")
    assert [(cell.policy, cell.horizon, cell.seeds) for cell in results.cells] == [("uniform", 200, 3)]
    assert results.dataset.final.shape == (1, 1, 1, 3)
    # The customers behind stored results must never change, or a resumed study would mix two worlds.
    np.testing.assert_allclose(results.cell().regret, reference(12)[:3], rtol=1e-3, atol=1e-5)
