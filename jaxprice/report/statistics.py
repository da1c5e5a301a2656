"""Comparisons that use the pairing of replications: the same customers under each policy and horizon."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from jaxprice.core.errors import InputError
from jaxprice.core.statistics import Estimate, estimate

_MOST_ROWS_AT_ONCE = 2**18  # of resampled replications, which bounds the bootstrap's memory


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
    count, centred = len(regret), np.log(horizons) - np.log(horizons).mean()

    def slope(rows: np.ndarray) -> np.ndarray:
        means = rows.mean(axis=-2)
        return np.log(np.where(means > 0, means, np.nan)) @ centred / (centred @ centred)

    if count < 2:
        return Exponent(float(slope(regret)) if count else np.nan, np.nan, np.nan, count)
    generator, batch = np.random.default_rng(seed), max(_MOST_ROWS_AT_ONCE // count, 1)
    slopes = [
        slope(regret[generator.integers(count, size=(min(batch, resamples - done), count))])
        for done in range(0, resamples, batch)
    ]
    resampled, fitted = np.concatenate(slopes), float(slope(regret))
    if not np.isfinite(resampled).all() or not np.isfinite(fitted):
        return Exponent(fitted, np.nan, np.nan, count)
    # Efron's (1987) BCa, whose acceleration comes from each row's influence on the slope.
    influence = (regret / regret.mean(axis=0) - 1) @ centred
    acceleration = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5 + 1e-300)
    bias = ndtri(((resampled < fitted).sum() + (resampled <= fitted).sum() + 1) / (2 * resamples + 2))
    shifted = bias + ndtri([0.025, 0.975])
    low, high = np.quantile(resampled, ndtr(bias + shifted / (1 - acceleration * shifted)))
    return Exponent(fitted, float(low), float(high), count)


def _checked_horizons(given: Any) -> np.ndarray:
    """Without `core.checks`, which imports JAX."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        horizons = np.asarray(given, np.float64)
        if horizons.ndim == 1 and len(set(horizons)) > 1 and (np.isfinite(horizons) & (horizons > 0)).all():
            return horizons
    raise InputError("an exponent needs a list of at least two different positive, finite horizons")
