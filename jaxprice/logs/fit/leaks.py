"""Columns that give the answer away, such as a follow-up bid, the revenue, or a delivery status."""

import numpy as np

from jaxprice.logs.fit.logit import fit_logit
from jaxprice.logs.fit.sample import Sample, fingerprints, whitening
from jaxprice.logs.read.coding import Coding

_MOST_ROWS = 4000
_FEWEST_ERRORS = 10  # that the price alone must make; fewer could vanish by chance
_ERRORS_LEFT = 0.05  # the share of those that a column must leave, at most
# A table with more cells than these, or fewer offers in each, only learns the answers by heart.
_MOST_CELLS, _CELLS_A_PRICE, _OFFERS_IN_A_CELL = 100, 4, 5
# So does one with a cell for nearly each distinct row, which may be one customer's copies.
_MOST_LONE_CELLS = 24


def leak_warnings(sample: Sample, coding: Coding) -> list[str]:
    """A warning for each column that, alone or with the price, predicts all the answers or nearly all."""
    if not coding:
        return []
    sample = sample.thinned(_MOST_ROWS)
    assert sample.features is not None
    # A customer who answers alike many times is no evidence, so clusters keep their reduced weight.
    plain = Sample(sample.contexts, sample.prices, sample.sales, sample.weights)
    distinct = len(np.unique(fingerprints(sample.features, sample.prices)))
    room = min(_MOST_CELLS, plain.weights.sum() / _OFFERS_IN_A_CELL, max(distinct / 2, _MOST_LONE_CELLS))
    by_price, found = _errors(plain, sample.features[:, :0], room), []
    if by_price < _FEWEST_ERRORS:
        return []
    ends = np.cumsum([len(feature.names) for feature in coding])
    for feature, columns in zip(coding, np.split(sample.features, ends[:-1], axis=1), strict=True):
        if (errors := _errors(plain, columns, room)) <= _ERRORS_LEFT * by_price:
            share = f"{np.floor(1000 * (1 - errors / plain.weights.sum())) / 10}% of the answers"
            found.append(
                f"column {feature.column!r} predicts {share if errors else 'every answer'}, given the price; "
                "if it was recorded after the answer, the fit means nothing until --exclude leaves it out"
            )
    return found


def _errors(sample: Sample, columns: np.ndarray, room: float) -> float:
    """The wrong answers of the best of some rules: a logit, and the majority in each of `room` cells."""
    mean, matrix = whitening(columns, sample.weights)
    narrowed = sample.replace(contexts=(columns - mean) @ matrix)
    errors = [sample.weights @ ((fit_logit(narrowed).logit(narrowed) > 0) != sample.sales)]
    for prices in (sample.prices, np.zeros(len(sample))):
        cells, cell = np.unique(fingerprints(columns, prices), return_inverse=True)
        if len(cells) <= min(room, _CELLS_A_PRICE * len(np.unique(prices))):
            answers = [np.bincount(cell, sample.weights * (sample.sales == answer)) for answer in (0, 1)]
            errors.append(np.minimum(*answers).sum())
    return float(min(errors))
