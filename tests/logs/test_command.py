import json
import re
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


@pytest.mark.slow
def test_counts_in_clusters_with_a_cost(jaxprice, tmp_path):
    """Demand is 1 - price / 100, so at a cost of 20 the best price is 60, and the median valuation is 50."""
    rows = [f"S{store},May,{price},{100 - price},100,2" for store in range(30) for price in range(10, 91, 10)]
    (tmp_path / "log.csv").write_bytes(
        "\n".join(["Geschäft,month,price,sold,shown,days", *rows]).encode("cp1252")
    )
    options = (
        "--price price --sale sold --offers shown --count days --cluster Geschäft --exclude month --cost 20"
    )
    fit = json.loads(jaxprice("fit", "log.csv", *options.split(), "--json")[1])
    assert (fit["rows"], fit["table_rows"], fit["clusters"], fit["theta"]) == (54_000, 270, 30, {})
    assert (fit["best_price"], fit["median_valuation"]) == pytest.approx((60, 50), abs=1)
    assert fit["best_price_interval"][0] <= fit["best_price"] <= fit["best_price_interval"][1]
    logged = sum((price - 20) * (1 - price / 100) for price in range(10, 91, 10)) / 9
    assert (fit["profit"], fit["expected_gain"]) == pytest.approx((logged, 16 - logged), abs=0.1)
    _, out, _ = jaxprice("fit", "log.csv", *options.split(), "--out", "shop.json")
    assert jp.load_market("shop.json").cost == 20
    assert "30 clusters; read as cp1252" in out
    assert re.search(rf"best price +{fit['best_price']:.4g}  \(95%", out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--features", "incme"], "did you mean 'income'"),
        (["--exclude", "incme,vists"], "did you mean 'visits'"),
        (["--cost", "-1"], "cost must be at least 0"),
        (["--offers", "visits", "--sold-when", "yes"], "give only one of --offers"),
        (["--out", "log.csv"], "must be different files"),
        (["--out", "a.json", "--family", "a.json"], "must be different files"),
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


@pytest.mark.slow
@pytest.mark.parametrize("keep", [[], ["--keep-rows"]])
def test_a_family_holds_the_logs_rows_only_on_request(jaxprice, offers, keep):
    assert (
        jaxprice("fit", offers, "--price", "price", "--sale", "sold", "--family", "all.json", *keep)[0] == 0
    )
    assert isinstance(jp.load_market("all.json").draw.market.contexts, jp.contexts.Empirical) == bool(keep)
