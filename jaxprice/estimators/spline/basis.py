"""Cubic B-splines with even knots on [-REACH, REACH], continued as lines that level off outside.

Everything beyond the knots is squeezed into a margin, so that no distant price has unbounded leverage.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxprice.core.numerics import clamp, einsum, take

REACH = 6.0
_MARGIN = 12.0
# Row a holds the coefficient of t^a in each of the four B-splines that are alive on an interval.
_CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


def size_of(intervals: int) -> int:
    """The number of coefficients."""
    return intervals + 3


def spacing(size: int) -> float:
    return 2 * REACH / (size - 3)


def centres(size: int) -> np.ndarray:
    """Where each B-spline peaks; as coefficients, these give the function s itself between the knots."""
    return spacing(size) * (np.arange(size) - 1) - REACH


def to_pieces(size: int) -> np.ndarray:
    """The map (pieces, 4, size) from coefficients to each piece's polynomial; the outer two are lines."""
    pieces = np.zeros((size - 1, 4, size))
    for interval in range(size - 3):
        pieces[interval + 1, :, interval : interval + 4] = _CUBIC
    pieces[0, :2, :3] = np.array([[4, 4, -2], [-3, 0, 3]]) / 6
    pieces[-1, :2, -3:] = _CUBIC[:2, :3]
    return pieces


def polynomials(coefficients: Float[Array, " size"]) -> Float[Array, "pieces 4"]:
    return einsum("iaj,j->ia", to_pieces(len(coefficients)), coefficients)


def _squeeze(points: Array) -> Array:
    return _MARGIN / (_MARGIN + jnp.maximum(jnp.abs(points) - REACH, 0))


def position(points: Array, size: int) -> Array:
    """Counted in intervals, so that B-spline j peaks at j."""
    drawn_in = jnp.clip(points, -REACH, REACH) + jnp.sign(points) * _MARGIN * (1 - _squeeze(points))
    return (drawn_in + REACH) / spacing(size) + 1


def locate(points: Float[Array, " n"], size: int) -> tuple[Int[Array, " n"], Float[Array, " n"]]:
    """Each point's piece, and its offset t in that piece, counted in intervals."""
    places = position(points, size)
    piece = jnp.clip(jnp.floor(places), 0, size - 2)
    return piece.astype(jnp.int32), places - piece


def evaluate(pieces: Float[Array, "pieces 4"], points: Float[Array, " n"]) -> tuple[Array, Array]:
    """The spline and its derivative."""
    size = len(pieces) + 1
    piece, t = locate(points, size)
    a, b, c, d = take(pieces, piece).T
    slope = (b + t * (2 * c + 3 * t * d)) * _squeeze(points) ** 2 / spacing(size)
    return a + t * (b + t * (c + t * d)), slope


def powers(t: Float[Array, " n"]) -> Float[Array, "n 4"]:
    return jnp.stack([jnp.ones_like(t), t, t * t, t * t * t], axis=1)


def matrix(points: Float[Array, " n"], size: int) -> Float[Array, "n size"]:
    """Every B-spline at every point."""
    return rows(position(points, size), size).T


def rows(positions: Float[Array, " n"], size: int) -> Float[Array, "size n"]:
    """Every B-spline at these positions, each a piece plus its offset."""
    inside, centre = clamp(positions, 1, size - 2)[None], jnp.arange(size, dtype=float)[:, None]
    offset = centre - inside
    wide, narrow = (clamp(reach - jnp.abs(offset), 0, 2) for reach in (2, 1))
    beyond = jnp.where(jnp.abs(offset) < 1.5, (positions[None] - inside) * offset / 2, 0)
    return (wide**3 - 4 * narrow**3) / 6 + beyond


def falling(coefficients: Float[Array, "... size"], anchor: Int[Array, ""]) -> Float[Array, "... size"]:
    """Flatten every rise, working outwards from coefficient `anchor`. The spline then never rises."""
    place = jnp.arange(coefficients.shape[-1], dtype=jnp.int32)
    between = (place[None] - anchor) * (place[:, None] - place[None]) >= 0
    sign = jnp.where(place >= anchor, 1.0, -1.0).reshape((1,) * (coefficients.ndim - 1) + (-1,))
    # One masked minimum compiles to far less than a running minimum and a running maximum.
    return sign * jnp.where(
        between.reshape(*sign.shape, -1), sign[..., None] * coefficients[..., None, :], jnp.inf
    ).min(-1)
