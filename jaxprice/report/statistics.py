"""Comparisons that use the pairing of replications: the same customers under each policy and horizon."""

from typing import Any, NamedTuple

import numpy as np

from jaxprice.core import checks
from jaxprice.core.errors import InputError
from jaxprice.core.statistics import Estimate, estimate


class Exponent(NamedTuple):
    """The slope of log mean regret against log T, its 95% bootstrap interval, and the seeds behind it."""

    exponent: float
    low: float
    high: float
    seeds: int


def paired_difference(first: Any, second: Any) -> Estimate:
    """The mean of `first - second`, each (seeds,), over the replications where both are finite."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if first.ndim != 1 or first.shape != second.shape:
        raise InputError(f"paired values need one shape (seeds,), got {first.shape} and {second.shape}")
    both = np.isfinite(first) & np.isfinite(second)
    return estimate(first[both] - second[both])


def fit_exponent(horizons: Any, regret: Any, *, resamples: int = 2000, seed: int = 0) -> Exponent:
    """Fit mean regret = c T^exponent by least squares in logarithms.

    horizons: (h,), at least two.
    regret: (seeds, h). Whole rows are resampled, since a replication has the same customers at every
        horizon. Rows that are not finite are left out. A mean that is not positive gives NaN.
    """
    horizons, regret = checks.array("horizons", horizons, 1), np.asarray(regret, np.float64)
    if len(set(horizons)) < 2 or horizons.min() <= 0:
        raise InputError("an exponent needs at least two different positive horizons")
    if regret.ndim != 2 or regret.shape[1] != len(horizons):
        raise InputError(f"regret must have shape (seeds, {len(horizons)}), got {regret.shape}")
    regret = regret[np.isfinite(regret).all(axis=1)]
    count, centred = len(regret), np.log(horizons) - np.log(horizons).mean()

    def slope(rows: np.ndarray) -> float:
        means = rows.mean(axis=0)
        return float(np.log(means) @ centred / (centred @ centred)) if (means > 0).all() else np.nan

    if count < 2:
        return Exponent(slope(regret) if count else np.nan, np.nan, np.nan, count)
    generator = np.random.default_rng(seed)
    slopes = [slope(regret[generator.integers(count, size=count)]) for _ in range(resamples)]
    low, high = np.quantile(slopes, [0.025, 0.975])
    return Exponent(slope(regret), float(low), float(high), count)
