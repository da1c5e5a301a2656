"""Held-out log-loss, beside two logits'."""

from typing import NamedTuple

import jax
import numpy as np

from jaxprice.core.statistics import estimate
from jaxprice.logs.logit import fit_logit, losses
from jaxprice.logs.sample import Method, Sample, at_most

_FOLDS = 5
_MOST_ROWS = 60_000


class LogLoss(NamedTuple):
    """Five-fold log-loss over `rows` rows, in nats a row; a row's fold is its index mod 5.

    `gain_se` is the standard error of `logit - model`, from the paired rows.
    """

    model: float
    logit: float
    logit_without_price: float
    gain_se: float
    rows: int


def cross_validate(sample: Sample, method: Method) -> LogLoss:
    room = len(sample.prices)
    sample = sample.rows(at_most(_MOST_ROWS, room))
    unpriced = sample._replace(prices=np.zeros_like(sample.prices))
    folds = np.arange(len(sample.prices)) % _FOLDS
    logits = np.empty((3, len(folds)))
    for fold in range(_FOLDS):
        held = folds == fold
        with jax.enable_x64(True):
            fitted = method(sample.rows(~held), room)
        logits[:, held] = [
            fitted.curve.logit(sample.rows(held).adjusted(fitted.slopes)),
            *(fit_logit(rows.rows(~held)).logit(rows.rows(held)) for rows in (sample, unpriced)),
        ]
    model, logit, without_price = losses(logits, sample.sales)
    gain = estimate(logit - model)
    return LogLoss(
        float(model.mean()), float(logit.mean()), float(without_price.mean()), float(gain.stderr), len(folds)
    )
