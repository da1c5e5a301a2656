"""Draws from the Laplace approximation, each with a table of its best prices.

A draw keeps theta's direction and varies only its length: the other directions are learned at any price,
so exploring them would be waste. All draws then share one index v, in standard deviations, and draw j has
s = level[j] + slope[j] (price - 1) + stretch[j] v, with prices in the fit's unit.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxprice.core.numerics import matmul, read_table, take
from jaxprice.estimators.spline import basis
from jaxprice.estimators.spline.newton import Search

_DRAWS = 16
_NODES = np.linspace(-4, 4, 33)  # of v; beyond them the best s is held
_CAUTION = 5.0  # a draw gets about a fifth as many customers as have met its prices before, or its share
_FIRST_VISITS = 2.0


class Draws(NamedTuple):
    direction: Float[Array, " d"]  # v = standardised features @ direction
    level: Float[Array, " draws"]
    slope: Float[Array, " draws"]
    stretch: Float[Array, " draws"]
    best: Float[Array, "draws nodes"]  # the best price's s
    thresholds: Float[Array, " draws"]  # the cumulative shares of customers

    @classmethod
    def empty(cls, d: int) -> Self:
        ones = jnp.ones(_DRAWS)
        return cls(jnp.zeros(d), ones, ones, ones, jnp.zeros((_DRAWS, len(_NODES))), ones)

    def choose(self, uniforms: Float[Array, " n"]) -> Int[Array, " n"]:
        return jnp.sum(uniforms[None] > self.thresholds[:-1, None], axis=0, dtype=jnp.int32)

    def best_s(self, draw: Int[Array, " n"], index: Float[Array, " n"]) -> Float[Array, " n"]:
        gap = float(_NODES[1] - _NODES[0])
        position = jnp.clip((index - float(_NODES[0])) / gap, 0, len(_NODES) - 1)
        left = jnp.minimum(jnp.floor(position), len(_NODES) - 2)
        cell, past = draw * len(_NODES) + left.astype(jnp.int32), position - left
        low, high = take(self.best.ravel(), cell), take(self.best.ravel(), cell + 1)
        # Where the best price jumps from one peak to another, interpolation would land in the valley.
        jumps = jnp.abs(high - low) > 0.6 + 2 * gap * jnp.abs(take(self.stretch, draw))
        return low + (high - low) * jnp.where(jumps, jnp.round(past), past)

    def price(self, draw: Int[Array, " n"], index: Float[Array, " n"], s: Float[Array, " n"]) -> Array:
        return 1 + (s - take(self.level, draw) - take(self.stretch, draw) * index) / take(self.slope, draw)


def make_draws(
    fit: Search, correlation: Array, ceiling: Array, exploration: Array, customers: Array, key: PRNGKeyArray
) -> Draws:
    """Draws in opposite pairs, for an epoch of about so many `customers` and prices up to `ceiling`."""
    line, root = fit.curve.line, fit.step.root
    half = exploration * matmul(
        jax.random.normal(key, (_DRAWS // 2, len(root)), jnp.float32).astype(float), root
    )
    line_change, bend_change = jnp.split(jnp.concatenate([half, -half]), [len(line)], axis=1)

    along = matmul(correlation, line[2:])
    spread = jnp.sqrt(jnp.maximum(jnp.sum(along * line[2:]), 1e-12))
    level, slope = line[0] + line_change[:, 0], jnp.maximum(line[1] + line_change[:, 1], line[1] / 4)
    stretch = spread + matmul(line_change[:, 2:], along) / spread
    logits = basis.falling(fit.curve.logits[None] + bend_change, fit.step.anchor)
    offsets = (slope - level)[:, None] - stretch[:, None] * _NODES[None]  # slope * price = s + offset
    best = _best_s(logits, offsets, slope * ceiling, jnp.clip(line[0], -3, 20))

    # A few customers refute a wild draw, and the rest of its share would be lost before the next refit.
    prices = jnp.minimum((best + offsets) / slope[:, None], ceiling)
    s = line[0] + line[1] * (prices - 1) + spread * _NODES[None]
    reach = float(basis.centres(len(fit.curve.bend))[-1])
    # Visits that sold nothing earn no trust: the Laplace approximation barely feels them.
    chance = jax.nn.sigmoid(fit.curve.logits)
    trusted = jnp.maximum(fit.step.counts, 0) * jnp.minimum(chance / (chance[fit.step.anchor] + 1e-12), 1)
    visits = _FIRST_VISITS + read_table(trusted, (s / reach + 1) / 2)
    density = np.exp(-(_NODES**2) / 2)
    shares = 1 / (1 + _CAUTION * customers / _DRAWS * matmul(1 / visits, density / density.sum()))
    return Draws(line[2:] / spread, level, slope, stretch, best, jnp.cumsum(shares) / shares.sum())


def _best_s(
    logits: Float[Array, "draws size"], offsets: Float[Array, "draws nodes"], most: Array, centre: Array
) -> Float[Array, "draws nodes"]:
    """The global maximiser of min(s + offset, most) * demand(s): a grid's, refined by a parabola."""
    draws = len(offsets)
    steps = np.linspace(-7, 10, 96)  # not shared: JAX may keep an array's float32 copy under enable_x64
    grid, gap = centre + _fan_out(jnp.asarray(steps)), float(steps[1] - steps[0])
    demand = jax.nn.sigmoid(matmul(basis.matrix(grid, logits.shape[1]), logits.T))
    revenue = jnp.minimum(grid[None, None] + offsets[..., None], most[:, None, None]) * demand.T[:, None]
    # Of the points that tie but for rounding, the last.
    top = revenue.max(axis=2, keepdims=True)
    rows = jnp.where(revenue >= top - 1e-6 * jnp.abs(top), jnp.arange(len(grid), dtype=float)[None, None], 0)
    row = jnp.clip(rows.max(axis=2).astype(jnp.int32), 1, len(grid) - 2)

    around = row[None] + jnp.arange(-1, 2, dtype=jnp.int32)[:, None, None]
    cells = around * draws + jnp.arange(draws, dtype=jnp.int32)[None, :, None]
    below, at, above = (take(grid, around) + offsets[None]) * take(demand.ravel(), cells)
    shift = (above - below) / (2 * jnp.maximum(2 * at - below - above, 1e-20))
    return centre + _fan_out(take(steps, row) + gap * jnp.clip(shift, -1, 1))


def _fan_out(steps: Array) -> Array:
    """Even near the typical price and sparse far above it, where a second peak may lie."""
    return steps + 0.8 * jnp.maximum(steps - 5, 0) ** 2
