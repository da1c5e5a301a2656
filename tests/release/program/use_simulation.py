"""`simulate` and `replicate`."""

import jax
import numpy as np
import own
from own import HORIZON, SEEDS

import jaxprice as jp


def run(record):
    results(record)
    replications(record)
    markets_of_ones_own(record)


def results(record):
    market, finished = jp.markets.get("kinked"), []
    result = jp.simulate(jp.LPSP(beta=2, C1=0.05), market, HORIZON, seeds=SEEDS, seed=1)
    assert isinstance(result, jp.Result) and not result.failed.any()
    assert result.regret.shape == result.revenue.shape == (SEEDS, len(result.times))
    record.values("times", result.times)
    record.by_seed("lpsp", np.c_[result.final, result.regret[:, ::16], result.revenue[:, ::16]])
    for name in ("clipped", "stage_end", "width", "coverage", "regret_pilot", "regret_rounding", "bins"):
        record.by_seed(f"lpsp's {name}", result.diagnostics[name])

    options = dict(diagnostics=False, chunk=2, devices=jax.devices()[:1], progress=finished.append)
    result = jp.simulate(jp.policies.get("uniform"), market, HORIZON, SEEDS, 2, times=[10, 100], **options)
    summary, again = result.summary(), result.replay(3)
    assert sum(finished) == SEEDS
    record.values("uniform", result.times, result.regret, result.final)
    record.values("summary", summary.mean, summary.stderr)
    assert summary.low < summary.mean < summary.high
    record.values("replay", again.regret[-1], again.prices[:3], again.contexts[:3], again.sales[:8])

    with jax.enable_x64(True):
        precise = jp.simulate(jp.policies.get("fixed", price=0.9), market, HORIZON, SEEDS)
    assert precise.final.dtype == np.float64 and result.final.dtype == np.float32
    record.values("float64", precise.final)


def replications(record):
    def replicate(key):
        return jp.replicate(own.GridUCB(), jp.markets.get("kinked"), HORIZON, key, history=None)

    runs = jax.jit(jax.vmap(replicate))(jp.replication_keys(SEEDS, seed=1))
    assert isinstance(runs, jp.Run) and runs.sales.dtype == bool
    assert runs.contexts.shape == (SEEDS, HORIZON, 2)
    assert runs.prices.shape == runs.sales.shape == runs.regret.shape == (SEEDS, HORIZON)
    record.by_seed("replicate", np.c_[runs.prices[:, ::50], runs.regret[:, -1], runs.diagnostics["tries"]])


def markets_of_ones_own(record):
    result = jp.simulate(jp.policies.get("fixed"), jp.RedrawnMarket(own.draw), HORIZON, SEEDS)
    record.values("redrawn, changing and drifting", result.regret[:, ::8], result.final)
