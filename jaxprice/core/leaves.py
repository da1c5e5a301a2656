"""The real arrays in a policy or a market, by name, and as one vector."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxprice.core.component import limits_of


class Leaf(NamedTuple):
    """A real array in the pair (policy, market). `number` is its place among that pair's leaves."""

    number: int
    of_market: bool
    name: str  # such as C1, noise.scale or net.layers[0].weight
    shape: tuple[int, ...]
    low: float  # the limits that its field declared
    high: float

    @property
    def field(self) -> str:
        return self.name.replace("[", ".").partition(".")[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> str:
        return f"the market's {self.name!r}" if self.of_market else repr(self.name)


def real_leaves(policy: Any, market: Any = None) -> list[Leaf]:
    found = []
    for number, (path, value) in enumerate(jax.tree.leaves_with_path((policy, market))):
        if not eqx.is_inexact_array(value):
            continue
        owner: Any = (policy, market)
        limits: dict[str, float] = {}
        for step in path:
            limits |= limits_of(owner, getattr(step, "name", "")) if isinstance(owner, eqx.Module) else {}
            owner = _child(owner, step)
        low, high = limits.get("at_least", limits.get("above", -np.inf)), limits.get("at_most", np.inf)
        name = jax.tree_util.keystr(path[1:]).removeprefix(".")
        found.append(Leaf(number, path[0].idx == 1, name, value.shape, float(low), float(high)))
    return found


def _child(tree: Any, step: Any) -> Any:
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    return next(child for path, child in children if path[0] == step)


def values_of(pair: Any, leaves: Sequence[Leaf]) -> list[Any]:
    flat = jax.tree.leaves(pair)
    return [flat[leaf.number] for leaf in leaves]


def with_values(pair: Any, leaves: Sequence[Leaf], values: Sequence[Any]) -> Any:
    """`pair` with those leaves replaced. No constructor runs."""
    flat = jax.tree.leaves(pair)
    for leaf, value in zip(leaves, values, strict=True):
        flat[leaf.number] = value
    return jax.tree.unflatten(jax.tree.structure(pair), flat)


def vector_of(pair: Any, leaves: Sequence[Leaf], backend: Any = jnp) -> Any:
    """The entries of those leaves, end to end."""
    return backend.concatenate([backend.asarray(value, float).ravel() for value in values_of(pair, leaves)])


def with_vector(pair: Any, leaves: Sequence[Leaf], vector: Any) -> tuple[Any, Any]:
    """The inverse of `vector_of`. NumPy's keeps its float64, which `ravel_pytree` would lose."""
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = [
        vector[end - leaf.size : end].reshape(leaf.shape) for leaf, end in zip(leaves, ends, strict=True)
    ]
    return with_values(pair, leaves, parts)


def limits_by_entry(leaves: Sequence[Leaf]) -> np.ndarray:
    """(2, entries): the lowest and the highest value allowed."""
    return np.repeat([(leaf.low, leaf.high) for leaf in leaves], [leaf.size for leaf in leaves], axis=0).T
