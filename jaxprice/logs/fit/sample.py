"""A log on whitened contexts, which is what every method fits."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxprice.core.log import Log

_BLOCK = 1024
STRAY = 2.0  # the gap between a stray and the nearest other value, in widths of their range
_REDUNDANT = 1e-10  # the share of a feature's variance that the earlier ones leave, below which it is none


class WeightedLog(eqx.Module):
    """A `Log` for estimators that only add up its rows. In place of `valid` they get each row's weight."""

    rows: Log  # the last column of its contexts holds the weights

    @property
    def d(self) -> int:
        return self.rows.d - 1

    def sum(self, summand: Callable[[Array, Array, Array, Array], Any]) -> Any:
        return self.rows.sum(
            lambda contexts, prices, sales, valid: summand(
                contexts[:, :-1], prices, sales, jnp.where(valid, contexts[:, -1], 0)
            )
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """Whitened contexts (n, k), prices (n,) and 0/1 sales (n,), in float64.

    counts: how many like offers each row stands for; one each if None.
    importance: the weight of each of those offers; None for independent offers that all count the same.
    clusters: each row's cluster, numbered from 0.
    features: the contexts (n, d) in the log's own units.
    """

    contexts: np.ndarray
    prices: np.ndarray
    sales: np.ndarray
    counts: np.ndarray | None = None
    importance: np.ndarray | None = None
    clusters: np.ndarray | None = None
    features: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.prices)

    @functools.cached_property
    def offers(self) -> np.ndarray:
        return np.ones(len(self)) if self.counts is None else self.counts

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Each row's weight in the likelihood."""
        return self.offers if self.importance is None else self.offers * self.importance

    def replace(self, **changes: Any) -> "Sample":
        return dataclasses.replace(self, **changes)

    def rows(self, which: np.ndarray | slice) -> "Sample":
        columns = (getattr(self, field.name) for field in dataclasses.fields(self))
        return Sample(*(None if column is None else column[which] for column in columns))  # type: ignore[arg-type]

    def mean(self, values: np.ndarray) -> Any:
        """The average over the offers of `values` (n, ...)."""
        return self.weights @ values / self.weights.sum()

    def spread(self, values: np.ndarray) -> Any:
        """Their standard deviation."""
        return np.sqrt(self.mean((values - self.mean(values)) ** 2))

    def quantiles(self, values: np.ndarray, shares: Any) -> np.ndarray:
        """Their quantiles, each of which is one of them."""
        order = np.argsort(values)
        reached = np.cumsum(self.weights[order])
        return values[order[np.searchsorted(reached, np.asarray(shares) * reached[-1] * (1 - 1e-12))]]

    @property
    def handful(self) -> float:
        """The fewest offers that count as evidence, and not as strays."""
        total = self.weights.sum()
        return float(min(np.clip(total / 100, 3, 50), total / 4))

    def usual_range(self, values: np.ndarray) -> tuple[float, float]:
        """The least and the greatest of `values` (n,), but for a few strays far from all the others."""
        share = self.handful / self.weights.sum()
        low, high = self.quantiles(values, [share, 1 - share])
        reach = STRAY * (high - low) or np.inf

        def last_before_a_gap(start: float, outwards: np.ndarray) -> float:
            steps = np.append(start, outwards)
            return float(steps[np.argmax(np.append(np.abs(np.diff(steps)) > reach, True))])

        below, above = np.sort(values[values < low])[::-1], np.sort(values[values > high])
        return last_before_a_gap(low, below), last_before_a_gap(high, above)

    def thinned(self, limit: int) -> "Sample":
        """At most `limit` rows. Like rows are merged first, so that counts and single rows thin alike."""
        if len(self) <= limit:
            return self
        known = self.contexts if self.features is None else self.features
        marks = (self.prices, self.sales, self.importance, self.clusters)
        _, first, kind = np.unique(
            fingerprints(known, *(mark for mark in marks if mark is not None)), True, True
        )
        chosen = at_most(limit, len(first))
        return self.rows(first[chosen]).replace(counts=np.bincount(kind, self.offers)[chosen])

    def adjusted(self, slopes: np.ndarray) -> np.ndarray:
        """Each price as the average customer would feel it: p - (c - mean)'theta."""
        return self.prices - self.contexts @ slopes

    def log(self, room: int, width: int | None = None) -> Any:
        """As a WeightedLog with a power of two of at least `room` rows, and contexts padded to `width`.

        Folds, and fits with a few more columns, then share a compiled program.
        """
        count, k = self.contexts.shape
        size = max(_BLOCK, 1 << (room - 1).bit_length())
        contexts = np.zeros((size, (width or k) + 1))
        contexts[:count, :k], contexts[:count, -1] = self.contexts, self.weights
        prices, sales = (np.pad(column, (0, size - count)) for column in (self.prices, self.sales))
        columns = jnp.asarray(contexts), jnp.asarray(prices), jnp.asarray(sales)
        return WeightedLog(Log(*columns, jnp.asarray(np.int32(0)), jnp.asarray(np.int32(count)), _BLOCK))


def fingerprints(*columns: np.ndarray) -> np.ndarray:
    """A number (n,) for each row of `columns`, each (n,) or (n, d), that equal rows share."""
    parts = [part for column in columns for part in np.atleast_2d(column.T)]
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(parts)), copy=False), False).to_numpy()


def at_most(limit: int, count: int) -> np.ndarray:
    """All of `count` rows, or a fixed random choice of `limit` of them, in order."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def in_proportion(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` rows in order, each as often as its share of the `weights` says."""
    reached = np.cumsum(weights)
    return np.searchsorted(reached, (np.arange(count) + 0.5) * reached[-1] / count)


def whitening(contexts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (d,) and a matrix (d, k) such that (c - mean) @ matrix has unit covariance.

    It is Gram-Schmidt, so a feature that is constant or follows from earlier ones gets a row of zeros.
    The estimators' own whitening would share theta among duplicates, which no user could read.
    """
    shares = weights / weights.sum()
    offsets = contexts - contexts[0]  # exactly zero for a constant feature
    shift = shares @ offsets
    offsets -= shift
    offsets *= np.sqrt(shares)[:, None]
    covariance = offsets.T @ offsets
    matrix = np.zeros((len(shift), 0))
    for feature, direction in enumerate(np.eye(len(shift))):
        direction = direction - matrix @ (matrix.T @ covariance[feature])
        variance = direction @ covariance @ direction
        if variance > _REDUNDANT * covariance[feature, feature]:
            matrix = np.column_stack([matrix, direction / np.sqrt(variance)])
    return contexts[0] + shift, matrix
