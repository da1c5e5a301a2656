"""The compiled program that runs a chunk of replications, spread over devices with jax.sharding."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec
from jaxtyping import Array

from jaxprice.core.compiling import compiled
from jaxprice.core.numerics import zeros_like_shapes

_AXIS = "replications"


class Layout(NamedTuple):
    """A chunk's shape: each device loops over up to `groups` vmapped groups of `width` replications."""

    devices: tuple[Any, ...]
    groups: int
    width: int

    @property
    def capacity(self) -> int:
        return len(self.devices) * self.groups * self.width


def run_chunk(
    function: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...], indices: np.ndarray
) -> Any:
    """`function(index, *arguments)` for each of `indices`, stacked as NumPy arrays.

    The program's shape is the layout's, and the number of groups in use is an argument: a short chunk
    neither recompiles nor pays for the rest. `function` must be hashable, as its identity keys the cache.
    """
    grid, used = arrange(layout, indices)
    stacked = chunk_program(function, layout, arguments, grid, used)
    return jax.tree.map(
        lambda leaf: np.asarray(leaf).reshape(layout.capacity, *leaf.shape[3:])[: len(indices)].copy(),
        jax.block_until_ready(stacked),  # raises what went wrong in the program, such as a lack of memory
    )


def arrange(layout: Layout, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`indices` padded to shape (groups, devices, width), and how many groups hold real ones."""
    padded = np.full(layout.capacity, indices[-1] if len(indices) else 0, np.int32)
    padded[: len(indices)] = indices
    used = -(-len(indices) // (len(layout.devices) * layout.width))
    return padded.reshape(layout.groups, len(layout.devices), layout.width), np.asarray(used, np.int32)


@compiled
def chunk_program(
    function: Callable[..., Any], layout: Layout, arguments: tuple[Any, ...], grid: Array, used: Array
) -> Any:
    arrays, static = eqx.partition(arguments, eqx.is_array)

    def on_device(arrays: Any, grid: Array, used: Array) -> Any:
        @jax.jit  # traced once for the shapes and the loop
        def run_group(indices: Array) -> Any:
            one = lambda index: function(index, *eqx.combine(arrays, static))  # noqa: E731
            if layout.width == 1:  # without vmap, data-dependent loops stay plain loops
                return jax.tree.map(lambda leaf: leaf[None], one(indices[0]))
            return jax.vmap(one)(indices)

        def step(group: Array, stacked: Any) -> Any:
            return jax.tree.map(
                lambda rows, new: rows.at[group, 0].set(new), stacked, run_group(grid[group, 0])
            )

        blank = zeros_like_shapes(jax.eval_shape(run_group, grid[0, 0]))
        blank = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (layout.groups, 1, *leaf.shape)), blank)
        return jax.lax.fori_loop(jnp.int32(0), used, step, blank)

    if layout.devices == (jax.local_devices()[0],):
        return on_device(arrays, grid, used)
    mesh = Mesh(np.array(layout.devices), (_AXIS,), axis_types=(AxisType.Auto,))
    split, whole = PartitionSpec(None, _AXIS), PartitionSpec()
    spread = functools.partial(jax.shard_map, mesh=mesh, in_specs=(whole, split, whole), out_specs=split)
    return spread(on_device, check_vma=False)(arrays, grid, used)
