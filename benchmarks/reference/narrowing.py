"""Algorithm 4, reconstructed. `estimate(prices)` gives g-hat and CB at prices (n, k), a row a customer."""

import numpy as np


def _grid(lower, upper, count):
    return lower[:, None] + (upper - lower)[:, None] * (np.arange(count) + 0.5) / count


def _cell_means(values, cells):
    return values if values.shape[1] == cells else values.reshape(len(values), cells, -1).mean(axis=2)


def narrow(estimate, lower, upper, cells, points=1):
    """The rule that runs: keep the prices between the outermost crossings of the optimistic revenue with
    the best pessimistic one, and a cell more on each side. Each cell is averaged over `points` prices."""
    prices = _grid(lower, upper, cells * points)
    demand, bound = estimate(prices)
    optimistic = _cell_means(prices * np.clip(demand + bound, 0, 1), cells)
    level = _cell_means(prices * np.clip(demand - bound, 0, 1), cells).max(axis=1)
    width = (upper - lower) / cells
    return lower + width * _dropped(optimistic, level), upper - width * _dropped(optimistic[:, ::-1], level)


def _dropped(optimistic, level):
    customers = np.arange(len(level))
    first = np.argmax(optimistic >= level[:, None], axis=1)
    inside, outside = optimistic[customers, first], optimistic[customers, first - 1]
    crossing = first + 0.5 - (inside - level) / np.where(first > 0, inside - outside, 1)
    return np.where(first > 0, np.maximum(crossing - 1, 0), 0)


def narrow_exactly(estimate, lower, upper, cells, L_r, points=16):
    """The rule with Proposition 11's guarantee when cells >= 7 L_r / sigma_r.

    With R_k and D_k the means of p g-hat and p CB on cell k, of width w, it keeps the hull of the cells
    where R_k + D_k + L_r w^2 / 6 >= max_j (R_j - D_j).
    """
    prices = _grid(lower, upper, cells * points)
    R, D = (_cell_means(prices * values, cells) for values in estimate(prices))
    w = (upper - lower) / cells
    kept = R + D + L_r * w[:, None] ** 2 / 6 >= np.max(R - D, axis=1, keepdims=True)
    return lower + w * np.argmax(kept, axis=1), upper - w * np.argmax(kept[:, ::-1], axis=1)
