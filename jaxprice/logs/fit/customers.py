"""A law of customers that keeps a log's margins and dependence, and none of its rows.

It is a copula. In normal scores, customers are a mixture of like groups with one shared spread. Each score
then falls into a step of its column's margin. Every stored number is an average over several customers.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, PRNGKeyArray

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.numerics import matmul, take
from jaxprice.logs.fit.sample import Sample, at_most, fingerprints, in_proportion
from jaxprice.logs.fit.sandwich import root
from jaxprice.logs.read.coding import Coding
from jaxprice.markets.contexts import Contexts, Gaussian

_IN_A_STEP, _IN_A_GROUP = 5, 20  # the fewest customers
_STEPS, _SPLITS = 128, 8  # about the most in a margin; the most halvings into groups
_MOST_ROWS, _DRAWS, _CORRECTIONS = 50_000, 20_000, 6
_MANY_CLUSTERS = 30  # fewer are shops or regions, and not customers


class Copula(Contexts):
    """Contexts from m columns, each a number or a text's level.

    centres (groups, m), shares (groups,), spread (m, m): a score is a centre plus normals @ spread.
    cuts (m, steps - 1), values (m, steps): a score beyond i of its column's cuts takes value i.
    columns (d,), levels (d,): each feature's column, and the value at which it is 1; -1 if it is no dummy.
    """

    centres: Any
    shares: Any
    spread: Any
    cuts: Any
    values: Any
    columns: Any
    levels: Any

    def __init__(
        self, centres: Any, shares: Any, spread: Any, cuts: Any, values: Any, columns: Any, levels: Any
    ) -> None:
        self.centres, self.spread = checks.array("centres", centres, 2), checks.array("spread", spread, 2)
        self.cuts, self.values = checks.array("cuts", cuts, 2), checks.array("values", values, 2)
        self.shares, self.columns = checks.array("shares", shares, 1), checks.array("columns", columns, 1)
        self.levels, (m, steps) = checks.array("levels", levels, 1), self.values.shape
        shapes = [part.shape for part in (self.centres, self.spread, self.cuts, self.levels)]
        if shapes != [(len(self.shares), m), (m, m), (m, steps - 1), self.columns.shape]:
            raise InputError("the tables of the customers' law do not have the same sizes")

    @property
    def d(self) -> int:
        return len(self.columns)

    def sample(self, key: PRNGKeyArray, n: int) -> Array:
        normals = Gaussian(len(self.values) + 1).sample(key, n)
        group = jnp.searchsorted(jnp.cumsum(self.shares)[:-1], jax.scipy.special.ndtr(normals[:, 0]))
        scores = take(self.centres, group) + matmul(normals[:, 1:], self.spread)
        steps = jax.vmap(jnp.searchsorted)(jnp.asarray(self.cuts), scores.T)
        drawn = jnp.take_along_axis(jnp.asarray(self.values), steps, axis=1)[self.columns.astype(np.int32)].T
        return jnp.where(self.levels[None] < 0, drawn, (drawn == self.levels[None]).astype(float))


def fit_customers(rows: Sample, coding: Coding, index: np.ndarray) -> Contexts:
    """From the log's own `features`. Groups are alike above all in the fit's `index` (n,)."""
    assert rows.features is not None
    if not rows.features.shape[1]:
        return Gaussian(0)
    chosen = at_most(_MOST_ROWS, len(rows))
    rows, index = rows.rows(chosen), index[chosen]
    table, columns, levels = _as_columns(rows, coding, index)
    people = rows.offers
    if rows.clusters is not None and len(np.unique(rows.clusters)) >= _MANY_CLUSTERS:
        _, same, copies = np.unique(
            fingerprints(table, rows.clusters), return_inverse=True, return_counts=True
        )
        people = 1 / copies[same]
    is_text = np.bincount(columns, levels >= 0) > 0
    margins = [_margin(*both, rows.weights, people) for both in zip(table.T, is_text, strict=True)]
    values = np.array(_padded([margin[0] for margin in margins]))
    reached = np.array(_padded([margin[1] for margin in margins]))
    steps = np.array([margin[2] for margin in margins])
    middles = reached - np.diff(reached, prepend=0) / 2
    scores = scipy.special.ndtri(np.take_along_axis(middles, steps, 1)).T

    # Levels have no order for a correlation to follow, so groups part them first.
    urgency = np.where(np.bincount(columns) > 1, 5, 1)
    standard = np.column_stack([2 * index / (rows.spread(index) or 1), scores * urgency])
    groups = _groups(np.arange(len(rows)), standard, people, _SPLITS)
    shares = np.array([rows.weights[group].sum() for group in groups]) / rows.weights.sum()
    centres = np.array([np.average(scores[group], 0, rows.weights[group]) for group in groups])
    within = np.atleast_2d(np.cov(scores.T, aweights=rows.weights, ddof=0)) - centres.T * shares @ centres
    within += np.outer(shares @ centres, shares @ centres) + 1e-6 * np.eye(len(within))

    # Cutting scores into steps weakens their correlations, so those of the spread are corrected by trial.
    wanted = _correlations(np.take_along_axis(values, steps, 1), rows.weights)
    normals = np.random.default_rng(0).standard_normal((_DRAWS, len(within)))
    for _ in range(_CORRECTIONS):
        spread = root(within).T
        drawn = (centres[in_proportion(shares, _DRAWS)] + normals @ spread).T
        cuts = np.array([np.quantile(*both) for both in zip(drawn, reached[:, :-1], strict=True)])
        found = np.take_along_axis(values, np.array(list(map(np.searchsorted, cuts, drawn))), 1)
        within = spread.T @ spread
        scale = np.sqrt(np.diag(within))
        within += (wanted - _correlations(found, None)) * np.outer(scale, scale)
    return Copula(centres.round(4), shares, spread.round(5), cuts.round(5), values, columns, levels)


def _as_columns(rows: Sample, coding: Coding, index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features with each text's dummies as one column of levels, numbered in order of their index."""
    assert rows.features is not None
    table: list[np.ndarray] = []
    columns: list[int] = []
    levels: list[int] = []
    for feature in (one for one in coding if one.names):
        own = rows.features[:, len(columns) : len(columns) + len(feature.names)]
        columns += [len(table)] * own.shape[1]
        if feature.levels is None:
            table.append(own[:, 0])
            levels.append(-1)
            continue
        level = (own @ np.arange(1, len(feature.levels))).astype(int)
        total, mass = (np.bincount(level, rows.weights * of, len(feature.levels)) for of in (index, 1))
        rank = np.argsort(np.argsort(total / np.maximum(mass, 1e-300)))
        table.append(rank[level])
        levels += rank[1:].tolist()
    return np.column_stack(table).astype(float), np.array(columns), np.array(levels)


