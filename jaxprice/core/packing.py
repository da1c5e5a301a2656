"""Many small arrays kept as few. A loop or a branch copies each array in a kernel of its own."""

import math
from typing import Any, Generic, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp

T = TypeVar("T")


class Packed(eqx.Module, Generic[T]):
    """A pytree of arrays, as one vector for each dtype."""

    numbers: tuple[Any, ...]  # in the order of the dtypes' names
    structure: object = eqx.field(static=True)
    leaves: tuple[tuple[int, tuple[int, ...]], ...] = eqx.field(static=True)  # each one's vector, and shape

    @classmethod
    def of(cls, tree: T) -> Self:
        arrays, structure = jax.tree.flatten(tree)
        kinds = sorted({array.dtype.name for array in arrays})
        numbers = (jnp.concatenate([x.ravel() for x in arrays if x.dtype.name == kind]) for kind in kinds)
        return cls(tuple(numbers), structure, tuple((kinds.index(x.dtype.name), x.shape) for x in arrays))

    def open(self) -> T:
        """Any leading axes that the vectors have gained go to every leaf."""
        arrays, starts = [], [0] * len(self.numbers)
        for kind, shape in self.leaves:
            start, starts[kind] = starts[kind], starts[kind] + math.prod(shape)
            part = self.numbers[kind][..., start : starts[kind]]
            arrays.append(part.reshape((*part.shape[:-1], *shape)))
        return jax.tree.unflatten(self.structure, arrays)
