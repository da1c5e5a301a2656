"""A block's contexts in the form that the kernels share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxprice.core.numerics import matmul, take
from jaxprice.estimators.pilot import Pilot


class Features(NamedTuple):
    """What the local fits use of n contexts, with customers on the last axis."""

    index: Float[Array, " n"]  # type: ignore[assignment]  # the pilot's
    whitened: Float[Array, "d n"]
    pairs: Float[Array, "pairs n"]  # products of two entries of (1, z), in `pair_indices` order


def pair_indices(d: int) -> tuple[np.ndarray, np.ndarray]:
    """The upper triangle of a (d + 1) square; its first d + 1 entries pair 1 with (1, z)."""
    rows, columns = np.triu_indices(d + 1)
    return rows.astype(np.int32), columns.astype(np.int32)


def pair_places(d: int) -> Int[np.ndarray, "d+1 d+1"]:
    """Where each entry of the symmetric square stands among the pairs."""
    rows, columns = pair_indices(d)
    places = np.zeros((d + 1, d + 1), np.int32)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


def features(pilot: Pilot, contexts: Float[Array, "n d"], degree: int) -> Features:
    whitened = pilot.whitening.columns(contexts)
    index = matmul(pilot.slopes, whitened)
    if degree == 0:  # a constant fit does not depend on theta
        whitened = whitened[:0]
    extended = jnp.concatenate([jnp.ones_like(index)[None], whitened])
    rows, columns = pair_indices(len(whitened))
    return Features(index, whitened, take(extended, rows) * take(extended, columns))
