"""Estimates that take one observation at a time and keep their digits in float32."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float


class Tally(NamedTuple):
    """A running sum that keeps what rounding drops from it (Kahan)."""

    total: Array
    lost: Array

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, amount: Array) -> "Tally":
        owed = amount + self.lost
        total = self.total + owed
        return Tally(total, owed - (total - self.total))


class RecursiveFit(NamedTuple):
    """Ridge regressions by rank-one updates; trailing axes hold separate regressions.

    `root` @ `root`' is the inverse Gram matrix. Updating the root (Potter) keeps that matrix positive.
    Uncompensated, it would stop shrinking in float32 after some 200,000 observations at one point.
    """

    coefficients: Tally  # (k, ...)
    root: Tally  # (k, k, ...)

    @classmethod
    def empty(cls, k: int, ridge: float, *batch: int) -> Self:
        root = jnp.eye(k).reshape((k, k) + (1,) * len(batch)) / ridge**0.5
        return cls(Tally.zeros(k, *batch), Tally.zeros(k, k, *batch).add(root))

    def predict(self, features: Float[Array, "k ..."]) -> Array:
        return jnp.sum(self.coefficients.total * features, axis=0)

    def norm(self, features: Float[Array, "k ..."]) -> Array:
        """The length of `features` in the inverse Gram matrix's norm."""
        return jnp.sqrt(jnp.sum(self._whiten(features) ** 2, axis=0))

    def absorb(self, features: Float[Array, "k ..."], target: Array) -> "RecursiveFit":
        """The fit with one more observation. A regression whose features are all zero is unchanged."""
        whitened = self._whiten(features)
        variance = 1 + jnp.sum(whitened**2, axis=0)
        gain = jnp.sum(self.root.total * whitened[None], axis=1)
        coefficients = self.coefficients.add(gain * ((target - self.predict(features)) / variance)[None])
        shrunk = whitened / (variance + jnp.sqrt(variance))[None]
        return RecursiveFit(coefficients, self.root.add(-gain[:, None] * shrunk[None]))

    def _whiten(self, features: Array) -> Array:
        return jnp.sum(self.root.total * features[:, None], axis=0)
