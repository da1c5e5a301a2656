"""What to charge: the best price, and the median valuation, with their intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.logs.fit.estimate import DemandCurve, DemandFit
from jaxprice.logs.fit.sample import Sample, in_proportion

_DRAWS = 400
_CUSTOMERS = 500  # that stand for the log in each draw
_GRID = 513
_ZOOMS = 4  # each divides the spacing by 4
_SEARCHED_AT_ONCE = 2048


class Figure(NamedTuple):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float


class Advice(NamedTuple):
    """The first two are for the average customer. The rest are expected profits an offer, over the log.

    profit: at the log's prices.
    expected_gain: what each customer's own best price would add to that, judged out of sample.
    expected_gain_one_price: what `best_price` for all would add.
    """

    best_price: Figure
    median_valuation: Figure
    profit: float
    expected_gain: Figure
    expected_gain_one_price: Figure


def check_cost(cost: Any, p_max: float = np.inf) -> float:
    if (cost := checks.fixed_number("cost", cost, at_least=0)) >= p_max:
        raise InputError(f"the cost, {cost:g}, is not below the log's highest price, {p_max:g}")
    return cost


def best_prices(curve: DemandCurve, index: np.ndarray, cost: float, p_max: float) -> np.ndarray:
    """The prices (n,) in [cost, p_max] with the most expected profit, for customers with that `index`."""

    def best_of(prices: np.ndarray, index: np.ndarray) -> np.ndarray:
        prices = prices.clip(cost, p_max)
        best = np.argmax((prices - cost) * curve(prices - index[:, None]), axis=1)
        return prices[np.arange(len(index)), best]

    # Customers who are nearly alike share the search of the grid, and then each zooms in alone.
    step = (curve.nodes[-1] - curve.nodes[0]) / (_GRID - 1)
    kinds, kind = np.unique(np.round(index / step) * step, return_inverse=True)
    parts = np.array_split(kinds, len(kinds) // _SEARCHED_AT_ONCE + 1)
    prices = np.concatenate([best_of(_grid(curve, part, cost, p_max), part) for part in parts])[kind]
    on_table = (curve.nodes[0] < prices - index) & (prices - index < curve.nodes[-1])
    reach = np.where(on_table, 2 * step, max(2 * step, (p_max - cost) / (_GRID - 1)))[:, None]
    for zoom in range(_ZOOMS):
        prices = best_of(prices[:, None] + reach / 4**zoom * np.linspace(-1, 1, 9), index)
    return prices


def _grid(curve: DemandCurve, index: np.ndarray, cost: float, p_max: float) -> np.ndarray:
    """Prices (n, 2 grid) over all that are allowed, and over the curve's table, which may be far narrower."""
    everywhere = np.broadcast_to(np.linspace(cost, p_max, _GRID), (len(index), _GRID))
    return np.hstack([everywhere, index[:, None] + np.linspace(curve.nodes[0], curve.nodes[-1], _GRID)])


def typical_customers(sample: Sample, index: np.ndarray) -> np.ndarray:
    """Rows that stand for the log's offers, each for as many as the others."""
    order = np.lexsort((sample.prices, index))
    return order[in_proportion(sample.weights[order], _CUSTOMERS)]


def typical_prices(sample: Sample, estimate: DemandFit, cost: float, p_max: float) -> list[Figure]:
    """The average customer's best price and median valuation."""
    average = np.zeros(1)
    grid = np.unique(_grid(estimate.curve, average, cost, p_max).clip(cost, p_max))

    def figures(fit: DemandFit) -> np.ndarray:
        return np.array([grid[np.argmax((grid - cost) * fit.curve(grid))], fit.curve.median()])

    values = np.array([best_prices(estimate.curve, average, cost, p_max)[0], estimate.curve.median()])
    return with_intervals(values, figures, sample, estimate, mirrored=False)


def with_intervals(
    values: np.ndarray,
    figures: Callable[[DemandFit], np.ndarray],
    sample: Sample,
    estimate: DemandFit,
    mirrored: bool,
) -> list[Figure]:
    """The `values` (k,), with intervals from the `figures` (k,) of draws of the fit.

    A best price often lies at a corner of the true curve, which smoothing rounds off. So each interval also
    covers that of an undersmoothed fit. At such a corner nearly every draw earns less than the fit itself,
    so those of profits also cover that fit's draws `mirrored`.
    """
    drawn = [np.array([figures(draw) for draw in estimate.drawn(_DRAWS)])]
    if estimate.undersmoothed:
        with jax.enable_x64(True):
            rough = estimate.undersmoothed(sample)
        drawn.append(np.array([figures(draw) for draw in rough.drawn(_DRAWS)]))
        drawn += [2 * figures(rough) - drawn[-1]] if mirrored else []
    bounds = np.vstack(
        [values, *(np.quantile(one, [0.025, 0.975], axis=0, method="nearest") for one in drawn)]
    )
    return [
        Figure(*row) for row in np.column_stack([values, bounds.min(axis=0), bounds.max(axis=0)]).tolist()
    ]
