"""How version_1.npz and version_1_next.json were made. They stand for users' files: never make them again."""

import json
from pathlib import Path

import numpy as np

import jaxprice as jp

rng = np.random.default_rng(0)
seller = jp.Seller(jp.LPSP(), d=2, p_max=2.0, horizon=2000, seed=7)
while seller.rounds < 600:
    contexts = rng.uniform(-0.8, 0.8, (min(seller.batch_limit, 600 - seller.rounds), 2))
    valuations = 1 + contexts @ [0.25, 0.25] + rng.uniform(-0.3, 0.3, len(contexts))
    seller.record(valuations >= seller.quote(contexts))
seller.quote(rng.uniform(-0.8, 0.8, (3, 2)))
seller.save(Path(__file__).with_name("version_1.npz"))

sales, contexts = [1, 0, 1], rng.uniform(-0.8, 0.8, (8, 2)).round(3)
seller.record(sales)
following = {"sales": sales, "contexts": contexts.tolist(), "prices": seller.quote(contexts).tolist()}
Path(__file__).with_name("version_1_next.json").write_text(json.dumps(following) + "\n")
