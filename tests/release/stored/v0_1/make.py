"""Made this folder's files, with release 0a4d762. Never make them again with later code."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import jaxprice as jp

HERE = Path(__file__).parent
ADDED_SEEDS = 2
CUSTOMERS = np.array([[0.3, -0.1], [-0.5, 0.6], [0.0, 0.0]])


class Stopped(Exception):
    pass


def customers(generator, count):
    contexts = generator.uniform(-1, 1, (count, 2))
    return contexts, 1 + contexts @ [0.25, 0.25] + generator.normal(0, 0.15, count)


def tune_lpsp(out):
    options = dict(parameters={"C1": [0.02, 0.2]}, method="grid", seeds=2, holdout=2, seed=1000)
    return jp.tune(jp.LPSP(), jp.markets.get("smooth"), 400, out=out, **options)


def tune_fixed(out, progress=None):
    options = dict(parameters={"price": (0.1, 2)}, method="gradient", seeds=4, holdout=4, seed=1000)
    policy = jp.policies.get("fixed", price=0.4)
    return jp.tune(policy, jp.markets.get("smooth"), 200, out=out, progress=progress, **options)


def make_tunings():
    def stop(done, _):
        if done == 3:
            raise Stopped

    with contextlib.suppress(Stopped):
        tune_fixed(HERE / "unfinished.json", stop)
    return tune_lpsp(HERE / "tuned.json").parameters


def make_market():
    generator = np.random.default_rng(0)
    contexts, valuations = customers(generator, 200)
    prices = generator.uniform(0.2, 1.8, 200)
    market = jp.fit(contexts.round(2), prices, valuations >= prices).market()
    market.save(HERE / "market.json")
    return {
        "features": market.features,
        "demand": market.demand(CUSTOMERS, np.array([0.8, 1.0, 1.2])).tolist(),
        "best_price": market.best_price(CUSTOMERS).tolist(),
    }


def make_seller(name):
    generator = np.random.default_rng(1)
    seller = jp.Seller(jp.policies.get(name), d=2, p_max=2.0, horizon=1000, seed=7)
    while seller.rounds < 600:
        contexts, valuations = customers(generator, min(seller.batch_limit, 600 - seller.rounds))
        seller.record(valuations >= seller.quote(contexts))
    assert seller.batch_limit > 8
    seller.save(HERE / f"{name}.npz")
    contexts, _ = customers(generator, 8)
    return {"contexts": contexts.tolist(), "prices": seller.quote(contexts).tolist()}


def make_study(name):
    """Store the study, and return each cell's final regret with more seeds than are stored."""
    study, folder = jp.Study.load(HERE / f"{name}.toml"), HERE / name
    study.run(folder)
    (folder / "results.nc").unlink()  # a copy of the chunks
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        frame = study.replace(seeds=study.seeds + ADDED_SEEDS).run(scratch).frame
    cells = frame.groupby(["market", "policy", "horizon"], sort=False).final
    return {" ".join(map(str, labels)): final.tolist() for labels, final in cells}


if __name__ == "__main__":
    expected = {"market": make_market(), "tuned": make_tunings()}
    expected |= {name: make_seller(name) for name in ("lpsp", "spline-thompson")}
    expected |= {name: make_study(name) for name in ("built_in", "mixed")}
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
