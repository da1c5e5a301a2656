"""Kinks, which let a feature's effect level off or steepen, and the search for them.

Without them the demand curve would bend to mimic such a feature, and so misstate the price's effect.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jaxprice.logs.fit.logit import fit_logit, price_units, standard_design
from jaxprice.logs.fit.sample import Sample
from jaxprice.logs.fit.sandwich import gram

_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)  # of the offers below a place that is tried
_MOST_KINKS = 12
_FALSE_ALARMS = 0.02  # the most logs with straight effects that may be given a proven kink
_SUSPECTED = 4.0  # the squared z-score from which a kink is taken into the trial fit


class Kink(NamedTuple):
    """A function of one feature, with one slope `below` the value `at` and another `above` it.

    Over the log it has mean 0 and no trend, so theta remains the feature's average slope.
    """

    feature: int
    at: Any
    height: Any
    below: Any
    above: Any

    def __call__(self, features: Any) -> Any:
        """Its values (...) for `features` (..., d), in NumPy or JAX."""
        past = features[..., self.feature] - self.at
        return self.height + self.below * past.clip(max=0) + self.above * past.clip(min=0)

    def times(self, size: Any) -> "Kink":
        return Kink(self.feature, self.at, size * self.height, size * self.below, size * self.above)


def kink_at(sample: Sample, feature: int, at: float) -> Kink:
    """The kink at that place which has variance 1 over the `sample`."""
    assert sample.features is not None
    past = sample.features[:, feature] - at
    hinge, centred = past.clip(min=0), past - sample.mean(past)
    trend = sample.mean(hinge * centred) / sample.mean(centred**2)
    rest = hinge - trend * past
    return Kink(feature, float(at), -sample.mean(rest), -trend, 1 - trend).times(1 / sample.spread(rest))


def with_kinks(sample: Sample, kinks: tuple[Kink, ...]) -> Sample:
    """The sample with a further column of contexts for each kink."""
    if not kinks:
        return sample
    return sample.replace(
        contexts=np.column_stack([sample.contexts, *(kink(sample.features) for kink in kinks)])
    )


def suspected_kinks(sample: Sample, candidates: list[Kink]) -> tuple[Kink, ...]:
    """Those of the `candidates` that improve a logit, chosen one at a time by score tests."""
    found: tuple[Kink, ...] = ()
    if not candidates:
        return found
    columns = np.column_stack([kink(sample.features) for kink in candidates])
    while len(found) < _MOST_KINKS:
        extended = with_kinks(sample, found)
        chance = scipy.special.expit(fit_logit(extended).logit(extended))
        scale = np.sqrt(sample.weights * chance * (1 - chance))[:, None]
        design = scale * standard_design(extended, price_units(sample))
        inverse = np.linalg.pinv(gram(design), hermitian=True)
        left = scale * columns - design @ (inverse @ (design.T @ (scale * columns)))
        # The 0.1 leaves no score to a kink that is in already, or that a separable log cannot test.
        scores = ((sample.weights * (sample.sales - chance)) @ columns) ** 2 / (np.sum(left**2, axis=0) + 0.1)
        if scores.max() < _SUSPECTED:
            break
        found += (candidates[scores.argmax()],)
    return found


def proven_kinks(
    kinks: tuple[Kink, ...], sizes: np.ndarray, covariance: np.ndarray, tried: int
) -> tuple[Kink, ...]:
    """Drop the weakest until Wald's test passes the rest, with Bonferroni's allowance for all `tried`."""
    needed, kept = scipy.special.chdtri(1, _FALSE_ALARMS / tried), list(range(len(kinks)))
    while kept:
        scores = sizes[kept] ** 2 / np.diag(covariance)[kept]
        if scores.min() >= needed:
            break
        weakest = kept.pop(scores.argmin())
        shared = covariance[weakest] / covariance[weakest, weakest]  # the others take up what it explained
        sizes, covariance = (
            sizes - shared * sizes[weakest],
            covariance - np.outer(shared, covariance[weakest]),
        )
    return tuple(kinks[at] for at in kept)


def candidate_kinks(sample: Sample) -> list[Kink]:
    """A few places in each feature that has three values or more."""
    found = []
    for feature, values in enumerate(() if sample.features is None else sample.features.T):
        inner = values[(values.min() < values) & (values < values.max())]
        if len(inner):
            places = np.unique(sample.quantiles(values, _SHARES).clip(inner.min(), inner.max()))
            found += [kink_at(sample, feature, at) for at in places]
    return found
