"""Made this folder's files, with release 0.2 (2cd9f50). Never make them again with later code.

It ran as `python -m tests.release.stored.v0_2.make`. Most files follow the recipes of release 0.1, so that
their tests share compiled programs.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import jaxprice as jp
from tests.release.stored.v0_1 import make as recipes

HERE = Path(__file__).parent


def make_log():
    generator = np.random.default_rng(3)
    contexts, valuations = recipes.customers(generator, 60)
    prices = generator.uniform(0.2, 1.8, 60)
    table = pd.DataFrame(contexts, columns=["age", "income"]).assign(price=prices, sale=valuations >= prices)
    table.round(2).to_csv(HERE / "old.csv", index=False)
    return jp.read_log(HERE / "old.csv", "price", "sale")


def make_family(log):
    family = jp.fit(log, cost=0.1).family(draws=2)
    family.save(HERE / "family.json")
    met = [jp.customers(family, 3, replication=number) for number in range(4)]
    return {"features": family.features, "valuations": [one.valuations.tolist() for one in met]}


def make_trained():
    options = dict(budget=20_000, seeds=4, holdout=2, out=HERE / "trained.json")
    policy = jp.tune(jp.policies.get("learned"), jp.markets.get("smooth"), 100, **options).policy
    return jp.Seller(policy, d=2, p_max=2.0, horizon=100).quote(recipes.CUSTOMERS[0])


def make_seller_under_terms(log):
    policy = jp.policies.get("rmlp", noise=jp.noise.Logistic(0.1))
    terms = dict(cost=0.2, p_min=0.5, stock=0.5, history=jp.Log.of(log.contexts, log.prices, log.sales))
    seller = jp.Seller(policy, d=2, p_max=2.0, horizon=100, features=["age", "income"], **terms)
    seller.offer(recipes.CUSTOMERS)
    seller.settle(1, True)
    seller.save(HERE / "terms.npz")
    return seller.offer(recipes.CUSTOMERS).price.tolist()


def make_added():
    results = jp.load_results(HERE / "mixed")
    met = [jp.customers(jp.markets.get("smooth"), 200, seed=3, replication=number) for number in range(2)]
    regrets = np.array([one.regret(0.8 + 0.2 * one.contexts[:, 0]) for one in met])
    results.add("theirs", regrets, informed=True, exponent=0.5)
    return regrets[:, -1].tolist()


if __name__ == "__main__":
    recipes.HERE, log = HERE, make_log()
    expected = {"market": recipes.make_market(), "family": make_family(log)}
    expected |= {"tuned": recipes.make_tunings(), "trained": make_trained()}
    expected |= {name: recipes.make_seller(name) for name in ("lpsp", "spline-thompson")}
    expected |= {"terms": make_seller_under_terms(log)}
    expected |= {name: recipes.make_study(name) for name in ("built_in", "mixed")}
    expected |= {"added": make_added()}
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
