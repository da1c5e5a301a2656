"""Algorithm 3. The pricing rule is fixed within an epoch, so each epoch is a few array operations."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from benchmarks.reference.estimation import Bins, Bound, Estimate, fit_pilot
from benchmarks.reference.narrowing import narrow

BLOCK = 1024  # customers narrowed at once: the fastest size, as the arrays stay in the cache


@dataclass(frozen=True)
class Settings:
    """The fields of `jp.LPSP`, under the same names."""

    beta: float
    C1: float
    bias: float
    radius: float
    ridge: float
    c0: float
    N0: int
    pilot_length: float
    bins: float
    cells: int = 16
    refine: bool = True
    rounding: bool = True
    rounding_period: int | None = None
    all_data: bool = False
    short_power: float = 0.0


class LPSP:
    """The seller's side of one run. `pilot` is an estimate from offline data."""

    def __init__(self, settings, d, p_max, horizon, pilot=None):
        self.settings, self.p_max, self.horizon, self.pilot = settings, p_max, horizon, pilot
        self.degree = math.ceil(settings.beta) - 1
        self.eta = horizon ** (-(settings.beta + 1) / (4 * settings.beta + 2))
        wanted = max(math.ceil(settings.pilot_length * math.sqrt(d) / self.eta**2), d + 1)
        self.pilot_rounds = slice(0, 0 if pilot else min(wanted, horizon))
        self.estimates = []  # K.1.2's stored data, one for each finished epoch

    def end_pilot(self, contexts, sales):
        """Line 4."""
        if self.pilot is None and self.pilot_rounds.stop < self.horizon:
            self.pilot = fit_pilot(contexts[self.pilot_rounds], sales[self.pilot_rounds], self.p_max)

    def epochs(self):
        """Lines 5 and 7: each epoch's rounds and bins."""
        start = self.pilot_rounds.stop
        for tau in itertools.count(1):
            if start >= self.horizon:
                return
            length = 2**tau * self.settings.N0
            count = math.ceil(round(self.settings.bins * length ** (1 / (2 * self.settings.beta + 1)), 9))
            yield slice(start, min(start + length, self.horizon)), Bins(self.pilot, self.p_max, count)
            start += length

    def interval(self, contexts, points=1):
        """K.1.2: the composition of every stored epoch's narrowing."""
        index, z = self.pilot.index(contexts), self.pilot.whiten(contexts)
        lower, upper = np.zeros(len(contexts)), np.full(len(contexts), self.p_max)
        for estimate in self.estimates:
            lower, upper = narrow(
                functools.partial(estimate, index, z), lower, upper, self.settings.cells, points
            )
        return lower, upper

    def rounding_visit(self, L):
        """The L-th element of T_exp."""
        return L * (self.settings.rounding_period or L)

    def rounding_point(self, bins, j, L):
        """Line 12, as a residual: the middle of one of bin j's degree + 1 equal parts."""
        return bins.low + (j + (L % (self.degree + 1) + 0.5) / (self.degree + 1)) * bins.width

    def price_epoch(self, bins, contexts, uniforms):
        """Lines 9 to 13: the prices, which of them were rounded, and the intervals."""
        blocks = [self.interval(contexts[i : i + BLOCK]) for i in range(0, len(contexts), BLOCK)]
        lower, upper = np.concatenate(blocks, axis=1)
        prices, rounded = lower + uniforms * (upper - lower), np.zeros(len(contexts), bool)
        index = self.pilot.index(contexts)
        number = bins.locate(prices - index)
        for j in range(bins.count if self.settings.rounding else 0):
            visitors = np.flatnonzero(number == j)
            L = np.arange(1, len(visitors) + 1)
            L = L[self.rounding_visit(L) <= len(visitors)]
            due = visitors[self.rounding_visit(L) - 1]
            prices[due], rounded[due] = index[due] + self.rounding_point(bins, j, L), True
        return np.clip(prices, 0, self.p_max), rounded, (lower, upper)

    def end_epoch(self, rounds, bins, contexts, prices, sales, **solver):
        """Lines 16 to 19, from the whole run's arrays. The last epoch is not fitted."""
        if rounds.stop == self.horizon:
            return
        s = self.settings
        used = slice(0, rounds.stop) if s.all_data else rounds
        C1 = s.C1 * min(self.horizon / 100_000, 1) ** s.short_power
        bound = Bound(C1, s.bias * bins.count**-s.beta, s.ridge / self.eta**2, s.c0, 1 / self.horizon)
        radius = s.radius * self.pilot.error if s.refine else 0
        data = contexts[used], prices[used], sales[used]
        self.estimates.append(Estimate(self.pilot, bins, *data, self.degree, radius, bound, **solver))


def run(settings, market, customers):
    """One replication: its prices, and its regret by eq. (1)."""
    contexts, uniforms, luck = customers
    seller = LPSP(settings, market.d, market.p_max, len(contexts))
    prices, demand, sales = np.zeros((3, len(contexts)))

    def post(rounds, asked):
        prices[rounds], demand[rounds] = asked, market.demand(contexts[rounds], asked)
        sales[rounds] = luck[rounds] < demand[rounds]

    post(seller.pilot_rounds, uniforms[seller.pilot_rounds] * market.p_max)
    seller.end_pilot(contexts, sales)
    for rounds, bins in seller.epochs():
        post(rounds, seller.price_epoch(bins, contexts[rounds], uniforms[rounds])[0])
        seller.end_epoch(rounds, bins, contexts, prices, sales)
    return prices, np.sum(market.best_revenue(contexts) - prices * demand)
