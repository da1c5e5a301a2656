"""What a method gives back: theta on whitened contexts, and the demand curve as a table."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import scipy.special
from jaxtyping import Array, PRNGKeyArray

from jaxprice.logs.fit.kinks import Kink, with_kinks
from jaxprice.logs.fit.sample import Sample

Z_95 = 1.959964
NODES = 1025
_OUTLYING = 0.0005  # the share of offers at each end that the curve is not asked to follow


class DemandCurve(NamedTuple):
    """The log-odds of a sale at evenly spaced adjusted prices; beyond them, lines that fall by `slope`."""

    nodes: np.ndarray
    logits: Any
    slope: float

    def logit(self, adjusted: np.ndarray, backend: Any = np) -> Any:
        beyond = adjusted - np.clip(adjusted, self.nodes[0], self.nodes[-1])
        return backend.interp(adjusted, self.nodes, self.logits) - self.slope * beyond

    def __call__(self, adjusted: np.ndarray) -> np.ndarray:
        return scipy.special.expit(self.logit(adjusted))

    def median(self) -> float:
        """Where a falling curve passes one half; infinite if it never does."""
        nearest = min(max(0.0, self.logits[-1]), self.logits[0])
        beyond = nearest and (nearest / self.slope if self.slope else nearest * np.inf)
        return float(np.interp(0, -self.logits, self.nodes) + beyond)


class Uncertainty(eqx.Module):
    """A fit's uncertainty, as a function of standard normal numbers that can be traced."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """How many normal numbers one draw takes."""

    @abc.abstractmethod
    def __call__(self, normals: Array) -> tuple[Array, Array, Array]:
        """Draws of the estimate's `slopes`, perhaps with spare ones, and of its `logits` and `slope`."""


class DemandFit(NamedTuple):
    """`slopes` (k + m,) are theta on whitened contexts, and then the sizes of the m `kinks`.

    `band` (2, nodes) bounds the curve pointwise at 95%. `undersmoothed(sample)` refits the same sample with a
    rougher curve, which has more variance and less bias.
    """

    slopes: np.ndarray
    covariance: np.ndarray
    curve: DemandCurve
    band: np.ndarray
    converged: bool
    draws: Uncertainty
    kinks: tuple[Kink, ...] = ()
    undersmoothed: Callable[[Sample], "DemandFit"] | None = None

    def premium(self, sample: Sample) -> np.ndarray:
        """Each row's index: how much more its customer would pay than the average one."""
        return with_kinks(sample, self.kinks).contexts @ self.slopes

    def logit(self, sample: Sample) -> np.ndarray:
        return self.curve.logit(sample.prices - self.premium(sample))

    def drawn_by(self, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
        """One draw, as `Uncertainty` gives it. It can be traced."""
        return _draw_one(self.draws, key)

    def drawn(self, count: int) -> list["DemandFit"]:
        """Draws of the slopes and the curve; the same ones at every call."""
        normals = np.random.default_rng(0).standard_normal((count // 2, self.draws.size))
        with jax.enable_x64(True):
            columns = jax.device_get(_draw_each(self.draws, np.concatenate([normals, -normals])))
        return [
            self._replace(
                slopes=slopes[: len(self.slopes)], curve=DemandCurve(self.curve.nodes, logits, max(slope, 0))
            )
            for slopes, logits, slope in zip(*columns, strict=True)
        ]


@jax.jit
def _draw_one(draws: Uncertainty, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
    return draws(jax.random.normal(key, (draws.size,)))


@jax.jit
def _draw_each(draws: Uncertainty, normals: Array) -> tuple[Array, Array, Array]:
    return jax.vmap(draws)(normals)


# A method fits a sample; the int is the `room` for `Sample.log`.
Method = Callable[[Sample, int], DemandFit]


def nodes_for(sample: Sample, adjusted: np.ndarray) -> np.ndarray:
    """Even steps over the central 99.9% of the `adjusted` prices, less any strays."""
    count = sample.offers.sum()
    share, rank = np.modf((count - 1) * np.array([_OUTLYING, 1 - _OUTLYING]))
    before, after = sample.quantiles(adjusted, np.minimum([rank + 0.5, rank + 1.5], count) / count)
    low, high = (before + share * (after - before)).clip(*sample.usual_range(adjusted))
    return np.linspace(low, max(high, low + 1e-4 * (abs(low) or 1)), NODES)


def wilson_interval(rates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Both ends (2, n) of Wilson's 95% interval, which keeps its width at rates near 0 and 1."""
    pseudo = Z_95**2 / rows
    reach = np.sqrt(pseudo * rates * (1 - rates) + pseudo**2 / 4)
    return (rates + pseudo / 2 + np.array([-reach, reach])) / (1 + pseudo)
