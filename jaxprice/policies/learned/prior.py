"""The belief before the first customer: a broad one, or the spread of the model's fits to a family."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxprice.compiling import compiled
from jaxprice.core.linalg import solve_positive
from jaxprice.core.numerics import matmul
from jaxprice.estimators import newton
from jaxprice.policies.learned.model import BUMPS, log_odds

FITTED = {
    "mean",
    "root",
    "level",
    "pivot",
    "centre",
    "scale",
    "unit",
    "horizon",
}  # the keys of a fitted prior

_STEPS = 30
_BUMP_RIDGE = 2e-3  # for each row: bumps can mimic the line, which should do all that it can
_SURE = 1e-4  # no chance counts as nearer to 0 or 1
_FLOOR = 0.02  # under each coefficient's standard deviation; for k, as a share of it
_OUTLIER = 0.01  # the share of fits at each end that is pulled in


class Examples(NamedTuple):
    """Customers of markets drawn from a family, each with a price and the chance of a sale at it."""

    contexts: Float[Array, "markets n d"]
    prices: Float[Array, "markets n"]
    chances: Float[Array, "markets n"]
    best_chance: Float[Array, " markets"]  # the mean chance of a sale at the best prices
    p_max: Float[Array, " markets"]


def broad_prior(d: int) -> dict[str, Any]:
    """For a market that nothing is known of. Prices are in p_max, and features standardised as they come."""
    mean = np.concatenate([[12.0], np.zeros(BUMPS + 1 + d)])
    spread = np.concatenate([[6.0], np.full(BUMPS, 0.3), [2.5], np.full(d, 1 / np.sqrt(max(d, 1)))])
    return {"mean": mean, "root": np.diag(spread), "level": 1.0, "pivot": 0.35, "horizon": 0.0}


def fit_prior(examples: Examples, horizon: int) -> dict[str, Any]:
    """The mean of the coefficients over the examples' markets, a root of their covariance, and the units.

    The unit of price is 0 where p_max differs between the markets: it then stands for each one's own.
    `horizon` is the longest that the policy will be trained at.
    """
    contexts, prices, chances, best, p_max = (np.asarray(column, float) for column in examples)
    pooled = contexts.reshape(prices.size, contexts.shape[2])
    centre, spread = pooled.mean(axis=0), pooled.std(axis=0)
    scale = np.divide(1, spread, np.zeros_like(spread), where=spread > 1e-6 * np.abs(centre))
    rows = np.concatenate([np.ones((*prices.shape, 1)), (contexts - centre) * scale], axis=2)
    level = scipy.special.logit(np.clip(best.mean(), 0.01, 0.9))
    pivot = np.median(prices / p_max[:, None])
    arguments = (
        np.asarray(level),
        np.asarray(pivot),
        rows,
        prices / p_max[:, None],
        chances.clip(_SURE, 1 - _SURE),
    )
    fits = np.asarray(_fit_each(*arguments), float)
    fits = fits.clip(*np.quantile(fits, [_OUTLIER, 1 - _OUTLIER], axis=0))
    mean = fits.mean(axis=0)
    floor = _FLOOR * np.append(max(mean[0], 1), np.ones(len(mean) - 1))
    root = np.linalg.cholesky(np.cov(fits.T) + np.diag(floor**2))
    unit = p_max[0] if np.ptp(p_max) == 0 else 0.0
    return {
        "mean": mean,
        "root": root,
        "level": level,
        "pivot": pivot,
        "centre": centre,
        "scale": scale,
        "unit": unit,
        "horizon": horizon,
    }


@compiled
def _fit_each(level: Array, pivot: Array, *markets: Array) -> Float[Array, "markets n"]:
    return jax.lax.map(lambda market: _fit(level, pivot, *market), markets)


def _fit(level: Array, pivot: Array, rows: Array, prices: Array, chances: Array) -> Float[Array, " n"]:
    """The coefficients of least cross-entropy for one market, by Levenberg-Marquardt steps."""
    slope = 4 / jnp.maximum(jnp.median(prices), 1e-3)
    start = jnp.concatenate([slope[None], jnp.zeros(BUMPS), (4 - slope * pivot)[None], 0 * rows[0, 1:]])
    ridge = np.concatenate([[1e-9], np.full(BUMPS, _BUMP_RIDGE), np.full(rows.shape[1], 1e-8)])

    def examine(coefficients: Array) -> newton.Local:
        odds, slopes = jax.vmap(log_odds, (None, None, 0, 0))(coefficients, level, rows, prices - pivot)
        fitted, moved = jax.nn.sigmoid(odds), coefficients - start
        loss = jnp.mean(jax.nn.softplus(odds) - chances * odds) + jnp.sum(ridge * moved**2) / 2
        gradient = matmul(fitted - chances, slopes) / len(prices) + ridge * moved
        curvature = matmul(slopes.T * (fitted * (1 - fitted))[None], slopes) / len(prices)
        return newton.Local(coefficients, loss, None, details=(gradient, curvature + np.diag(ridge)))

    def search(best: newton.Local, trial: newton.Local, damping: Array) -> tuple[Array, Array]:
        better = trial.loss < best.loss
        return better, jnp.where(better, damping / 3, damping * 5) + 1e-5

    def descent(best: newton.Local, damping: Array) -> Array:
        gradient, curvature = best.details
        return best.point - solve_positive(curvature + damping * jnp.diag(jnp.diag(curvature)), gradient)

    return newton.minimise(examine, start, search, lambda _: jnp.bool_(True), _STEPS + 1, descent).best.point
