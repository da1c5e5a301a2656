"""`jaxprice paper`, called in this process."""

import json

import pytest
from typer.testing import CliRunner

import jaxprice as jp
from jaxprice import cli
from jaxprice.paper import settings
from tests.paper.support import made_up


@pytest.fixture
def paper(tmp_path):

    def invoke(*words):
        arguments = ["paper", "--out", str(tmp_path / "out"), *map(str, words)]
        return CliRunner().invoke(cli.make_app(), arguments, catch_exceptions=False)

    return invoke


@pytest.mark.parametrize(
    ("words", "message"),
    [(("--figure", 2), "one of 1, 3, 4, 5, 6"), (("--seeds", 0), "seeds"), (("--seed", "x"), "seed")],
)
def test_bad_input_writes_nothing(paper, tmp_path, words, message):
    with pytest.raises(jp.InputError, match=message):
        paper(*words)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_full_writes_every_figure_and_table(paper, tmp_path, monkeypatch):
    monkeypatch.setattr(jp.Study, "run", made_up)
    found = json.loads(paper("--full", "--seeds", 2, "--json").stdout)["figures"]
    assert list(found) == ["1", "3", "4", "5", "6"]
    for number in found:
        assert (tmp_path / "out" / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
        assert number == "1" or max(row["horizon"] for row in found[number]["regret"]) == 1_000_000
    fitted = [row for row in found["4"]["exponents"] if row["policy"] == "lpsp:beta=2"]
    assert [row["exponent"] for row in fitted] == pytest.approx([0.6] * 4)
    # Fan's exponent is the greater, so the made-up rival has more regret.
    assert all(row["mean"] > 0 and row["baseline"] == "lpsp" for row in found["6"]["differences"])


@pytest.mark.slow
def test_a_real_figure_resumes_with_more_seeds(paper, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "BETAS", (2,))
    monkeypatch.setattr(settings, "SHORT", settings.SHORT._replace(horizons=(200,)))
    assert "figure4.png" in paper("--figure", 4, "--seeds", 4).stdout
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/cells/*/*.nc")}

    again = paper("--figure", 4, "--seeds", 16, "--json")
    assert "16 replications are stored already" in again.stderr
    assert stored and all(path.stat().st_mtime_ns == time for path, time in stored.items())
    rows = json.loads(again.stdout)["figures"]["4"]["regret"]
    lpsp, uniform = (row for row in rows if row["market"] == "smooth")
    assert lpsp["seeds"] == 16 and lpsp["high"] < uniform["low"]
