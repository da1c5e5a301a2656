"""A log on whitened contexts, which is what every method fits, and what a method gives back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.special

from jaxprice.core.log import Log

Z_95 = 1.959964
_BLOCK = 1024
_NODES = 1025
_OUTLYING = 0.0005  # the share of rows at each end that the curve is not asked to follow
_REDUNDANT = 1e-10  # the share of a feature's variance that the earlier ones leave, below which it is none


class Sample(NamedTuple):
    """Whitened contexts (n, k), prices (n,) and 0/1 sales (n,), in float64."""

    contexts: np.ndarray
    prices: np.ndarray
    sales: np.ndarray

    def rows(self, which: np.ndarray) -> "Sample":
        return Sample(*(column[which] for column in self))

    def adjusted(self, slopes: np.ndarray) -> np.ndarray:
        """Each price as the average customer would feel it: p - (c - mean)'theta."""
        return self.prices - self.contexts @ slopes

    def log(self, room: int) -> Log:
        """As a Log with a power of two of at least `room` rows, so that folds share a compiled program."""
        count = len(self.prices)
        spare = max(_BLOCK, 1 << (room - 1).bit_length()) - count
        contexts, prices, sales = (
            jnp.asarray(np.pad(column, [(0, spare)] + [(0, 0)] * (column.ndim - 1))) for column in self
        )
        return Log(contexts, prices, sales, jnp.int32(0), jnp.int32(count), _BLOCK)


class Curve(NamedTuple):
    """The log-odds of a sale at evenly spaced adjusted prices; beyond them, lines that fall by `slope`."""

    nodes: np.ndarray
    logits: Any
    slope: float

    def logit(self, adjusted: np.ndarray, backend: Any = np) -> Any:
        beyond = adjusted - np.clip(adjusted, self.nodes[0], self.nodes[-1])
        return backend.interp(adjusted, self.nodes, self.logits) - self.slope * beyond

    def __call__(self, adjusted: np.ndarray) -> np.ndarray:
        return scipy.special.expit(self.logit(adjusted))


class Estimate(NamedTuple):
    """`slopes` (k,) are theta on whitened contexts. `band` (2, nodes) bounds the curve pointwise at 95%.

    `draw(key)` gives slopes and the curve's logits from their uncertainty, and can be traced.
    """

    slopes: np.ndarray
    covariance: np.ndarray
    curve: Curve
    band: np.ndarray
    converged: bool
    draw: Callable[[Any], tuple[Any, Any]]


# A method fits a sample; the int is the `room` for `Sample.log`.
Method = Callable[[Sample, int], Estimate]


def nodes_for(adjusted: np.ndarray) -> np.ndarray:
    """Even steps over the central 99.9% of the adjusted prices."""
    low, high = np.quantile(adjusted, [_OUTLYING, 1 - _OUTLYING])
    return np.linspace(low, max(high, low + 1e-4 * (abs(low) or 1)), _NODES)


def wilson_interval(rates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Both ends (2, n) of Wilson's 95% interval, which keeps its width at rates near 0 and 1."""
    pseudo = Z_95**2 / rows
    reach = np.sqrt(pseudo * rates * (1 - rates) + pseudo**2 / 4)
    return (rates + pseudo / 2 + np.array([-reach, reach])) / (1 + pseudo)


def at_most(limit: int, count: int) -> np.ndarray:
    """All of `count` rows, or a fixed random choice of `limit` of them, in order."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def whitening(contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (d,) and a matrix (d, k) such that (c - mean) @ matrix has unit covariance.

    It is Gram-Schmidt, so a feature that is constant or follows from earlier ones gets a row of zeros.
    The estimators' own whitening would share theta among duplicates, which no user could read.
    """
    offsets = contexts - contexts[0]  # exactly zero for a constant feature
    shift = offsets.mean(axis=0)
    offsets -= shift
    covariance = offsets.T @ offsets / len(offsets)
    matrix = np.zeros((len(shift), 0))
    for feature, direction in enumerate(np.eye(len(shift))):
        direction = direction - matrix @ (matrix.T @ covariance[feature])
        variance = direction @ covariance @ direction
        if variance > _REDUNDANT * covariance[feature, feature]:
            matrix = np.column_stack([matrix, direction / np.sqrt(variance)])
    return contexts[0] + shift, matrix
