"""Training arrays and networks by the pathwise gradient: many updates in one compiled call."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jaxprice.compiling import compiled
from jaxprice.core.leaves import Leaf, with_vector
from jaxprice.core.numerics import select
from jaxprice.engine.replication import lone_timetable, shared_oracle
from jaxprice.engine.timetable import Timetable
from jaxprice.markets.base import BaseMarket
from jaxprice.markets.oracles import Oracle
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import replication_key
from jaxprice.tuning import pathwise, search
from jaxprice.tuning.families import rough_oracle
from jaxprice.tuning.means import in_groups, over_group
from jaxprice.tuning.objective import OFFSET, PENALTY, Objective, Score
from jaxprice.tuning.space import Range, Space

_LEARNING_RATE = 0.08  # in strides
_CLIP = 3.0  # medians; single seeds' gradients are skewed, and a rare long one would steer a whole batch


class _Case(NamedTuple):
    """A case, as the compiled program needs it."""

    market: BaseMarket
    oracle: Oracle | None
    timetable: Timetable
    scale: Any
    floor: Any  # on coverage, or None


class _Course(NamedTuple):
    """What training holds fixed. A value is exp(coordinate) where `logs`, or `units` times it."""

    policy: Policy
    leaves: tuple[Leaf, ...]
    cases: list[_Case]
    optimiser: Any  # the user's, or None
    logs: Any
    units: Any
    strides: Any
    low: Any
    high: Any
    seeds: int
    worst: int  # the seeds in the tail
    seed: Any
    updates: Any  # in all


class Training(search.Method):
    """A step is `evaluations` updates, each on fresh seeds. It runs on one device; other hosts repeat it."""

    slots = 1

    def __init__(self, space: Space, objective: Objective, optimiser: Any, steps: int, updates: int) -> None:
        super().__init__(space, objective)
        self.optimiser, self.steps, self.evaluations = optimiser, steps, updates
        self.leaves = search.leaves_with_gradient(space, objective, "pathwise")

    @property
    def name(self) -> str:
        return "gradient"

    def _course(self) -> _Course:
        space, objective = self.space, self.objective
        policy, logs, units = (
            space.at(space.start),
            np.zeros(len(space.start), bool),
            np.ones(len(space.start)),
        )
        for axis, part in zip(space.axes, space.parts, strict=True):
            if isinstance(axis, Range):
                logs[part], units[part] = axis.low > 0, axis.unit
        cases = [
            _Case(
                market,
                shared_oracle(market, horizon),
                lone_timetable(policy, market, horizon, keep_rounds=False, spare=True),
                np.asarray(scale),
                floor and np.asarray(floor),
            )
            for (market, horizon, floor), scale in zip(objective.cases, objective.scales, strict=True)
        ]
        box = logs, units, space.strides, space.low, space.high
        counts = objective.seeds, objective.in_tail(objective.seeds), np.uint32(objective.seed)
        return _Course(
            policy,
            tuple(self.leaves),
            cases,
            self.optimiser,
            *box,
            *counts,
            np.float64(self.steps * self.evaluations),
        )

    def step(self, number: int, point: np.ndarray, state: list[Any]) -> search.Move:
        course, done = self._course(), number * self.evaluations
        before = search.restored(_optimiser(course).init(jnp.asarray(point, float)), state)
        firsts = self.objective.batch(done + np.arange(self.evaluations))[:, 0].astype(np.int32)
        (moved, after), scores = _train(course, point, before, firsts)
        finite = np.asarray(scores, float)[np.isfinite(scores[:, 0])]
        loss, regret, coverage = finite.mean(axis=0).tolist() if len(finite) else [np.nan] * 3
        moved = np.clip(np.asarray(moved, float), self.space.low, self.space.high)
        return search.Move(
            moved, search.stored(after), point, Score(loss, regret, coverage, None), self.evaluations
        )


def _optimiser(course: _Course) -> Any:
    def rate(count: Array) -> Array:
        return _LEARNING_RATE * course.strides * jnp.maximum(1 - count.astype(float) / course.updates, 0.02)

    return optax.with_extra_args_support(course.optimiser or optax.adam(rate, b2=0.99))


@compiled
def _train(course: _Course, point: Array, state: Any, firsts: Array) -> tuple[Any, Float[Array, "updates 3"]]:
    """An update for each batch of replications, which begins at an entry of `firsts`."""

    def update(carry: tuple[Array, Any], first: Array) -> tuple[tuple[Array, Any], Array]:
        indices = first + jnp.arange(course.seeds, dtype=jnp.int32)
        score = _score(course, carry[0], jax.vmap(replication_key, (None, 0))(course.seed, indices))
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its step count with floats
            move, after = _optimiser(course).update(score.gradient, carry[1], carry[0], value=score.loss)
        finite = jnp.isfinite(score.loss) & jnp.isfinite(move).all()
        moved = select(finite, (jnp.clip(carry[0] + move, course.low, course.high), after), carry)
        return moved, jnp.stack([jnp.where(finite, score.loss, jnp.nan), score.regret, score.coverage])

    return jax.lax.scan(update, (point, state), firsts)


def _score(course: _Course, point: Array, keys: Array) -> Any:
    """`Objective`'s score, with its gradient in the coordinates."""
    regret = penalty = d_regret = d_penalty = jnp.zeros(())
    coverages = []
    for case in course.cases:
        found, slopes = _measure(course, case, point, keys)
        # A NaN lands in the tail, and spoils the update.
        worst = jnp.argsort(found[:, 0])[-course.worst :]
        weight = 1 / (case.scale * len(course.cases))
        regret += weight * found[worst, 0].mean()
        d_regret += weight * _steady_mean(slopes[worst, 0])
        if case.floor is not None:
            coverages.append(found[:, 1].mean())
            penalty += PENALTY * jnp.maximum(case.floor - coverages[-1], 0)
            d_penalty -= jnp.where(coverages[-1] < case.floor, PENALTY * slopes[:, 1].mean(axis=0), 0)
    positive = jnp.maximum(regret, 0) + OFFSET
    coverage = jnp.stack(coverages).min() if coverages else jnp.full((), jnp.nan, float)
    # The slope of regret itself: dividing by a noisy batch's own would weigh its easy markets more.
    gradient = d_regret + positive * d_penalty
    return Score(jnp.log(positive) + penalty, regret, coverage, gradient)  # type: ignore[arg-type]


