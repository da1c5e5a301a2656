import json
import sys

import pytest

import jaxprice as jp
from jaxprice import cli


@pytest.fixture
def jaxprice(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jaxprice", *map(str, arguments)])
        monkeypatch.setattr(sys, "path", list(sys.path))
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_json_a_market_and_a_plot(jaxprice, offers, tmp_path):
    code, out, _ = jaxprice(
        "fit", offers, "--price", "Price", "--sale", "sold", "--json", "--out", "shop.json"
    )
    fit = json.loads(out)
    assert (code, fit["rows"], fit["warnings"]) == (0, 2000, [])
    assert abs(fit["theta"]["segment=student"] + 9) < 3 * fit["theta_se"]["segment=student"]
    assert jp.load_market("shop.json").theta.tolist() == list(fit["theta"].values())
    assert (tmp_path / "shop.curve.png").read_bytes().startswith(b"\x89PNG")


def test_text_with_a_warning(jaxprice, offers, tmp_path):
    (tmp_path / "log.csv").write_text(
        offers.read_text().replace("income", '"income, $"') + "50,,family,20,no\n"
    )
    features = '"income, $", visits,segment'
    code, out, err = jaxprice("fit", "log.csv", "--price", "price", "--sale", "sold", "--features", features)
    assert code == 0
    assert "2,000 rows (1 left out" in out
    assert "segment is measured against business" in out
    assert err.startswith("warning: 1 of 2,001 rows were left out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features", "incme"], "did you mean 'income'"),
        (["--out", "log.csv"], "must be different files"),
        (["--out", "absent/market.json"], "a folder that exists"),
        (["--plot", "curve.doc"], "unknown plot format"),
    ],
)
def test_bad_options_get_one_line(jaxprice, offers, tmp_path, options, message):
    (tmp_path / "log.csv").write_bytes(offers.read_bytes())
    code, out, err = jaxprice("fit", "log.csv", "--price", "price", "--sale", "sold", *options)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (tmp_path / "log.csv").read_bytes() == offers.read_bytes()


@pytest.mark.slow
def test_a_saved_market_runs_by_name_and_from_a_study_file(jaxprice, offers, tmp_path):
    jaxprice("fit", offers, "--price", "price", "--sale", "sold", "--out", "shop.json")
    (tmp_path / "study.toml").write_text(
        'market = "shop.json"\npolicy = "uniform"\nhorizon = 200\nseeds = 4\n'
    )
    named = ["--market", "shop.json", "--policy", "uniform", "--horizon", 200, "--seeds", 4]
    expected = jp.simulate(jp.policies.get("uniform"), jp.load_market("shop.json"), 200, 4).final.mean()
    for arguments in (named, ["study.toml"]):
        code, out, _ = jaxprice("run", *arguments, "--json")
        assert code == 0
        assert json.loads(out)["cells"][0]["mean"] == pytest.approx(expected, rel=1e-5)
