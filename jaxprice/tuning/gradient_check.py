"""`check_gradient`: the gradient estimate beside finite differences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxprice.core import checks
from jaxprice.core.errors import InputError, require_known
from jaxprice.core.leaves import Leaf, limits_by_entry, real_leaves, vector_of, with_vector
from jaxprice.core.statistics import estimate
from jaxprice.engine.replication import check_arguments
from jaxprice.engine.smoothness import choose_estimator, require_gradients
from jaxprice.identity.editions import one_edition
from jaxprice.markets.base import BaseMarket
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import check_seed, replication_indices
from jaxprice.tuning import paired
from jaxprice.tuning.measuring import measure, measure_pathwise
from jaxprice.tuning.space import default_names, leaves_named, require_parameter

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 16  # entries of a parameter that get a row each
_CHANGE = (
    0.25  # a move along a gradient should change regret by this share of `step`, so that it stays straight
)
_SLOTS = 16


class _Line(NamedTuple):
    """A row of the table: the entries move by `direction` for a unit of its coordinate, to `ends`."""

    label: str
    value: float
    log: bool
    direction: np.ndarray
    ends: np.ndarray  # (2, entries)
    length: float  # between the ends, in the coordinate


@one_edition()
def check_gradient(
    policy: Policy,
    market: BaseMarket,
    horizon: int,
    parameters: Sequence[str] | None = None,
    *,
    seeds: Any = 256,
    seed: int = 0,
    step: float = 0.2,
    estimator: str | None = None,
) -> "pd.DataFrame":
    """Compare the gradient of expected regret with central differences.

    parameters: the policy's by name, and the market's as in "market.noise.scale".

    A positive number is moved by the factors exp(+-step), and its derivative is in its logarithm; any other
    is moved by +-step. Each entry of a short array has a row. A longer one, or a module, has one row, for the
    slope along its own gradient on other seeds; its `value` is its length. The columns are `value`, `log`,
    `gradient`, `finite_difference` and `gap` (the first less the second), the last three each with a
    `_stderr`. A replication that is not finite makes its row NaN. The differences are on the gradient's
    customers, unless it is paired: they are then on those of the next `seed`, or they would merely repeat it.
    """
    import pandas as pd

    horizon, seed = check_arguments(policy, market, horizon), check_seed(seed)
    indices, step = replication_indices(seeds), checks.fixed_number("step", step, above=0)
    names = (
        [parameters]
        if isinstance(parameters, str)
        else list(dict.fromkeys(parameters or default_names(policy)))
    )
    if not names:
        raise InputError(f"{type(policy).__name__} has no differentiable parameter with a value")
    pair = _with_arrays(policy, names), market
    groups = [_leaves(*pair, name) for name in names]
    leaves, estimator = (
        [leaf for group in groups for leaf in group],
        choose_estimator(policy, [market], estimator),
    )
    if len(set(leaves)) < len(leaves):
        raise InputError("parameters names some entries twice")
    require_gradients(*pair, horizon, leaves, estimator)

    def regrets(pairs: Sequence[Any], seed: int, indices: np.ndarray) -> np.ndarray:
        if any(leaf.of_market for leaf in leaves):
            return np.array([measure([one], other, horizon, indices, seed)[0].regret for one, other in pairs])
        found = measure([one for one, _ in pairs], market, horizon, indices, seed, max(_SLOTS, len(pairs)))
        return np.array([one.regret for one in found])

    def gradients(seed: int, indices: np.ndarray) -> np.ndarray:
        """(seeds, entries)."""
        if estimator == "pathwise":
            return measure_pathwise(*pair, horizon, indices, seed, leaves).d_regret
        return paired.slopes(lambda pairs: regrets(pairs, seed, indices), pair, leaves, horizon)

    values, limits = vector_of(pair, leaves, np), limits_by_entry(leaves)
    sizes = [sum(leaf.size for leaf in group) for group in groups]
    guiding = replication_indices(len(indices))  # so that any list of as many `seeds` has the same direction
    guided = (seed + 2) % 2**32, guiding
    guide = (gradients(*guided), regrets([pair], *guided).mean()) if max(sizes) > _MOST_LISTED else None
    lines = []
    for name, group, size, first in zip(names, groups, sizes, np.cumsum([0, *sizes]), strict=False):
        if guide and size > _MOST_LISTED:
            lines.append(_along_gradient(name, values, slice(first, first + size), *guide, step))
        else:
            lines += [
                _along_entry(label, values, limits, at, step)
                for at, label in enumerate(_labels(group), first)
            ]

    slopes, rows = gradients(seed, indices), []
    ends = [with_vector(pair, leaves, end) for line in lines for end in line.ends]
    found = regrets(ends, (seed + (estimator == "paired")) % 2**32, indices).reshape(len(lines), 2, -1)
    for line, (below, above) in zip(lines, found, strict=True):
        gradient, difference = slopes @ line.direction, (above - below) / line.length
        row = {"value": line.value, "log": line.log}
        for column, draws in {
            "gradient": gradient,
            "finite_difference": difference,
            "gap": gradient - difference,
        }.items():
            row[column], row[f"{column}_stderr"] = estimate(draws)[:2]
        rows.append(row)
    return pd.DataFrame(rows, index=pd.Index([line.label for line in lines], name="parameter"))


def _with_arrays(policy: Policy, names: Sequence[str]) -> Policy:
    """`policy` with those of its leaves that are named, and are plain floats, as arrays."""

    def convert(path: Any, leaf: Any) -> Any:
        return (
            np.asarray(leaf) if isinstance(leaf, float) and len(path) == 1 and path[0].name in names else leaf
        )

    return jax.tree.map_with_path(convert, policy)


def _leaves(policy: Policy, market: BaseMarket, name: str) -> list[Leaf]:
    if not name.startswith("market."):
        require_parameter(policy, name)
        return leaves_named(policy, [name])
    known = {f"market.{leaf.name}": leaf for leaf in real_leaves(policy, market) if leaf.of_market}
    require_known("market parameter", name, (one for one in known if "._" not in one))
    return [known[name]]


def _labels(leaves: Sequence[Leaf]) -> list[str]:
    names = ((leaf, "market." * leaf.of_market + leaf.name) for leaf in leaves)
    return [name + (str(list(at)) if at else "") for leaf, name in names for at in np.ndindex(leaf.shape)]


def _along_entry(label: str, values: np.ndarray, limits: np.ndarray, at: int, step: float) -> _Line:
    value, moves = values[at], np.array([-step, step])
    ends, direction = np.stack([values, values]), np.zeros(len(values))
    ends[:, at] = np.clip(value * np.exp(moves) if value > 0 else value + moves, *limits[:, at])
    direction[at] = value if value > 0 else 1
    return _Line(
        label,
        value,
        bool(value > 0),
        direction,
        ends,
        np.ptp(np.log(ends[:, at]) if value > 0 else ends[:, at]),
    )


def _along_gradient(
    label: str, values: np.ndarray, part: slice, slopes: np.ndarray, regret: float, step: float
) -> _Line:
    direction = np.zeros(len(values))
    direction[part] = slopes[:, part].mean(axis=0)
    if not direction.any():
        direction[part] = 1e-30
    steepness, size = np.linalg.norm(direction), np.linalg.norm(values[part])
    direction, reach = direction / steepness, step * min(_CHANGE * abs(regret) / steepness, size or 1)
    return _Line(
        label, float(size), False, direction, values + np.outer([-reach, reach], direction), float(2 * reach)
    )
