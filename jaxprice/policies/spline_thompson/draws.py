"""The models that customers are priced under: draws from the Laplace approximation.

A draw keeps the trend in time, and part of theta's direction: any price teaches those.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxprice.core.numerics import argmax, matmul, read_table, take
from jaxprice.core.threefry import unrolled
from jaxprice.estimators.spline import basis
from jaxprice.policies.spline_thompson import grid
from jaxprice.policies.spline_thompson.belief import Belief
from jaxprice.policies.spline_thompson.model import IN_TIME, Frame, Traits, kinds, on_knots, respond
from jaxprice.policies.spline_thompson.pricing import Demand, Limits

DRAWS = 16
_CAUTION = 6.0  # a draw gets about a fifth as many customers as have met its prices before, or its share
_FIRST_VISITS = 2.0
_SURE = 40.0  # log-odds
_TURN = 0.8  # the share of the uncertainty in theta's direction that a draw takes
_TRUST = 1.3  # the power at which a low chance of a sale discounts those visits
_RISE = 0.003  # the log-odds by which the curve may rise at a B-spline, for each row under it


class Draws(NamedTuple):
    lines: Float[Array, "draws d+2"]
    departures: Float[Array, "draws 3*d+4"]
    refusals: Float[Array, "draws points"]  # the odds against a sale
    thresholds: Float[Array, " draws"]  # the cumulative shares of customers

    @classmethod
    def empty(cls, d: int) -> Self:
        lines, departures, refusals = (jnp.ones((DRAWS, n)) for n in (d + 2, 3 * d + 4, grid.POINTS))
        return cls(lines, departures, refusals, jnp.ones(DRAWS))

    def choose(self, uniforms: Float[Array, " n"]) -> Int[Array, " n"]:
        return jnp.sum(uniforms[None] > self.thresholds[:-1, None], axis=0, dtype=jnp.int32)

    def demand(self, draw: Int[Array, " n"], customers: Traits) -> Demand:
        chosen = jax.nn.one_hot(draw, DRAWS, axis=0)
        response = respond(matmul(self.lines.T, chosen), matmul(self.departures.T, chosen), customers)
        return Demand(self.refusals, draw, response)


def make_draws(belief: Belief, root: Array, frame: Frame, spread: Array, key: PRNGKeyArray) -> Draws:
    """Draws in opposite pairs, `spread` standard deviations wide, with even shares."""
    model, lines, size = belief.model, len(belief.model.line), len(belief.model.bend)
    half = spread * matmul(
        jax.random.normal(unrolled(key), (DRAWS // 2, len(root)), jnp.float32).astype(float), root
    )
    line, departures, bend = jnp.split(jnp.concatenate([half, -half]), [lines, len(root) - size], axis=1)

    stretch = matmul(line[:, 2:], matmul(frame.units.correlation, frame.direction))
    slope = jnp.maximum(line[:, 1:2], -0.75 * model.line[1])
    weights = (1 - _TURN) * stretch[:, None] * frame.direction[None] + _TURN * line[:, 2:]
    line = jnp.hstack([line[:, :1], slope, weights])
    departures *= jnp.asarray(~kinds(lines - 2)[None, IN_TIME].any(axis=1), float)
    # Flattening every rise would let a dip where there are no data hide a peak where there are.
    allowed = jnp.cumsum(jnp.clip(_RISE * jnp.diag(belief.evidence.information)[-size:], 0, 1))[None]
    logits = basis.falling(model.logits[None] + bend - allowed, _anchor(belief)) + allowed
    logits = matmul(logits, basis.matrix(on_knots(grid.points())[0], size).T)
    refusals = jnp.exp(-jnp.clip(logits, -_SURE, _SURE))
    shares = jnp.arange(1, DRAWS + 1, dtype=float) / DRAWS
    return Draws(model.line[None] + line, model.departures[None] + departures, refusals, shares)


def _anchor(belief: Belief) -> Int[Array, ""]:
    """The B-spline with the most information."""
    return argmax(jnp.diag(belief.evidence.information)[-len(belief.model.bend) :])


def share_out(
    draws: Draws, belief: Belief, sample: Traits, limits: Limits, cost: Array, count: Array
) -> Draws:
    """With shares for an epoch of about `count` customers.

    A few customers refute a wild draw, and the rest of its share would be lost before the next refit.
    """
    model, size = belief.model, sample.features.shape[1]
    sample = jax.tree.map(lambda columns: jnp.tile(columns, (1, DRAWS)), sample)
    draw = jnp.repeat(jnp.arange(DRAWS, dtype=jnp.int32), size)
    prices = draws.demand(draw, sample).best_price(limits, jnp.full(len(draw), cost))
    base, slope, _ = model.respond(sample)
    s, counts = on_knots(base + slope * prices)[0], belief.evidence.counts
    # Visits that sold nothing earn a draw no trust: the Laplace approximation barely feels them.
    chance = jax.nn.sigmoid(basis.evaluate(basis.polynomials(model.logits), s)[0])
    usual = jax.nn.sigmoid(take(model.logits, _anchor(belief))) + 1e-12
    visits = _FIRST_VISITS + visits_at(counts, s) * jnp.minimum(chance / usual, 1) ** _TRUST
    shares = 1 / (1 + _CAUTION * count / DRAWS * jnp.mean(1 / visits.reshape(DRAWS, size), axis=1))
    return draws._replace(thresholds=jnp.cumsum(shares) / shares.sum())


def visits_at(counts: Float[Array, " size"], s: Float[Array, " n"]) -> Float[Array, " n"]:
    """About how many rounds were priced near `s`, from the rows under each B-spline."""
    return read_table(jnp.maximum(counts, 0), (s / float(basis.centres(len(counts))[-1]) + 1) / 2)
