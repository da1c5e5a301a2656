"""Checks on what a user's traced code returns, so that a wrong shape is named where it is made."""

from typing import Any

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxprice.core.errors import InputError


def shaped(source: str, what: str, value: Any, shape: tuple[int, ...]) -> Array:
    """`value` as an array. `what` says in words what `source`, such as "Market.demand", must give."""
    try:
        chex.assert_shape(array := jnp.asarray(value), shape)
    except AssertionError:
        raise InputError(f"{source} must give {what}, {shape}, not {array.shape}") from None
    return array


def as_state(owner: str, state: Any) -> Any:
    """A first state as arrays with no weak type, so that a loop can carry it."""

    def as_array(leaf: Any) -> Array:
        if not eqx.is_array_like(leaf):
            raise InputError(f"{owner}'s state may hold only arrays, not {type(leaf).__name__}")
        leaf = jnp.asarray(leaf)
        return leaf if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf.astype(leaf.dtype)

    return jax.tree.map(as_array, state)


def next_state(source: str, before: Any, after: Any) -> Any:
    """`after`, once it is known to have the structure, shapes and dtypes of `before`."""
    if jax.tree.structure(before) != jax.tree.structure(after):  # type: ignore[operator]
        raise InputError(f"{source} must return a state with the structure that init gave it")
    after = jax.tree.map(jnp.asarray, after)
    for (path, old), new in zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InputError(
                f"{source} changed state{jax.tree_util.keystr(path)} "
                f"from {old.dtype}{list(old.shape)} to {new.dtype}{list(new.shape)}"
            )
    return after
