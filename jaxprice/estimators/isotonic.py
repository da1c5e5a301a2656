"""Isotonic regression with fixed shapes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def isotonic(values: Float[Array, " n"], weights: Float[Array, " n"]) -> Float[Array, " n"]:
    """The non-decreasing sequence nearest to `values` in weighted least squares; time and memory are n^2.

    It is the max-min formula: fit[i] = max over j <= i of min over k >= i of mean(values[j..k]).
    A point of weight zero takes the fit of the next point that has weight, or infinity if there is none.
    """
    places = jnp.arange(len(values), dtype=jnp.int32)

    # Each run is summed from its own start: differences of one cumulative sum would lose digits.
    def extend(sums: tuple[Array, Array], point: tuple[Array, Array, Array]) -> tuple[tuple, Array]:
        place, value, weight = point
        weight = jnp.where(places <= place, weight, 0)
        total, mass = sums[0] + weight * value, sums[1] + weight
        return (total, mass), jnp.where(mass > 0, total / jnp.where(mass > 0, mass, 1), jnp.inf)

    def retreat(least: Array, means: Array) -> tuple[Array, Array]:
        least = jnp.minimum(least, means)
        return least, least

    zeros = jnp.zeros_like(values)
    _, means = jax.lax.scan(extend, (zeros, zeros), (places, values, weights))
    _, least = jax.lax.scan(retreat, zeros + jnp.inf, means, reverse=True)
    return jnp.where(places[None] <= places[:, None], least, -jnp.inf).max(axis=1)
