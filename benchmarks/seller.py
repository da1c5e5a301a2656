"""How closely a Seller follows the simulator, and what a quote costs: python -m benchmarks.seller

Each policy replays replication 0 of seed 0 one customer at a time, with a save and a load on the way, and
again in the largest batches. Times are the process's CPU time for a call, over the last 1,000 customers.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import jaxprice as jp


def one_at_a_time(seller, contexts, sales, folder):
    prices, seconds = np.empty(len(sales)), np.empty((len(sales), 2))
    for t in range(len(sales)):
        if t == len(sales) // 2:
            seller.save(Path(folder) / "seller.npz")
            seller = jp.Seller.load(Path(folder) / "seller.npz")
        start = time.process_time()
        prices[t] = seller.quote(contexts[t])
        quoted = time.process_time()
        seller.record(sales[t])
        seconds[t] = quoted - start, time.process_time() - quoted
    return prices, seconds[-1000:]


def in_batches(seller, contexts, sales):
    prices = []
    while seller.batch_limit:
        rows = slice(seller.rounds, seller.rounds + seller.batch_limit)
        prices.append(seller.quote(contexts[rows]))
        seller.record(sales[rows])
    return np.concatenate(prices)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["lpsp", "spline-thompson", "piloted-ucb"])
    parser.add_argument("--market", default="smooth")
    parser.add_argument("--horizon", type=int, default=10_000)
    options = parser.parse_args()
    market, horizon = jp.markets.get(options.market), options.horizon
    print("| policy | quote, median | quote, 99% | record, median | largest price gap: single | batches |")
    print("|---|---|---|---|---|---|")
    for name in options.policies:
        policy = jp.policies.get(name)
        run = jp.replicate(policy, market, horizon, jp.replication_keys(1)[0])
        contexts, prices, sales = map(np.asarray, (run.contexts, run.prices, run.sales))
        arguments = policy, market.d, market.p_max, horizon
        with tempfile.TemporaryDirectory() as folder:
            single, seconds = one_at_a_time(jp.Seller(*arguments), contexts, sales, folder)
        batched = in_batches(jp.Seller(*arguments), contexts, sales)
        (quote, record), (slow_quote, _) = 1e3 * np.quantile(seconds, [0.5, 0.99], axis=0)
        print(
            f"| `{name}` | {quote:.2f} ms | {slow_quote:.2f} ms | {record:.2f} ms | "
            f"{np.abs(single - prices).max():.1g} | {np.abs(batched - prices).max():.1g} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
