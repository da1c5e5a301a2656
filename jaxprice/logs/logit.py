"""Logistic regression: the yardstick for held-out loss, the test that demand falls, and a pilot."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from jaxprice.logs.sample import Sample

_RIDGE = 1e-3  # on standardised columns; it only keeps a separable or singular log finite


def losses(logits: np.ndarray, sales: np.ndarray) -> np.ndarray:
    """Each row's log-loss, in nats."""
    return np.logaddexp(0, logits) - sales * logits


class Logit(NamedTuple):
    """Coefficients of (1, price, whitened contexts), with their covariance."""

    coefficients: np.ndarray
    covariance: np.ndarray

    @property
    def price_slope(self) -> float:
        """How far the log-odds fall for a unit of money."""
        return float(-self.coefficients[1])

    @property
    def price_slope_se(self) -> float:
        return float(np.sqrt(self.covariance[1, 1]))

    def logit(self, sample: Sample) -> np.ndarray:
        return (
            self.coefficients[0] - self.price_slope * sample.prices + sample.contexts @ self.coefficients[2:]
        )


def fit_logit(sample: Sample) -> Logit:
    count, centre = len(sample.prices), sample.prices.mean()
    spread = sample.prices.std()
    scale = spread if spread > 1e-9 * centre else centre or 1.0  # a price that never varied is its own unit
    design = np.column_stack([np.ones(count), (sample.prices - centre) / scale, sample.contexts])
    identity = np.eye(design.shape[1])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        loss = losses(logits, sample.sales).sum() + _RIDGE * weights @ weights / 2
        return loss, (scipy.special.expit(logits) - sample.sales) @ design + _RIDGE * weights

    def information(weights: np.ndarray) -> np.ndarray:
        chance = scipy.special.expit(design @ weights)
        return (design.T * (chance * (1 - chance))) @ design + _RIDGE * identity

    options = {"gtol": 1e-8 * count, "initial_trust_radius": 10.0}
    found = scipy.optimize.minimize(
        objective, 0 * identity[0], jac=True, hess=information, method="trust-exact", options=options
    )
    to_money = identity.copy()
    to_money[:2, 1] = -centre / scale, 1 / scale
    return Logit(to_money @ found.x, to_money @ np.linalg.inv(found.hess) @ to_money.T)
