"""The loop of every Newton-like fit, which passes in its local model and a search for the step's size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxprice.core.loops import while_loop
from jaxprice.core.numerics import select, zeros_like_shapes


class Local(NamedTuple):
    """What one pass over the data finds at a point, which is any pytree.

    Leading axes of `loss` hold separate problems, and then lead every other array too.
    """

    point: Any
    loss: Float[Array, "..."]
    step: Any  # to the least of the local model
    gain: Any = None  # what that step promises
    slack: Any = 0.0  # a rise in the loss that is only rounding
    details: Any = None


class Progress(NamedTuple):
    best: Local  # the last that was accepted
    size: Float[Array, "..."]  # the search's state: the share of the step to take, or a damping
    following: Any  # the point to try next
    passes: Int[Array, ""]


# From the best so far, a trial and the last size: whether to accept the trial, and the next size.
Search = Callable[[Local, Local, Array], tuple[Array, Array]]


def backtracking(shrink: float, regain: float | None = None) -> Search:
    """A rise in the loss divides the step's share by `shrink`. A fall restores it, or `regain` times it."""

    def search(best: Local, trial: Local, share: Array) -> tuple[Array, Array]:
        accepted = trial.loss <= best.loss + trial.slack
        return accepted, jnp.where(
            accepted, 1 if regain is None else jnp.minimum(regain * share, 1), share / shrink
        )

    return search


def along_step(local: Local, share: Array) -> Any:
    def move(point: Array, step: Array) -> Array:
        return point + share.reshape(share.shape + (1,) * (step.ndim - share.ndim)) * step

    return jax.tree.map(move, local.point, local.step)


def promises(least: float) -> Callable[[Progress], Array]:
    """A test that the next step is still worth taking."""
    return lambda progress: progress.size * progress.best.gain > least


def minimise(
    examine: Callable[[Any], Local],
    start: Any,
    search: Search,
    unfinished: Callable[[Progress], Array],
    passes: int,
    descent: Callable[[Local, Array], Any] = along_step,
) -> Progress:
    """Examine `start`, and then each point `descent(best, size)` while `unfinished`, in at most `passes`."""
    examine = jax.jit(examine)  # traced once for the shapes and the loop

    def improve(progress: Progress) -> Progress:
        trial, is_first = examine(progress.following), progress.passes == 0
        accepted, size = search(progress.best, trial, progress.size)
        best, size = select(accepted | is_first, trial, progress.best), jnp.where(is_first, 1, size)
        return Progress(best, size, descent(best, size), progress.passes + 1)

    def goes_on(progress: Progress) -> Array:
        return (progress.passes == 0) | (progress.passes < passes) & unfinished(progress)

    blank = zeros_like_shapes(jax.eval_shape(examine, start))
    return while_loop(goes_on, improve, Progress(blank, blank.loss + 1, start, jnp.int32(0)), most=passes)