def _measure(course: _Course, case: _Case, point: Array, keys: Array) -> Sequence[Array]:
    """Each seed's outputs (seeds, outputs), and their derivative (seeds, outputs, coordinates)."""
    values = jnp.where(course.logs, jnp.exp(jnp.where(course.logs, point, 0)), point * course.units)
    pair, timetable = with_vector((course.policy, case.market), course.leaves, values), case.timetable

    def one(key: Array) -> tuple[Array, Array]:
        oracle = rough_oracle(case.market, key, timetable.bounds[-1]) if case.oracle is None else case.oracle
        found, slopes = pathwise.slopes(
            pair, course.leaves, oracle, timetable, key[None], covers=case.floor is not None
        )
        return found, slopes * jnp.where(course.logs, values, course.units)[None]

    found = jax.lax.map(lambda group: over_group(one, group), in_groups(keys, timetable)[0])
    return [rows.reshape(-1, *rows.shape[2:])[: len(keys)] for rows in found]


def _steady_mean(slopes: Float[Array, "seeds coordinates"]) -> Float[Array, " coordinates"]:
    """The mean, with long rows shortened and those that overflowed left out, which biases it."""
    lengths = jnp.linalg.norm(slopes, axis=1, keepdims=True)
    usable = jnp.isfinite(lengths) & (lengths > 0)
    longest = _CLIP * jnp.nanmedian(jnp.where(usable, lengths, jnp.nan))
    mean = jnp.where(usable, slopes * jnp.minimum(1, longest / lengths), 0).mean(axis=0)
    return jnp.where(jnp.isfinite(lengths).any(), mean, jnp.nan)
