"""Means over seeds, with their uncertainty."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special


class Estimate(NamedTuple):
    """A mean over seeds, its standard error, and a 95% interval that allows for skew (NaN from one seed)."""

    mean: Any
    stderr: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, count: int, mean: Any, second: Any, third: Any, shared_error: Any = 0.0) -> Self:
        """From the sample's central moments. `shared_error` is a standard error common to all seeds.

        Each end is the further of Student's and Hall's (1992), which removes skewness by the
        transformation g(t) = t + a t^2 + a^2 t^3 / 3 + a / 2, with a = skewness / (3 sqrt(n)).
        """
        own = np.sqrt(np.maximum(second, 0) / (count - 1 if count > 1 else np.nan))
        with np.errstate(all="ignore"):
            a = np.where(second > 0, third / second**1.5, 0) / (3 * np.sqrt(count))
        quantile = scipy.special.stdtrit(max(count - 1, 1), 0.975)

        def reach(a: Any) -> Any:
            root = np.cbrt(1 + 3 * a * (quantile - a / 2))
            hall = 3 * (quantile - a / 2) / (root**2 + root + 1)  # (root - 1) / a, also at a = 0
            return np.hypot(np.maximum(hall, quantile) * own, scipy.special.ndtri(0.975) * shared_error)

        return cls(mean, np.hypot(own, shared_error), mean - reach(a), mean + reach(-a))


def estimate(values: Any, shared_error: Any = 0.0) -> Estimate:
    """Summarise `values` over their first axis, in float64."""
    values = np.asarray(values, dtype=np.float64)
    if not len(values):
        return Estimate(*[np.full(values.shape[1:], np.nan)[()]] * 4)
    mean = values.mean(axis=0)
    second, third = (((values - mean) ** power).mean(axis=0) for power in (2, 3))
    return Estimate.of(len(values), mean, second, third, shared_error)
