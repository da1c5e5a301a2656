"""Small numerical pieces that several packages share."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# GPUs round float32 products to TF32 unless told otherwise, which ruins Gram matrices.
matmul = functools.partial(jnp.matmul, precision="highest")
einsum = functools.partial(jnp.einsum, precision="highest")


def take(table: Any, index: Array) -> Array:
    """`table[index]` for indices that are in range; it compiles to less code than indexing does."""
    return jnp.take(jnp.asarray(table), index, axis=0, mode="clip")


def read_table(table: Float[Array, " n"], position: Float[Array, "..."]) -> Float[Array, "..."]:
    """Interpolate values that are evenly spaced over positions 0 to 1, holding the ends beyond them.

    Ten times as fast as `jnp.interp`, which searches.
    """
    cells = table.shape[0] - 1
    scaled = jnp.clip(position, 0, 1) * cells
    left = jnp.minimum(jnp.floor(scaled), cells - 1)
    index = left.astype(jnp.int32)
    low = take(table, index)
    return low + (scaled - left) * (take(table, index + 1) - low)


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two pytrees; `condition` spans the leading axes of each leaf."""

    def choose(first: Array, second: Array) -> Array:
        trailing = (1,) * (jnp.ndim(first) - jnp.ndim(condition))
        return jnp.where(jnp.reshape(condition, jnp.shape(condition) + trailing), first, second)

    return jax.tree.map(choose, if_true, if_false)


def zeros_like_shapes(shapes: Any) -> Any:
    """A pytree of zeros from the result of `jax.eval_shape`."""
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
