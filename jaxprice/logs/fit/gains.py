"""What prices would earn, judged out of sample.

A fit flatters the prices that it chose: it takes its own errors for differences between customers. So each
fold is priced by a fit of the other folds. Demand at those prices then comes from a small second fit to the
held-out answers, on the first fit's index, and on what the features tell of the logged price and of any rule.
Given those, the logged price is as good as random, so the other features are not needed.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxprice.logs.fit import spline_method
from jaxprice.logs.fit.advice import Figure, best_prices, typical_customers, with_intervals
from jaxprice.logs.fit.estimate import DemandFit
from jaxprice.logs.fit.kinks import with_kinks
from jaxprice.logs.fit.sample import Sample, whitening
from jaxprice.logs.fit.validation import Folds

_OWN_RULE = 0.99  # the correlation from which a rule is the fit's own prices, rounded or marked up


class Gains(NamedTuple):
    fit: DemandFit  # of the whole log
    folds: Folds
    cost: float
    p_max: float

    def over_the_log(self, advised: float) -> list[Figure]:
        """What each customer's best price, and the `advised` one for all, add to the log's profit."""
        logged = self.folds.tested.prices
        offered = np.stack([logged, self._best(is_own=True), self._best(is_own=False), 0 * logged + advised])
        contrasts = np.array([[-1, 1, 0, 0], [-1, 0, 1, 0], [0, 1, -1, 0], [-1, 0, 0, 1]])
        own, one, between, at_advised = self._profits(offered, contrasts)
        own = _widened(own, between, self._promised(self._fits_own()) - self._promised(logged))
        # The folds may favour another peak than the whole fit does, so the intervals also reach to its.
        gap = at_advised.value - one.value
        return [
            Figure(own.value, own.low + min(gap, 0), own.high + max(gap, 0)),
            Figure(one.value, min(one.low, at_advised.low), max(one.high, at_advised.high)),
        ]

    def of_rule(self, prices: np.ndarray) -> Figure:
        """The profit at `prices`, one for each tested row."""
        rows, fits_own = self.folds.tested, self._fits_own()
        if rows.contexts.shape[1] > 1 and np.ptp(prices) and np.ptp(fits_own):
            line = np.polyfit(fits_own, prices, 1)
            if np.corrcoef(fits_own, prices)[0, 1] > _OWN_RULE:  # then it has seen the held-out answers
                offered = np.polyval(line, np.stack([self._best(is_own=True), self._best(is_own=False)]))
                own, between = self._profits(offered, np.array([[1, 0], [1, -1]]))
                return _widened(own, between, self._promised(prices))
        varying = [prices] if np.ptp(prices) else []
        return self._profits(prices[None], np.eye(1), *varying)[0]

    def _fits_own(self) -> np.ndarray:
        return best_prices(self.fit.curve, self.fit.premium(self.folds.tested), self.cost, self.p_max)

    def _promised(self, prices: np.ndarray) -> float:
        """The profit by the whole fit, which is in sample."""
        rows = self.folds.tested
        return float(rows.mean((prices - self.cost) * self.fit.curve(prices - self.fit.premium(rows))))

    def _best(self, is_own: bool) -> np.ndarray:
        return self.folds.each(
            lambda fit, held: best_prices(fit.curve, fit.premium(held) * is_own, self.cost, self.p_max)
        )

    def _profits(self, offered: np.ndarray, contrasts: np.ndarray, *rule: np.ndarray) -> list[Figure]:
        """`contrasts` (k, m) of the profits an offer under the m lists of prices `offered` (m, n)."""
        rows = self._reduced(*rule)
        with jax.enable_x64(True):
            judge = spline_method.estimate(rows, len(rows))

        def profits(fit: DemandFit, customers: Sample, prices: np.ndarray) -> np.ndarray:
            earned = (prices - self.cost) * fit.curve(prices - customers.contexts @ fit.slopes)
            return contrasts @ customers.mean(earned.T)

        everyone, typical = with_kinks(rows, judge.kinks), typical_customers(rows, judge.premium(rows))
        few = everyone.rows(typical).replace(counts=None, importance=None)
        values = profits(judge, everyone, offered)
        shift = values - profits(judge, few, offered[:, typical])
        return with_intervals(
            values, lambda fit: shift + profits(fit, few, offered[:, typical]), rows, judge, mirrored=True
        )

    def _reduced(self, *rule: np.ndarray) -> Sample:
        rows = self.folds.tested
        log_odds = self.folds.each(lambda fit, held: fit.curve.slope * fit.premium(held))
        scale, prices = np.sqrt(rows.weights)[:, None], np.column_stack([rows.prices, *rule])
        lines = np.linalg.lstsq(scale * rows.contexts, scale * (prices - rows.mean(prices)))[0]
        features = np.column_stack([log_odds, rows.contexts @ lines])
        mean, matrix = whitening(features, rows.weights)
        return rows.replace(contexts=(features - mean) @ matrix, features=features[:, matrix.any(axis=1)])


def _widened(figure: Figure, part: Figure, promised: float) -> Figure:
    """The interval of the whole fit's own prices, from that of the folds'.

    Each of two folds prices the other, which doubles the variance of the `part` that own prices add. And if
    the whole fit's errors cost L, it has `promised` L too much, while a fit of four folds loses 5 L / 4. So
    its prices may earn more than theirs, by L / 4: a ninth of the gap.
    """
    value, more = figure.value, (part.high - part.low) / 2
    high = value + math.hypot(figure.high - value, more) + max(promised - value, 0) / 9
    return Figure(value, value - math.hypot(value - figure.low, more), high)
