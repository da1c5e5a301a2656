"""Comparisons that use the pairing of replications: the same customers under each policy and horizon."""

import contextlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxprice.core.errors import InputError
from jaxprice.core.statistics import Estimate, estimate

_MOST_ROWS_AT_ONCE = 2**18  # of resampled replications, which bounds the bootstrap's memory
_MOST_JACKKNIFED = 4096  # seeds; BCa's cost grows with their square, as its correction fades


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
    horizons, regret = _checked_horizons(horizons), np.asarray(regret, np.float64)
    if regret.ndim != 2 or regret.shape[1] != len(horizons):
        raise InputError(f"regret must have shape (seeds, {len(horizons)}), got {regret.shape}")
    regret = regret[np.isfinite(regret).all(axis=1)]
    count, fitted = len(regret), float(slope(horizons, regret.mean(axis=0))) if len(regret) else np.nan
    if count < 2 or not np.isfinite(fitted):
        return Exponent(fitted, np.nan, np.nan, count)
    import scipy.stats  # slow to import

    with warnings.catch_warnings(action="ignore"):  # of a slope that never varies, or is NaN
        found = scipy.stats.bootstrap(
            regret.T,
            lambda *columns, axis: slope(horizons, np.stack([one.mean(axis) for one in columns], axis=-1)),
            n_resamples=resamples,
            batch=max(_MOST_ROWS_AT_ONCE // count, 1),
            paired=True,
            method="BCa" if count <= _MOST_JACKKNIFED else "percentile",
            rng=seed,
        )
    low, high = (fitted, fitted) if found.standard_error < 1e-12 else found.confidence_interval
    return Exponent(fitted, float(low), float(high), count)


def slope(horizons: np.ndarray, means: np.ndarray) -> Any:
    """Of log `means` (..., h) against log `horizons` (h,), by least squares."""
    centred = np.log(horizons) - np.log(horizons).mean()
    return np.log(np.where(means > 0, means, np.nan)) @ centred / (centred @ centred)


def _checked_horizons(given: Any) -> np.ndarray:
    """Without `core.checks`, which imports JAX."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        horizons = np.asarray(given, np.float64)
        if horizons.ndim == 1 and len(set(horizons)) > 1 and (np.isfinite(horizons) & (horizons > 0)).all():
            return horizons
    raise InputError("an exponent needs a list of at least two different positive, finite horizons")
