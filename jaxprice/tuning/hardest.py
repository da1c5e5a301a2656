"""`hardest_market`: where, in a box of market parameters, a policy loses the largest share."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxprice.core import checks
from jaxprice.engine.replication import check_arguments
from jaxprice.identity.editions import one_edition
from jaxprice.markets.base import BaseMarket
from jaxprice.policies.protocol import Policy
from jaxprice.randomness import check_seed
from jaxprice.tuning.judging import share_lost
from jaxprice.tuning.market_box import Box
from jaxprice.tuning.measuring import measure
from jaxprice.tuning.objective import FIRST_TUNING_INDEX

if TYPE_CHECKING:
    import pandas as pd

_SURVEY = 8  # points for each parameter
_MOST_CORNERS = 16
_BAND, _FIRST_STEP, _LAST_STEP = 0.1, 0.25, 0.04  # in the box's sides
_FINAL_BATCHES = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Hardest:
    """The hardest `market` found, and its `parameters` by name.

    report: a row for where each climb ended, the winner first, and last for the market as it was `given`.
        On seeds that the search never saw, it has the mean `regret`, its `share` of the clairvoyant's
        revenue with a 95% interval from `low` to `high`, and the seeds that `failed` by not being finite.
    """

    market: BaseMarket = dataclasses.field(repr=False)
    parameters: dict[str, Any]
    report: "pd.DataFrame" = dataclasses.field(repr=False)


@one_edition()
def hardest_market(
    policy: Policy,
    market: BaseMarket,
    horizon: int,
    parameters: Mapping[str, Any],
    *,
    starts: int = 3,
    steps: int = 6,
    seeds: int = 16,
    seed: int = 0,
    holdout: int = 128,
) -> Hardest:
    """Search for the market on which `policy` loses the largest share of the clairvoyant's revenue.

    It surveys the box, and climbs from its hardest points by paired differences.

    parameters: maps a path, such as "intercept", "noise.scale" or "theta[0]", to bounds `(low, high)`. An
        array's bounds hold for each entry. Positive bounds are searched in logarithms.
    starts, steps: the number of climbs, and of steps in each.
    seeds: replications in one evaluation; they are fresh at each step.
    holdout: replications for the report; they are `simulate`'s first ones for `seed`.
    """
    import pandas as pd

    horizon, seed, box = check_arguments(policy, market, horizon), check_seed(seed), Box(market, parameters)
    starts, steps = (
        checks.whole("starts", starts, at_most=1000),
        checks.whole("steps", steps, at_least=0, at_most=1000),
    )
    seeds, holdout = (
        checks.whole("seeds", seeds, at_most=10**5),
        checks.whole("holdout", holdout, at_least=2, at_most=10**8),
    )
    unused = itertools.count(FIRST_TUNING_INDEX)

    def judge(trial: BaseMarket, indices: np.ndarray) -> dict[str, Any]:
        (found,) = measure([policy], trial, horizon, indices, seed)
        return share_lost(found)

    def shares(points: Any, count: int = seeds) -> np.ndarray:
        """On the same fresh customers. A market in which nothing can be earned has no share to lose."""
        indices = np.fromiter(unused, int, count)
        return np.nan_to_num([judge(box.at(point), indices)["share"] for point in points], nan=0)

    survey = _survey(box.size, starts, seed)
    for point in survey:  # any bounds that the market refuses, before the long part
        box.at(point)
    ends = np.array([_climb(shares, point, steps) for point in survey[np.argsort(-shares(survey))[:starts]]])
    ends = np.unique(ends, axis=0)
    ends = ends[np.argsort(-shares(ends, _FINAL_BATCHES * seeds))]
    trials = [*map(box.at, ends), market]
    rows = [box.entries_of(trial) | judge(trial, np.arange(holdout)) for trial in trials]
    labels = ["hardest", *(f"climb {number}" for number in range(2, len(ends) + 1)), "given"]
    return Hardest(trials[0], box.values_of(trials[0]), pd.DataFrame(rows, index=labels))


def _survey(size: int, starts: int, seed: int) -> np.ndarray:
    """Points spread over the unit cube, and its corners if they are few: hard markets are often extreme."""
    import scipy.stats

    spread = scipy.stats.qmc.LatinHypercube(size, seed=seed).random(max(_SURVEY * size, starts))
    corners = list(itertools.product((0.0, 1.0), repeat=size)) if 2**size <= _MOST_CORNERS else []
    return np.array([*spread, *corners])


def _climb(shares: Any, point: np.ndarray, steps: int) -> np.ndarray:
    """Projected ascent in the unit cube, by steps of set lengths, since shares span orders of magnitude."""
    for length in np.geomspace(_FIRST_STEP, _LAST_STEP, steps):
        low, high = (np.clip(point + side * _BAND * np.eye(len(point)), 0, 1) for side in (-1, 1))
        slopes = np.diff(shares([*low, *high]).reshape(2, -1), axis=0)[0] / np.diag(high - low)
        slopes[(point == 0) & (slopes < 0) | (point == 1) & (slopes > 0)] = 0
        point = np.clip(point + length * slopes / (np.linalg.norm(slopes) or 1), 0, 1)
    return point
