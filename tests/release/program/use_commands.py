"""Every command with every flag, run in this process."""

import contextlib
import io
import json
import os
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from own import HORIZON, SEEDS
from use_logs import assert_near_truth, make_offers

STUDY = f"""
version = 1
name = "shop"
horizon = [200, {HORIZON}]
seeds = {SEEDS}
seed = 1
float64 = false
diagnostics = true
market = "kinked"

[[policy]]
name = "fixed"
price = [0.75, 1.0]

[[policy]]
name = "own:KnowsTheIndex"
label = "mine"
markets = "kinked"
"""


def jaxprice(words, code=0):
    """The command's JSON document, or else all that it printed."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["jaxprice", *shlex.split(words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
    ):
        try:
            runpy.run_module("jaxprice", run_name="__main__")
            ended = 0
        except SystemExit as stop:
            ended = stop.code
    assert ended == code, f"jaxprice {words} exited with {ended}: {errors.getvalue()}"
    return (
        json.loads(out.getvalue()) if "--json" in words and not code else out.getvalue() + errors.getvalue()
    )


def run(record):
    Path("shop.toml").write_text(STUDY)
    run_and_report(record)
    run_from_flags(record)
    listing()
    submit()
    tune(record)
    paper()
    fit()


def run_and_report(record):
    planned = jaxprice("run shop.toml --dry-run --json")["cells"]
    assert [(cell["stored"], cell["pending"]) for cell in planned] == [(0, SEEDS)] * 6
    assert not jaxprice("run shop.toml --shard 0/2 --json")["complete"]
    jaxprice("report results/shop", code=1)
    document = jaxprice("run shop.toml --json")
    assert document["complete"] and Path("results/shop/regret.png").is_file()
    fields = ("horizon", "informed", "seeds", "missing", "failed", "mean", "stderr", "median", "share")
    record.values("run", [[cell[key] for key in (*fields, "p95", "clipped")] for cell in document["cells"]])
    for cell in document["cells"]:
        assert cell["low"] < cell["mean"] < cell["high"] and cell["cpu_seconds"] >= 0
        assert cell["benchmark"] == "best revenue"

    shown = "--policy mine --policy fixed:price=1 --size 6.5x3"
    document = jaxprice(f"report results/shop {shown} --baseline mine --out tables --json")
    record.values("report", [row["mean"] for row in document["differences"]])
    tables = [
        f"{name}.{kind}" for name in ("regret", "differences", "exponents") for kind in ("md", "csv", "tex")
    ]
    plots = [f"{name}.{kind}" for name in ("regret", "regret-loglog", "horizons") for kind in ("png", "pdf")]
    assert {*tables, *plots, "results.nc"} <= set(os.listdir("tables"))


def run_from_flags(record):
    flags = f"--market kinked --horizon {HORIZON} --seeds {SEEDS} --seed 2 --out flags --chunk {SEEDS}"
    document = jaxprice(f"run {flags} --policy fixed:price=0.9 --device cpu --float64 --redo --json")
    record.values("run from flags", document["cells"][0]["mean"])
    document = jaxprice(f"run {flags} --policy own:Greedy:arms=5 --recompute all --json")
    assert document["complete"] and document["cells"][0]["mean"] > 0
    Path("old.csv").write_text("a,b,price,sale\n0.1,0.2,0.9,1\n0.3,0.1,1.4,0\n")
    terms = "--market smooth:cost=0.3,menu=[0.6,0.9] --policy rmlp --policy rmlp:history=old.csv"
    assert len(jaxprice(f"run {terms} --horizon 100 --dry-run --json")["cells"]) == 2
    jaxprice("run --policy lpsq", code=2)


def listing():
    assert "lpsp" in jaxprice("list") and "C1" in jaxprice("list lpsp")
    document = jaxprice("list --json")
    assert {"smooth", "lpsp"} <= {one["name"] for one in document["markets"] + document["policies"]}


def submit():
    study = "shop.toml --market kinked --policy uniform --horizon 100 --seeds 4 --seed 1 --out queued"
    cluster = "--tasks 2 --partition short --gpus 1 --cpus 2 --time 00:10:00 --mem 8G --sbatch account=lab"
    with mock.patch.dict(os.environ, PATH=os.getcwd()):  # so that no real cluster gets a job
        flags = "--chunk 2 --float64 --redo --recompute all --json"
        refusal = jaxprice(f"submit {study} {cluster} {flags}", code=2)
    assert "PATH" in refusal, refusal


def tune(record):
    shared = f"--market kinked --horizon {HORIZON} --seeds {SEEDS} --seed 1000 --holdout {SEEDS} --json"
    shared += " --policy fixed:price=0.4 --parameter price=0.2:3.2"
    document = jaxprice(f"tune {shared} --method grid --points 5 --out grid.json --device cpu --float64")
    record.values("tune", document["parameters"]["price"], document["cases"][0]["tuned"])
    assert Path("grid.json").is_file() and Path("grid.png").is_file()
    search = "--method evolution --optimiser adam:learning_rate=0.1 --budget 100000 --tail 0.5"
    assert jaxprice(f"tune {shared} {search}")["cases"][0]["difference"] < 0
    # A fixed price keeps no interval, so the flag is understood and then refused.
    assert "interval" in jaxprice(f"tune {shared} --min-coverage 0.9 --out floor.json", code=2)


def paper():
    document = jaxprice("paper --figure 1 --full --seeds 2 --seed 1 --out paper --device cpu --redo --json")
    files = [Path(name) for name in document["figures"]["1"]["files"]]
    assert {".png", ".pdf"} <= {path.suffix for path in files if path.is_file()}


def fit():
    make_offers().to_excel("offers.xlsx", sheet_name="spring", index=False)
    columns = "--price price --sale sold --features income,branch --categorical branch"
    saved = "--out shop.json --family family.json --plot curve.svg"
    document = jaxprice(f"fit offers.xlsx {columns} --sheet spring --cost 2 {saved} --json")
    low, high = document["best_price_interval"]
    assert low <= document["best_price"] <= high and document["expected_gain"] > 0
    assert_near_truth(document["theta"])
    assert Path("curve.svg").is_file()
    markets = "--market shop.json --market family.json"
    assert len(jaxprice(f"run {markets} --policy grid.json --horizon 100 --dry-run --json")["cells"]) == 2
    method = "--method local-polynomial --beta 2 --decimal , --encoding latin-1"
    make_offers().to_csv("offers.csv", index=False, sep=";", decimal=",")
    assert_near_truth(jaxprice(f"fit offers.csv {columns} {method} --json")["theta"])

    survey = make_offers().assign(sold=lambda rows: 3 * rows.sold, times=1, person=np.arange(1000) // 2, x=0)
    survey.to_csv("survey.csv", index=False)
    reading = "--exclude x --categorical branch --sold-when '>0' --weight times --cluster person"
    assert_near_truth(jaxprice(f"fit survey.csv --price price --sale sold {reading} --json")["theta"])
    Path("counts.csv").write_text("price,shown,sold\n10,150,125\n20,160,98\n40,140,51\n80,150,22\n")
    assert jaxprice("fit counts.csv --price price --sale sold --offers shown --json")["rows"] == 600
