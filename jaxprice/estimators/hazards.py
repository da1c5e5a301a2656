"""Maximum likelihood for proportional hazards from sales alone: P(sale) = exp(-exp(baseline(p) + z'b))."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.core.linalg import inverse_root, sum_by
from jaxprice.core.log import Log
from jaxprice.core.numerics import matmul, select, take
from jaxprice.estimators import newton
from jaxprice.estimators.isotonic import isotonic

_MOST_PASSES, _SWEEPS, _LEAST_GAIN = 40, 8, 1e-2
_LOWEST, _HIGHEST = -9.0, 5.0  # log-hazards that stand for the infinite ones where all or none bought
_RIDGE, _DAMPING = 0.1, 0.02


class Hazards(NamedTuple):
    baseline: Float[Array, " cells"]  # the log cumulative hazard in each cell of prices; it never falls
    slopes: Float[Array, " d"]


def fit_hazards(
    log: Log, design: Callable[[Array, Array], tuple[Int[Array, " n"], Float[Array, "d n"]]], cells: int
) -> Hazards:
    """Newton's method under the order constraint. `design(contexts, prices)` gives each row's cell and z.

    A cell with no rows takes the next one's baseline, so no sale is expected where none was seen.
    """

    def examine(fit: Hazards) -> newton.Local:
        def terms(contexts: Array, prices: Array, sales: Array, valid: Array) -> tuple[Array, ...]:
            cell, features = design(contexts, prices)
            features = jnp.where(valid[None], features, 0)
            index = take(fit.baseline, cell) + matmul(fit.slopes, features)
            loss, slope, weight = (jnp.where(valid, x, 0) for x in _derivatives(index, sales))
            weighted = features * weight[None]
            by_cell = sum_by(cell, jnp.concatenate([jnp.stack([slope, weight]), weighted]).T, cells)
            return loss.sum(), by_cell, matmul(features, slope), matmul(weighted, features.T)

        loss, by_cell, gradient, curvature = log.sum(terms)
        gradients = Hazards(by_cell[:, 0], gradient + _RIDGE * fit.slopes)
        step = _newton_step(fit, gradients, by_cell[:, 1], by_cell[:, 2:], curvature)
        gain = -jnp.sum(gradients.baseline * step.baseline) - jnp.sum(gradients.slopes * step.slopes)
        return newton.Local(fit, loss + _RIDGE * jnp.sum(fit.slopes**2) / 2, step, gain)

    start, search = Hazards(jnp.zeros(cells), jnp.zeros(log.d)), newton.backtracking(3)
    return newton.minimise(examine, start, search, newton.promises(_LEAST_GAIN), _MOST_PASSES).best.point


def _derivatives(index: Array, sales: Array) -> tuple[Array, Array, Array]:
    """Of a row's negative log-likelihood in its log-hazard: the value, the slope and the curvature."""
    hazard = jnp.exp(jnp.clip(index, -20, 20))
    refusal = -jnp.expm1(-hazard)
    ratio = hazard * jnp.exp(-hazard) / refusal
    refused = -jnp.log(refusal), -ratio, jnp.maximum(ratio * (hazard + ratio - 1), 1e-9)
    return select(sales > 0, (hazard,) * 3, refused)


def _newton_step(fit: Hazards, gradient: Hazards, weights: Array, cross: Array, curvature: Array) -> Hazards:
    """Minimise the quadratic model by turns: an isotonic regression for the baseline, and a solve for b."""
    weights = jnp.where(weights > 0, weights + _DAMPING, 0)
    root = inverse_root(curvature + _RIDGE * jnp.eye(len(curvature))) if len(curvature) else curvature

    def sweep(_: int, step: Hazards) -> Hazards:
        pull = (gradient.baseline + matmul(cross, step.slopes)) / jnp.where(weights > 0, weights, 1)
        moved = jnp.clip(isotonic(fit.baseline - pull, weights), _LOWEST, _HIGHEST) - fit.baseline
        return Hazards(moved, -matmul(matmul(root, gradient.slopes + matmul(moved, cross)), root))

    return jax.lax.fori_loop(0, _SWEEPS, sweep, jax.tree.map(jnp.zeros_like, fit))
