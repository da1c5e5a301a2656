"""Algorithm 3 line by line, one customer at a time, as appendix K.1 describes it.

Eq. (2) is solved by an interior-point method (K.1.1). Every narrowing step integrates over its cells
with about sqrt(T) evaluations of g-hat and CB (K.1.2), made in one NumPy call.
"""

import math
import warnings

import numpy as np

from benchmarks.reference.vectorised import LPSP


def run(settings, market, customers, points=None):
    """One replication: its prices, and its regret by eq. (1). `points` = 1 takes the cells' midpoints."""
    contexts, uniforms, luck = customers
    horizon = len(contexts)
    seller = LPSP(settings, market.d, market.p_max, horizon)
    points = points or math.ceil(math.sqrt(horizon) / settings.cells)
    prices, sales, regrets = np.zeros((3, horizon))

    def present(t, price):
        demand = market.demand(contexts[t], price)
        prices[t], sales[t] = price, luck[t] < demand
        regrets[t] = market.best_revenue(contexts[t]) - price * demand

    for t in range(seller.pilot_rounds.stop):
        present(t, uniforms[t] * market.p_max)
    seller.end_pilot(contexts, sales)
    for rounds, bins in seller.epochs():
        L, s = [1] * bins.count, [0] * bins.count
        for t in range(rounds.start, rounds.stop):
            (lower,), (upper,) = seller.interval(contexts[t : t + 1], points)
            price, index = lower + uniforms[t] * (upper - lower), seller.pilot.index(contexts[t])
            j = bins.locate(price - index)
            s[j] += 1
            if settings.rounding and s[j] == seller.rounding_visit(L[j]):
                price = index + seller.rounding_point(bins, j, L[j])
                L[j] += 1
            present(t, min(max(price, 0), market.p_max))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "delta_grad == 0")  # the objective is flat where nobody buys
            seller.end_epoch(rounds, bins, contexts, prices, sales, method="trust-constr")
    return prices, regrets.sum()
