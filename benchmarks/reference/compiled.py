"""LPSP's per-round work as Numba loops: draw a customer, narrow, round, sell and score.

It marks what one core can do. The fits at the epochs' ends are NumPy's, and are not timed.
"""

import functools
import time

import numpy as np
import scipy.special

from benchmarks.reference.compiled_narrowing import TILE, compiled, f32, make_narrower, tabulate
from benchmarks.reference.market import CONTEXT_EDGE, Customers, tail
from benchmarks.reference.vectorised import LPSP

BATCH = 8192  # customers sorted together
BUCKETS = 256
QUANTILES = (CONTEXT_EDGE * (2 * scipy.special.betaincinv(4, 4, np.linspace(0, 1, 4097)) - 1)).astype(f32)
TAIL = tail(np.linspace(-0.5, 0.5, 4097)).astype(f32)


@compiled(inline="always")
def _read(table, position):
    """Interpolate a table that is evenly spaced over positions 0 to 1."""
    scaled = min(max(position, f32(0)), f32(0.9999999)) * f32(len(table) - 1)
    left = np.uint32(np.int32(scaled))
    return table[left] + (scaled - f32(left)) * (table[left + np.uint32(1)] - table[left])


@compiled
def _draw(seed, horizon, d):
    """(d + 2, horizon): the contexts, then two uniforms, from the SplitMix64 generator."""
    draws = np.empty((d + 2, horizon), f32)
    for row in range(d + 2):
        origin = np.uint64((seed * (d + 2) + row) << 32)
        for t in range(horizon):
            x = (origin + np.uint64(t + 1)) * np.uint64(0x9E3779B97F4A7C15)
            x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            draws[row, t] = f32(np.int32(x >> np.uint64(40))) * f32(2**-24)
        if row < d:
            for t in range(horizon):
                draws[row, t] = _read(QUANTILES, draws[row, t])
    return draws


def draw(market, horizon, seed):
    draws = _draw(seed, horizon, market.d)
    return Customers(draws[:-2].T, draws[-2], draws[-1])


@compiled
def _score(columns, luck, first, end, theta, intercept, low, high, best_revenues, prices, sales):
    regret = 0.0
    for t in range(np.uint64(first), np.uint64(end)):
        valuation = intercept
        for a in range(len(theta)):
            valuation += theta[a] * columns[a, t]
        demand = _read(TAIL, prices[t] - valuation + f32(0.5))
        sales[t] = f32(luck[t] < demand)
        regret += _read(best_revenues, (valuation - low) * (f32(1) / (high - low))) - prices[t] * demand
    return regret


def score(market, customers, rounds, prices, sales):
    """Fill in `sales` for these rounds, and return their regret."""
    truth = market.theta.astype(f32), f32(market.intercept), *market.valuations[[0, -1]].astype(f32)
    where = customers.contexts.T, customers.luck, rounds.start, rounds.stop
    return _score(*where, *truth, market.best_revenues.astype(f32), prices, sales)


@functools.cache
def make_pricer(degree, cells):
    narrow_tile = make_narrower(degree, cells)

    @compiled
    def price_epoch(columns, uniforms, first, end, linear, tables, low, width, count, p_max, prices):
        """`linear` maps (1, c) to (1, z, index)."""
        d = len(columns)
        visits, turns = np.zeros(count, np.int64), np.ones(count, np.int64)
        indices, buckets, order = np.empty(BATCH, f32), np.empty(BATCH, np.uint8), np.empty(BATCH, np.uint32)
        extended, mapped = np.ones((d + 1, TILE), f32), np.empty((d + 2, TILE), f32)
        pairs = np.empty(((d + 1) * (d + 2) // 2, TILE), f32)
        interval, members = np.empty((2, TILE), f32), np.empty(TILE, np.uint32)
        density, per_bucket = f32(1) / width, f32(BUCKETS) / max(f32(count) * width - p_max, f32(1e-9))
        for begin in range(first, end, BATCH):
            n, base = min(BATCH, end - begin), np.uint64(begin)
            for i in range(n):
                indices[i] = linear[d + 1, 0]
            for a in range(d):
                for i in range(n):
                    indices[i] += linear[d + 1, a + 1] * columns[a, base + np.uint64(i)]
            for i in range(n):
                buckets[i] = np.int32(min(max((-low - indices[i]) * per_bucket, f32(0)), f32(BUCKETS - 1)))
            _counting_sort(buckets, n, order)

            for tile in range(0, n, TILE):
                for i in range(TILE):
                    members[i] = begin + order[min(tile + i, n - 1)]
                for a in range(d):
                    for i in range(TILE):
                        extended[a + 1, i] = columns[a, members[i]]
                np.dot(linear, extended, mapped)
                row = 0
                for a in range(d + 1):
                    for b in range(a, d + 1):
                        for i in range(TILE):
                            pairs[row, i] = mapped[a, i] * mapped[b, i]
                        row += 1
                narrow_tile(tables[0], tables[1], tables[2], mapped[d + 1], pairs, p_max, interval)
                for i in range(TILE):
                    lower, upper = interval[0, i], interval[1, i]
                    prices[members[i]] = lower + uniforms[members[i]] * (upper - lower)

            for i in range(n):
                t = base + np.uint64(i)
                j = np.uint32(min(max(np.int32((prices[t] - indices[i] - low) * density), 0), count - 1))
                visits[j] += 1
                if visits[j] == turns[j] * turns[j]:
                    part = (turns[j] % (degree + 1) + 0.5) / (degree + 1)
                    prices[t] = min(max(indices[i] + low + (j + part) * width, 0), p_max)
                    turns[j] += 1

    return price_epoch


@compiled
def _counting_sort(buckets, n, order):
    places = np.zeros(BUCKETS, np.uint32)
    for i in range(n):
        places[buckets[i]] += 1
    total = 0
    for bucket in range(BUCKETS):
        places[bucket], total = total, total + places[bucket]
    for i in range(n):
        order[places[buckets[i]]] = i
        places[buckets[i]] += 1


def run(settings, market, horizon, seed):
    """One replication: its prices, its regret, and the CPU seconds spent in the compiled loops."""
    if not settings.rounding or settings.rounding_period:
        raise ValueError("the compiled loop rounds at the square-numbered visits")
    seconds = 0.0

    def timed(function, *arguments):
        nonlocal seconds
        start = time.process_time()
        result = function(*arguments)
        seconds += time.process_time() - start
        return result

    seller = LPSP(settings, market.d, market.p_max, horizon)
    customers = timed(draw, market, horizon, seed)
    prices, sales = customers.uniforms * f32(market.p_max), np.zeros(horizon, f32)
    regret = timed(score, market, customers, seller.pilot_rounds, prices, sales)
    contexts = customers.contexts.astype(float)
    seller.end_pilot(contexts, sales)
    for rounds, bins in seller.epochs():
        timed(
            make_pricer(seller.degree, settings.cells),
            *(customers.contexts.T, customers.uniforms, rounds.start, rounds.stop),
            *(_linear_map(seller.pilot), tabulate(seller.estimates, seller.degree, market.d)),
            *(f32(bins.low), f32(bins.width), bins.count, f32(market.p_max), prices),
        )
        regret += timed(score, market, customers, rounds, prices, sales)
        seller.end_epoch(rounds, bins, contexts, prices, sales)
    return prices, regret, seconds


def _linear_map(pilot):
    rows = np.vstack([np.linalg.inv(pilot.root), pilot.theta])
    return np.vstack([np.eye(1, len(rows)), np.column_stack([-rows @ pilot.mean, rows])]).astype(f32)
