"""Five folds, each with a fit of the others, and their held-out log-loss beside two logits'."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxprice.logs.fit.estimate import DemandFit, Method
from jaxprice.logs.fit.logit import fit_logit, losses
from jaxprice.logs.fit.sample import Sample, at_most
from jaxprice.logs.fit.sandwich import score_covariance

FOLDS = 5
MOST_ROWS = 60_000


class LogLoss(NamedTuple):
    """Five-fold log-loss over `rows` offers, in nats an offer.

    `gain_se` is the standard error of `logit - model`, from the paired offers or their clusters.
    """

    model: float
    logit: float
    logit_without_price: float
    gain_se: float
    rows: int


def held_out(sample: Sample, shuffled: bool = False) -> np.ndarray:
    """How many of each row's offers each fold holds out, (folds, n).

    A row's fold is its cluster's number, or else its own, mod 5; `shuffled`, it follows no cycle in the log.
    Counted offers are dealt at random: even shares would make the folds copies, and so hide overfitting.
    """
    if sample.clusters is None and (sample.offers > 1).any():
        return np.random.default_rng(0).multinomial(sample.offers.astype(np.int64), [1 / FOLDS] * FOLDS).T
    numbers = np.arange(len(sample)) if sample.clusters is None else sample.clusters
    numbers = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] if shuffled else numbers
    return sample.offers * (numbers % FOLDS == np.arange(FOLDS)[:, None])


class Folds(NamedTuple):
    """The held-out rows, with each one's `row` in the sample and `fold`; and each fold's fit and its rows."""

    tested: Sample
    row: np.ndarray
    fold: np.ndarray
    fits: dict[int, tuple[DemandFit, Sample]]

    def each(self, predict: Callable[[DemandFit, Sample], np.ndarray]) -> np.ndarray:
        """For each tested row, what the fit that did not see it predicts. The rows are in order of fold."""
        held = ((fit, self.tested.rows(self.fold == number)) for number, (fit, _) in self.fits.items())
        return np.concatenate([predict(*both) for both in held])


def cross_fit(sample: Sample, method: Method, shuffled: bool) -> Folds:
    room, chosen = len(sample), at_most(MOST_ROWS, len(sample))
    sample = sample.rows(chosen)
    counts = held_out(sample, shuffled).astype(float)
    fold, row = np.nonzero(counts)
    fits = {}
    for number in np.unique(fold):
        kept = sample.offers - counts[number]
        taught = sample.replace(counts=kept).rows(kept > 0)
        with jax.enable_x64(True):
            fits[number] = method(taught, room), taught
    return Folds(sample.rows(row).replace(counts=counts[fold, row]), chosen[row], fold, fits)


def log_loss(folds: Folds) -> LogLoss:
    tested = folds.tested
    logits = np.empty((3, len(tested)))
    for number, (fitted, taught) in folds.fits.items():
        held = tested.rows(folds.fold == number)
        logits[:, folds.fold == number] = [
            fitted.logit(held),
            fit_logit(taught).logit(held),
            fit_logit(_unpriced(taught)).logit(_unpriced(held)),
        ]
    each = losses(logits, tested.sales).T
    gains = each[:, 1:2] - each[:, :1]
    gain_se = np.sqrt(score_covariance(tested, gains - tested.mean(gains))[0, 0]) / tested.weights.sum()
    model, logit, without_price = tested.mean(each).tolist()
    return LogLoss(model, logit, without_price, float(gain_se), int(tested.offers.sum()))


def _unpriced(sample: Sample) -> Sample:
    return sample.replace(prices=np.zeros(len(sample)))
