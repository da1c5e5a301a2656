"""One step of each search method. A step depends only on its number and the state, so a run can resume."""

import abc
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxprice.core.errors import InputError
from jaxprice.core.leaves import Leaf
from jaxprice.engine.smoothness import choose_estimator, require_gradients
from jaxprice.tuning import paired
from jaxprice.tuning.objective import Objective, Score
from jaxprice.tuning.space import Choice, Space, Weights, leaves_named

_PAIRS, _PAIRS_FOR_WEIGHTS = 4, 16
_FEW = 16  # entries
_SPREAD = 0.3  # of evolution's perturbations, in strides
_LAST_SPREAD = 1 / 3  # of the first, for arrays; a wide one finds the best of a blur, and blurs the entries
_LEARNING_RATE = 0.5
_FLAT = 1e-6  # a gradient this small, in strides, says nothing of where to go
_LEAP = 1.5


class Move(NamedTuple):
    point: np.ndarray  # the method's answer after this step
    state: list[Any]  # as JSON values
    tried: np.ndarray
    score: Score
    evaluations: int  # batches of seeds that it ran


class Method(abc.ABC):
    evaluations = 1  # in an ordinary step
    slots = 16  # policies in a batch

    def __init__(self, space: Space, objective: Objective) -> None:
        self.space, self.objective = space, objective

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def scores(self, points: Any, batch: Any) -> list[Score]:
        return self.objective.scores([self.space.at(point) for point in points], batch)

    @abc.abstractmethod
    def step(self, number: int, point: np.ndarray, state: list[Any]) -> Move:
        """`state` is empty at first."""


def stored(state: Any) -> list[Any]:
    """An optimiser's state as JSON values."""
    return [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(state)]


