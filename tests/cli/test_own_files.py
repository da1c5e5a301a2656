"""The commands overwrite and delete only what they wrote."""

import io
import os
import zipfile

import pytest

import jaxprice as jp
from jaxprice.core import files
from tests.study.support import arguments, small_study


def contents(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_the_users_files_and_edits_survive_and_our_stale_ones_go(call, tmp_path):
    out = tmp_path / "out"
    (out / "report").mkdir(parents=True)
    names = ["regret.png", "results.nc", "report/regret.tex", "report/width.png", "report/regret-2.pdf"]
    for name in names:
        (out / name).write_text(name)
    assert "regret.kept-1.png" in call("run", *arguments(out), "--policy", "fixed")[2]
    call("report", out)
    (out / "report" / "differences.md").write_text("edited")
    assert "kept" not in call("run", *arguments(out))[2] + call("report", out)[2]
    assert all(text.encode() in contents(out) for text in (*names, "edited"))
    assert [path.name for path in out.glob("report/differences.*")] == ["differences.md"]
    assert (out / "report" / "width.png").exists() and len(list(out.rglob("*.kept-*"))) == 3


def test_a_foreign_study_json_is_kept(tmp_path):
    (tmp_path / "cells").mkdir()
    (tmp_path / "study.json").write_text("mine")
    small_study().run(tmp_path)
    assert b"mine" in contents(tmp_path)


def test_what_a_kill_left_is_cleared(tmp_path):
    (cell,) = small_study().run(tmp_path).cells
    for folder in (tmp_path, tmp_path / "cells" / cell.id):
        (folder / f".{'ab' * 16}.partial").touch()
    (tmp_path / ".notes.partial").touch()
    small_study().run(tmp_path)
    assert [path.name for path in tmp_path.rglob("*.partial")] == [".notes.partial"]


def test_a_live_writer_whose_file_is_cleared_writes_it_again(tmp_path, monkeypatch):
    def clear_once(_):
        monkeypatch.undo()
        files.clear_partial_files(tmp_path)

    monkeypatch.setattr(os, "fsync", clear_once)
    files.write_atomically(tmp_path / "file", b"whole")
    assert contents(tmp_path) == [b"whole"]


@pytest.mark.parametrize("header", [b"{'descr': '<f8', 'shape': (", b"\xff\x00", b"{1: '''"])
def test_a_malformed_entry_of_an_archive_is_an_input_error(tmp_path, header):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in ("header", "contexts", "prices", "sales"):
            archive.writestr(f"{name}.npy", b"\x93NUMPY\x01\x00" + bytes([len(header), 0]) + header)
    (path := tmp_path / "old.npz").write_bytes(content.getvalue())
    with pytest.raises(jp.InputError, match="damaged"):
        jp.Seller.load(path)
    with pytest.raises(jp.InputError, match=r"np\.savez"):
        small_study("lpsp", history=path).run(tmp_path)


def test_a_vast_range_is_refused_at_once():
    uniform, market, vast = jp.policies.get("uniform"), jp.markets.get("kinked"), range(1, 2 * 10**9)
    with pytest.raises(jp.InputError, match="GB of memory"):
        jp.simulate(uniform, market, 100, seeds=vast)
    for use in (
        lambda: jp.simulate(uniform, market, 100, times=vast),
        lambda: jp.replication_keys(vast),
        lambda: jp.Study("kinked", "uniform", 100, seeds=vast),
        lambda: jp.Study("kinked", "uniform", vast),
    ):
        with pytest.raises(jp.InputError):
            use()
