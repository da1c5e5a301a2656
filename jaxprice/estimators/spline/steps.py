"""Penalised Gauss-Newton steps for the model P(sale) = sigmoid(-s + bend(s)), with s = line'x.

Here x = (1, price, features), all standardised, and `bend` is a spline. A shift or a stretch of s can
be undone by the bend, so the bend is held to no level and no tilt where the data are. The line then
stays close to a logistic regression's, and the knots follow the noise's own location and scale.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxprice.core.linalg import inverse_root, sum_by
from jaxprice.core.log import Log
from jaxprice.core.numerics import einsum, matmul
from jaxprice.estimators import newton
from jaxprice.estimators.spline import basis, penalties

Design = Callable[[Float[Array, "n d"], Float[Array, " n"]], Float[Array, "n d+2"]]
Guess = tuple[Any, Any]  # of a prior variance, and the degrees of freedom that it counts for

_SURPRISE_WEIGHT = 0.03  # the least curvature of an outcome thought impossible, which bounds its pull
_ROUGHEST = 100.0  # past this the knots, not the penalty, limit the curve
_JITTER = 8  # rounding errors of the diagonal that are added to it
_LONGEST_BEND_STEP = 3.0  # in logits
_FREE_PASSES = 15
_VAGUE = 100.0  # a prior variance, in squared logits, that the data overrule at once
_STRAIGHT = 1e-3  # the roughness at the start, where the fit is a logistic regression
_TOLERANCE = 1e-3  # of a step's squared length, in standard errors
_VARIANCE_TOLERANCE = 0.02  # of the roughness's relative change


class Curve(NamedTuple):
    """The parameters, and the prior variances that are learned with them."""

    line: Float[Array, " d+2"]
    bend: Float[Array, " size"]
    roughness: Float[Array, ""]  # of the bend's second derivative
    spread: Float[Array, ""]  # of the features' part of s

    @property
    def logits(self) -> Float[Array, " size"]:
        """The spline coefficients of -s + bend(s)."""
        return self.bend - basis.centres(len(self.bend))


class Point(NamedTuple):
    """A curve, with what the steps that led to it hand on."""

    curve: Curve
    gauge: Float[Array, "size size"]
    steps: Int[Array, ""]


class Details(NamedTuple):
    """Of a Newton step in (line, bend). The Laplace approximation's covariance is root' root."""

    gradient: Float[Array, " parameters"]
    root: Float[Array, "parameters parameters"]
    roughness: Float[Array, ""]
    spread: Float[Array, ""]
    counts: Float[Array, " size"]  # the rows under each B-spline
    anchor: Int[Array, ""]  # the B-spline with the most information


def descend(log: Log, design: Design, size: int, roughness: Any, trust: Any, limit: int) -> newton.Progress:
    """Damped steps from a straight line until they settle, in at most `limit` passes, through `Point`s.

    The bend's second derivative has a variance near `roughness`, a guess that counts for `trust` degrees of
    freedom against the data's.
    """
    spread = _VAGUE * max(log.d, 1)
    start = Curve(jnp.zeros(log.d + 2), jnp.zeros(size), _STRAIGHT * roughness, jnp.asarray(spread))
    examine = functools.partial(_newton_step, log, design, (roughness, trust), (spread, 1.0))
    begun = Point(start, jnp.zeros((size, size)), jnp.int32(0))
    return newton.minimise(examine, begun, _damp, lambda progress: ~has_settled(progress), limit, _advance)


def has_settled(progress: newton.Progress) -> Bool[Array, ""]:
    rougher = jnp.abs(progress.following.curve.roughness / progress.best.point.curve.roughness - 1)
    return progress.size * jnp.maximum(progress.best.gain / _TOLERANCE, rougher / _VARIANCE_TOLERANCE) < 1


def normal_equations(log: Log, design: Design, curve: Curve) -> tuple[Array, Array, Array]:
    """The log-likelihood's gradient, Fisher's information, and the rows under each B-spline.

    A row touches one polynomial piece, so the pass adds up moments piece by piece.
    """
    size, pieces = len(curve.bend), basis.polynomials(curve.logits)

    def moments(contexts: Array, prices: Array, sales: Array, valid: Array) -> tuple[Array, Array]:
        rows = jnp.where(valid[:, None], design(contexts, prices), 0)
        s = matmul(rows, curve.line)
        logit, slope = basis.evaluate(pieces, s)
        chance = jax.nn.sigmoid(logit)
        residual = jnp.where(valid, sales - chance, 0)[:, None]
        variance = jnp.where(valid, chance * (1 - chance), 0)[:, None]
        weight = jnp.maximum(variance, _SURPRISE_WEIGHT * residual**2)
        piece, t = basis.locate(s, size)
        powers, sloped = basis.powers(t), slope[:, None] * rows
        right = jnp.concatenate([weight * powers, weight * sloped, residual, rows[:, :1]], axis=1)
        if valid.dtype != bool:  # a price log's rows have weights
            right *= valid[:, None]
        by_piece = sum_by(piece, powers[:, :, None] * right[:, None, :], size - 1)
        return by_piece, matmul(sloped.T, right)

    by_piece, of_line = log.sum(moments)
    to_pieces = basis.to_pieces(size)
    among_bends = einsum("iaj,iak->jk", to_pieces, einsum("iab,ibk->iak", by_piece[..., :4], to_pieces))
    of_bend = einsum("iaj,iam->jm", to_pieces, by_piece[..., 4:])
    across = of_bend[:, :-2]
    information = jnp.block([[of_line[:, 4:-2], across.T], [across, among_bends]])
    return jnp.concatenate([of_line[:, -2], of_bend[:, -2]]), information, of_bend[:, -1]


def _newton_step(log: Log, design: Design, roughness: Guess, spread: Guess, point: Point) -> newton.Local:
    """One pass over the log. The two variances get MacKay's update."""
    curve = point.curve
    gradient, information, counts = normal_equations(log, design, curve)
    lines, size = len(curve.line), len(curve.bend)
    d, among_bends = lines - 2, information[lines:, lines:]

    rough, against_rises = penalties.on_roughness(size), penalties.on_rises(curve.logits)
    # The gauge's weights follow the curve, so a long search must stop chasing them in order to end.
    gauge = jnp.where(point.steps >= _FREE_PASSES, point.gauge, penalties.on_gauge(among_bends, curve.logits))
    # Cauchy priors keep a separable log finite. The price's is off zero, so that theta exists.
    ends = curve.line[:2] - jnp.array([0.0, 1.0])
    end_curvature = 2 / (_VAGUE + ends**2)
    on_feature = jnp.full(d, d / curve.spread)
    gradient += jnp.concatenate(
        [
            -end_curvature * ends,
            -on_feature * curve.line[2:],
            -matmul(rough / curve.roughness + gauge, curve.bend) - matmul(against_rises, curve.logits),
        ]
    )
    precision = information + jax.scipy.linalg.block_diag(
        jnp.diag(jnp.concatenate([end_curvature, on_feature])),
        rough / curve.roughness + gauge + against_rises,
    )
    identity = jnp.eye(lines + size)
    precision *= 1 + _JITTER * jnp.finfo(precision.dtype).eps * identity
    root = inverse_root(precision)
    change = matmul(matmul(root, gradient), root)

    bend, features = curve.bend + change[lines:], (curve.line + change[:lines])[2:]
    bend_root = root[:, lines:]
    bend_freedom = size - 2 - jnp.sum(matmul(bend_root, rough) * bend_root) / curve.roughness
    feature_freedom = d - d * jnp.sum(root[:, 2:lines] ** 2) / curve.spread
    details = Details(
        gradient,
        root,
        mackay(*roughness, matmul(bend, matmul(rough, bend)), bend_freedom),
        mackay(*spread, d * jnp.sum(features**2), feature_freedom),
        counts,
        jnp.argmax(jnp.diag(among_bends)).astype(jnp.int32),
    )
    loss = jnp.zeros(())  # the variances move too, so no loss compares two steps
    return newton.Local(point._replace(gauge=gauge), loss, change, matmul(gradient, change), details=details)


