"""Schedules of doubling episodes, each of which may open with phases of exploration."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxprice.core.log import Log
from jaxprice.core.numerics import take


class Episodes(NamedTuple):
    """The length of each stage, and its phase: its place within its episode, from 0."""

    lengths: tuple[int, ...]
    phases: tuple[int, ...]

    @property
    def ends(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate(self.lengths))

    def phase(self, log: Log, ahead: int = 0) -> Array:
        """The phase of the stage that `log` ends, or of the one `ahead` of it."""
        return take(jnp.array(self.phases, jnp.int32), _stage(log) + ahead)

    def next_length(self, log: Log) -> Array:
        """The number of rounds in the stage after `log`, as a float."""
        return take(jnp.array(self.lengths, float), _stage(log) + 1)


def _stage(log: Log) -> Array:
    assert log.stage is not None, "only the log of a refit has a stage"
    return log.stage


def doubling(horizon: int, first: int, explore: Callable[[int], Sequence[float]]) -> Episodes:
    """Episodes of first, 2 first, 4 first, ... rounds, the last one cut at the horizon.

    One of l rounds opens with phases of `explore(l)` rounds, rounded up; its last phase has the rest.
    """
    lengths: list[int] = []
    phases: list[int] = []
    while rest := min(first, horizon - sum(lengths)):
        for phase, wanted in enumerate([*explore(rest), rest]):
            if length := min(math.ceil(wanted), rest):
                lengths.append(length)
                phases.append(phase)
                rest -= length
        first *= 2
    return Episodes(tuple(lengths), tuple(phases))


def after_opening(horizon: int, opening: int) -> Episodes:
    """An `opening` stage, and then episodes that double from the same length."""
    lengths = (opening, *doubling(max(horizon - opening, 0), opening, lambda _: ()).lengths)
    return Episodes(lengths, (0,) * len(lengths))