def _margin(
    column: np.ndarray, is_text: bool, weights: np.ndarray, people: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each step's value, the share of customers up to its end, and each row's step. Tails get finer steps."""
    distinct, which = np.unique(column, return_inverse=True)
    mass, heads = np.bincount(which, weights) / weights.sum(), np.bincount(which, people)
    step = np.arange(len(distinct))
    if not is_text and len(distinct) > 2:
        angles, counted = np.arcsin(np.sqrt(np.cumsum(mass).clip(max=1))), np.cumsum(heads) + 1e-6
        ends = [-1]
        while ends[-1] < len(distinct) - 1:
            angle, count = (0, 0) if ends[-1] < 0 else (angles[ends[-1]], counted[ends[-1]])
            wide = angles.searchsorted(angle + np.pi / 2 / _STEPS) if len(distinct) > _STEPS else 0
            end = max(wide, counted.searchsorted(count + _IN_A_STEP - 1e-5))
            is_last = end >= len(distinct) or counted[-1] - counted[end] < _IN_A_STEP - 1e-5
            ends.append(len(distinct) - 1 if is_last else int(end))
        step = np.searchsorted(ends[1:], step)
    shares = np.bincount(step, mass)
    values = np.bincount(step, mass * distinct) / shares
    common = (mass > shares[step] / 2) & ((heads >= _IN_A_STEP) | is_text | (len(distinct) <= 2))
    values = values.round() if (distinct % 1 == 0).all() else values
    values[step[common]] = distinct[common]
    return values, np.cumsum(shares).clip(max=1), step[which]


def _padded(lists: list[np.ndarray]) -> list[np.ndarray]:
    return [np.pad(one, (0, max(2, *map(len, lists)) - len(one)), "edge") for one in lists]


def _groups(rows: np.ndarray, scores: np.ndarray, people: np.ndarray, splits: int) -> list[np.ndarray]:
    """Halve `rows` where their scores vary most, while both parts keep enough customers."""
    for column in np.argsort(-scores[rows].var(axis=0))[:4] if splits else ():
        values = scores[rows, column]
        middle = np.median(values)
        lower = min(values < middle, values <= middle, key=lambda side: abs(side.mean() - 0.5))
        if min(people[rows[lower]].sum(), people[rows[~lower]].sum()) >= _IN_A_GROUP:
            parts = rows[lower], rows[~lower]
            return [group for part in parts for group in _groups(part, scores, people, splits - 1)]
    return [rows]


def _correlations(columns: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    covariance = np.atleast_2d(np.cov(columns - columns[:, :1], aweights=weights, ddof=0))
    scale = np.sqrt(np.diag(covariance))
    return covariance / np.maximum(np.outer(scale, scale), 1e-300)