def restored(blank: Any, state: list[Any]) -> Any:
    """The inverse of `stored`, in the structure of a new state."""
    likes = jax.tree.leaves(blank)
    if state and [np.shape(leaf) for leaf in state] != [np.shape(leaf) for leaf in likes]:
        raise InputError("the stored progress was made with another optimiser")
    leaves = [
        jnp.asarray(leaf, jnp.result_type(like)) for leaf, like in zip(state or likes, likes, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(blank), leaves)


def leaves_with_gradient(space: Space, objective: Objective, estimator: str) -> list[Leaf]:
    """The leaves that the space moves, in its order; an error unless each has a gradient in every case."""
    start = space.at(space.start)
    for axis in space.axes:
        if isinstance(axis, Choice):
            raise InputError(f"{axis.name!r} has no gradient over a list of values: give (low, high)")
    leaves = leaves_named(start, space.names)
    for case in objective.cases:
        require_gradients(start, case.market, case.horizon, leaves, estimator)
    return leaves


class _Descent(Method):
    """Steps of an optax optimiser, projected onto the bounds."""

    def __init__(self, space: Space, objective: Objective, optimiser: Any, steps: int) -> None:
        super().__init__(space, objective)
        # Short memories, because the gradient's size changes tenfold on the way down. With many entries
        # most of each one's move is noise, so there the steps are short and the memory is long.
        many = min(1, math.sqrt(_FEW / len(space.start))) if space.has_weights else 1
        decay = optax.cosine_decay_schedule(_LEARNING_RATE * many, steps, alpha=0.05)
        memory = (0.5, 0.8) if many == 1 else (0.9, 0.99)
        self.optimiser = optimiser or optax.adam(lambda count: decay(count) * space.strides, *memory)

    @abc.abstractmethod
    def direction(self, number: int, point: np.ndarray) -> Score:
        """The score near `point`, with its gradient in the coordinates."""

    def step(self, number: int, point: np.ndarray, state: list[Any]) -> Move:
        found = self.direction(number, point)
        if not np.isfinite([found.loss, *found.gradient]).all():  # the history shows it as NaN
            return Move(point, state, point, found._replace(loss=math.nan), self.evaluations)
        if np.abs(found.gradient * self.space.strides).max() < _FLAT:
            return self._leave_plateau(number, point, state, found)
        position = jnp.asarray(point, float)
        before = restored(self.optimiser.init(position), state)
        update = optax.with_extra_args_support(self.optimiser).update
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its step count with floats
            gradient, value = jnp.asarray(found.gradient, float), jnp.asarray(found.loss)
            move, after = update(gradient, before, position, value=value)
        moved = np.clip(point + np.asarray(move), self.space.low, self.space.high)
        return Move(moved, stored(after), point, found, self.evaluations)

    def _leave_plateau(self, number: int, point: np.ndarray, state: list[Any], found: Score) -> Move:
        """Move to the best of some long leaps. Bounds too wide to drop any price make such a plateau."""
        directions = np.zeros((len(self.space.parts) + 1, len(point)))
        for direction, part in zip(directions, [*self.space.parts, slice(None)], strict=True):
            direction[part] = self.space.strides[part]
        directions = np.unique(directions, axis=0)
        leaps = _LEAP * (1 + number % 3) * np.concatenate([directions, -directions])
        trials = [point, *np.clip(point + leaps, self.space.low, self.space.high)]
        losses = [score.loss for score in self.scores(trials, number * self.evaluations)]
        best = trials[np.argmin(np.nan_to_num(losses, nan=np.inf))]
        return Move(best, state, point, found, self.evaluations + len(trials))


class Gradient(_Descent):
    """The gradient, by the policy's own estimator. It counts as one evaluation."""

    def __init__(self, space: Space, objective: Objective, optimiser: Any, steps: int) -> None:
        super().__init__(space, objective, optimiser, steps)
        self.estimator = choose_estimator(space.policy, [case.market for case in objective.cases])
        self.leaves = leaves_with_gradient(space, objective, self.estimator)
        self.slots = max(self.slots, 2 * len(space.start) + 1) if self.estimator == "paired" else 1

    def direction(self, number: int, point: np.ndarray) -> Score:
        policy, first = self.space.at(point), self.objective.cases[0]
        if self.estimator == "pathwise":
            (found,) = self.objective.scores([policy], number, self.leaves)
        else:
            scores: list[Score] = []

            def losses(pairs: list[Any]) -> list[float]:
                scores.extend(self.objective.scores([policy, *(pair[0] for pair in pairs)], number))
                return [score.loss for score in scores[1:]]

            gradient = paired.slopes(losses, (policy, first.market), self.leaves, first.horizon)
            found = scores[0]._replace(gradient=gradient)
        return found._replace(gradient=found.gradient * self.space.slopes(point))


class Evolution(_Descent):
    """Antithetic evolution strategies: the two policies of a pair meet the same customers."""

    def __init__(self, space: Space, objective: Objective, optimiser: Any, steps: int) -> None:
        super().__init__(space, objective, optimiser, steps)
        self.evaluations = self.cost(space)
        self.narrowing = _LAST_SPREAD ** (1 / steps) if space.has_weights else 1
        self.slots = max(self.slots, self.evaluations)

    @staticmethod
    def cost(space: Space) -> int:
        """The evaluations in a step."""
        return 2 * (_PAIRS_FOR_WEIGHTS if space.has_weights else _PAIRS)

    def direction(self, number: int, point: np.ndarray) -> Score:
        space, count = self.space, self.evaluations // 2
        moves = np.random.default_rng([self.objective.seed, number]).standard_normal((count, len(point)))
        spread = _SPREAD * space.strides * self.narrowing**number
        trials = [
            np.clip(point + sign * spread * move, space.low, space.high) for move in moves for sign in (1, -1)
        ]
        scores = self.scores(trials, number * self.evaluations + np.arange(2 * count) // 2)
        pairs = np.reshape([score[:3] for score in scores], (count, 2, 3))
        gradient = (pairs[:, 0, 0] - pairs[:, 1, 0]) @ moves / (2 * spread * count)
        loss, regret, coverage = np.mean(pairs, axis=(0, 1)).tolist()
        return Score(loss, regret, coverage, gradient, float(np.mean([score.failed for score in scores])))


class Grid(Method):
    """Every combination in turn, all on the same customers."""

    def __init__(self, space: Space, objective: Objective, points: int) -> None:
        super().__init__(space, objective)
        if arrays := [axis.name for axis in space.axes if isinstance(axis, Weights)]:
            raise InputError(f"a grid needs a list of values for {arrays[0]!r}, which is not one number")
        if space.unbounded:
            raise InputError(f"a grid needs bounds or a list of values for {space.unbounded[0]!r}")
        counts = [len(axis.values) if isinstance(axis, Choice) else points for axis in space.axes]
        self.size = math.prod(counts)
        self.lines = [np.linspace(*axis.ends, count) for axis, count in zip(space.axes, counts, strict=True)]
        self._ahead: dict[int, tuple[np.ndarray, Score]] = {}  # the rest of the last batch

    def step(self, number: int, point: np.ndarray, state: list[Any]) -> Move:
        if number not in self._ahead:
            points = np.array(
                list(itertools.islice(itertools.product(*self.lines), number, number + self.slots))
            )
            self._ahead = dict(enumerate(zip(points, self.scores(points, 0), strict=True), number))
        tried, found = self._ahead[number]
        if not found.failed and found.loss < (state[0] if state else math.inf):
            return Move(tried, [found.loss], tried, found, 1)
        return Move(point, state, tried, found, 1)