def mackay(guess: Any, weight: Any, squares: Array, freedom: Array) -> Array:
    """The next value of a prior variance, which climbs the evidence."""
    return (weight * guess + jnp.maximum(squares, 0)) / (weight + jnp.maximum(freedom, 0))


def _damp(last: newton.Local, trial: newton.Local, share: Array) -> tuple[Array, Array]:
    """Every step is taken. One that undoes most of the last has overshot, so the next ones are shorter."""
    overshot = matmul(trial.details.gradient, last.step) < -0.5 * last.gain
    regained = jnp.where(trial.point.steps >= _FREE_PASSES, 1.05, 1.25) * share
    return jnp.bool_(True), jnp.where(overshot, share / 2, jnp.minimum(regained, 1))


def _advance(local: newton.Local, share: Array) -> Point:
    """After that `share` of the step, or less of one that reaches further than can be trusted."""
    (curve, gauge, steps), details = local.point, local.details
    line_change, bend_change = jnp.split(local.step, [len(curve.line)])
    reach = jnp.maximum(
        jnp.linalg.norm(line_change) / (1 + jnp.linalg.norm(curve.line) / 2),
        jnp.max(jnp.abs(bend_change) * jnp.clip(details.counts, 0.25, 1)) / _LONGEST_BEND_STEP,
    )
    share = share / jnp.maximum(reach, 1)
    moved = Curve(
        curve.line + share * line_change,
        curve.bend + share * bend_change,
        jnp.minimum(details.roughness, jnp.minimum(4 * curve.roughness, _ROUGHEST)),
        jnp.minimum(details.spread, 4 * curve.spread),
    )
    return Point(moved, gauge, steps + 1)
