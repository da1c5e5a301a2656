"""Logistic regression: the yardstick for held-out loss, the test that demand falls, and a pilot."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from jaxprice.logs.fit.sample import Sample
from jaxprice.logs.fit.sandwich import robust_covariance

_RIDGE = 1e-3  # on standardised columns; it only keeps a separable or singular log finite


def losses(logits: np.ndarray, sales: np.ndarray) -> np.ndarray:
    """Each row's log-loss, in nats."""
    return np.logaddexp(0, logits) - sales * logits


class Logit(NamedTuple):
    """Coefficients of (1, price, whitened contexts), with their covariance.

    `design_effect` is how many times larger their variances are, on average, than the likelihood says.
    """

    coefficients: np.ndarray
    covariance: np.ndarray
    design_effect: float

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


def price_units(sample: Sample) -> tuple[float, float]:
    """The prices' mean and standard deviation; a price that never varied is its own unit."""
    centre, spread = sample.mean(sample.prices), sample.spread(sample.prices)
    return centre, spread if spread > 1e-9 * centre else centre or 1.0


def standard_design(sample: Sample, units: tuple[float, float]) -> np.ndarray:
    """The columns (n, k + 2) of 1, the price in those `units`, and the contexts."""
    return np.column_stack([np.ones(len(sample)), (sample.prices - units[0]) / units[1], sample.contexts])


def fit_logit(sample: Sample) -> Logit:
    centre, scale = units = price_units(sample)
    design, weights = standard_design(sample, units), sample.weights
    identity = np.eye(design.shape[1])

    def objective(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ line
        loss = weights @ losses(logits, sample.sales) + _RIDGE * line @ line / 2
        return loss, (weights * (scipy.special.expit(logits) - sample.sales)) @ design + _RIDGE * line

    def information(line: np.ndarray) -> np.ndarray:
        chance = scipy.special.expit(design @ line)
        return (design.T * (weights * chance * (1 - chance))) @ design + _RIDGE * identity

    options = {"gtol": 1e-8 * weights.sum(), "initial_trust_radius": 10.0}
    found = scipy.optimize.minimize(
        objective, 0 * identity[0], jac=True, hess=information, method="trust-exact", options=options
    )

    def linearised(rows: Sample) -> tuple[np.ndarray, np.ndarray]:
        columns = standard_design(rows, units)
        return columns @ found.x, columns

    covariance = robust_covariance(sample, np.linalg.inv(found.hess), linearised)
    to_money = identity.copy()
    to_money[:2, 1] = -centre / scale, 1 / scale
    return Logit(
        to_money @ found.x,
        to_money @ covariance @ to_money.T,
        np.trace(covariance @ found.hess) / len(found.x),
    )
